"""Summaries of a numeric column that a few wild values do not move."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from handrail.utils.arrays import Bools, Floats

_MAX_ROWS = 30_000
_NORMAL_10_TO_90 = 2.563  # standard deviations
_MAX_WILD_VALUES = 3  # distinct ones at each end, unless they are few rows too
_MAX_WILD_SHARE = 0.05
# The gap that makes a value wild, in ranges of the remaining values.
_GAP, _GAP_OF_PILE, _GAP_OF_NINES = 8.0, 3.0, 1.0
_MIN_VALUES, _MIN_PILE = 8, 3
_NINES = [10.0**digits - 1 for digits in range(2, 12)]


def is_all_nines(values: Floats) -> Bools:
    """Whether each is a number such as 99 or -999, which often stands for "unknown"."""
    return np.isin(np.abs(values), _NINES)


@dataclass(frozen=True, eq=False)
class Distinct:
    """A column's distinct values in order, and how many rows have each."""

    values: Floats
    counts: Floats

    @classmethod
    def of(cls, values: Floats, weight: Floats | None = None) -> Distinct:
        """Missing values are left out. A long column is thinned, but keeps its extremes."""
        values = np.ascontiguousarray(values)
        rows = np.flatnonzero(~np.isnan(values))
        if len(rows) > _MAX_ROWS:
            sample = np.random.default_rng(0).choice(rows, _MAX_ROWS)
            rows = np.append(sample, [np.nanargmin(values), np.nanargmax(values)])
        distinct, which = np.unique(values[rows], return_inverse=True)
        return cls(distinct, np.bincount(which, None if weight is None else weight[rows]) * 1.0)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, chosen: Bools | slice) -> Distinct:
        return Distinct(self.values[chosen], self.counts[chosen])

    def quantiles(self, levels: Floats | list[float]) -> Floats:
        """An end, a value that several rows share, or a point between two: never one row's own."""
        ends, last = np.cumsum(self.counts), len(self) - 1
        at = np.minimum(np.searchsorted(ends, np.multiply(levels, ends[-1]) * (1 - 1e-12)), last)
        between = self.values[at] / 2 + self.values[np.minimum(at + 1, last)] / 2
        return np.where((self.counts[at] < _MIN_PILE) & (at > 0), between, self.values[at])

    @cached_property
    def wild(self) -> Bools:
        """The values at either end that lie several times the range of the rest away from it."""
        wild, values = np.zeros(len(self), bool), self.values / 64  # so that nothing overflows
        gaps = np.where(self.counts >= _MIN_PILE, _GAP_OF_PILE, _GAP)
        if len(self) < _MIN_VALUES:  # among a few values, no gap is surprising in itself
            gaps[:] = np.inf
        gaps[is_all_nines(self.values)] = _GAP_OF_NINES
        few = _MAX_WILD_SHARE * self.counts.sum()
        reach = {
            sign: min(
                max(_MAX_WILD_VALUES, np.sum(self.counts[::sign].cumsum() <= few)), len(self) // 4
            )
            for sign in (1, -1)
        }
        for sign, count in reach.items() if len(self) >= 4 else ():
            inward = sign * values[::sign]
            rest = inward[-1 - reach[-sign]] - inward[1 : count + 1]
            if np.any(is_far := np.diff(inward[: count + 1]) / gaps[::sign][:count] > rest):
                wild[::sign][: np.flatnonzero(is_far)[-1] + 1] = True
        return wild

    @property
    def fences(self) -> tuple[float, float]:
        """The points beyond which one more value would be wild."""
        low, high = self.values[[0, -1]].tolist()
        largest = sys.float_info.max
        return max(low - _GAP * (high - low), -largest), min(high + _GAP * (high - low), largest)

    @property
    def centre_and_spread(self) -> tuple[float, float]:
        """The median, and what the standard deviation would be without the tails."""
        low, median, high = self.quantiles([0.1, 0.5, 0.9])
        if high > low:
            return float(median), float(high - low) / _NORMAL_10_TO_90
        others = self[self.values != median]  # nearly all rows share one value
        distances = Distinct.of(np.abs(others.values - median), others.counts)
        return float(median), float(distances.quantiles([0.5])[0])

    def knots(self, pieces: int) -> Floats:
        """The ends of up to so many stretches, with about as many rows in each."""
        if len(self) <= pieces + 1:
            return self.values
        counts = self.counts
        for _ in range(8):  # a pile at one value must not use up the stretches
            counts = np.minimum(counts, counts.sum() / pieces)
        return np.unique(Distinct(self.values, counts).quantiles(np.linspace(0, 1, pieces + 1)))
