"""A set of real numbers for each row, held as a union of closed intervals."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from handrail.utils.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Intervals:
    """`lower` and `upper` are rows x pieces, sorted and disjoint along each row.

    A row with fewer pieces than the others is padded at the end with (inf, -inf).
    """

    lower: Floats
    upper: Floats

    @classmethod
    def of(cls, lower: Floats, upper: Floats) -> Intervals:
        """The union of any intervals, which may overlap or be empty."""
        lower, upper = _sorted(lower, upper)
        if lower.shape[1] > 1:
            reach = np.maximum.accumulate(upper, axis=1)
            starts = np.column_stack([lower[:, :1] < np.inf, lower[:, 1:] > reach[:, :-1]])
            starts &= lower < np.inf
            # A merged piece ends at the reach just before the next start.
            ends = np.column_stack([starts[:, 1:], np.ones(len(lower), bool)])
            upper = np.minimum.accumulate(np.where(ends, reach, np.inf)[:, ::-1], axis=1)[:, ::-1]
            lower, upper = _sorted(np.where(starts, lower, np.inf), upper)
        return cls(lower, upper)

    @classmethod
    def everything(cls, where: Bools) -> Intervals:
        """All numbers in the rows marked by `where`, and none in the others."""
        upper = np.where(where, np.inf, -np.inf)[:, None]
        return cls(-upper, upper)

    def __and__(self, other: Intervals) -> Intervals:
        lower = np.maximum(self.lower[:, :, None], other.lower[:, None, :])
        upper = np.minimum(self.upper[:, :, None], other.upper[:, None, :])
        shape = (len(lower), lower.shape[1] * lower.shape[2])
        return Intervals.of(lower.reshape(shape), upper.reshape(shape))

    def __or__(self, other: Intervals) -> Intervals:
        return Intervals.of(
            np.hstack([self.lower, other.lower]), np.hstack([self.upper, other.upper])
        )

    def __getitem__(self, rows: Ints | Bools | slice) -> Intervals:
        return Intervals(self.lower[rows], self.upper[rows])

    @property
    def present(self) -> Bools:
        """Rows x pieces: which pieces are not padding."""
        return self.lower <= self.upper

    @property
    def is_empty(self) -> Bools:
        """The rows in which no number is allowed."""
        return ~self.present[:, 0]

    @property
    def is_everything(self) -> Bools:
        """The rows in which every number is allowed."""
        return np.isneginf(self.lower[:, 0]) & np.isposinf(self.upper[:, 0])

    def catchments(self) -> tuple[Floats, Floats]:
        """Rows x pieces: each piece's ends; or for a lone value, those of what is nearest to it."""
        lower, upper, present = self.lower, self.upper, self.present
        with np.errstate(invalid="ignore"):
            between = np.where(present[:, 1:], upper[:, :-1] / 2 + lower[:, 1:] / 2, np.inf)
        beyond = np.full((len(lower), 1), np.inf)
        start = np.where(lower == upper, np.hstack([-beyond, between]), lower)
        stop = np.where(lower == upper, np.hstack([between, beyond]), upper)
        return start, np.where(present, stop, np.inf)

    def differs_from(self, other: Intervals) -> Bools:
        """The rows in which the two sets are not the same."""
        shared = min(self.lower.shape[1], other.lower.shape[1])
        moved = (self.lower[:, :shared] != other.lower[:, :shared]) | (
            self.upper[:, :shared] != other.upper[:, :shared]
        )
        return np.asarray(moved.any(axis=1) | (self.present.sum(1) != other.present.sum(1)))

    def nearest(self, values: Floats) -> Floats:
        """The closest allowed number to each value; `values` is (rows,) or (rows, any)."""
        table = values[:, None] if values.ndim == 1 else values
        best = np.clip(table, self.lower[:, :1], self.upper[:, :1])
        for piece in range(1, self.lower.shape[1]):
            lower, upper = self.lower[:, piece, None], self.upper[:, piece, None]
            with np.errstate(invalid="ignore"):
                past_gap = (table >= lower) | (table - best > lower - table)
            best = np.where(past_gap & (lower <= upper), np.clip(table, lower, upper), best)
        return best.reshape(values.shape)

    def contains(self, values: Floats) -> Bools:
        """Whether each value is allowed; `values` is (rows,) or (rows, any)."""
        return np.asarray((self.nearest(values) == values) & ~np.isinf(values))


def _sorted(lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """Sort each row's pieces, with the empty ones last, and drop those that no row uses."""
    empty = ~(lower <= upper) | np.isposinf(lower) | np.isneginf(upper)
    lower, upper = np.where(empty, np.inf, lower), np.where(empty, -np.inf, upper)
    if lower.shape[1] == 1:
        return lower, upper
    order = np.argsort(lower, axis=1)[:, : (~empty).sum(axis=1).max(initial=1)]
    return np.take_along_axis(lower, order, axis=1), np.take_along_axis(upper, order, axis=1)
