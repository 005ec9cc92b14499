"""How one column's values are shared among a few bins."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from handrail.utils.arrays import Floats, Ints

_BINS = 10
_MIN_BIN_ROWS = 5  # so that no bin of numbers speaks of one row


@dataclass(frozen=True, eq=False)
class Histogram:
    """Counts are effective rows: see `effective_weights`.

    Attributes:
        edges: Between the bins of numbers; None for labels, which have a bin each.
        design_effect: How many rows tell as much as one independent row. It is 1 without groups.
    """

    edges: Floats | None
    counts: Floats
    missing: float
    design_effect: float = 1.0

    @classmethod
    def of(
        cls, values: Floats, weight: Floats, labels: int = 0, groups: Ints | None = None
    ) -> Histogram:
        """`values` are numbers, or the codes of so many `labels`."""
        present = ~np.isnan(values)
        edges = None if labels else _edges(values[present])
        empty = cls(edges, np.zeros(labels if edges is None else len(edges) + 1), 0.0)
        filled = empty.refilled(values, weight)
        if groups is None:
            return filled
        bins = np.where(present, empty.bins(values) + 2, 0)
        return cls(edges, filled.counts, filled.missing, _design_effect(bins, groups))

    def bins(self, values: Floats) -> Ints:
        """Each value's bin; -1 if it is missing, or a label that training never met."""
        found = values if self.edges is None else np.searchsorted(self.edges, values)
        return np.where(np.isnan(values), -1, found).astype(int)

    def refilled(self, values: Floats, weight: Floats) -> Histogram:
        """A histogram of these values, in this one's bins."""
        bins = self.bins(values)
        counts = np.bincount(bins[bins >= 0], weight[bins >= 0], len(self.counts)).astype(float)
        missing = float(weight[np.isnan(values)].sum())
        return Histogram(self.edges, counts, missing, self.design_effect)

    def is_sound(self, labels: int = 0) -> bool:
        """Whether a file's numbers make a histogram of numbers, or of so many labels."""
        edges = self.edges
        return bool(
            (edges is None) == bool(labels)
            and len(self.counts) == (labels if edges is None else len(edges) + 1)
            and (edges is None or np.all(edges[1:] > edges[:-1]))
            and np.all(self.counts >= 0)
            and self.missing >= 0
            and self.counts.sum() + self.missing < 2**53
            and 1 <= self.design_effect < np.inf
        )


def _edges(values: Floats) -> Floats:
    """About deciles. A very common value has its own bin, and leaves the others enough bins."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 2:
        return np.zeros(0)
    is_common = counts >= len(values) / _BINS
    others = np.where(is_common, 0, counts).cumsum()
    size = max(others[-1] / _BINS, len(values) / _BINS**3, 1)
    decile = np.minimum((others - counts / 2) // size, _BINS - 1)
    gaps = np.flatnonzero(is_common[1:] | is_common[:-1] | (np.diff(decile) > 0))
    below, edges, last = counts.cumsum(), [], 0
    for gap in gaps:
        edge = _between(float(distinct[gap]), float(distinct[gap + 1]))
        if edge is not None and min(below[gap] - last, len(values) - below[gap]) >= _MIN_BIN_ROWS:
            edges.append(edge)
            last = below[gap]
    return np.array(edges, float)


def _between(low: float, high: float) -> float | None:
    """The roundest number well inside the gap, so that an edge is never a row's own value."""
    middle, room = low / 2 + high / 2, 0.4 * high - 0.4 * low
    if not 1e-300 < room < 1e300:
        return None
    digits = -math.floor(math.log10(room))
    rounded = (round(middle, each) + 0.0 for each in range(digits - 3, digits + 1))
    return next((e for e in rounded if abs(e - middle) <= room and low < e < high), None)


def _design_effect(bins: Ints, groups: Ints) -> float:
    """By how much rows that come in groups raise the variance of a share, at the most."""
    counts, sizes, effects = np.bincount(bins), np.bincount(groups), [1.0]
    commonest = np.argsort(-counts, kind="stable")[: 2 * _BINS]
    for is_in in (test(bins, each) for each in commonest for test in (np.equal, np.less)):
        if 0 < (share := is_in.mean()) < 1:
            excess = np.bincount(groups, is_in) - share * sizes
            effects.append(excess @ excess / (len(bins) * share * (1 - share)))
    return float(max(effects))
