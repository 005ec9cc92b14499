"""Trends and shapes, read from each posterior draw's curve along a column.

The curves are individual conditional expectations (Goldstein et al., 2015): a rule speaks of one
row with its other columns held still, and so do they.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from handrail.evaluation.suggestions.result import Suggestion
from handrail.evaluation.suggestions.topic import Topic
from handrail.rules.kinds.curvature import PeakRule
from handrail.rules.kinds.invariance import InvarianceRule
from handrail.rules.kinds.shapes import ShapeRule
from handrail.rules.language.printer import name_text
from handrail.rules.ruleset import RuleSet
from handrail.tables.columns import Column
from handrail.utils.arrays import Floats

_ROWS = 100
_QUANTILES = np.array([0.02, 0.1, 0.22, 0.36, 0.5, 0.64, 0.78, 0.9, 0.98])
_FALSE_ALARMS = 0.05  # over all columns; the prior shrinks weak effects, so there are fewer
# The rest are shares of a curve's height.
_MAX_REVERSAL = 0.07  # of the average curve
_MAX_ROW_REVERSAL = 0.25  # of one row's, which is noisier
_MIN_AGREEING_ROWS = 0.9
_MIN_BULGE, _MAX_DENT = 0.1, 0.08
_MIN_SIDE = 0.15  # of a peak
_MIN_EFFECT = 0.1  # as a share of the standard deviation of the predictions


@dataclass(frozen=True, eq=False)
class _Curves:
    """`values` and `scores` are draws x places x rows. `needed` is in standard errors."""

    column: Column
    places: Floats
    values: Floats
    scores: Floats
    needed: float

    @cached_property
    def average(self) -> Floats:
        """Draws x places."""
        return np.asarray(self.scores.mean(axis=2))

    @cached_property
    def height(self) -> float:
        return float(np.ptp(self.average.mean(axis=0)))

    def is_clear(self, draws: Floats, least: float = 0.0) -> bool:
        return bool(draws.mean() > max(self.needed * draws.std(ddof=1), least * self.height))

    def agreeing(self, sign: int, stretch: slice = slice(None)) -> float:
        """The share of rows whose curve goes that way; 0 unless the average clearly does."""
        by_row, average = (
            sign * self.scores[:, stretch].mean(axis=0),
            sign * self.average[:, stretch],
        )
        if not self.is_clear(average[:, -1] - average[:, 0], _MIN_SIDE):
            return 0.0
        if _reversal(average.mean(axis=0)) > _MAX_REVERSAL * self.height:
            return 0.0
        return float(np.mean(_reversal(by_row) <= _MAX_ROW_REVERSAL * self.height))

    def bulge(self, sign: int) -> float:
        """How far it lies above its chord (or below, for -1), if it clearly bends only that way."""
        x, curves = self.places, sign * self.average
        along = (x - x[0]) / (x[-1] - x[0])
        above = curves - curves[:, :1] - along * (curves[:, -1:] - curves[:, :1])
        mean = above.mean(axis=0)
        if len(x) < 3 or not self.is_clear(above[:, mean.argmax()], _MIN_BULGE):
            return 0.0
        for left, middle, right in itertools.combinations(range(len(x)), 3):
            share = (x[middle] - x[left]) / (x[right] - x[left])
            dent = (1 - share) * above[:, left] + share * above[:, right] - above[:, middle]
            if dent.mean() > _MAX_DENT * self.height or self.is_clear(dent, _MAX_DENT / 4):
                return 0.0
        return float(mean.max() / self.height)

    def name_of(self, place: int) -> str:
        cell = self.column.cell(float(self.column.from_ranks(self.places)[place]))
        return f"{cell:.4g}" if isinstance(cell, float) else str(cell)

    def change(self, start: int, stop: int) -> str:
        draws = self.values.mean(axis=2)
        low, high = np.quantile(draws[:, stop] - draws[:, start], [0.025, 0.975])
        return (
            f"from {self.name_of(start)} to {self.name_of(stop)}, the average prediction goes from "
            f"{draws[:, start].mean():.3g} to {draws[:, stop].mean():.3g} (95% interval of the "
            f"change: {low:+.3g} to {high:+.3g})"
        )


def _reversal(curves: Floats) -> Floats:
    """The largest fall along the first axis."""
    return np.asarray(np.max(np.maximum.accumulate(curves) - curves, axis=0))


def _places(column: Column, values: Floats) -> Floats:
    """Values of the column, or ranks, across its range. There are none if it has no order."""
    if column.kind == "category" and not column.ranking:
        return np.zeros(0)
    ranks = column.to_ranks(values)
    if len(distinct := np.unique(ranks := ranks[~np.isnan(ranks)])) <= len(_QUANTILES):
        return distinct
    return np.unique(np.quantile(ranks, _QUANTILES, method="nearest"))


def _stated(rules: RuleSet, position: int) -> set[str]:
    """Which of a trend and a shape the column needs no suggestion for."""
    stated = set()
    for rule in rules.rules:
        if isinstance(rule, InvarianceRule | PeakRule) and rule.column == position:
            stated |= {"trend", "shape"}
        elif isinstance(rule, ShapeRule) and position in rule.varied:
            stated |= {"trend"} if rule.stretches else set()
            stated |= {"shape"} if rule.curvature else set()
    return stated


def _read(curves: _Curves, subject: str, stated: set[str]) -> Iterator[Suggestion]:
    name, last = name_text(curves.column.name), len(curves.places) - 1
    rises = curves.agreeing(1) >= _MIN_AGREEING_ROWS
    for sign, verb, turn in ((1, "increases", "peak"), (-1, "decreases", "dip")):
        if "trend" in stated:
            break
        if (share := curves.agreeing(sign)) >= _MIN_AGREEING_ROWS:
            evidence = f"As {name} goes {curves.change(0, last)}. It holds for {share:.0%} of rows."
            yield Suggestion(f"{subject} {verb} with {name}", "trend", evidence)
        top = int(np.argmax(sign * curves.average.mean(axis=0)))
        sides = curves.agreeing(sign, slice(top + 1)), curves.agreeing(-sign, slice(top, None))
        if min(sides) >= _MIN_AGREEING_ROWS:
            evidence = (
                f"As {name} goes {curves.change(0, top)}; and {curves.change(top, last)}. Add "
                "'at' and the turning point, if you know it, to make the rule hard."
            )
            yield Suggestion(f"{subject} has one {turn} in {name}", "shape", evidence)
            return
    if "shape" in stated or curves.column.kind != "number":
        return
    concave = "saturates with" if rises else "is concave in"
    for sign, shape, side in ((1, concave, "above"), (-1, "is convex in", "below")):
        if bulge := curves.bulge(sign):
            evidence = (
                f"Between {curves.name_of(0)} and {curves.name_of(last)}, the curve along {name} "
                f"lies {side} a straight line, by up to {bulge:.0%} of its height, and bends only "
                "that way."
            )
            yield Suggestion(f"{subject} {shape} {name}", "shape", evidence)


def shapes(topic: Topic, rows: Floats) -> Iterator[Suggestion]:
    """Suggested shapes, first for the column with the largest effect."""
    model, found = topic.model, []
    sample = rows[np.random.default_rng(0).permutation(len(rows))[:_ROWS]]
    places = {i: _places(model.schema.columns[i], rows[:, i]) for i in model.encoder.columns}
    places = {position: each for position, each in places.items() if len(each) > 1}
    needed = -float(ndtri(_FALSE_ALARMS / 2 / max(len(places), 1)))
    least = _MIN_EFFECT * topic.at(sample)[1].mean(axis=0).std()
    for position, each in places.items():
        column, moved = model.schema.columns[position], np.tile(sample, (len(each), 1))
        moved[:, position] = np.repeat(column.from_ranks(each), len(sample))
        values, scores = (a.reshape(-1, len(each), len(sample)) for a in topic.at(moved))
        curves = _Curves(column, each, values, scores, needed)
        if curves.height > least:
            stated = _stated(model.rules, position)
            found += [(curves.height, one) for one in _read(curves, topic.text, stated)]
    return (one for _, one in sorted(found, key=lambda pair: -pair[0]))
