"""Whole numbers from 0."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from handrail.families.base import FamilyOptions
from handrail.families.log_link import LogLink
from handrail.predictive.distributions import Distribution
from handrail.predictive.support import Support
from handrail.tables.targets import Targets
from handrail.utils.arrays import Floats, log_ratio, namespace, stirling_remainder
from handrail.utils.jit import Array, pytree

_MIN_DISPERSION, _MAX_DISPERSION = 1e-6, 1e3
_MAX_SUMMED = 48  # counts up to which the differentiable cdf is exact
_TINY = 1e-30


@dataclass(frozen=True, eq=False)
class NegativeBinomial(Distribution):
    """Its variance is mean + dispersion x mean^2, which is "NB2" in Cameron and Trivedi."""

    support = Support(minimum=0.0, is_whole=True)

    dispersion: Any

    @property
    def variance(self) -> Floats:
        return self.mean + self.dispersion * self.mean**2

    def log_prob(self, y: Any) -> Any:
        """In Loader's (2000) form. A difference of log gammas would lose all float32's digits."""
        xp = namespace(self.mean)
        size, mean, count = 1 / self.dispersion, self.mean + _TINY, xp.maximum(y, 1)
        share = log_ratio(size + y, size + mean, y - mean)
        excess = size * (mean - y) / (size + mean)
        # count + excess, as a product: the sum would cancel where the mean is far below the count
        shifted = mean * ((size + count) / (size + mean))
        deviance = size * share + y * log_ratio(shifted, count, excess)
        remainders = stirling_remainder(size + count) - stirling_remainder(size)
        width = xp.log(2 * np.pi * count * (1 + count / size)) / 2 + stirling_remainder(count)
        return deviance + xp.where(y > 0, remainders - width, 0)

    def cdf(self, y: Any) -> Any:
        odds = self.dispersion * self.mean
        return special.betainc(1 / self.dispersion, np.floor(y) + 1, 1 / (1 + odds))

    def smooth_cdf(self, y: Any) -> Any:
        """A sum for small counts, and Wilson and Hilferty's approximation for large ones."""
        counts = np.arange(_MAX_SUMMED, dtype=np.float32)[:, None]
        mean, odds = self.mean + _TINY, self.dispersion * self.mean
        steps = jnp.log((mean + counts * odds) / ((counts + 1) * (1 + odds)))
        log_probs = jnp.cumsum(steps, axis=0) - steps - jnp.log1p(odds) / self.dispersion
        summed = jnp.sum(jnp.exp(log_probs) * (counts <= y), axis=0)
        spread = jnp.minimum((1 / (mean + 1e-3) + self.dispersion) / 9, 1.0)
        root = jnp.cbrt((jnp.maximum(y, 0) + 0.5) / (mean + 1e-3))
        approximate = jax.scipy.special.ndtr((root - 1 + spread) / jnp.sqrt(spread))
        return jnp.where(y < _MAX_SUMMED, summed, approximate)

    def partial_mean(self, y: Floats) -> Floats:
        count = np.floor(y)
        return -np.exp(self.log_prob(count)) * self.mean * (1 + self.dispersion * count)

    def partial_variance(self, y: Floats) -> Floats:
        excess = np.floor(y) + 1 + (self.dispersion - 1) * self.mean
        return self.variance * self.cdf(y) + excess * self.partial_mean(y)

    def sample(self, rng: np.random.Generator) -> Floats:
        rates = rng.gamma(1 / self.dispersion, self.dispersion * self.mean)
        return np.where(rates < 1e15, rng.poisson(np.minimum(rates, 1e15)), np.round(rates))

    def tempered(self, temperature: float) -> Self:
        return dataclasses.replace(self, dispersion=self.dispersion * temperature**2)


@pytree
class Count(LogLink):
    """Negative binomial. Its shape is the log of the dispersion, and its targets are not scaled."""

    name = "count"
    description = "for whole numbers from 0"
    kind, deviance_power, shape_std = NegativeBinomial, 1.0, (2.5,)

    @classmethod
    def of(cls, targets: Targets, options: FamilyOptions) -> Self:
        noise, link = cls.learnt_noise(options), cls._link_for(targets, options)
        y = targets.values
        cls._require(y == np.round(y), y, "whole numbers", "'amount'")
        gains = np.full((1, int(noise == "varying")), options.shape_gain, np.float32)
        return cls(np.array([-1.5], np.float32), gains, noise=noise, **link)

    def log_unit_of(self, targets: Targets) -> Floats:
        return np.zeros(len(targets))

    def encode_values(self, values: Floats) -> Floats:
        return values

    def distribution(self, mean: Any, log_exposure: Any, shape: Any) -> Distribution:
        return self.in_user_units(mean * self.unit, log_exposure, shape)

    def in_user_units(self, mean: Any, log_exposure: Any, shape: Any) -> Distribution:
        xp = namespace(shape)
        dispersion = xp.exp(xp.minimum(shape[0], float(np.log(_MAX_DISPERSION)))) + _MIN_DISPERSION
        return NegativeBinomial(xp.maximum(mean, 0), dispersion)

    def fisher_root(self, parameters: Array, targets: Array) -> Array:
        """The mean's information is known. The dispersion is orthogonal to it."""
        each: Any = self.distribution(parameters[0], parameters[1], parameters[2:])
        of_mean = self.unit / jnp.sqrt(each.mean * (1 + each.dispersion * each.mean) + _TINY)
        of_dispersion = super().fisher_root(parameters, targets)[0, 2]
        root = jnp.zeros((2, *parameters.shape))
        return root.at[0, 0].set(of_mean).at[1, 2].set(of_dispersion)[: self.outputs]
