"""The ways in which a column can change, each with its test and its words."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from handrail.calibration.histogram import Histogram
from handrail.calibration.links import MAX_ROWS, Link, standardised
from handrail.evaluation.drift.statistics import (
    chance_of_rise,
    chi_squared_test,
    rank_test,
    share_stability,
)
from handrail.tables.columns import Column
from handrail.tables.schema import Schema
from handrail.utils.arrays import Floats

# With enough rows any change is beyond chance. These are about a seventh of a standard deviation.
_MIN_PSI, _MIN_RANK_SHIFT, _MIN_CORRELATION = 0.02, 0.04, 0.035
_MIN_ROWS = 10  # for the tests that rest on a normal approximation
_COMMON_SHARE = 0.3
_SUBTLE = 4.0
_FRACTIONS_LEVEL = 0.025
_SELECTION_Z = 4.0  # by so many standard errors, the strongest of many links may be overstated


class Change(NamedTuple):
    """`p` is 1 for a change that is too small to matter. Of one `topic`, only one is told.

    `weight` is its part of the column's false alarms. Checks for subtle changes get more.
    A check with its own `level` is judged by that instead.
    """

    topic: str
    p: float
    text: str
    weight: float = 1.0
    level: float | None = None


def percent(share: float) -> str:
    """Never 0% for some, nor 100% for most."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.1%}" if 0 < share < 0.1 or 0.99 < share < 1 else f"{share:.0%}"


class Sizes(NamedTuple):
    """The rows that shares are of, in training and now."""

    old: float
    new: float
    design_effect: float = 1.0

    def shares(self, old: ArrayLike, new: ArrayLike, only_rises: bool = False) -> tuple[int, float]:
        """Which of these shares has changed most clearly, and its p-value among them all."""
        before, after = (np.atleast_1d(np.asarray(each, float)) for each in (old, new))
        if not (self.old and self.new):
            return 0, 1.0
        sizes = share_stability(before, self.old, after, self.new)
        large, p = np.flatnonzero(sizes >= _MIN_PSI), np.ones(len(before))
        if len(large):
            then = before[large] / self.design_effect, self.old / self.design_effect
            now = after[large] / self.design_effect, self.new / self.design_effect
            p[large] = chance_of_rise(*then, *now)
            if not only_rises:
                p[large] = 2 * np.minimum(p[large], chance_of_rise(*now, *then))
        clearest = int(np.lexsort([-sizes, p])[0])
        return clearest, min(1.0, float(p[clearest]) * len(p))

    def against(self, old: float, new: float, what: str) -> str:
        """Both shares in words."""
        now, then = (
            percent(min(k / n, 1) if n else 0) for k, n in ((new, self.new), (old, self.old))
        )
        return f"{now} {what}, against {then} in training"

    def excess(self, topic: str, count: float, what: str, expected: float = 0.0) -> Change:
        """Rows of a kind that training had none of, or would have led one to expect so many of."""
        p = self.shares(expected, count, only_rises=True)[1]
        return Change(topic, p, f"{percent(count / self.new if self.new else 0)} {what}")


def in_missing(old: float, new: float, sizes: Sizes) -> Change:
    """The share of missing values."""
    return Change("missing", sizes.shares(old, new)[1], sizes.against(old, new, "are missing"))


def in_range(column: Column, values: Floats, weight: Floats, sizes: Sizes) -> Iterator[Change]:
    """Numbers that training never came near. It needs only the training range."""
    for side, outside in (("below", values < column.low), ("above", values > column.high)):
        what = f"are {side} the training range ({column.summary})"
        yield sizes.excess(side, weight[outside].sum(), what)
    if column.whole and (count := weight[values % 1 > 0].sum()):
        # A change of type, which matters however few rows show it. Hardly any column has fractions
        # so seldom that training misses them, so more columns bring no more false alarms here.
        old, new, effect = sizes
        p = chance_of_rise(np.zeros(1), old / effect, np.array([count / effect]), new / effect)[0]
        text = f"{percent(count / new)} are not whole numbers, as all were in training"
        yield Change("whole", float(p), text, weight=0.0, level=_FRACTIONS_LEVEL)


def in_labels(column: Column, old: Histogram, new: Histogram) -> Iterator[Change]:
    """The share of each label that training knew, and small changes in many of them."""
    sizes = Sizes(old.counts.sum(), new.counts.sum(), old.design_effect)
    at, p = sizes.shares(old.counts, new.counts)
    text = sizes.against(old.counts[at], new.counts[at], f"are {column.categories[at]!r}")
    yield Change("shares", p, text, _SUBTLE)
    if len(old.counts) > 2:
        psi, p = chi_squared_test(old.counts / old.design_effect, new.counts / old.design_effect)
        yield Change("shares", p if psi >= _MIN_PSI else 1.0, text, _SUBTLE)


def in_numbers(old: Histogram, new: Histogram, show: Callable[[float], str]) -> Iterator[Change]:
    """The share of each bin and above each edge, and a shift of them all."""
    if old.edges is None or not len(old.edges) or not new.counts.any() or not old.counts.any():
        return
    edges, sizes = old.edges, Sizes(old.counts.sum(), new.counts.sum(), old.design_effect)
    before, after = (
        np.concatenate([each.counts[:0:-1].cumsum()[::-1], each.counts[1:-1]])
        for each in (old, new)
    )

    def told(at: int) -> str:
        if at < len(edges):
            return sizes.against(before[at], after[at], f"are above {show(edges[at])}")
        low, high = edges[at - len(edges) :][:2]
        return sizes.against(before[at], after[at], f"are between {show(low)} and {show(high)}")

    at, p = sizes.shares(before, after)
    yield Change("shares", p, told(at))
    clearest = share_stability(before, sizes.old, after, sizes.new)[: len(edges)].argmax()
    kept = np.ones(len(old.counts), bool)
    if old.counts.max() > _COMMON_SHARE * sizes.old:  # a pile of zeros hides a shift of the rest
        yield Change("shares", _shift(old, new, kept), told(int(clearest)), _SUBTLE)
        kept[old.counts.argmax()] = False
    yield Change("shares", _shift(old, new, kept), told(int(clearest)), _SUBTLE)


def _shift(old: Histogram, new: Histogram, kept: np.ndarray) -> float:
    before, after = (each.counts[kept] / old.design_effect for each in (old, new))
    # Ranks say little, and are far from normal, where nearly all rows share a bin.
    spread = 1 - ((before + after).max() / max((before + after).sum(), 1))
    if min(before.sum(), after.sum()) * spread < _MIN_ROWS:
        return 1.0
    higher, p = rank_test(before, after)
    return p if abs(higher - 0.5) >= _MIN_RANK_SHIFT else 1.0


def in_links(
    schema: Schema, links: Sequence[Link], histograms: Mapping[int, Histogram], rows: Floats
) -> Change:
    """Whether one of a column's labels now goes with the opposite of what it went with.

    A link that has merely faded does not count, since that is no sign of a swap.
    """
    index, found = links[0].column, [(1.0, "")]
    column, histogram = schema.columns[index], histograms[index]
    bins, labels = histogram.bins(rows[:, index]), sorted({link.label for link in links})
    independent = len(rows) / histogram.design_effect
    slack = _SELECTION_Z * np.sqrt(histogram.design_effect / min(histogram.counts.sum(), MAX_ROWS))
    for label in labels:
        own = [link for link in links if link.label == label]
        terms = np.array(
            [
                each.correlation
                * standardised(histograms[each.other], rows[:, each.other], each.other_label)
                for each in own
            ]
        )
        has_label, score = standardised(histogram, rows[:, index], label), terms.sum(axis=0)
        rarer = min(np.sum(bins == label), np.sum((bins >= 0) & (bins != label)))
        if rarer < _MIN_ROWS * histogram.design_effect or not (products := has_label * score).any():
            continue
        # The products' own spread keeps the test sound when the score is skewed.
        spread = max(np.sqrt(np.mean(products**2)), has_label.std() * score.std())
        if (correlation := products.mean() / spread) <= -_MIN_CORRELATION:
            other = schema.names[own[int((terms @ has_label).argmin())].other]
            name = repr(column.categories[label]) if column.categories else "its higher value"
            text = f"{name} now goes with the opposite values of {other!r}: are labels swapped?"
            sizes = np.abs([each.correlation for each in own])
            fall = sizes @ np.maximum(sizes - slack, 0) / spread - correlation
            found.append((special.ndtr(-fall * np.sqrt(independent)) * len(labels), text))
    p, text = min(found)
    return Change("links", p, text, _SUBTLE)
