"""`predictive.intervals` with as many pieces as any row could need, since a graph cannot trim."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np

from handrail.fitted.export.tensor import Tensor, Value
from handrail.predictive.intervals import Intervals


@dataclass(frozen=True, eq=False)
class FixedIntervals:
    """`lower` and `upper` are rows x pieces, as in `Intervals`; or one row of constants."""

    lower: Value
    upper: Value

    @classmethod
    def of(cls, lower: Value, upper: Value, pieces: int) -> FixedIntervals:
        """The union of any intervals, which is known to have at most so many pieces."""
        if not isinstance(lower, Tensor) and not isinstance(upper, Tensor):
            return cls(*dataclasses.astuple(Intervals.of(lower, upper)))
        present = (lower <= upper) & (lower < np.inf) & (upper > -np.inf)
        lower = np.where(present, lower, np.inf)
        if lower.shape[1] == 1:
            return cls(lower, np.where(present, upper, -np.inf))
        # With starts and ends sorted apart, a gap lies wherever a start is past the end before it.
        lower, upper = np.sort(lower), np.sort(np.where(present, upper, np.inf))
        gap, edge = lower[:, 1:] > upper[:, :-1], np.ones((1, 1), bool)
        lower = np.sort(np.where(np.concatenate([edge, gap], axis=1), lower, np.inf))[:, :pieces]
        upper = np.sort(np.where(np.concatenate([gap, edge], axis=1), upper, np.inf))[:, :pieces]
        return cls(lower, np.where(lower < np.inf, upper, -np.inf))

    @classmethod
    def everything(cls, where: Value = True) -> FixedIntervals:
        """All numbers in the rows that `where`, rows x 1, marks; and none in the others."""
        upper = np.where(where, np.full((1, 1), np.inf), -np.inf)
        return cls(-upper, upper)

    @property
    def pieces(self) -> int:
        return int(self.lower.shape[1])

    @property
    def is_constant(self) -> bool:
        return not isinstance(self.lower, Tensor) and not isinstance(self.upper, Tensor)

    @property
    def is_always_everything(self) -> bool:
        return self.is_constant and bool(Intervals(self.lower, self.upper).is_everything.all())

    def __and__(self, other: FixedIntervals) -> FixedIntervals:
        if self.is_always_everything or other.is_always_everything:
            return other if self.is_always_everything else self
        lower = np.maximum(self.lower[:, :, None], other.lower[:, None, :])
        upper = np.minimum(self.upper[:, :, None], other.upper[:, None, :])
        shape = (-1, self.pieces * other.pieces)
        return self.of(lower.reshape(shape), upper.reshape(shape), self.pieces + other.pieces - 1)

    def __or__(self, other: FixedIntervals) -> FixedIntervals:
        lower = np.concatenate([self.lower, other.lower], axis=1)
        upper = np.concatenate([self.upper, other.upper], axis=1)
        return self.of(lower, upper, self.pieces + other.pieces)

    def unless(self, where: Value, other: FixedIntervals) -> FixedIntervals:
        """With `other` in the rows that `where`, rows x 1, marks."""
        pieces = max(self.pieces, other.pieces)
        ours, theirs = self._padded(pieces), other._padded(pieces)
        return FixedIntervals(*(np.where(where, *ends) for ends in zip(theirs, ours, strict=True)))

    def _padded(self, pieces: int) -> tuple[Value, Value]:
        beyond = np.full((1, pieces - self.pieces), np.inf)
        lower = np.concatenate([self.lower, beyond], axis=1)
        return lower, np.concatenate([self.upper, -beyond], axis=1)

    @property
    def is_empty(self) -> Value:
        """Rows x 1."""
        return self.lower[:, :1] > self.upper[:, :1]

    @property
    def ends(self) -> tuple[Value, Value]:
        """Rows x 1: the lowest allowed value, and the highest."""
        return self.lower[:, :1], self.upper.max(axis=1, keepdims=True)

    def differs_from(self, other: FixedIntervals) -> Value:
        """(rows,)."""
        pieces = max(self.pieces, other.pieces)
        (a, b), (c, d) = self._padded(pieces), other._padded(pieces)
        return ((a != c) | (b != d)).any(axis=1)

    def catchments(self) -> tuple[Value, Value]:
        """See `Intervals.catchments`."""
        lower, upper, beyond = self.lower, self.upper, np.full((1, 1), np.inf)
        start, stop, present = -beyond, beyond, lower <= upper
        if self.pieces > 1:
            between = np.where(present[:, 1:], upper[:, :-1] / 2 + lower[:, 1:] / 2, np.inf)
            start = np.concatenate([-beyond, between], axis=1)
            stop = np.concatenate([between, beyond], axis=1)
        start, stop = np.where(lower == upper, start, lower), np.where(lower == upper, stop, upper)
        return start, np.where(present, stop, np.inf)

    def nearest(self, values: Value) -> Value:
        """The closest allowed number to each of rows x any values."""
        if self.pieces == 1:
            return values if self.is_always_everything else np.clip(values, self.lower, self.upper)
        lower, upper, each = self.lower[:, None], self.upper[:, None], values[:, :, None]
        is_past_gap = (each >= lower[..., 1:]) | (each - upper[..., :-1] > lower[..., 1:] - each)
        piece = (is_past_gap & (lower <= upper)[..., 1:]).sum(axis=2)
        ends = (np.take_along_axis(end, piece, axis=1) for end in (self.lower, self.upper))
        return np.clip(values, next(ends), next(ends))
