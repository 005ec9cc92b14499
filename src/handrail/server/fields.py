"""The inputs that a served model takes, as its page and its description show them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from handrail.fitted.explanation import background_for
from handrail.fitted.model import FittedModel
from handrail.tables.columns import Column
from handrail.tables.labels import Label
from handrail.tables.schema import find_name
from handrail.training.arguments import names_in
from handrail.training.identifiers import is_key_name
from handrail.utils.display import figure

_MAX_LISTED_LABELS = 1_000


@dataclass(frozen=True)
class Field:
    """One input.

    Attributes:
        index: Its position in the schema; None for a column that only calibration reads.
        unit: "hours"; or the sign, such as "%" or "$", that the training file wrote with it.
        takes_new_labels: Whether a label that training never met is expected.
        is_private: Whether its labels may name people, and so are never sent.
    """

    column: Column
    index: int | None
    unit: str = ""
    takes_new_labels: bool = False
    is_private: bool = False

    @property
    def name(self) -> str:
        """The column's name."""
        return self.column.name

    @cached_property
    def labels(self) -> list[Label]:
        """The labels to choose from, in their order; none if they are private or too many."""
        column = self.column
        if self.is_private or len(column.categories) > _MAX_LISTED_LABELS:
            return []
        return [column.categories[code] for code in column.ranking] + column.unordered

    @property
    def is_zero_or_one(self) -> bool:
        """Whether it is a number that took only those values."""
        column = self.column
        return column.kind == "number" and column.whole and (column.low, column.high) == (0, 1)

    def written(self, value: float) -> str:
        """A value, or a label's code, as a page shows it."""
        if self.column.kind == "boolean":
            return "yes" if value else "no"
        if self.column.kind == "number":
            return figure(value, digits=6, separator=",")
        return str(self.column.cell(value))

    @property
    def can_vary(self) -> bool:
        """Whether there are values to draw a what-if along."""
        column = self.column
        return len(self.labels) > 1 if column.kind == "category" else column.low < column.high

    def described(self) -> dict[str, Any]:
        """Plain values, ready for JSON. `low` and `high` span the training values."""
        column = self.column
        is_span = column.kind in ("number", "date")
        return {
            "name": self.name,
            "kind": column.kind,
            "unit": self.unit or None,
            "zone": column.zone or None,
            "low": column.cell(column.low) if is_span else None,
            "high": column.cell(column.high) if is_span else None,
            "labels": self.labels or None,
        }


def fields_of(model: FittedModel) -> list[Field]:
    """Every column that a prediction or its interval reads, in training order."""
    pooled = {effect.column for effect in model.encoder.effects}
    # A column is named in `use` when it looks like an identifier, and would be left out.
    vouched_for = names_in(model.arguments.get("use"))
    fields = []
    for index in sorted(model.needed_columns):
        column = model.schema.columns[index]
        written = model.training.formats.get(column.name)
        unit = column.unit or (written.unit if written else "")
        # The fit leaves identifiers out of ordinary inputs, but one that kept no plan did not.
        is_unvetted = (
            index in pooled or index not in model.encoder.columns or not model.plan.choices
        )
        is_private = find_name(column.name, vouched_for) is not None or (
            is_unvetted and is_key_name(column.name)
        )
        fields.append(Field(column, index, unit, index in pooled, is_private))
    name = model.group_column
    if model.calibration and name and not find_name(name, [field.name for field in fields]):
        groups = model.calibration.conformal.groups
        fields.append(Field(groups, None, is_private=is_key_name(name)))
    return fields


def example(model: FittedModel, fields: list[Field]) -> dict[str, Any]:
    """A made-up record of typical values, which holds no private label."""
    record: dict[str, Any] = {}
    rows = background_for(model).rows
    for field in fields:
        column = field.column
        values = np.zeros(1) if field.index is None else rows[:, field.index]
        values = np.sort(values[~np.isnan(values)])
        if not len(values) or (column.kind == "category" and not field.labels):
            record[field.name] = None
        elif column.kind in ("category", "boolean"):
            distinct, counts = np.unique(values, return_counts=True)
            record[field.name] = column.cell(distinct[counts.argmax()])
        else:
            record[field.name] = column.cell(rounded(column, values[len(values) // 2]))
    return record


def rounded(column: Column, value: float) -> float:
    """A number or a date as a person would type it: to about a hundredth of the column's range."""
    if not (width := column.high - column.low):
        return column.low
    digits = 2 - int(np.floor(np.log10(width)))
    is_whole = column.whole or column.has_integer_type
    return float(np.clip(round(value, 0 if is_whole else max(digits, 0)), column.low, column.high))
