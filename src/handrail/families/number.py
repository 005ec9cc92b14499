"""What every family for a number has, beside what `Family` asks."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, Self

import numpy as np

from handrail.errors import RuleError
from handrail.families.base import Draws, Family
from handrail.families.tasks import REGRESSION
from handrail.predictive.intervals import Intervals
from handrail.predictive.support import Support
from handrail.utils.arrays import Floats, Ints
from handrail.utils.jit import Array, pytree

_FAR = 1e6  # standard deviations of the target


@pytree
class NumberFamily(Family):
    """Its first parameter is the mean, which rises with the network's first output."""

    task = REGRESSION

    @property
    def support(self) -> Support:
        """The values that the target can take."""
        return Support()

    @abstractmethod
    def with_likeliest_shape(self, outputs: Array, targets: Array, weight: Array) -> Self:
        """The family with its noise fixed where it is most probable.

        `outputs` and the encoded `targets` have rows along their last axis.
        """

    @abstractmethod
    def interval_probability(self, parameters: Array, lower: Array, upper: Array) -> Array:
        """(rows,): the probability of the intervals that `encode_event` gave."""

    def encode_values(self, values: Floats) -> Floats:
        """Values of the target, in the units that `log_prob` takes."""
        return self.scaling.apply(values)

    def encode_event(self, event: Intervals) -> tuple[Floats, Floats]:
        """Pieces x 1 each: the event is the values above `lower` and up to `upper`."""
        event = self.support.narrowed(event)
        has_mass = (event.lower < event.upper) | self.support.has_mass(event.lower)
        if not np.any(event.present & has_mass):
            raise RuleError(
                f"With likelihood={self.name!r} that has no probability. Give a range of values "
                "that can occur."
            )
        far = self.scaling.undo(np.array([-_FAR, _FAR]))
        ends = self.support.just_below(event.lower), event.upper
        lower, upper = (np.clip(np.where(event.present, end, -np.inf).T, *far) for end in ends)
        return self.encode_values(lower).astype("f4"), self.encode_values(upper).astype("f4")

    def range_of_mean(self, allowed: Intervals) -> Intervals:
        """Where a rule's penalty should hold the mean, if these are the allowed values."""
        return allowed

    def trend_directions(self, subject: Any) -> Ints:
        return np.ones(1, int)

    def expectation(self, parameters: Array) -> Array:
        return parameters[0]

    def location(self, parameters: Array) -> Array:
        return parameters[:1]

    def level_link(self, expectation: Floats) -> Floats:
        return np.atleast_1d(self.scaling.apply(expectation))

    def shifted(self, draws: Draws, shift: Floats) -> Draws:
        return draws.plus(shift)
