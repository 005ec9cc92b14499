"""A set of real numbers for each row, held as a union of closed intervals."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from handrail.utils.arrays import Bools, Floats
from handrail.utils.symbolic import Rows, may_hold


@dataclass(frozen=True, eq=False)
class Intervals:
    """`lower` and `upper` are rows x pieces, sorted and disjoint along each row.

    A row with fewer pieces than the others is padded at the end with (inf, -inf).
    """

    lower: Floats
    upper: Floats

    @classmethod
    def of(cls, lower: Floats, upper: Floats, max_pieces: int | None = None) -> Intervals:
        """The union of any intervals, which may overlap or be empty.

        A graph cannot see which pieces its rows use, so it keeps `max_pieces`, or else all.
        """
        present = (lower <= upper) & (lower < np.inf) & (upper > -np.inf)
        lower = np.where(present, lower, np.inf)
        if lower.shape[1] == 1:
            return cls(lower, np.where(present, upper, -np.inf))
        # With starts and ends sorted apart, a gap lies wherever a start is past the end before it.
        lower, upper = np.sort(lower), np.sort(np.where(present, upper, np.inf))
        gap, edge = lower[:, 1:] > upper[:, :-1], np.ones((len(lower), 1), bool)
        lower = np.sort(np.where(np.concatenate([edge, gap], axis=1), lower, np.inf))
        upper = np.sort(np.where(np.concatenate([gap, edge], axis=1), upper, np.inf))
        pieces = max_pieces or lower.shape[1]
        while pieces > 1 and not may_hold(lower[:, pieces - 1] < np.inf):
            pieces -= 1
        lower, upper = lower[:, :pieces], upper[:, :pieces]
        return cls(lower, np.where(lower < np.inf, upper, -np.inf))

    @classmethod
    def everything(cls, where: Bools) -> Intervals:
        """All numbers in the rows marked by `where`, and none in the others."""
        upper = np.where(where, np.inf, -np.inf)[:, None]
        return cls(-upper, upper)

    def __and__(self, other: Intervals) -> Intervals:
        pairs = [(ours, theirs) for ours in range(self.pieces) for theirs in range(other.pieces)]
        lower = [np.maximum(self.lower[:, i], other.lower[:, j]) for i, j in pairs]
        upper = [np.minimum(self.upper[:, i], other.upper[:, j]) for i, j in pairs]
        return self.of(np.stack(lower, 1), np.stack(upper, 1), self.pieces + other.pieces - 1)

    def __or__(self, other: Intervals) -> Intervals:
        lower = np.concatenate([self.lower, other.lower], axis=1)
        return self.of(lower, np.concatenate([self.upper, other.upper], axis=1))

    def __getitem__(self, rows: Rows | Bools) -> Intervals:
        return Intervals(self.lower[rows], self.upper[rows])

    def unless(self, where: Bools, other: Intervals) -> Intervals:
        """This set, with `other` in its place in the rows that `where` marks."""
        if not may_hold(where):
            return self
        ours, theirs, where = self._padded_like(other), other._padded_like(self), where[:, None]
        lower = np.where(where, theirs.lower, ours.lower)
        return Intervals(lower, np.where(where, theirs.upper, ours.upper))

    def _padded_like(self, other: Intervals) -> Intervals:
        beyond = np.full((len(self.lower), max(other.pieces - self.pieces, 0)), np.inf)
        lower = np.concatenate([self.lower, beyond], axis=1)
        return Intervals(lower, np.concatenate([self.upper, -beyond], axis=1))

    @property
    def pieces(self) -> int:
        """How many pieces a row has room for."""
        return self.lower.shape[1]

    @property
    def present(self) -> Bools:
        """Rows x pieces: which pieces are not padding."""
        return self.lower <= self.upper

    @property
    def lowest(self) -> Floats:
        """(rows,): the lowest allowed value."""
        return self.lower[:, 0]

    @property
    def highest(self) -> Floats:
        """(rows,): the highest allowed value."""
        return self.upper.max(axis=1)

    @property
    def is_empty(self) -> Bools:
        """The rows in which no number is allowed."""
        return ~self.present[:, 0]

    @property
    def is_everything(self) -> Bools:
        """The rows in which every number is allowed."""
        return (self.lower[:, 0] == -np.inf) & (self.upper[:, 0] == np.inf)

    def nearest_value_regions(self) -> tuple[Floats, Floats]:
        """Rows x pieces: each piece's ends; or for a lone value, those of what is nearest to it."""
        lower, upper, present = self.lower, self.upper, self.present
        start = -(stop := np.full((len(lower), 1), np.inf))
        if self.pieces > 1:
            with np.errstate(invalid="ignore"):
                between = np.where(present[:, 1:], upper[:, :-1] / 2 + lower[:, 1:] / 2, np.inf)
            start = np.concatenate([start, between], axis=1)
            stop = np.concatenate([between, stop], axis=1)
        start, stop = np.where(lower == upper, start, lower), np.where(lower == upper, stop, upper)
        return start, np.where(present, stop, np.inf)

    def differs_from(self, other: Intervals) -> Bools:
        """The rows in which the two sets are not the same."""
        ours, theirs = self._padded_like(other), other._padded_like(self)
        return ((ours.lower != theirs.lower) | (ours.upper != theirs.upper)).any(axis=1)

    def nearest(self, values: Floats) -> Floats:
        """The closest allowed number to each value; `values` is (rows,) or (rows, any)."""
        if not may_hold(~self.is_everything):
            return values
        table = values[:, None] if values.ndim == 1 else values
        best = np.clip(table, self.lower[:, :1], self.upper[:, :1])
        for piece in range(1, self.pieces):
            lower, upper = self.lower[:, piece, None], self.upper[:, piece, None]
            with np.errstate(invalid="ignore"):
                past_gap = (table >= lower) | (table - best > lower - table)
            best = np.where(past_gap & (lower <= upper), np.clip(table, lower, upper), best)
        return best[:, 0] if values.ndim == 1 else best

    def contains(self, values: Floats) -> Bools:
        """Whether each value is allowed; `values` is (rows,) or (rows, any)."""
        return (self.nearest(values) == values) & ~np.isinf(values)
