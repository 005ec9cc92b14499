"""Evaluating bound expressions and conditions on rows, in float64."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping

import numpy as np

from handrail.rules.language.syntax import AllOf, AnyOf, Call, Cell, Compare, Missing, Node, Number
from handrail.utils.arrays import Bools, Floats

Overrides = Mapping[int, Floats | float]

OPERATORS: dict[str, Callable[..., Floats]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
}
FUNCTIONS: dict[str, Callable[..., Floats]] = {
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "sin": np.sin,
    "cos": np.cos,
    "min": np.minimum,
    "max": np.maximum,
}
COMPARISONS: dict[str, Callable[..., Bools]] = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}
OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}


def value(expression: Node, rows: Floats, given: Overrides | None = None) -> Floats:
    """(rows,): NaN where a cell is missing or the arithmetic is undefined."""
    match expression:
        case Number(number):
            return np.full(len(rows), number)
        case Cell(index):
            return np.full(len(rows), given[index]) if given and index in given else rows[:, index]
        case Call(function, arguments):
            with np.errstate(all="ignore"):
                apply = OPERATORS.get(function) or FUNCTIONS[function]
                return apply(*(value(argument, rows, given) for argument in arguments))
    raise TypeError(f"Not an expression: {expression}")


def holds(
    condition: Node, rows: Floats, given: Overrides | None = None, *, unknown: bool = False
) -> Bools:
    """(rows,): whether the condition holds, taking a comparison that is undefined as `unknown`.

    Bound conditions contain no `not`, so False gives "surely" and True gives "possibly".
    """
    match condition:
        case Compare(left, operator, right):
            a, b = value(left, rows, given), value(right, rows, given)
            return np.where(np.isnan(a) | np.isnan(b), unknown, COMPARISONS[operator](a, b))
        case Missing(column, is_missing):
            return np.asarray(np.isnan(value(column, rows, given)) == is_missing)
        case AllOf(parts) | AnyOf(parts):
            join = np.logical_and if isinstance(condition, AllOf) else np.logical_or
            each = (holds(part, rows, given, unknown=unknown) for part in parts)
            return functools.reduce(join, each, np.full(len(rows), isinstance(condition, AllOf)))
    raise TypeError(f"Not a condition: {condition}")


def shortfall(condition: Node, rows: Floats) -> Floats:
    """(rows,): how far each row is from meeting the condition, to guide a search."""
    if isinstance(condition, AllOf | AnyOf):
        each = np.reshape([shortfall(part, rows) for part in condition.parts], (-1, len(rows)))
        return (
            each.sum(axis=0) if isinstance(condition, AllOf) else each.min(axis=0, initial=np.inf)
        )
    if not isinstance(condition, Compare):
        return np.asarray(~holds(condition, rows), float)
    gap = np.abs(value(Call("-", (condition.left, condition.right)), rows))
    return np.where(
        holds(condition, rows), 0.0, np.nan_to_num(gap, nan=1e200, posinf=1e200) + 1e-12
    )


def negated(condition: Node) -> Node:
    """The opposite of a bound condition, again without `not`."""
    match condition:
        case Compare(left, operator, right):
            return Compare(left, OPPOSITE[operator], right)
        case Missing(column, is_missing):
            return Missing(column, not is_missing)
        case AllOf(parts):
            return AnyOf(tuple(map(negated, parts)))
        case AnyOf(parts):
            return AllOf(tuple(map(negated, parts)))
    raise TypeError(f"Not a condition: {condition}")
