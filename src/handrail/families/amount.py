"""Numbers from 0 that are skewed, with or without a pile of exact zeros."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from handrail.families.base import FamilyOptions
from handrail.families.log_link import LogLink
from handrail.families.mixture import NormalMixture, bounded, components
from handrail.predictive.distributions import Distribution
from handrail.predictive.support import Support
from handrail.tables.targets import Targets
from handrail.utils.arrays import Floats, log_sum_exp, namespace, normal_cdf, pieces, softplus
from handrail.utils.codecs import ARRAY, BOOLEAN, Codec
from handrail.utils.jit import Array, pytree, static

_MIN_RELATIVE_WIDTH, _MAX_RELATIVE_OFFSET = 0.25, 2.0
_MAX_LOG_WIDTH = 4.0  # beyond it, nearly all of the mean would come from values never seen
_MIN_LOG_WIDTH = 1e-3
_MAX_RATE = 30.0
_TINY = 1e-30


@dataclass(frozen=True, eq=False)
class Hurdle(Distribution):
    """Zero with probability exp(-rate); and otherwise a mixture of log-normals.

    `mean` is the overall one, zeros included. The components' `offsets` and `widths` are in logs.
    """

    support = Support(minimum=0.0, has_mass_at_ends=True)

    rate: Any
    log_weights: Any
    offsets: Any
    widths: Any

    @property
    def _positive(self) -> Any:
        """P(Y > 0)."""
        return -namespace(self.rate).expm1(-self.rate)

    @property
    def _logs(self) -> NormalMixture:
        """The distribution of log Y where Y > 0."""
        xp = namespace(self.rate)
        inflation = log_sum_exp(self.log_weights + self.offsets + self.widths**2 / 2)
        centre = xp.log(self.mean + _TINY) - xp.log(self._positive) - inflation
        return NormalMixture(centre, self.log_weights, self.offsets, self.widths)

    def _moment(self, order: int, y: Floats | None = None) -> Floats:
        """E[Y^order; Y <= y]."""
        xp, centres = namespace(self.rate), self._logs.mean + self.offsets
        each = xp.exp(self.log_weights + order * centres + (order * self.widths) ** 2 / 2)
        if y is not None:
            z = (xp.log(xp.maximum(y, _TINY)) - centres) / self.widths
            each = each * normal_cdf(z - order * self.widths) * (y > 0)
        return self._positive * each.sum(axis=0)

    @property
    def variance(self) -> Floats:
        return np.maximum(self._moment(2) - self.mean**2, 0)

    def log_prob(self, y: Any) -> Any:
        xp = namespace(self.rate)
        log_y = xp.log(xp.where(y > 0, y, 1))
        return xp.where(
            y > 0, xp.log(self._positive) + self._logs.log_prob(log_y) - log_y, -self.rate
        )

    def cdf(self, y: Any) -> Any:
        xp = namespace(self.rate)
        above_zero = self._positive * self._logs.cdf(xp.log(xp.where(y > 0, y, 1)))
        return xp.where(y < 0, 0, xp.exp(-self.rate) + xp.where(y > 0, above_zero, 0))

    def partial_mean(self, y: Floats) -> Floats:
        return self._moment(1, y) - self.mean * self.cdf(y)

    def partial_variance(self, y: Floats) -> Floats:
        return self._moment(2, y) - 2 * self.mean * self._moment(1, y) + self.mean**2 * self.cdf(y)

    def sample(self, rng: np.random.Generator) -> Floats:
        is_positive = rng.random(self.mean.shape) < self._positive
        return np.asarray(np.exp(self._logs.sample(rng)) * is_positive)

    def tempered(self, temperature: float) -> Self:
        widths = np.minimum(temperature * self.widths, 2 * _MAX_LOG_WIDTH)
        return dataclasses.replace(self, offsets=temperature * self.offsets, widths=widths)


@pytree
class Amount(LogLink):
    """Its shape is the log of the `Hurdle`'s rate, the power of the mean by which that rate grows,
    the spread of the logs, and then `components`' own.

    The rate is proportional to any exposure, as that of claims is.

    Attributes:
        zeros: Whether training had any. If not, their chance is that of half a training row.
    """

    name = "amount"
    description = "for skewed numbers from 0"
    # The widths are held close together: a wide component that no row comes from would swamp `std`.
    kind, deviance_power, shape_std = Hurdle, 1.5, (1.0, 0.5, 2.0, *[1.0] * 6, *[0.25] * 3)
    stored_fields: ClassVar[dict[str, Codec]] = {
        **LogLink.stored_fields,
        "zeros": BOOLEAN,
        "zero_share": ARRAY,
    }

    zero_share: Array
    zeros: bool = static()

    @classmethod
    def of(cls, targets: Targets, options: FamilyOptions) -> Self:
        noise, link = cls.learnt_noise(options), cls._link_for(targets, options)
        is_zero, weight = targets.values == 0, targets.weight
        zeros, share = bool(is_zero.any()), (weight @ is_zero + 0.5) / (weight.sum() + 1)
        typical = np.array(
            [np.log(-np.log(share)), 0.5, 0, 0, 0, 0, -0.5, 0, 0.5, 0, 0, 0], np.float32
        )
        varying = [0] * zeros + [2] * (noise == "varying")
        gains = np.eye(len(typical), dtype=np.float32)[:, varying] * options.shape_gain
        zero_share = np.asarray(share, np.float32)
        return cls(typical, gains, noise=noise, zero_share=zero_share, zeros=zeros, **link)

    def log_unit_of(self, targets: Targets) -> Floats:
        return np.log(self.scaling.scale) * (targets.values > 0)

    def distribution(self, mean: Any, log_exposure: Any, shape: Any) -> Hurdle:
        xp, mean = namespace(shape), namespace(shape).maximum(mean, 0)
        log_rate, power, spread, own = pieces(shape, 1, 1, 1)
        if self.zeros:
            above_average = xp.log(mean + _TINY) - log_exposure - self.level
            log_rate = log_rate + power * above_average + log_exposure
            rate = xp.exp(xp.clip(log_rate, -_MAX_RATE, float(np.log(_MAX_RATE))))
            # No mean is made of rare amounts far above the largest seen. Without this, rows that
            # are all zero would say nothing of their mean.
            rate = xp.minimum(rate + mean * xp.exp(-self.knee), _MAX_RATE)
        else:
            rate = xp.zeros_like(mean) - xp.log(self.zero_share)
        spread = bounded(softplus(spread), _MAX_LOG_WIDTH) + _MIN_LOG_WIDTH
        log_weights, offsets, widths = components(
            spread, own, _MAX_RELATIVE_OFFSET * spread, _MIN_RELATIVE_WIDTH, _MIN_LOG_WIDTH
        )
        rate = xp.where(mean > 0, rate, _TINY)  # no exposure, so no claim
        return Hurdle(mean, rate, log_weights, offsets, bounded(widths, _MAX_LOG_WIDTH))

    def in_user_units(self, mean: Floats, log_exposure: Floats, shape: Floats) -> Distribution:
        scaled = self.distribution(self.scaling.apply(mean), log_exposure, shape)
        return scaled.with_mean(np.maximum(mean, 0))
