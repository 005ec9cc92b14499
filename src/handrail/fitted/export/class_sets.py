"""`predictive.class_sets` for a graph, in which nothing can be changed in place."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from handrail.fitted.export.tensor import Value
from handrail.predictive.class_sets import ClassSets
from handrail.predictive.tail_limits import Bound, TailLimits
from handrail.utils.arrays import Bools, Ints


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
        crossed = map(operator.gt, *self._limits.exact) if self.bounds else ()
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

    @cached_property
    def _limits(self) -> TailLimits:
        return TailLimits(self.bounds, self._levels, self._is_open, (1, 1))

    def bounded(self, among: Callable[[Bools], Value]) -> Value:
        """Classes x rows x draws: the probabilities, with each tail cut to its limits.

        `among` gives them before that, on the condition that the class is one of some.
        """
        free = among(np.ones(self.mask.shape[1], bool))
        if not self.bounds:
            return free
        floors, ceilings = self._limits.roomy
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
