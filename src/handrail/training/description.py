"""Describing the columns of a training table."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from handrail.errors import DataWarning, RuleError, warn
from handrail.rules.binding import bind
from handrail.rules.kinds.declarations import ColumnRule
from handrail.rules.language.syntax import (
    Compare,
    Imputation,
    Name,
    Order,
    Statement,
    Text,
    Unreadable,
)
from handrail.tables import times
from handrail.tables.columns import Column
from handrail.tables.encoding import MAX_ENCODED_CATEGORIES
from handrail.tables.reading.formats import EXACT, Format
from handrail.tables.schema import Schema, find_name
from handrail.training.spellings import settled_labels
from handrail.utils.arrays import Floats

# Text in which nearly every cell differs is an identifier or prose, and cannot generalise.
_DISTINCT_SHARE = 0.5
_MIN_DISTINCT = 20


def describe_column(
    name: str,
    cells: pd.Series,
    y: Floats,
    statements: Sequence[Statement],
    formats: Mapping[str, Format],
) -> Column:
    """`formats` says how the reader found each column, if the table came from a file."""
    column, found = Column.of(name, cells), formats.get(name, Format(""))
    if column.kind == "number" and found.unit == times.HOURS:
        return dataclasses.replace(column, unit=times.HOURS)
    if column.kind != "category" or found.style == EXACT:
        return column
    quoted = {
        node.value for each in statements for node, _ in each.walk() if isinstance(node, Text)
    }
    return settled_labels(column, cells, y, quoted, quiet=is_free_text(column, cells))


def on_shared_clocks(
    schema: Schema, frame: pd.DataFrame, statements: Sequence[Statement]
) -> Schema:
    """Date columns that a rule compares with each other are read in the zone of the first."""
    columns = dict(zip(schema.names, schema.columns, strict=True))
    zoned = [name for name, column in columns.items() if column.zone]
    for test in (n for each in statements for n, _ in each.walk() if isinstance(n, Compare)):
        names = {find_name(n.value, zoned) for n, _ in test.walk() if isinstance(n, Name)}
        compared = [name for name in zoned if name in names]
        for name in compared[1:]:
            moved = dataclasses.replace(columns[name], zone=columns[compared[0]].zone)
            columns[name] = moved.spanning(frame[name])
    return dataclasses.replace(schema, columns=tuple(columns.values()))


def with_pandas_orders(schema: Schema, frame: pd.DataFrame, y: Any) -> Schema:
    """Give categories the order of their pandas type, if it has one."""
    columns = [*schema.columns, schema.target]
    for position, cells in enumerate([*(frame[name] for name in schema.names), y]):
        if (
            getattr(getattr(cells, "dtype", None), "ordered", False)
            and columns[position].categories
        ):
            columns[position] = columns[position].ordered_as(cells.cat.categories.tolist())
    return dataclasses.replace(schema, columns=tuple(columns[:-1]), target=columns[-1])


def with_declarations(
    schema: Schema, frame: pd.DataFrame, statements: Sequence[Statement]
) -> tuple[Schema, list[Statement]]:
    """Apply the rules that order labels or fill blanks. A faulty one is refused with the others."""
    columns, checked = [*schema.columns, schema.target], list(statements)  # TARGET is -1
    declared: dict[tuple[int, str], object] = {}
    for number, statement in enumerate(statements):
        if not isinstance(statement.demand, Order | Imputation):
            continue
        try:
            rule = bind(statement, schema)
        except RuleError:
            continue
        assert isinstance(rule, ColumnRule)
        field = "order" if isinstance(statement.demand, Order) else "missing_as"
        value = getattr(rule.column, field)
        if declared.setdefault((rule.position, field), value) != value:
            name = rule.column.name
            problem = f"In the rule {rule.text!r}: another rule says otherwise of {name!r}."
            checked[number] = dataclasses.replace(statement, demand=Unreadable(problem))
            continue
        column = dataclasses.replace(columns[rule.position], **{field: value})
        is_numeric = column.kind != "category"
        columns[rule.position] = column.spanning(frame[column.name]) if is_numeric else column
    return dataclasses.replace(schema, columns=tuple(columns[:-1]), target=columns[-1]), checked


def is_free_text(column: Column, cells: pd.Series) -> bool:
    """Whether nearly every cell differs. A column declared categorical is taken at its word."""
    distinct = len(column.categories)
    declared = isinstance(cells.dtype, pd.CategoricalDtype)
    return not declared and distinct >= _MIN_DISTINCT and distinct > _DISTINCT_SHARE * cells.count()


def without_free_text(
    schema: Schema, frame: pd.DataFrame, mentioned: Collection[int], hidden: Collection[int]
) -> Schema:
    """Forget the columns that nothing will read, so that their text never reaches a saved file."""
    columns = list(schema.columns)
    for index, column in enumerate(schema.columns):
        is_prose = (
            index not in hidden
            and index not in mentioned
            and is_free_text(column, frame[column.name])
        )
        if is_prose:
            warn(
                f"Column {column.name!r} was left out: most of its values differ, like an "
                "identifier or free text. If it holds numbers or dates, convert it; otherwise "
                "drop it.",
                DataWarning,
            )
        elif index not in hidden and len(column.categories) > MAX_ENCODED_CATEGORIES:
            warn(
                f"Column {column.name!r} has {len(column.categories):,} categories. The network "
                f"tells apart the {MAX_ENCODED_CATEGORIES} commonest and treats the rest as one. "
                "Group them to choose how.",
                DataWarning,
            )
        if is_prose or (index in hidden and index not in mentioned):
            columns[index] = Column(column.name, "unused")
    return dataclasses.replace(schema, columns=tuple(columns))


def widened(schema: Schema, rows: Floats) -> Schema:
    """Extend an earlier table's ranges over these rows too."""
    columns = []
    for column, values in zip(schema.columns, schema.as_in_training(rows).T, strict=True):
        if column.kind == "category":
            if np.any(values < 0):
                warn(
                    f"Column {column.name!r} has categories that the learnt prior never met. They "
                    "are treated as one.",
                    DataWarning,
                )
            columns.append(column)
        else:
            known = np.append(values[~np.isnan(values)], [column.low, column.high])
            whole = column.whole and bool(np.all(known == np.round(known)))
            columns.append(
                dataclasses.replace(
                    column, low=float(known.min()), high=float(known.max()), whole=whole
                )
            )
    return dataclasses.replace(schema, columns=tuple(columns))
