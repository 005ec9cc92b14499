"""The allowed values of a number, found as `rules.language.solver` does it, step for step."""

from __future__ import annotations

import functools
import operator

import numpy as np

from handrail.fitted.export.conditions import Cells, holds, value
from handrail.fitted.export.intervals import FixedIntervals
from handrail.fitted.export.tensor import NotExpressibleError, Value, repeat_while
from handrail.rules.language import solver
from handrail.rules.language.logic import COMPARISONS, OPERATORS
from handrail.rules.language.syntax import TARGET, AllOf, AnyOf, Call, Cell, Compare, Node

_MAX_STEPS = 600  # each is 16 times as long as the last, so these cross the range of a double


def solve(condition: Node, cells: Cells, unknown: bool) -> FixedIntervals:
    """The values of the target that make the condition hold."""
    if TARGET not in condition.columns:
        return FixedIntervals.everything(holds(condition, cells, unknown))
    if condition.columns == {TARGET}:
        constant = solver.solve(condition, TARGET, np.zeros((1, 0)), unknown=unknown)
        return FixedIntervals(constant.lower, constant.upper)
    if isinstance(condition, AllOf | AnyOf):
        is_all = isinstance(condition, AllOf)
        each = (solve(part, cells, unknown) for part in condition.parts if TARGET in part.columns)
        solved = functools.reduce(operator.and_ if is_all else operator.or_, each)
        # The other parts give all or nothing, and so need no pieces of their own.
        others = type(condition)(tuple(p for p in condition.parts if TARGET not in p.columns))
        settled = holds(others, cells, unknown)
        return solved.unless(~settled if is_all else settled, FixedIntervals.everything(not is_all))
    assert isinstance(condition, Compare)
    if cases := solver._split_at_kink(condition, TARGET):  # noqa: SLF001
        return solve(cases, cells, unknown)
    if condition.operator == "!=":
        sides = tuple(Compare(condition.left, sign, condition.right) for sign in "<>")
        return solve(AnyOf(sides), cells, unknown)
    return _solve_linear(condition, cells, unknown)


def _solve_linear(comparison: Compare, cells: Cells, unknown: bool) -> FixedIntervals:
    slope, offset = _linear(Call("-", (comparison.left, comparison.right)), cells)
    lower = upper = bound = -offset / slope + 0.0
    if comparison.operator != "==":
        is_ceiling = slope > 0 if comparison.operator.startswith("<") else ~(slope > 0)
        bound = _step_inside(comparison, cells, bound, np.where(is_ceiling, -1.0, 1.0))
        lower, upper = np.where(is_ceiling, -np.inf, bound), np.where(is_ceiling, bound, np.inf)
    flat = (slope == 0) & ~np.isnan(offset)
    undefined = np.isnan(bound) | (lower == np.inf) | (upper == -np.inf)
    verdict = np.where(flat, COMPARISONS[comparison.operator](offset, 0), unknown)
    return FixedIntervals(lower, upper).unless(flat | undefined, FixedIntervals.everything(verdict))


def _step_inside(comparison: Compare, cells: Cells, bound: Value, inward: Value) -> Value:
    margin = np.maximum(abs(bound) * solver._STRICT_MARGIN, 1e-300)  # noqa: SLF001
    step = np.where(np.isfinite(bound), margin, 0)
    if comparison.operator in ("<", ">"):
        bound = bound + inward * step

    def further(bound: Value, step: Value) -> tuple[Value, list[Value]]:
        failing = np.isfinite(bound) & ~holds(comparison, {**cells, TARGET: bound}, True)
        return failing, [np.where(failing, bound + inward * step, bound), step * 16]

    return repeat_while(further, [bound, step], _MAX_STEPS)[0]


def _linear(expression: Node, cells: Cells) -> tuple[Value, Value]:
    if TARGET not in expression.columns:
        return np.zeros((1, 1)), value(expression, cells)
    match expression:
        case Cell():
            return np.ones((1, 1)), np.zeros((1, 1))
        case Call("+" | "-" as sign, (left, right)):
            (a, b), (c, d) = _linear(left, cells), _linear(right, cells)
            return OPERATORS[sign](a, c), OPERATORS[sign](b, d)
        case Call("*" | "/" as sign, (left, right)) if TARGET not in right.columns:
            (a, b), factor = _linear(left, cells), value(right, cells)
            return OPERATORS[sign](a, factor), OPERATORS[sign](b, factor)
        case Call("*", (left, right)):
            return _linear(Call("*", (right, left)), cells)
    raise NotExpressibleError(type(expression).__name__)
