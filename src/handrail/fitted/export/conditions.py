"""Expressions and conditions, worked out as `rules.language.logic` does it, step for step."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping

import numpy as np

from handrail.fitted.export.tensor import NotExpressibleError, Value
from handrail.rules.language.logic import COMPARISONS, FUNCTIONS, OPERATORS
from handrail.rules.language.syntax import (
    TARGET,
    AllOf,
    AnyOf,
    Call,
    Cell,
    Compare,
    Missing,
    Node,
    Number,
)

Cells = Mapping[int, Value]  # each column as rows x 1

_ROUNDED_FREELY = ("exp", "log", "sin", "cos", "**")
_LAST_BITS = 2.0**-50


def is_exact(node: Node) -> bool:
    """Whether every runtime gives it the same value, to the last bit."""
    return not any(isinstance(n, Call) and n.function in _ROUNDED_FREELY for n, _ in node.walk())


def value(expression: Node, cells: Cells) -> Value:
    """Rows x 1; NaN where a cell is missing or the arithmetic is undefined."""
    match expression:
        case Number(number):
            return np.full((1, 1), number, float)
        case Cell(index):
            return cells[index]
        case Call(function, arguments):
            values = [value(argument, cells) for argument in arguments]
            result = (OPERATORS.get(function) or FUNCTIONS[function])(*values)
            if function in ("min", "max"):  # runtimes differ on whether these pass a NaN on
                return np.where(np.isnan(values[0]) | np.isnan(values[1]), np.nan, result)
            return result
    raise NotExpressibleError(type(expression).__name__)


def holds(condition: Node, cells: Cells, unknown: bool) -> Value:
    """Rows x 1; or, if the target's cell has them all, rows x classes."""
    match condition:
        case Compare(left, sign, right):
            a, b = value(left, cells), value(right, cells)
            if not is_exact(condition) and TARGET not in condition.columns:
                # log(x) and log(10) must tie at x = 10, though two libraries work them out.
                a = np.where(abs(a - b) < _LAST_BITS * abs(b), b, a)
            is_undefined, is_met = np.isnan(a) | np.isnan(b), COMPARISONS[sign](a, b)
            return is_met | is_undefined if unknown else is_met & ~is_undefined
        case Missing(column, is_missing):
            is_nan = np.isnan(value(column, cells))
            return is_nan if is_missing else ~is_nan
        case AllOf(parts) | AnyOf(parts):
            is_all = isinstance(condition, AllOf)
            each = (holds(part, cells, unknown) for part in parts)
            join = operator.and_ if is_all else operator.or_
            return functools.reduce(join, each, np.full((1, 1), is_all))
    raise NotExpressibleError(type(condition).__name__)
