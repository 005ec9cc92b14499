"""What bounds on sets of classes come to for each P(level >= k)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from handrail.utils.arrays import Bools, Floats, Ints

_MARGIN = 1e-13  # inside a bound, so that rounding and averaging cannot cross it
_ROOM = 0.05  # by which neighbouring bounds differ, so that the classes between stay possible

Limits = tuple[list[Any], list[Any]]  # floors and ceilings, for k from 0 to one past the last


class Bound(NamedTuple):
    """Each row's floor and ceiling on the probability of some classes."""

    chosen: Bools
    floor: Floats
    ceiling: Floats


@dataclass(frozen=True, eq=False)
class TailLimits:
    """`is_open` says, for each level, in which rows some class of it is allowed."""

    bounds: Sequence[Bound]
    levels: Ints
    is_open: Sequence[Any]

    def _spread(self, floors: list[Any], ceilings: list[Any]) -> Limits:
        """No tail is below a shorter one, and across a forbidden level the two are equal."""
        for level, is_open in enumerate(self.is_open):
            floors[level + 1] = np.maximum(floors[level + 1], ~is_open * floors[level])
            ceilings[level + 1] = np.minimum(ceilings[level + 1], ceilings[level])
        for level, is_open in reversed(list(enumerate(self.is_open))):
            floors[level] = np.maximum(floors[level], floors[level + 1])
            ceilings[level] = np.minimum(ceilings[level], np.maximum(ceilings[level + 1], is_open))
        return floors, ceilings

    @cached_property
    def exact(self) -> Limits:
        """The limits as the rules state them."""
        count, rows = len(self.is_open), len(self.is_open[0])
        zero, one = np.zeros(rows), np.ones(rows)
        floors, ceilings = [one, *[zero] * count], [*[one] * count, zero]
        for chosen, floor, ceiling in self.bounds:
            floor = np.minimum(floor + _MARGIN * (floor > 0), 1)
            ceiling = np.maximum(ceiling - _MARGIN * (ceiling < 1), 0)
            if not self.levels[chosen].min():
                chosen, floor, ceiling = ~chosen, 1 - ceiling, 1 - floor
            level = self.levels[chosen].min()
            floors[level] = np.maximum(floors[level], floor)
            ceilings[level] = np.minimum(ceilings[level], ceiling)
        return self._spread(floors, ceilings)

    @cached_property
    def roomy(self) -> Limits:
        """The limits, tightened so that no allowed level is squeezed out."""
        floors, ceilings = map(list, self.exact)
        for level in range(len(floors) - 3, 0, -1):
            raised = floors[level + 1] * (1 + _ROOM * (1 - floors[level + 1]) * self.is_open[level])
            floors[level] = np.maximum(floors[level], np.minimum(raised, ceilings[level]))
        for level in range(2, len(floors) - 1):
            above = ceilings[level - 1]
            lowered = above * (1 - _ROOM * (1 - above) * self.is_open[level - 1])
            ceilings[level] = np.minimum(ceilings[level], np.maximum(lowered, floors[level]))
        return self._spread(floors, ceilings)
