"""The values that a number can take, before any rule."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from handrail.predictive.intervals import Intervals
from handrail.utils.arrays import Bools, Floats

_LAST_BITS = 2.0**-48


@dataclass(frozen=True)
class Support:
    """The real or the whole numbers from `minimum` to `maximum`.

    Attributes:
        has_mass_at_ends: Whether a finite end has a probability of its own, as no claim has.
    """

    minimum: float = -np.inf
    maximum: float = np.inf
    is_whole: bool = False
    has_mass_at_ends: bool = False

    def contains(self, values: Floats) -> Bools:
        """Whether each value can occur."""
        is_inside = np.isfinite(values) & (values >= self.minimum) & (values <= self.maximum)
        return is_inside & (values == np.floor(values)) if self.is_whole else is_inside

    def has_mass(self, values: Floats) -> Bools:
        """Whether each possible value has a probability, rather than a density."""
        is_end = (values == self.minimum) | (values == self.maximum)
        return (is_end & self.has_mass_at_ends) | self.is_whole

    def just_below(self, values: Floats) -> Floats:
        """Where the cdf is P(Y < value)."""
        if self.is_whole:
            return np.ceil(values) - 1
        if self.has_mass_at_ends and self.maximum < np.inf:
            step = _LAST_BITS * max(abs(self.maximum), self.maximum - self.minimum)
            values = np.where(values == self.maximum, self.maximum - step, values)
        return np.where(values == self.minimum, -np.inf, values)

    def narrowed(self, values: Intervals) -> Intervals:
        """Each interval narrowed to begin and end at a value that can occur."""
        if self == Support():
            return values
        lower = np.maximum(values.lower, self.minimum)
        upper = np.minimum(values.upper, self.maximum)
        if self.is_whole:
            lower, upper = np.ceil(lower), np.floor(upper)
        return Intervals.of(lower, upper)

    def within(self, allowed: Intervals) -> Intervals:
        """The allowed values that can occur. Where there is none, the rules come first."""
        possible = self.narrowed(allowed)
        return allowed if possible is allowed else possible.unless(possible.is_empty, allowed)
