"""What a classifier may answer for each row. It is to one what `Intervals` is to a regressor."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from handrail.errors import RuleError
from handrail.predictive.tail_limits import Bound, TailLimits
from handrail.utils.arrays import Bools, Floats, Ints, log_sum_exp

TINY = 1e-300


@dataclass(frozen=True, eq=False)
class ClassSets:
    """`mask` is rows x classes: those that are allowed. `ranking` is their order, if any."""

    mask: Bools
    bounds: tuple[Bound, ...] = ()
    ranking: tuple[int, ...] = ()

    def __and__(self, other: ClassSets) -> ClassSets:
        bounds = self.bounds + other.bounds
        return ClassSets(self.mask & other.mask, bounds, self.ranking or other.ranking)

    @property
    def is_empty(self) -> Bools:
        """The rows in which no answer is allowed."""
        is_empty: Any = ~self.mask.any(axis=1)
        for floor, ceiling in zip(*self._limits.exact, strict=True) if self.bounds else ():
            is_empty = is_empty | (floor > ceiling)
        return is_empty

    def differs_from(self, other: ClassSets) -> Bools:
        """The rows in which the two, made by the same rules, are not the same."""
        differs = (self.mask != other.mask).any(axis=1)
        for ours, theirs in zip(self.bounds, other.bounds, strict=True):
            differs = differs | (ours.floor != theirs.floor) | (ours.ceiling != theirs.ceiling)
        return differs

    @cached_property
    def levels(self) -> Ints:
        """A level for each class, such that every bound is on the classes above or below one."""
        events = np.array([bound.chosen for bound in self.bounds])
        if self.ranking and (np.diff(events[:, list(self.ranking)]).sum(axis=1) == 1).all():
            return np.argsort(self.ranking)
        for lowest in events.T:
            sets = np.unique(events ^ lowest[:, None], axis=0)
            levels = sets.sum(axis=0)
            if all(levels[each].min() > levels[~each].max() for each in sets):
                return np.asarray(levels)
        raise RuleError(
            "Hard bounds on probabilities can be about two separate sets of classes, or about sets "
            "that lie inside each other. These are not. Put 'prefer' before some of them."
        )

    @cached_property
    def _members(self) -> list[Ints]:
        """The classes of each level."""
        return [np.flatnonzero(self.levels == level) for level in range(self.levels.max() + 1)]

    @cached_property
    def _limits(self) -> TailLimits:
        is_open = [self.mask[:, classes].any(axis=1) for classes in self._members]
        return TailLimits(self.bounds, self.levels, is_open)

    def bounded(self, log_proba: Floats) -> Floats:
        """Rows x classes x draws, with each tail cut to its limits. Odds within a level stay."""
        if not self.bounds:
            return log_proba
        # Each of these is levels x rows x draws, or broadcasts to that.
        totals = np.stack([log_sum_exp(log_proba[:, each], axis=1) for each in self._members])
        is_open = np.stack(self._limits.is_open)[:, :, None]
        floors, ceilings = (np.stack(each)[:, :, None] for each in self._limits.roomy)
        tails = np.minimum(np.exp(totals)[::-1].cumsum(axis=0)[::-1], 1)
        # With no allowed level below it, a tail is 1 but for rounding.
        tails = np.where(is_open.cumsum(axis=0) == is_open, 1, tails)
        tails = np.concatenate([tails, np.zeros_like(tails[:1])])
        cut = np.clip(tails, floors, ceilings)
        is_shut = floors[1:] >= ceilings[:-1]  # as by a ceiling of 0
        is_moved = ((cut != tails)[:-1] | (cut != tails)[1:] | is_shut) & is_open
        wanted = np.where(is_shut, -np.inf, np.log(np.maximum(cut[:-1] - cut[1:], TINY)))

        def by_class(values: Any) -> Any:
            return values[self.levels].transpose(1, 0, 2)

        within = log_proba - by_class(np.where(is_open, totals, 0))
        return np.where(by_class(is_moved), within + by_class(wanted), log_proba)
