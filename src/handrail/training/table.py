"""The training table: checked, described, and tied to the rules."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from handrail.errors import InputError, counted, suggestion
from handrail.families.tasks import Task
from handrail.rules.consistency import check_rules, warn_of_conflicts
from handrail.rules.language.syntax import TARGET, Statement
from handrail.rules.ruleset import RuleSet
from handrail.tables.columns import Column
from handrail.tables.frames import as_frame, as_series
from handrail.tables.reading.formats import formats_of
from handrail.tables.schema import Schema, find_name
from handrail.tables.targets import Targets
from handrail.training.description import (
    describe_column,
    on_shared_clocks,
    widened,
    without_free_text,
)
from handrail.utils.arrays import Bools, Floats

MAX_COLUMNS = 10_000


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
    formats = formats_of(table)
    if earlier is None:
        target_column, classes = task.describe(cells, len(frame))
        if isinstance(target, np.ndarray) and len(classes):
            classes = classes.astype(target.dtype)  # pandas turned NumPy's text into objects
        if cells.name in frame and frame[cells.name].reset_index(drop=True).equals(
            cells.reset_index(drop=True)
        ):
            raise InputError(f"X holds the target, {cells.name!r}. Drop that column from X.")
        targets = task.read(target_column, cells, len(frame))
        columns = (
            describe_column(name, frame[name], targets.values, statements, formats)
            for name in frame
        )
        schema = on_shared_clocks(Schema(tuple(columns), target_column, named), frame, statements)
    else:
        schema, classes = earlier
        frame = schema.align(frame, named, "the learnt prior")
        targets = task.read(schema.target, cells, len(frame))
    mentioned = RuleSet.of(statements, schema).columns
    hidden = _positions(rule_only, schema)
    if earlier is None:
        schema = without_free_text(schema, frame, mentioned, hidden)
    used = [i for i, column in enumerate(schema.columns) if column.kind != "unused"]
    rules, rows = RuleSet.of(statements, schema), schema.rows(frame, used)
    kept = np.ones(len(rows), bool)
    if conflicts == "drop":
        for rule in rules.rules:
            kept &= ~rule.conflicts(rows, targets.values)
    ranged = rules if earlier is None else RuleSet.of(statements, widened(schema, rows[kept]))
    check_rules(ranged, rows[:, : len(schema.columns)])
    if conflicts is not None:
        warn_of_conflicts(rules, rows, targets.values, conflicts == "drop")
    if kept.sum() < 2:
        raise InputError(
            "Fewer than 2 training rows obey the rules. Check them, or set conflicts='keep'."
        )
    if earlier is None and not kept.all():
        schema, classes = _without_rows(rules, frame, targets, classes, kept)
        ranged, rows = RuleSet.of(statements, schema), schema.rows(frame, used)
        targets = task.read(schema.target, cells[kept], int(kept.sum()))
    else:
        targets = targets[kept]
    features = [i for i in used if i not in hidden and i not in rules.ignored]
    return TrainingTable(
        ranged, schema.as_in_training(rows[kept]), targets, classes, features
    ), kept


def _without_rows(
    rules: RuleSet,
    frame: pd.DataFrame,
    targets: Targets,
    classes: np.ndarray,
    kept: Bools,
) -> tuple[Schema, np.ndarray]:
    """The schema and classes of the kept rows alone. Labels that the rules name must remain."""
    named = set[tuple[int, int]]().union(*(rule.named_labels for rule in rules.rules))

    def narrowed(position: int, column: Column, values: Floats) -> tuple[Column, Bools]:
        stays = np.isin(np.arange(len(column.categories)), values[kept])
        stays[[code for at, code in named if at == position]] = True
        stays |= stays.sum() < (2 if position == TARGET else 1)
        labels = [label for label, stay in zip(column.categories, stays, strict=True) if stay]
        return Column.of_labels(column.name, labels), stays

    columns = []
    for position, column in enumerate(rules.schema.columns):
        if column.kind == "category":
            column = narrowed(position, column, column.values(frame[column.name]))[0]
        elif column.kind != "unused":
            column = column.spanning(frame[column.name][kept])
        columns.append(column)
    target, values = rules.schema.target, targets.values[kept]
    if target.kind == "category":
        target, stays = narrowed(TARGET, target, targets.values)
        classes = classes[stays]
    else:
        target = dataclasses.replace(target, low=float(values.min()), high=float(values.max()))
    return dataclasses.replace(rules.schema, columns=tuple(columns), target=target), classes
