"""Solving a condition for one column: which of its values each row allows."""

from __future__ import annotations

import functools
import operator

import numpy as np

from handrail.predictive.intervals import Intervals
from handrail.rules.language.logic import COMPARISONS, holds, value
from handrail.rules.language.syntax import AllOf, AnyOf, Call, Cell, Compare, Missing, Node, Number
from handrail.utils.arrays import Bools, Floats
from handrail.utils.symbolic import repeat_while

MAX_KINKS = 6  # each abs, min or max around the column doubles the cases
# A strict bound sits this far inside, relatively: enough to survive a trip through a CSV file.
_STRICT_MARGIN = 2.0**-44
_MAX_STEPS = 600  # each is 16 times as long as the last, so these cross the range of a double


class NotSolvableError(Exception):
    """The condition is not piecewise linear in the column."""

    advice = "Put the target alone on one side, as in `y <= exp(2 * x)` for `log(y) <= 2 * x`."


class TooManyKinksError(NotSolvableError):
    """Solving it would take too many cases."""

    advice = f"At most {MAX_KINKS} of abs, min and max may surround the target. Split the rule."


def solve(condition: Node, column: int, rows: Floats, *, unknown: bool = False) -> Intervals:
    """The values of `column` that make the condition hold, given each row's other cells.

    A comparison that is undefined for a row counts as `unknown`.
    """
    if column not in condition.columns:
        return Intervals.everything(holds(condition, rows, unknown=unknown))
    if isinstance(condition, AllOf | AnyOf):
        is_all = isinstance(condition, AllOf)
        parts = (part for part in condition.parts if column in part.columns)
        each = (solve(part, column, rows, unknown=unknown) for part in parts)
        solved = functools.reduce(operator.and_ if is_all else operator.or_, each)
        # The other parts give all or nothing, and so need no pieces of their own.
        others = type(condition)(tuple(p for p in condition.parts if column not in p.columns))
        is_met, settled = holds(others, rows, unknown=unknown), np.full(len(rows), not is_all)
        return solved.unless(~is_met if is_all else is_met, Intervals.everything(settled))
    if isinstance(condition, Missing):
        return Intervals.everything(np.full(len(rows), not condition.is_missing))
    assert isinstance(condition, Compare)
    if cases := _split_at_kink(condition, column):
        return solve(cases, column, rows, unknown=unknown)
    if condition.operator == "!=":
        sides = tuple(Compare(condition.left, sign, condition.right) for sign in "<>")
        return solve(AnyOf(sides), column, rows, unknown=unknown)
    with np.errstate(all="ignore"):
        return _solve_linear(condition, column, rows, unknown)


def _solve_linear(comparison: Compare, column: int, rows: Floats, unknown: bool) -> Intervals:
    slope, offset = _linear(Call("-", (comparison.left, comparison.right)), column, rows)
    bound: Floats = -offset / slope + 0.0  # adding zero turns -0.0 into 0.0
    lower = upper = bound
    if comparison.operator != "==":
        is_ceiling = (slope > 0) == comparison.operator.startswith("<")
        bound = _step_inside(comparison, column, rows, bound, is_ceiling)
        lower, upper = np.where(is_ceiling, -np.inf, bound), np.where(is_ceiling, bound, np.inf)
    flat = (slope == 0) & ~np.isnan(offset)
    undefined = np.isnan(bound) | (lower == np.inf) | (upper == -np.inf)
    verdict = np.where(flat, COMPARISONS[comparison.operator](offset, 0), unknown)
    solved = Intervals(lower[:, None], upper[:, None])
    return solved.unless(flat | undefined, Intervals.everything(verdict))


def _step_inside(
    comparison: Compare, column: int, rows: Floats, bound: Floats, is_ceiling: Bools
) -> Floats:
    """Move the bound inward until the comparison holds there as written, rounding and all."""
    inward = np.where(is_ceiling, -1.0, 1.0)
    step = np.where(np.isfinite(bound), np.maximum(np.abs(bound) * _STRICT_MARGIN, 1e-300), 0)
    if comparison.operator in ("<", ">"):
        bound = bound + inward * step

    def further(bound: Floats, step: Floats) -> tuple[Bools, list[Floats]]:
        failing = np.isfinite(bound) & ~holds(comparison, rows, {column: bound}, unknown=True)
        return failing, [np.where(failing, bound + inward * step, bound), step * 16]

    return repeat_while(further, [bound, step], _MAX_STEPS)[0]


def _linear(expression: Node, column: int, rows: Floats) -> tuple[Floats, Floats]:
    """(slope, offset) such that the expression is slope * column + offset."""
    if column not in expression.columns:
        return np.zeros(len(rows)), value(expression, rows)
    match expression:
        case Cell():
            return np.ones(len(rows)), np.zeros(len(rows))
        case Call("+" | "-" as sign, (left, right)):
            (a, b), (c, d) = _linear(left, column, rows), _linear(right, column, rows)
            return (a + c, b + d) if sign == "+" else (a - c, b - d)
        case Call("*" | "/" as sign, (left, right)) if column not in right.columns:
            (a, b), factor = _linear(left, column, rows), value(right, rows)
            return (a * factor, b * factor) if sign == "*" else (a / factor, b / factor)
        case Call("*", (left, right)) if column not in left.columns:
            return _linear(Call("*", (right, left)), column, rows)
    raise NotSolvableError


def _split_at_kink(comparison: Compare, column: int) -> Node | None:
    """Rewrite one abs, min or max around the column as two cases."""
    kinks = [
        node
        for node, _ in comparison.walk()
        if isinstance(node, Call)
        and node.function in ("abs", "min", "max")
        and column in node.columns
    ]
    if not kinks:
        return None
    if len(kinks) > MAX_KINKS:
        raise TooManyKinksError
    kink = kinks[-1]  # the innermost, so that rewriting it never copies another
    first, second = (*kink.arguments, Call("*", (Number(-1.0), kink.arguments[0])))[:2]
    first_wins = Compare(first, "<=" if kink.function == "min" else ">=", second)
    second_wins = Compare(second, first_wins.operator, first)

    def case(test: Node, winner: Node) -> Node:
        left, right = (
            _replaced(side, kink, winner) for side in (comparison.left, comparison.right)
        )
        return AllOf((test, Compare(left, comparison.operator, right)))

    return AnyOf((case(first_wins, first), case(second_wins, second)))


def _replaced(expression: Node, old: Node, new: Node) -> Node:
    if expression == old:
        return new
    if isinstance(expression, Call):
        return Call(
            expression.function, tuple(_replaced(a, old, new) for a in expression.arguments)
        )
    return expression
