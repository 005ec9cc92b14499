"""The training table: checked, described, and tied to the rules."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from handrail.errors import DataWarning, InputError, counted, suggestion, warn
from handrail.families.tasks import Task
from handrail.rules.consistency import check_rules, count_conflicts
from handrail.rules.language.syntax import Statement
from handrail.rules.ruleset import RuleSet
from handrail.tables.columns import Column
from handrail.tables.encoding import MAX_ENCODED_CATEGORIES
from handrail.tables.frames import as_frame, as_series
from handrail.tables.schema import Schema, find_name
from handrail.tables.targets import Targets
from handrail.utils.arrays import Floats

MAX_COLUMNS = 10_000
# Text in which nearly every cell differs is an identifier or prose, and cannot generalise.
_DISTINCT_SHARE = 0.5
_MIN_DISTINCT = 20


@dataclass(frozen=True, eq=False)
class TrainingTable:
    """`rows` and `targets` are in the user's units. The network sees the columns in `features`."""

    rules: RuleSet
    rows: Floats
    targets: Targets
    classes: np.ndarray
    features: list[int]

    @property
    def schema(self) -> Schema:
        """The columns and the target."""
        return self.rules.schema


def is_free_text(column: Column, cells: pd.Series) -> bool:
    """Whether nearly every cell differs. A column declared categorical is taken at its word."""
    distinct = len(column.categories)
    declared = isinstance(cells.dtype, pd.CategoricalDtype)
    return not declared and distinct >= _MIN_DISTINCT and distinct > _DISTINCT_SHARE * cells.count()


def _positions(names: Collection[str], schema: Schema) -> set[int]:
    positions = set()
    for name in [names] if isinstance(names, str) else names:
        if (found := find_name(str(name), schema.names)) is None:
            raise InputError(
                f"rule_only names {name!r}, which X lacks. {suggestion(name, schema.names)}"
            )
        positions.add(schema.names.index(found))
    return positions


def prepare(
    table: Any,
    target: Any,
    statements: Sequence[Statement],
    *,
    task: Task,
    rule_only: Collection[str] = (),
    conflicts: str | None = "keep",
    earlier: tuple[Schema, np.ndarray] | None = None,
) -> tuple[TrainingTable, np.ndarray]:
    """Check everything that can be checked before fitting; also return which rows were kept.

    `earlier` is the schema and classes of a learnt prior, which the table must then follow.
    `conflicts` is None where the rows will not be fitted, so that it does not matter what they
    break.
    """
    frame, named = as_frame(table)
    cells = as_series(target, len(frame))
    if len(frame) < 2:
        raise InputError(f"X has {counted(len(frame), 'sample')}. Fitting needs at least 2 rows.")
    if not 1 <= frame.shape[1] <= MAX_COLUMNS:
        raise InputError(f"X has {frame.shape[1]:,} columns. It needs 1 to {MAX_COLUMNS:,}.")
    if earlier is None:
        target_column, classes = task.describe(cells, len(frame))
        if isinstance(target, np.ndarray) and len(classes):
            classes = classes.astype(target.dtype)  # pandas turned NumPy's text into objects
        schema = Schema.of(frame, target_column, named)
        if cells.name in frame and frame[cells.name].reset_index(drop=True).equals(
            cells.reset_index(drop=True)
        ):
            raise InputError(f"X holds the target, {cells.name!r}. Drop that column from X.")
    else:
        schema, classes = earlier
        frame = schema.align(frame, named, "the learnt prior")
    targets = task.read(schema.target, cells, len(frame))
    mentioned = RuleSet.of(statements, schema).columns
    hidden = _positions(rule_only, schema)
    if earlier is None:
        schema = _without_free_text(schema, frame, mentioned, hidden)
    used = [i for i, column in enumerate(schema.columns) if column.kind != "unused"]
    rows = schema.rows(frame, used)
    rules = RuleSet.of(statements, schema if earlier is None else _widened(schema, rows))
    check_rules(rules, rows)
    kept = np.ones(len(rows), bool)
    if conflicts is not None:
        drops = conflicts == "drop"
        kept = ~(count_conflicts(rules, rows, targets.values, drops) & drops)
    if kept.sum() < 2:
        raise InputError(
            "Fewer than 2 training rows obey the rules. Check them, or set conflicts='keep'."
        )
    features = [i for i in used if i not in hidden and i not in rules.ignored]
    return TrainingTable(rules, rows[kept], targets[kept], classes, features), kept


def _without_free_text(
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


def _widened(schema: Schema, rows: Floats) -> Schema:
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
