"""What a classifier may answer for each row. It is to one what `Intervals` is to a regressor."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from handrail.errors import RuleError
from handrail.predictive.tail_limits import Bound, TailLimits
from handrail.utils.arrays import Bools, Floats, Ints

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
        is_empty = ~self.mask.any(axis=1)
        return np.asarray(
            is_empty | np.greater(*self._limits.exact).any(axis=0) if self.bounds else is_empty
        )

    def differs_from(self, other: ClassSets) -> Bools:
        """The rows in which the two, made by the same rules, are not the same."""
        differs = (self.mask != other.mask).any(axis=1)
        for ours, theirs in zip(self.bounds, other.bounds, strict=True):
            differs |= (ours.floor != theirs.floor) | (ours.ceiling != theirs.ceiling)
        return np.asarray(differs)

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
    def _is_open(self) -> Bools:
        """Levels x rows: whether some class of that level is allowed."""
        each = range(self.levels.max() + 1)
        return np.array([self.mask[:, self.levels == level].any(axis=1) for level in each])

    @cached_property
    def _limits(self) -> TailLimits:
        return TailLimits(self.bounds, self.levels, list(self._is_open), (len(self.mask),))

    def bounded(self, log_proba: Floats) -> Floats:
        """Rows x classes x draws, with each tail cut to its limits. Odds within a level stay."""
        if not self.bounds:
            return log_proba
        members = [self.levels == level for level in range(len(self._is_open))]
        totals = np.array([special.logsumexp(log_proba[:, each], axis=1) for each in members])
        tails = np.minimum(np.exp(totals)[::-1].cumsum(axis=0)[::-1], 1)
        floors, ceilings = (np.array(each)[:, :, None] for each in self._limits.roomy)
        # With no allowed level below it, a tail is 1 but for rounding.
        tails[np.cumsum(self._is_open, axis=0) == self._is_open] = 1
        tails = np.concatenate([tails, np.zeros_like(tails[:1])])
        cut = np.clip(tails, floors, ceilings)
        is_moved = ((cut != tails)[:-1] | (cut != tails)[1:]) & self._is_open[:, :, None]
        wanted = np.log(np.maximum(cut[:-1] - cut[1:], TINY))
        within = log_proba - np.where(self._is_open[:, :, None], totals, 0)[self.levels].swapaxes(
            0, 1
        )
        moved = within + wanted[self.levels].swapaxes(0, 1)
        return np.where(is_moved[self.levels].swapaxes(0, 1), moved, log_proba)
