"""`predictive.class_sets` for a graph, in which nothing can be changed in place."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from handrail.fitted.export.tensor import Value
from handrail.predictive.class_sets import MARGIN, ROOM, Bound, ClassSets
from handrail.utils.arrays import Bools, Ints

Limits = tuple[list[Value], list[Value]]  # floors and ceilings on each P(level >= k)


@dataclass(frozen=True, eq=False)
class FixedClassSets:
    """`mask` is rows x classes, and a bound's ends are rows x 1. Constants have one row."""

    mask: Value
    bounds: tuple[Bound, ...] = ()
    ranking: tuple[int, ...] = ()

    def __and__(self, other: FixedClassSets) -> FixedClassSets:
        bounds = self.bounds + other.bounds
        return FixedClassSets(self.mask & other.mask, bounds, self.ranking or other.ranking)

    @property
    def is_empty(self) -> Value:
        """Rows x 1."""
        crossed = map(operator.gt, *self._limits) if self.bounds else ()
        return functools.reduce(operator.or_, crossed, ~self.mask.any(axis=1, keepdims=True))

    def differs_from(self, other: FixedClassSets) -> Value:
        """(rows,)."""
        differs = (self.mask != other.mask).any(axis=1)
        for ours, theirs in zip(self.bounds, other.bounds, strict=True):
            moved = (ours.floor != theirs.floor) | (ours.ceiling != theirs.ceiling)
            differs = differs | moved[:, 0]
        return differs

    @cached_property
    def _levels(self) -> Ints:
        return ClassSets(self.mask, self.bounds, self.ranking).levels

    @cached_property
    def _members(self) -> list[Bools]:
        return [self._levels == level for level in range(self._levels.max() + 1)]

    @cached_property
    def _is_open(self) -> list[Value]:
        return [(self.mask & each).any(axis=1, keepdims=True) for each in self._members]

    def _spread(self, floors: list[Value], ceilings: list[Value]) -> Limits:
        for level, is_open in enumerate(self._is_open):
            floors[level + 1] = np.maximum(floors[level + 1], ~is_open * floors[level])
            ceilings[level + 1] = np.minimum(ceilings[level + 1], ceilings[level])
        for level, is_open in reversed(list(enumerate(self._is_open))):
            floors[level] = np.maximum(floors[level], floors[level + 1])
            ceilings[level] = np.minimum(ceilings[level], np.maximum(ceilings[level + 1], is_open))
        return floors, ceilings

    @cached_property
    def _limits(self) -> Limits:
        count, zero, one = len(self._members), np.zeros((1, 1)), np.ones((1, 1))
        floors, ceilings = [one, *[zero] * count], [*[one] * count, zero]
        for chosen, floor, ceiling in self.bounds:
            floor = np.minimum(floor + MARGIN * (floor > 0), 1)
            ceiling = np.maximum(ceiling - MARGIN * (ceiling < 1), 0)
            if not self._levels[chosen].min():
                chosen, floor, ceiling = ~chosen, 1 - ceiling, 1 - floor
            level = self._levels[chosen].min()
            floors[level] = np.maximum(floors[level], floor)
            ceilings[level] = np.minimum(ceilings[level], ceiling)
        return self._spread(floors, ceilings)

    @cached_property
    def _roomy_limits(self) -> Limits:
        floors, ceilings = map(list, self._limits)
        for level in range(len(floors) - 3, 0, -1):
            raised = floors[level + 1] * (1 + ROOM * (1 - floors[level + 1]) * self._is_open[level])
            floors[level] = np.maximum(floors[level], np.minimum(raised, ceilings[level]))
        for level in range(2, len(floors) - 1):
            above = ceilings[level - 1]
            lowered = above * (1 - ROOM * (1 - above) * self._is_open[level - 1])
            ceilings[level] = np.minimum(ceilings[level], np.maximum(lowered, floors[level]))
        return self._spread(floors, ceilings)

    def bounded(self, among: Callable[[Bools], Value]) -> Value:
        """Classes x rows x draws: the probabilities, with each tail cut to its limits.

        `among` gives them before that, on the condition that the class is one of some.
        """
        free = among(np.ones(self.mask.shape[1], bool))
        if not self.bounds:
            return free
        floors, ceilings = self._roomy_limits
        tails = [np.ones((1, 1))]
        for level in range(1, len(self._members)):
            tail = (free * (self._levels >= level)[:, None, None]).sum(axis=0)
            # With no allowed level below it, a tail is 1 but for rounding.
            tail = np.where(functools.reduce(operator.or_, self._is_open[:level]), tail, 1)
            tails.append(np.minimum(tail, 1))
        tails.append(np.zeros((1, 1)))
        cut = [*map(np.clip, tails, floors, ceilings)]
        moved = []
        for level, members in enumerate(self._members):
            is_moved = (cut[level] != tails[level]) | (cut[level + 1] != tails[level + 1])
            own = members[:, None, None]
            within = among(members) if members.sum() > 1 else own & self._is_open[level]
            moved.append(np.where(is_moved, within * (cut[level] - cut[level + 1]), free * own))
        return functools.reduce(operator.add, moved)
