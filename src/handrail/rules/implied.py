"""The bounds that a hard bound and a hard trend come to together.

If a limit rises with income, and is at most 40 above an income of 80, then it is at most 40 at any
income. A guard that applied only above 80 would undo the trend, so it is made to apply below too.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from handrail.rules.interplay import keeps_trend, push_of
from handrail.rules.kinds.restriction import GuardRule
from handrail.rules.kinds.shapes import ShapeRule, Stretch
from handrail.rules.language.logic import holds
from handrail.rules.language.solver import NotSolvableError, solve
from handrail.rules.language.syntax import (
    ALWAYS,
    AllOf,
    AnyOf,
    Cell,
    Compare,
    Missing,
    Node,
    Number,
)
from handrail.tables.columns import UNSEEN
from handrail.tables.schema import Schema


def implied_guards(
    rule: GuardRule[Any], trends: Sequence[tuple[ShapeRule, Stretch]]
) -> list[GuardRule[Any]]:
    """The rule itself; or its floor and its ceiling, each as far as the trends carry it."""
    trends = [each for each in trends if each[1].column in rule.condition.columns]
    if all(keeps_trend(rule, *each) for each in trends) or not (sides := rule.sides()):
        return [rule]
    for side in sides:
        for shape, stretch in trends * len(trends):  # one stretch may carry it into the next
            if (push := push_of(side, shape)) and not keeps_trend(side, shape, stretch):
                side.condition = _carried(side.condition, stretch, push * stretch.sign, rule.schema)
    return sides


def _carried(condition: Node, stretch: Stretch, way: int, schema: Schema) -> Node:
    """Also met further up the stretch (`way` is 1), or further down (-1)."""
    if condition.columns == {stretch.column}:
        return _carried_test(condition, stretch, way, schema)
    if not isinstance(condition, AllOf | AnyOf):
        return condition
    others = [part for part in condition.parts if stretch.column not in part.columns]
    own = [part for part in condition.parts if stretch.column in part.columns]
    if isinstance(condition, AllOf) and len(own) > 1:
        if (joined := AllOf(tuple(own))).columns != {stretch.column}:
            return condition
        own = [joined]
    parts = [*(_carried(part, stretch, way, schema) for part in own), *others]
    if isinstance(condition, AnyOf):
        return ALWAYS if ALWAYS in parts else AnyOf(tuple(parts))
    return AllOf(tuple(part for part in parts if part != ALWAYS))


def _carried_test(test: Node, stretch: Stretch, way: int, schema: Schema) -> Node:
    blank, cell = np.full((1, len(schema.columns)), np.nan), Cell(stretch.column)
    further: Node
    if codes := stretch.codes(schema)[::way]:
        is_met = [holds(test, blank, {stretch.column: code}, unknown=True)[0] for code in codes]
        reached = codes[is_met.index(True) :] if any(is_met) else ()
        label = Cell(cell.index, (UNSEEN,))
        further = AnyOf(tuple(Compare(label, "==", Number(float(code))) for code in reached))
        further = ALWAYS if len(reached) == len(schema.column(cell.index).categories) else further
    else:
        try:
            found = solve(test, stretch.column, blank, unknown=True)
        except NotSolvableError:
            return test
        lower, upper = np.maximum(found.lower, stretch.low), np.minimum(found.upper, stretch.high)
        if not (inside := lower <= upper).any():
            return test
        low = float(lower[inside].min()) if way > 0 else stretch.low
        high = stretch.high if way > 0 else float(upper[inside].max())
        ends = (">=", low), ("<=", high)
        further = AllOf(
            tuple(Compare(cell, s, Number(end)) for s, end in ends if math.isfinite(end))
        )
    if not holds(test, blank, unknown=True)[0]:  # it says 'is not missing'
        return AnyOf((test, AllOf((Missing(cell, False), further))))
    return further if further == ALWAYS else AnyOf((test, further))
