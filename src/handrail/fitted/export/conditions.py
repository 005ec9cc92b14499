"""Expressions and conditions on a graph's columns."""

from __future__ import annotations

from collections.abc import Mapping

from handrail.fitted.export.tensor import Value
from handrail.rules.language import logic
from handrail.rules.language.syntax import Node

Cells = Mapping[int, Value]  # each column as rows x 1


def value(expression: Node, cells: Cells) -> Value:
    """Rows x 1; NaN where a cell is missing or the arithmetic is undefined."""
    return logic.Cells(cells.__getitem__, (1, 1)).value(expression)


def holds(condition: Node, cells: Cells, unknown: bool) -> Value:
    """Rows x 1; or, if the target's cell has them all, rows x classes."""
    return logic.Cells(cells.__getitem__, (1, 1)).holds(condition, unknown)
