"""A number whose noise has any shape: skewed, heavy-tailed, or with several peaks."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from handrail.families.base import FamilyOptions
from handrail.families.location_scale import MIN_NOISE, rounding_noise
from handrail.families.shaped import Shaped
from handrail.predictive.distributions import Distribution
from handrail.tables.encoding import Scaling
from handrail.tables.targets import Targets
from handrail.utils.arrays import Floats, log_sum_exp, namespace, normal_cdf, pieces, softplus
from handrail.utils.codecs import ARRAY, Codec
from handrail.utils.jit import Array, pytree

# A component much narrower than the rest would only score well on values that repeat.
_MIN_RELATIVE_WIDTH = 0.05
_MAX_OFFSET = 3.0  # standard deviations of the target


@dataclass(frozen=True, eq=False)
class NormalMixture(Distribution):
    """Components run along the first axis. `offsets` are from `mean`."""

    log_weights: Any
    offsets: Any
    widths: Any

    def _z(self, y: Any) -> Any:
        return (y - self.mean - self.offsets) / self.widths

    def _average(self, values: Any) -> Any:
        return (namespace(values).exp(self.log_weights) * values).sum(axis=0)

    @property
    def variance(self) -> Floats:
        return self._average(self.offsets**2 + self.widths**2)

    def log_prob(self, y: Any) -> Any:
        z = self._z(y)
        each = self.log_weights - z * z / 2 - namespace(z).log(self.widths)
        return log_sum_exp(each) - math.log(2 * math.pi) / 2

    def cdf(self, y: Any) -> Any:
        return self._average(normal_cdf(self._z(y)))

    def _below(self, y: Floats) -> tuple[Floats, Floats, Floats]:
        """Each component's z, its mass below y, and its width times its standard density there."""
        z = (xp := namespace(self.mean)).clip(self._z(y), -40, 40)
        return z, normal_cdf(z), self.widths * xp.exp(-z * z / 2) / math.sqrt(2 * math.pi)

    def partial_mean(self, y: Floats) -> Floats:
        _, mass, density = self._below(y)
        return self._average(self.offsets * mass - density)

    def partial_variance(self, y: Floats) -> Floats:
        (z, mass, density), offsets, widths = self._below(y), self.offsets, self.widths
        return self._average((offsets**2 + widths**2) * mass - (2 * offsets + widths * z) * density)

    def sample(self, rng: np.random.Generator) -> Floats:
        passed = np.exp(self.log_weights[:-1]).cumsum(axis=0) < rng.random(self.mean.shape)
        offset, width = (
            np.take_along_axis(part, passed.sum(axis=0)[None], axis=0)[0]
            for part in (self.offsets, self.widths)
        )
        return np.asarray(self.mean + offset + width * rng.standard_normal(self.mean.shape))

    def tempered(self, temperature: float) -> Self:
        return dataclasses.replace(
            self, offsets=temperature * self.offsets, widths=temperature * self.widths
        )


def bounded(values: Any, limit: Any) -> Any:
    """Nearly themselves up to half of the limit, and never past it."""
    xp = namespace(values)
    ratios = xp.clip(values / limit, -1e4, 1e4)
    return limit * ratios / xp.sqrt(xp.sqrt(1 + ratios**4))


def components(
    scale: Any, shape: Any, max_offset: Any, min_width: float, floor: Any
) -> tuple[Any, Any, Any]:
    """The log weights, centred offsets and widths of a mixture.

    `shape` holds each component's log odds, then its offset, then its width, in units of `scale`.
    Without `max_offset`, a far component of almost no weight could put the mean anywhere.
    """
    xp, count = namespace(shape), len(shape) // 3
    log_odds, offsets, widths = pieces(shape, count, count)
    log_weights = log_odds - log_sum_exp(log_odds)
    offsets = bounded(scale * offsets, max_offset)
    offsets = offsets - (xp.exp(log_weights) * offsets).sum(axis=0)
    return log_weights, offsets, floor + scale * (min_width + softplus(widths))


@pytree
class Mixture(Shaped):
    """Three normals around the mean. Its shape is the noise's level, and then `components`' own.

    Attributes:
        floor: The least width of a component, in the network's units.
    """

    name = "mixture"
    description = "for a number with noise of any shape"
    kind, shape_std = NormalMixture, (2.0, *[1.0] * 9)
    stored_fields: ClassVar[dict[str, Codec]] = {**Shaped.stored_fields, "floor": ARRAY}

    floor: Array

    @classmethod
    def of(cls, targets: Targets, options: FamilyOptions) -> Self:
        noise = cls.learnt_noise(options)
        moments = Scaling.of(options.target_name, targets.values, targets.sample_weight)
        scaling = options.scaling or moments
        floor = max(MIN_NOISE * moments.scale, rounding_noise(targets.values)) / scaling.scale
        # The components start apart, or gradients would never tell them from each other.
        typical = np.array([-1, 0, 0, 0, -0.5, 0, 0.5, 0.5, 0, 0.5], np.float32)
        gains = options.shape_gain * np.eye(10, 10 * (noise == "varying"), dtype=np.float32)
        unit = np.asarray(moments.scale / scaling.scale, np.float32)
        return cls(typical, gains, unit, noise, np.asarray(floor, np.float32), scaling=scaling)

    def inverse_link(self, output: Any) -> Any:
        return output

    def distribution(self, mean: Any, log_exposure: Any, shape: Any) -> NormalMixture:
        level, own = pieces(shape, 1)
        limits = _MAX_OFFSET * self.unit, _MIN_RELATIVE_WIDTH, self.floor
        return NormalMixture(mean, *components(self.unit * softplus(level), own, *limits))

    def in_user_units(self, mean: Floats, log_exposure: Floats, shape: Floats) -> Distribution:
        return self.distribution(mean, log_exposure, shape).tempered(self.scaling.scale)
