"""Evaluating bound expressions and conditions on rows, in float64."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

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
from handrail.tables.dtypes import as_written
from handrail.utils.arrays import Bools, Floats

Overrides = Mapping[int, Floats | float]

_LAST_BITS = 2.0**-49
_ROUNDED_FREELY = ("exp", "log", "sin", "cos", "**")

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


class Cells(NamedTuple):
    """How to `read` a column, and the `shape` of a constant."""

    read: Callable[[int], Any]
    shape: tuple[int, ...]

    @classmethod
    def of(cls, rows: Floats, given: Overrides | None = None) -> Cells:
        """The cells of rows x columns, with some columns `given` other values."""

        def read(index: int) -> Floats:
            return (
                given[index] + np.zeros(len(rows)) if given and index in given else rows[:, index]
            )

        return cls(read, (len(rows),))

    def value(self, expression: Node, is_decimal: bool = False) -> Any:
        """NaN where a cell is missing or unknown, or the arithmetic is undefined."""
        match expression:
            case Number(number):
                return np.full(self.shape, number, float)
            case Cell(index, unknown_codes):
                values = self.read(index)
                for code in unknown_codes:
                    values = np.where(values == code, np.nan, values)
                return as_written(values) if is_decimal and not unknown_codes else values
            case Call(function, arguments):
                values = [self.value(argument, is_decimal) for argument in arguments]
                result = (OPERATORS.get(function) or FUNCTIONS[function])(*values)
                if function in ("min", "max"):  # runtimes differ on whether these pass a NaN on
                    return np.where(np.isnan(values[0]) | np.isnan(values[1]), np.nan, result)
                return result
        raise TypeError(f"Not an expression: {expression}")

    def holds(self, condition: Node, unknown: bool) -> Any:
        """Whether the condition holds, taking a comparison that is undefined as `unknown`.

        Bound conditions contain no `not`, so False gives "surely" and True gives "possibly".
        """
        match condition:
            case Compare(left, sign, right, if_near):
                a, b = self.value(left), self.value(right)
                is_undefined, is_met = np.isnan(a) | np.isnan(b), COMPARISONS[sign](a, b)
                if TARGET not in condition.columns and not getattr(left, "unknown_codes", ()):
                    is_near = _are_near(a, b) & (a != b)
                    # A widened float32 is the decimal that it stands for. And log(x) must tie with
                    # log(10) at x = 10, whichever library works them out.
                    written = self.value(left, True), self.value(right, True)
                    is_tied = _are_near(*written) & (~is_near if is_exact(condition) else True)
                    is_met = is_met if if_near is None else np.where(is_near, if_near, is_met)
                    is_met = np.where(is_tied, COMPARISONS[sign](0, 0), is_met)
                return is_met | is_undefined if unknown else is_met & ~is_undefined
            case Missing(Cell(index), is_missing):
                return np.isnan(self.read(index)) if is_missing else ~np.isnan(self.read(index))
            case AllOf(parts) | AnyOf(parts):
                is_all = isinstance(condition, AllOf)
                each = (self.holds(part, unknown) for part in parts)
                join = operator.and_ if is_all else operator.or_
                return functools.reduce(join, each, np.full(self.shape, is_all))
        raise TypeError(f"Not a condition: {condition}")


def is_exact(node: Node) -> bool:
    """Whether every runtime gives it the same value, to the last bit."""
    return not any(isinstance(n, Call) and n.function in _ROUNDED_FREELY for n, _ in node.walk())


def leaning(condition: Node, if_near: bool) -> Node:
    """With that truth for each comparison whose sides differ by rounding, as 0.1 + 0.2 and 0.3."""
    if isinstance(condition, Compare):
        return dataclasses.replace(condition, if_near=if_near)
    return condition.with_children(lambda part: leaning(part, if_near))


def _are_near(a: Any, b: Any) -> Any:
    return abs(a - b) < _LAST_BITS * abs(b)


def value(expression: Node, rows: Floats, given: Overrides | None = None) -> Floats:
    """(rows,): `Cells.value` of rows x columns."""
    with np.errstate(all="ignore"):
        return Cells.of(rows, given).value(expression)


def holds(
    condition: Node, rows: Floats, given: Overrides | None = None, *, unknown: bool = False
) -> Bools:
    """(rows,): `Cells.holds` of rows x columns."""
    with np.errstate(all="ignore"):
        return Cells.of(rows, given).holds(condition, unknown)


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
        case Compare(left, sign, right, if_near):
            return Compare(left, OPPOSITE[sign], right, None if if_near is None else not if_near)
        case Missing(column, is_missing):
            return Missing(column, not is_missing)
        case AllOf(parts):
            return AnyOf(tuple(map(negated, parts)))
        case AnyOf(parts):
            return AllOf(tuple(map(negated, parts)))
    raise TypeError(f"Not a condition: {condition}")
