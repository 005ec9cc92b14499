"""The hard range and class rules, worked out as `rules.language` does it, step for step."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from handrail.fitted.export.intervals import FixedIntervals
from handrail.fitted.export.tensor import NotExpressibleError, Tensor, Value, repeat_while
from handrail.rules.kinds.restriction import RestrictionRule
from handrail.rules.language import solver
from handrail.rules.language.logic import COMPARISONS, FUNCTIONS, OPERATORS
from handrail.rules.language.syntax import TARGET, AllOf, AnyOf, Call, Cell, Compare, Node, Number
from handrail.rules.ruleset import RuleSet

Cells = Mapping[int, Value]  # each column as rows x 1

_ROUNDED_FREELY = ("exp", "log", "sin", "cos", "**")
_LAST_BITS = 2.0**-50
_MAX_STEPS = 600  # each is 16 times as long as the last, so these cross the range of a double


def is_exact(node: Node) -> bool:
    """Whether every runtime gives it the same value, to the last bit."""
    return not any(isinstance(n, Call) and n.function in _ROUNDED_FREELY for n, _ in node.walk())


def _value(expression: Node, cells: Cells) -> Value:
    match expression:
        case Number(number):
            return np.full((1, 1), number, float)
        case Cell(index):
            return cells[index]
        case Call(function, arguments):
            values = [_value(argument, cells) for argument in arguments]
            result = (OPERATORS.get(function) or FUNCTIONS[function])(*values)
            if function in ("min", "max"):  # runtimes differ on whether these pass a NaN on
                return np.where(np.isnan(values[0]) | np.isnan(values[1]), np.nan, result)
            return result
    raise NotExpressibleError(type(expression).__name__)


def holds(condition: Node, cells: Cells, unknown: bool) -> Value:
    """Rows x 1; or, if the target's cell has them all, rows x classes."""
    match condition:
        case Compare(left, sign, right):
            a, b = _value(left, cells), _value(right, cells)
            if not is_exact(condition) and TARGET not in condition.columns:
                # log(x) and log(10) must tie at x = 10, though two libraries work them out.
                a = np.where(abs(a - b) < _LAST_BITS * abs(b), b, a)
            is_undefined, is_met = np.isnan(a) | np.isnan(b), COMPARISONS[sign](a, b)
            return is_met | is_undefined if unknown else is_met & ~is_undefined
        case AllOf(parts) | AnyOf(parts):
            is_all = isinstance(condition, AllOf)
            each = (holds(part, cells, unknown) for part in parts)
            join = operator.and_ if is_all else operator.or_
            return functools.reduce(join, each, np.full((1, 1), is_all))
    raise NotExpressibleError(type(condition).__name__)


def _solve(condition: Node, cells: Cells, unknown: bool) -> FixedIntervals:
    if TARGET not in condition.columns:
        return FixedIntervals.everything(holds(condition, cells, unknown))
    if condition.columns == {TARGET}:
        constant = solver.solve(condition, TARGET, np.zeros((1, 0)), unknown=unknown)
        return FixedIntervals(constant.lower, constant.upper)
    if isinstance(condition, AllOf | AnyOf):
        is_all = isinstance(condition, AllOf)
        each = (_solve(part, cells, unknown) for part in condition.parts if TARGET in part.columns)
        solved = functools.reduce(operator.and_ if is_all else operator.or_, each)
        # The other parts give all or nothing, and so need no pieces of their own.
        others = type(condition)(tuple(p for p in condition.parts if TARGET not in p.columns))
        settled = holds(others, cells, unknown)
        return solved.unless(~settled if is_all else settled, FixedIntervals.everything(not is_all))
    assert isinstance(condition, Compare)
    if cases := solver._split_at_kink(condition, TARGET):  # noqa: SLF001
        return _solve(cases, cells, unknown)
    if condition.operator == "!=":
        sides = tuple(Compare(condition.left, sign, condition.right) for sign in "<>")
        return _solve(AnyOf(sides), cells, unknown)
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
        return np.zeros((1, 1)), _value(expression, cells)
    match expression:
        case Cell():
            return np.ones((1, 1)), np.zeros((1, 1))
        case Call("+" | "-" as sign, (left, right)):
            (a, b), (c, d) = _linear(left, cells), _linear(right, cells)
            return OPERATORS[sign](a, c), OPERATORS[sign](b, d)
        case Call("*" | "/" as sign, (left, right)) if TARGET not in right.columns:
            (a, b), factor = _linear(left, cells), _value(right, cells)
            return OPERATORS[sign](a, factor), OPERATORS[sign](b, factor)
        case Call("*", (left, right)):
            return _linear(Call("*", (right, left)), cells)
    raise NotExpressibleError(type(expression).__name__)


class Guard:
    """What the rules allow each row: `FixedIntervals`, or a mask of rows x classes."""

    def __init__(self, rules: RuleSet, rows: Tensor) -> None:
        self._rules, self._classes = rules, len(rules.schema.classes)
        self.cells = {index: rows[:, index : index + 1] for index in rules.columns}

    def _allowed(self, rule: RestrictionRule[Any], cells: Cells, unknown: bool = True) -> Any:
        if not self._classes:
            return _solve(rule.implication, cells, unknown)
        codes = np.arange(self._classes, dtype=float)[None]
        return holds(rule.implication, {**cells, TARGET: codes}, unknown)

    @functools.cached_property
    def allowed(self) -> Any:
        """Under all the rules."""
        anything = (
            np.ones((1, self._classes), bool) if self._classes else FixedIntervals.everything()
        )
        each = (self._allowed(rule, self.cells) for rule in self._rules.guards)
        return functools.reduce(operator.and_, each, anything)

    @property
    def is_stuck(self) -> Value:
        """(rows,): where the rules contradict each other."""
        return ~self.allowed.any(axis=1) if self._classes else self.allowed.is_empty[:, 0]

    def _differ(self, first: Any, second: Any) -> Value:
        return (first != second).any(axis=1) if self._classes else first.differs_from(second)

    def _depends_on_missing(self, rule: RestrictionRule[Any], cells: Cells) -> Value:
        return self._differ(self._allowed(rule, cells), self._allowed(rule, cells, False))

    @property
    def unchecked(self) -> Value:
        """(rows,): see `RuleSet.unchecked`."""
        unchecked = np.zeros(1, bool)
        for rule in self._rules.guards:
            unchecked = unchecked | self._depends_on_missing(rule, self.cells)
            for _, position, code, meant in self._rules.doubtful_labels[rule]:
                as_given = self._allowed(rule, self.cells)
                if position == TARGET:
                    unchecked = unchecked | (as_given[:, code] & ~as_given[:, meant])
                    continue
                cell = self.cells[position]
                other = np.where(cell == code, np.nan if meant is None else meant, cell)
                as_meant = {**self.cells, position: other}
                differs = self._differ(as_given, self._allowed(rule, as_meant))
                matters = differs | self._depends_on_missing(rule, as_meant)
                unchecked = unchecked | (matters & (cell[:, 0] == code))
        return unchecked
