"""The finite stretch of one column from which a rule's points are drawn."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from handrail.predictive.intervals import Intervals
from handrail.tables.columns import Column
from handrail.utils.arrays import Floats

# A side that a rule does bound is followed this many data ranges past the data, and no further.
_MAX_RANGES = 5.0
EVERYTHING = Intervals.everything(np.ones(1, bool))


def data_range(column: Column) -> float:
    """The width of the column's training values; a constant column borrows its own size."""
    return column.high - column.low or max(abs(column.high), 1.0)


@dataclass(frozen=True, eq=False)
class Span:
    """Pieces [lower, upper] of a column. If `whole`, only whole numbers are valid."""

    lower: Floats
    upper: Floats
    whole: bool

    @classmethod
    def of(cls, column: Column, limits: Intervals, margin: float) -> Span:
        """Close the open sides of `limits`, `margin` data ranges past the data or the limit."""
        lower, upper = limits.lower[limits.present], limits.upper[limits.present]
        discrete = column.kind in ("category", "boolean")
        if discrete:
            top = 1.0 if column.kind == "boolean" else len(column.categories) - 1.0
            lower, upper = np.maximum(lower, 0.0), np.minimum(upper, top)
        else:
            if column.whole and np.any(np.ceil(lower) <= np.floor(upper)):
                lower, upper = np.ceil(lower), np.floor(upper)
            floor, ceiling = np.minimum(column.low, upper), np.maximum(column.high, lower)
            reach = data_range(column) * np.where(np.isinf([lower, upper]), margin, _MAX_RANGES)
            # A column that was never negative is taken to stop at zero.
            stops_at_zero = np.isinf(lower) & (floor >= 0)
            lower = np.maximum(np.where(stops_at_zero, 0, lower), floor - reach[0])
            upper = np.minimum(upper, ceiling + reach[1])
        whole = discrete or (column.whole and bool(np.any(np.ceil(lower) <= np.floor(upper))))
        if whole:
            lower, upper = np.ceil(lower), np.floor(upper)
        return cls(lower[lower <= upper], upper[lower <= upper], whole)

    def at(self, fractions: Floats) -> Floats:
        """Map [0, 1) evenly onto the span."""
        widths = self.upper - self.lower + self.whole
        # Lone values have no width, and still need points.
        shares = np.where(widths > 0, widths, widths.max() or 1.0)
        ends = np.cumsum(shares) / shares.sum()
        piece = np.minimum(np.searchsorted(ends, fractions, side="right"), len(ends) - 1)
        into = 1 - (ends[piece] - fractions) * shares.sum() / shares[piece]
        values = self.lower[piece] + into * widths[piece]
        return np.clip(
            np.floor(values) if self.whole else values, self.lower[piece], self.upper[piece]
        )

    def as_intervals(self) -> Intervals:
        """The span as a set, for one row."""
        return Intervals(self.lower[None], self.upper[None])

    def nearest(self, values: Floats) -> Floats:
        """The closest valid value to each."""
        return self.as_intervals().nearest(np.round(values) if self.whole else values)
