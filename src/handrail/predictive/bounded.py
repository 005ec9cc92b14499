"""The distribution of a number under the guard: on the allowed values, and with its mean kept."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from handrail.predictive.distributions import Distribution
from handrail.predictive.intervals import Intervals
from handrail.predictive.truncated import Moments, Truncated
from handrail.utils.arrays import Floats, Ints, namespace
from handrail.utils.symbolic import may_hold

_MAX_POINT_MASS = 0.99  # so that no allowed value becomes impossible
_MIN_MASS = 1e-6  # that single precision can tell from rounding


@dataclass(frozen=True, eq=False)
class Bounded:
    """The `Truncated` average of the draws, and a point mass on one bound.

    Cutting the draws moves their mean, which is the prediction that trends and exposure speak of.
    The point mass goes on the outermost bound, and is of just the size that moves the mean back.
    """

    each: Distribution
    allowed: Intervals

    @cached_property
    def truncated(self) -> Truncated:
        """The distribution without the point mass."""
        return Truncated(self.each, self.allowed)

    @cached_property
    def _point_mass(self) -> tuple[Floats, Floats]:
        """Each row's place for it, and its probability."""
        allowed, support, mean = self.allowed, self.each.support, self.truncated.uncut_mean
        is_cut = (allowed.lowest > support.minimum) | (allowed.upper[:, 0] < support.maximum)
        if not may_hold(is_cut):
            return mean, np.zeros(len(mean))
        shift, is_massless = self.truncated.shift_and_variances.mean, self.truncated.is_massless
        floor = np.where(allowed.lower > -np.inf, allowed.lower, np.inf).min(axis=1)
        ceiling = np.where(allowed.upper < np.inf, allowed.upper, -np.inf).max(axis=1)
        place = np.where(shift < 0, ceiling, floor)
        with np.errstate(invalid="ignore", divide="ignore"):
            is_needed = is_cut & (shift != 0) & (np.sign(shift) * (mean - place) >= 0)
            size = np.where(is_needed, shift / (mean - place + shift), 0)
        size = np.where(is_massless, 1.0, np.minimum(size, _MAX_POINT_MASS))
        return np.where(is_massless | (size == 0), allowed.nearest(mean), place), size

    @cached_property
    def moments(self) -> Moments:
        """The mean and the two parts of the variance."""
        (mean, between, within), (place, size) = self.truncated.moments, self._point_mass
        away, rest = place - mean, 1 - size
        within = rest * (within + size * (between + away**2))
        return Moments(mean + size * away, rest**2 * between, within)

    def cdf(self, values: Floats) -> Floats:
        """P(Y <= value) for each row."""
        place, size = self._point_mass
        total = np.clip((1 - size) * self.truncated.cdf(values) + size * (values >= place), 0, 1)
        return np.where(values >= self.allowed.highest, 1, total)

    def log_prob(self, values: Floats) -> Floats:
        """The log density; at a value that has a probability of its own, the log of that."""
        (place, size), (lower, upper) = self._point_mass, (self.allowed.lower, self.allowed.upper)
        rest = self.truncated.log_prob(values) + np.log1p(-np.minimum(size, _MAX_POINT_MASS))
        is_lone = ((lower == upper) & (lower == values[:, None])).any(axis=1)
        has_mass = self.each.support.has_mass(values) | is_lone
        with np.errstate(divide="ignore"):
            on_point = np.logaddexp(np.where(has_mass, rest, -np.inf), np.log(size))
        return np.where((values == place) & (size > 0), np.minimum(on_point, 0), rest)

    def quantile(self, level: float) -> Floats:
        """The least allowed value whose cdf reaches `level`."""
        if level in (0, 1):
            return self.allowed.highest if level else self.allowed.lowest
        return self.quantiles(np.full(len(self.allowed.lower), level))

    def quantiles(self, levels: Floats) -> Floats:
        """`quantile` with a level for each row, strictly between 0 and 1."""
        place, size = self._point_mass
        if not may_hold(size > 0):
            return self.truncated.quantiles(levels)
        through = self.cdf(place)
        is_above, is_below = levels > through, levels < through - size
        with np.errstate(invalid="ignore", divide="ignore"):
            of_rest = np.where(is_above | is_below, (levels - size * is_above) / (1 - size), 0.5)
        found = self.truncated.quantiles(np.where(size > 0, of_rest, levels))
        found_below = np.where(is_below, np.minimum(found, place), place)
        return np.where(is_above | (size == 0), found, found_below)

    def sample(self, chosen: Ints, rng: np.random.Generator) -> Floats:
        """Samples x rows: one under each of the `chosen` draws of the function."""
        values, (place, size) = self.truncated.sample(chosen, rng), self._point_mass
        if size.any():
            values = np.where(rng.random(values.shape) < size[:, None], place[:, None], values)
        return values.T


def bounded_log_prob(each: Distribution, y: Any, bound: Any, side: Any) -> Any:
    """`Bounded.log_prob` of one draw under one ceiling (`side` 1) or floor (-1), for training."""
    xp = namespace(each.mean)
    held = each.with_mean(xp.where(side * (bound - each.mean) > 0, each.mean, bound))
    inside = xp.maximum(side * held.cdf(bound) + (side < 0), _MIN_MASS)
    shift = xp.maximum(-held.partial_mean(bound) / inside, 0)
    size = shift / (abs(bound - held.mean) + shift + _MIN_MASS)
    size = xp.minimum(size + _MIN_MASS, _MAX_POINT_MASS)
    # The density keeps its own mean, so that other rows pull back one that has passed the bound.
    return xp.where(y == bound, xp.log(size), xp.log((1 - size) / inside) + each.log_prob(y))
