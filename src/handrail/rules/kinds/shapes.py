"""What trends, peaks and curvature share: they say how the answer moves along a column."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from handrail.families.subjects import ClassProbability
from handrail.predictive.base import Predictive
from handrail.rules.kinds.base import answers
from handrail.rules.kinds.pairs import PairRule
from handrail.rules.kinds.subjects import bind_trend_subject
from handrail.rules.language.binder import Binder
from handrail.rules.language.logic import holds
from handrail.rules.language.printer import label_text, name_text
from handrail.rules.language.solver import NotSolvableError, solve
from handrail.rules.language.syntax import ALWAYS, Node, Statement
from handrail.rules.region import Region
from handrail.tables.columns import Column
from handrail.tables.schema import Schema
from handrail.utils.arrays import Floats

# Summing probabilities from their logs, in float64, can move a tie by some of its last bits.
ROUNDING = 1e-12


class Stretch(NamedTuple):
    """Between two values of a column, or two ranks, the subject rises (1) or falls (-1).

    If it has `labels`, it runs along those codes alone, whatever order the column has.
    """

    column: int
    sign: int
    low: float = -math.inf
    high: float = math.inf
    labels: tuple[int, ...] = ()

    @property
    def is_whole(self) -> bool:
        """Whether it covers every value."""
        return math.isinf(self.low) and math.isinf(self.high) and not self.labels

    def codes(self, schema: Schema) -> tuple[int, ...]:
        """The categories that it runs along, in order. A column of numbers has none."""
        ranked = enumerate(schema.columns[self.column].ranking)
        return self.labels or tuple(code for rank, code in ranked if self.low <= rank <= self.high)

    def ranks(self, schema: Schema, rows: Floats) -> Floats:
        """Each row's place along it; NaN for a row that lies outside."""
        column = schema.columns[self.column]
        column = dataclasses.replace(column, order=self.labels) if self.labels else column
        ranks = column.to_ranks(rows[..., self.column])
        return np.where((ranks >= self.low) & (ranks <= self.high), ranks, np.nan)


class ShapeRule(PairRule):
    """A claim about the subject along `column`, with the other columns held still.

    Attributes:
        stretches: The trends that it states.
        curvature: 1 if it is convex in `column`, -1 if concave, and otherwise 0.
        domain: Outside it, the stretches need not say what the sentence does.
    """

    domain = ALWAYS

    def __init__(self, statement: Statement, binder: Binder, subject: Node, name: Node) -> None:
        super().__init__(statement, binder, name)
        self.subject = bind_trend_subject(subject, binder)
        self.stretches: tuple[Stretch, ...] = ()
        self.curvature = 0
        self._extents: dict[int, float] = {}

    @property
    def orientation(self) -> int:
        """1 or -1. It differs between a rule about some classes and a rule about all the others."""
        if not isinstance(self.subject, ClassProbability):
            return 1
        order = self.schema.target.ranking
        along = self.subject.direction(order) if order else 0
        return along or (-1 if self.subject.chosen[0] else 1)

    @property
    def claim(self) -> Hashable:
        """What it says, apart from its condition. Rules that say the same share their inputs."""
        return self.statement.demand

    def _own_range(self) -> tuple[float, float] | None:
        """The ends of the region, if that is one unbroken stretch of `column`."""
        if self.condition == ALWAYS:
            return -math.inf, math.inf
        column = self.schema.columns[self.column]
        if self.condition.columns != {self.column} or column.kind == "boolean":
            return None
        blank = np.zeros((max(len(column.ranking), 1), len(self.schema.columns)))
        if column.categories:
            given = {self.column: np.array(column.ranking, float)}
            ranks = np.flatnonzero(holds(self.condition, blank, given))
            is_unbroken = len(ranks) and np.ptp(ranks) == len(ranks) - 1
            return (float(ranks[0]), float(ranks[-1])) if is_unbroken else None
        try:
            found = solve(self.condition, self.column, blank)
        except NotSolvableError:
            return None
        ends = float(found.lower[0, 0]), float(found.upper[0, 0])
        return ends if found.present.sum() == 1 else None

    def _extent(self, position: int) -> float:
        """How much of a column the region spans."""
        if position not in self._extents:
            column, region = self.schema.columns[position], Region(self.condition, self.schema, 0.1)
            span = region.extent(position)
            width = span.upper.max(initial=-np.inf) - span.lower.min(initial=np.inf)
            self._extents[position] = column.high if column.categories else max(float(width), 0)
        return self._extents[position]

    def _stepped(self, position: int, values: Floats, shares: Floats) -> Floats:
        """Shares x rows: the values, moved by those shares of the extent."""
        column, steps = self.schema.columns[position], shares * self._extent(position)
        if column.whole and self._extent(position) >= 1:
            steps = np.sign(steps) * np.ceil(np.abs(steps))
        # Stay within the data, or as near to it as the row itself is.
        ranks = column.to_ranks(values)
        top = len(column.ranking) - 1 if column.categories else column.high
        low, high = np.minimum(column.low, ranks), np.maximum(top, ranks)
        return column.from_ranks(np.clip(ranks + steps[:, None], low, high))

    def _ranks(self, position: int, rows: Floats) -> Floats:
        return self.schema.columns[position].to_ranks(rows[..., position])

    def _watched(self, predictive: Predictive, each_draw: bool) -> Floats:
        return answers(predictive, each_draw)

    def _fall(self, before: Floats, after: Floats, direction: Floats) -> Floats:
        """Draws x rows: how far the subject goes against each row's `direction`."""
        # An order has several probabilities.
        before, after = np.atleast_3d(self.subject.values(before), self.subject.values(after))
        fall = direction[:, None] * (before - after) - ROUNDING * np.abs(before)
        return np.asarray(fall.max(axis=2))


def require_order(column: Column, binder: Binder) -> None:
    """Refuse a column along which nothing can be said to rise."""
    if column.kind == "category" and not column.ranking:
        labels = " < ".join(map(label_text, column.categories[:26]))
        order = f"{name_text(column.name)} is ordered {labels}"
        is_lettered = all(len(str(label)) == 1 for label in column.categories)
        raise binder.error(
            f"{column.name!r} must be a number for that, or have an order. Add a line that gives "
            f"its labels from the lowest to the highest, such as: {order}",
            suggestion=f"{order}\n{binder.text}" if is_lettered else None,
        )
