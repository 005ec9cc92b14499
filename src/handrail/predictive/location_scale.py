"""A number that is its mean plus symmetric noise: its distribution, and its predictive one."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from handrail.predictive.bounded import Bounded
from handrail.predictive.distributions import Distribution
from handrail.predictive.intervals import Intervals
from handrail.predictive.noise import Noise
from handrail.predictive.regression import RegressionPredictive
from handrail.tables.targets import Targets
from handrail.utils.arrays import Bools, Floats, Ints
from handrail.utils.symbolic import contiguous

_FAR = 1e30  # standard deviations; past it, their square could overflow
_LAST_BITS = 2.0**-50


@dataclass(frozen=True, eq=False)
class MeanPlusNoise(Distribution):
    """`mean` + `std` x `noise`."""

    std: Any
    noise: Noise

    def take(self, *index: Any) -> Self:
        return type(self)(self.mean[index], self.std[index], self.noise)

    def _z(self, y: Any) -> Any:
        with np.errstate(over="ignore"):
            return np.clip((y - self.mean) / self.std, -_FAR, _FAR)

    @property
    def variance(self) -> Floats:
        return self.std * self.std

    def log_prob(self, y: Any) -> Any:
        return self.noise.log_density(self._z(y)) - np.log(self.std)

    def cdf(self, y: Any) -> Any:
        return 0.5 + self.noise.mass(self._z(y))

    def partial_mean(self, y: Floats) -> Floats:
        return self.std * self.noise.partial_mean(self._z(y))

    def partial_variance(self, y: Floats) -> Floats:
        return self.variance * self.noise.partial_variance(self._z(y))

    def sample(self, rng: np.random.Generator) -> Floats:
        mass = rng.random(self.mean.shape[::-1]).T - 0.5  # a sample at a time, so more add to fewer
        return self.mean + self.std * self.noise.inverse_mass(np.maximum(mass, -0.5 + 1e-15))

    def tempered(self, temperature: float) -> Self:
        return dataclasses.replace(self, std=temperature * self.std)


class LocationScalePredictive(RegressionPredictive):
    """Under a hard rule each draw is first moved to the nearest allowed value.

    Its conformal scores are errors in standard deviations, as suits symmetric noise.
    """

    def __init__(
        self,
        means: Floats,
        noise_std: Floats,
        noise: Noise,
        allowed: Intervals,
        unchecked: Bools,
        seed: int,
        gaussian: tuple[Floats, Floats] | None = None,
        noise_varies: bool = False,
    ) -> None:
        """`means` and `noise_std` are rows x draws, before the guard.

        `gaussian` is the function's mean and variance where those are known in closed form.
        They stand in for the draws in the rows that no rule restricts.
        """

        def around(means: Floats) -> Distribution:
            return MeanPlusNoise(means, contiguous(noise_std), noise)

        super().__init__(means, around, MeanPlusNoise.support, allowed, unchecked, seed)
        self._means, self._noise_varies = self._draws, noise_varies
        self._closed_variance = None
        if gaussian is not None:
            self._closed_variance = np.where(is_exact := allowed.is_everything, gaussian[1], 0)
            self._means = np.where(is_exact[:, None], gaussian[0][:, None], self._draws)

    @cached_property
    def _bounded(self) -> Bounded:
        each: Any = self._each
        if self._closed_variance is not None:
            std = np.sqrt(each.variance + self._closed_variance[:, None])
            each = dataclasses.replace(each, std=std)
        return Bounded(each, self._allowed)

    @property
    def _variances(self) -> tuple[Floats, Floats]:
        between, within = super()._variances
        closed = 0 if self._closed_variance is None else self._closed_variance
        return between + closed, np.maximum(within - closed, 0)

    def sample_under(self, chosen: Ints, rng: np.random.Generator) -> Floats:
        """From the draws even where there is a closed form, which says nothing of rows together."""
        return Bounded(self._each.with_mean(self._draws), self._allowed).sample(chosen, rng)

    def log_prob(self, y: ArrayLike) -> Floats:
        """A noise that is learnt for each row can be narrower than the gaps between the draws.

        The density between two draws would then be far below the posterior's own. So no draw counts
        as narrower than so few can resolve (Silverman, 1986, eq. 3.28).
        """
        if not self._noise_varies:
            return super().log_prob(y)
        each: Any = self._bounded.each
        bandwidth = 1.06 * each.mean.std(axis=1, keepdims=True) * each.mean.shape[1] ** -0.2
        smoothed = dataclasses.replace(each, std=np.maximum(each.std, bandwidth))
        return Bounded(smoothed, self._allowed).log_prob(self._per_row(y))

    @property
    def _error_unit(self) -> Floats:
        """The spread without the point mass, with which it would vanish at a bound."""
        return np.maximum(self._bounded.truncated.moments.std, 1e-300)

    def side_scores(self, targets: Targets) -> list[Floats]:
        """The error, in standard deviations."""
        with np.errstate(over="ignore"):
            errors = (targets.values - self.mean) / self._error_unit
        is_allowed = self._allowed.contains(targets.values)
        return [np.where(is_allowed, sign * errors, np.inf) for sign in (-1, 1)]

    def _conformal_interval(self, below: Floats, above: Floats) -> tuple[Floats, Floats]:
        centre, unit = self.uncalibrated.mean, self.uncalibrated._error_unit  # noqa: SLF001
        rounding = _LAST_BITS * abs(centre)  # for a tied target
        lower = np.minimum(centre - (below * unit + rounding), self.mean)
        upper = np.maximum(centre + (above * unit + rounding), self.mean)
        kept = self._allowed & Intervals(lower[:, None], upper[:, None])
        return kept.lowest, kept.highest
