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
    Among,
    Compare,
    Imputation,
    Name,
    Number,
    Order,
    Statement,
    Text,
    Unreadable,
)
from handrail.tables import times
from handrail.tables.columns import Column
from handrail.tables.reading.formats import EXACT, Format
from handrail.tables.schema import Schema, find_name
from handrail.training.identifiers import reason_to_leave_out
from handrail.training.spellings import settled_labels
from handrail.training.unknowns import require_decidable, with_missing_codes
from handrail.utils.arrays import Floats


def describe_column(
    name: str,
    cells: pd.Series,
    y: Floats,
    statements: Sequence[Statement],
    formats: Mapping[str, Format],
    is_vouched_for: bool,
) -> Column:
    """`formats` says how the reader found each column, if the table came from a file."""
    column, found = Column.of(name, cells), formats.get(name, Format(""))
    if column.kind == "number" and found.unit == times.HOURS:
        column = dataclasses.replace(column, unit=times.HOURS)
    if found.style == EXACT:
        return column
    nodes = [node for each in statements for node, _ in each.walk()]
    quoted = {node.value for node in nodes if isinstance(node, Text)}
    if column.kind == "number" and statements:
        texts = found.limits or (cells.dropna().unique() if cells.dtype.kind == "O" else ())
        require_decidable(name, [text for text in texts if isinstance(text, str)], statements)
    is_left_out = bool(reason_to_leave_out(column, cells))
    if column.kind == "category":
        column = settled_labels(column, cells, y, quoted, quiet=is_left_out)
    if is_vouched_for or is_left_out:
        return dataclasses.replace(column, missing_codes=found.missing_codes)
    tests = [n for n in nodes if isinstance(n, Among) or getattr(n, "operator", "") in ("==", "!=")]
    named = {abs(n.value) for test in tests for n, _ in test.walk() if isinstance(n, Number)}
    named |= {float(text.lstrip("-")) for text in quoted if text.lstrip("-").isdecimal()}
    return with_missing_codes(column, cells, found.missing_codes, named)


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
    return schema.with_columns(columns)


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
    return schema.with_columns(columns), checked


def without_identifiers(
    schema: Schema,
    frame: pd.DataFrame,
    mentioned: Collection[int],
    hidden: Collection[int],
    vouched_for: Collection[int],
) -> Schema:
    """Forget the columns that nothing should read, so that their text never reaches a file."""
    columns = list(schema.columns)
    for index, column in enumerate(schema.columns):
        is_named = index in hidden or index in mentioned or index in vouched_for
        reason = None if is_named else reason_to_leave_out(column, frame[column.name])
        if reason not in (None, "empty"):
            warn(
                f"Column {column.name!r} was left out: it looks like {reason}. If it holds numbers "
                "or dates as text, convert it. To have it as an input anyway, name it in use.",
                DataWarning,
            )
        if reason or (index in hidden and index not in mentioned):
            columns[index] = Column(column.name, "unused")
    return dataclasses.replace(schema, columns=tuple(columns))


def widened(schema: Schema, rows: Floats) -> Schema:
    """Extend an earlier table's ranges over these rows too."""
    columns = []
    for column, values in zip(schema.columns, rows.T, strict=True):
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
