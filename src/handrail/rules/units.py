"""Refusing a rule whose numbers are plainly not in the units that its columns have."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from handrail.errors import RuleError
from handrail.rules.kinds.base import BoundRule
from handrail.rules.kinds.ranges import RangeRule
from handrail.rules.language.binder import Binder
from handrail.rules.language.syntax import ALWAYS, TARGET, Cell, Compare, Name, Number, Text
from handrail.utils.arrays import Floats

_ROUNDING = 1e-5
_ROOM = 2.0  # standard deviations past the furthest value, for a bound that is meant to be loose


def check_units(rule: BoundRule, values_of: Callable[[int], Floats]) -> None:
    """`values_of` gives the training values at a position."""
    binder = Binder(rule.text, rule.schema)
    for test in (node for node, _ in rule.statement.walk() if isinstance(node, Compare)):
        for side, other in ((test.left, test.right), (test.right, test.left)):
            if not isinstance(side, Name) or (index := binder.find(side.value)) is None:
                continue
            is_constant = not any(isinstance(node, Name | Text) for node, _ in other.walk())
            if binder.column(index).kind == "date" and is_constant:
                raise binder.error(f'{side.value!r} holds dates. Write one as "2024-01-31".')
    for position, number in _limits(rule):
        column = rule.schema.column(position)
        is_far = abs(number) > max(-column.low, column.high) + _ROOM
        if column.kind == "number" and is_far and _is_standardised(values_of(position)):
            raise _standardised(binder, position)
    if isinstance(rule, RangeRule) and rule.condition == ALWAYS:
        bounds = rule.fixed_bounds()
        # No true bound leaves out the average, which standardising has moved to 0.
        if (
            bounds
            and not bounds.lower.min() < 0 < bounds.upper.max()
            and _is_standardised(values_of(TARGET))
        ):
            raise _standardised(binder, TARGET)


def _limits(rule: BoundRule) -> list[tuple[int, float]]:
    """Each number that a column is compared with."""
    found = []
    for node, _ in getattr(rule, "implication", rule.condition).walk():
        match node:
            case Compare(Cell(index), _, Number(value)) | Compare(Number(value), _, Cell(index)):
                found.append((index, value))
    return found


def _is_standardised(values: Floats) -> bool:
    values = values[~np.isnan(values)]
    if len(np.unique(values)) < 2 or np.abs(values).max() > len(values):
        return False
    spreads = np.array([values.std(), values.std(ddof=1)])
    return bool(abs(values.mean()) < _ROUNDING and np.abs(spreads - 1).min() < _ROUNDING)


def _standardised(binder: Binder, position: int) -> RuleError:
    return binder.error(
        f"{binder.column(position).name!r} has been standardised, to a mean of 0 and a spread of "
        "1, and the rule's number has not. Rules want raw columns: take out the scaler, since the "
        "model scales them itself."
    )
