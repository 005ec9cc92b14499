"""Rules that tie down the end of a trend, such as `if age == 0 then strength == 0`.

As written, such a rule lets the answer be higher at age -1 than at 0, against a rising trend. The
two together imply that it is not, so the guard is made to say so.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from handrail.predictive.intervals import Intervals
from handrail.rules.kinds.ranges import RangeRule
from handrail.rules.kinds.restriction import GuardRule
from handrail.rules.kinds.shapes import Stretch
from handrail.rules.language.syntax import ALWAYS, TARGET, Cell, Compare, Number
from handrail.rules.spans import EVERYTHING


def widen_anchors(guards: Sequence[GuardRule[Any]], trends: Sequence[Stretch]) -> None:
    """Restate each as the one-sided bound that it comes to, given the other rules."""
    fixed = {
        rule: bounds
        for rule in guards
        if isinstance(rule, RangeRule) and (bounds := rule.fixed_bounds()) is not None
    }
    everywhere = EVERYTHING
    for rule, bounds in fixed.items():
        everywhere &= bounds if rule.condition == ALWAYS else EVERYTHING
    for rule, bounds in fixed.items():
        for trend in trends:
            if trend.is_whole and bounds.present.sum() == 1:
                _widen(rule, bounds, trend, everywhere)


def _widen(rule: RangeRule, bounds: Intervals, trend: Stretch, everywhere: Intervals) -> None:
    column, test = rule.schema.columns[trend.column], rule.condition
    if not (
        isinstance(test, Compare)
        and test.left == Cell(trend.column)
        and isinstance(test.right, Number)
        and column.kind == "number"
    ):
        return
    operator, at = test.operator, test.right.value
    if operator == "==" and not column.low < at < column.high:
        operator = "<=" if at <= column.low else ">="
    if operator[0] not in "<>":
        return
    is_ceiling = (operator[0] == "<") == (trend.sign > 0)
    lower, upper = bounds.lower[0, 0], bounds.upper[0, 0]
    if is_ceiling:
        is_implied, end = everywhere.lower[0, 0] >= lower, upper
    else:
        is_implied, end = everywhere.upper.max() <= upper, lower
    if is_implied and np.isfinite(end):
        rule.condition = Compare(test.left, operator, test.right)
        rule.demand = Compare(Cell(TARGET), "<=" if is_ceiling else ">=", Number(float(end)))
