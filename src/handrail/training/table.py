"""The training table: checked, described, and tied to the rules."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from handrail.calibration.weights import with_effective_weights
from handrail.errors import InputError, counted, suggestion
from handrail.families.tasks import Task, task_of
from handrail.fitted.exposure import exposed_rows
from handrail.rules.consistency import check_together, require_sound
from handrail.rules.contradictions import warn_of_conflicts
from handrail.rules.gates import with_gates
from handrail.rules.kinds.ranges import RangeRule
from handrail.rules.language.logic import holds
from handrail.rules.language.syntax import ALWAYS, TARGET, Statement
from handrail.rules.ruleset import RuleSet
from handrail.tables.columns import Column
from handrail.tables.encoding import Exposure
from handrail.tables.frames import as_frame
from handrail.tables.reading.formats import formats_of
from handrail.tables.robust import Distinct
from handrail.tables.schema import Schema, find_name, match_names
from handrail.tables.targets import Targets
from handrail.training.description import (
    describe_column,
    on_shared_clocks,
    widened,
    with_declarations,
    with_pandas_orders,
    without_identifiers,
)
from handrail.training.exposure import exposure_columns
from handrail.utils.arrays import Bools, Floats, Ints

MAX_COLUMNS = 10_000
MIN_ROWS = 30  # to tell a wild value, or one family from another
MIN_PILE = 3  # targets that are exactly equal
_MAX_STANDARD_ROWS = 500


@dataclass(frozen=True, eq=False)
class TrainingTable:
    """`rows` and `targets` are in the user's units. The network sees the columns in `features`.

    Attributes:
        rule_counts: For each rule, how many of the given rows meet its condition, and break it.
        effects: The `features` whose labels get random effects.
    """

    rules: RuleSet
    rows: Floats
    targets: Targets
    classes: np.ndarray
    features: list[int]
    exposure: Exposure | None = None
    rule_counts: tuple[tuple[int, int], ...] = ()
    effects: tuple[int, ...] = ()

    def subset(self, rows: Ints | Bools) -> TrainingTable:
        """Some of its rows."""
        return dataclasses.replace(self, rows=self.rows[rows], targets=self.targets[rows])

    @cached_property
    def wild_inputs(self) -> dict[int, Distinct]:
        """The values of each numeric column that holds wild ones. A pile at 0 is likely meant."""
        numbers = (i for i in self.features if self.schema.columns[i].kind == "number")
        found = {i: Distinct.of(self.rows[:, i]) for i in numbers if len(self.rows) >= MIN_ROWS}
        return {
            i: distinct for i, distinct in found.items() if distinct.values[distinct.wild].any()
        }

    @cached_property
    def has_rules_that_move_totals(self) -> bool:
        """Whether a rule may have been meant to pull predictions away from the targets."""
        rules, y = self.rules, self.targets.values
        return any(not r.guarantee or rules.forbids(r, self.rows, y).any() for r in rules.rules)

    @property
    def largest_pile(self) -> tuple[float | None, int]:
        """The rules' bound on which most targets lie, if several do; and 1 if it is the ceiling."""
        ends = self.schema.outcome.ends
        counts = [np.count_nonzero(self.targets.values == end) for end in ends]
        is_upper = int(counts[1] >= counts[0])
        is_pile = self.schema.outcome.is_observed and counts[is_upper] >= MIN_PILE
        return ends[is_upper] if is_pile else None, 2 * is_upper - 1

    @property
    def task(self) -> Task:
        """The kind of target."""
        return task_of(self.schema)

    @property
    def schema(self) -> Schema:
        """The columns and the target."""
        return self.rules.schema


def _positions(argument: str, names: Collection[str], schema: Schema) -> set[int]:
    positions = set()
    for name in names:
        if (found := find_name(str(name), schema.names)) is None:
            raise InputError(
                f"{argument} names {name!r}, which X lacks. {suggestion(name, schema.names)}"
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
    use: Collection[str] = (),
    random_effects: Collection[str] = (),
    conflicts: str | None = "keep",
    earlier: tuple[Schema, np.ndarray] | None = None,
    exposure: str | None = None,
    arguments: Mapping[str, Any] = MappingProxyType({}),
    sample_weight: Any = None,
) -> tuple[TrainingTable, np.ndarray]:
    """Check everything that can be checked before fitting; also return which rows were kept.

    `earlier` is the schema and classes of a learnt prior, which the table must then follow.
    `arguments` are the estimator's, of which the task reads those about the outcome.
    `conflicts` is None where the rows will not be fitted, so that it does not matter what they
    break.
    """
    frame, named = as_frame(table)
    cells = task.cells(target, len(frame))
    if len(frame) < 2:
        raise InputError(f"X has {counted(len(frame), 'sample')}. Fitting needs at least 2 rows.")
    if not 1 <= frame.shape[1] <= MAX_COLUMNS:
        raise InputError(f"X has {frame.shape[1]:,} columns. It needs 1 to {MAX_COLUMNS:,}.")
    formats = formats_of(table)
    if earlier is None:
        outcome, classes = task.describe(cells, len(frame), arguments)
        if isinstance(target, np.ndarray) and len(classes):
            classes = classes.astype(target.dtype)  # pandas turned NumPy's text into objects
        _require_apart(frame, pd.DataFrame(cells))
        targets = task.read(outcome, cells, len(frame), sample_weight)
        vouched = set(match_names(use, list(frame.columns)).values())
        pooled = set(match_names(random_effects, list(frame.columns)).values())
        columns = (
            describe_column(
                name,
                _as_labels(frame[name]) if name in pooled else frame[name],
                *(targets.values, statements, formats, name in vouched | pooled),
            )
            for name in frame
        )
        schema = on_shared_clocks(Schema(tuple(columns), outcome, named), frame, statements)
        schema = with_pandas_orders(schema, frame, cells)
    else:
        schema, classes = earlier
        frame = schema.align(frame, named, "the learnt prior")
        targets = task.read(schema.outcome, cells, len(frame), sample_weight)
    schema, statements = with_declarations(schema, frame, statements)

    def values_of(position: int) -> Floats:
        column = schema.column(position)
        return targets.values if position == TARGET else column.values(frame[column.name])

    require_sound(statements, schema, values_of)
    rules = RuleSet.of(statements, schema)
    exposed_to = exposure_columns(exposure, rules)
    statements = with_gates(rules, exposed_to)
    mentioned, hidden = (
        rules.columns | exposed_to,
        _positions("rule_only", rule_only, schema) | exposed_to,
    )
    effects = tuple(sorted(_positions("random_effects", random_effects, schema)))
    if earlier is None:
        vouched_for = {*_positions("use", use, schema), *effects}
        schema = without_identifiers(schema, frame, mentioned, hidden, vouched_for)
    used = [i for i, column in enumerate(schema.columns) if column.kind != "unused"]
    rules, rows = RuleSet.of(statements, schema), schema.rows(frame, used)
    kept = targets.weight > 0
    for position in exposed_to:
        kept = exposed_rows(schema.names[position], rows[:, position], targets.values, kept)
    counts = []
    for rule in rules.rules:
        is_broken = rules.conflicts(rule, rows, targets.values)
        counts.append((int(holds(rule.condition, rows).sum()), int(is_broken.sum())))
        kept = kept & ~is_broken if conflicts == "drop" else kept
    ranged = rules if earlier is None else RuleSet.of(statements, widened(schema, rows[kept]))
    check_together(ranged, rows)
    if conflicts is not None:
        warn_of_conflicts(rules, rows, targets, conflicts == "drop")
    if kept.sum() < 2:
        raise InputError(
            "Fewer than 2 training rows have a weight and obey the rules, and 1 sample is too "
            "few. Check them, or set conflicts='keep'."
        )
    if earlier is None and not kept.all():
        schema, classes = _without_rows(rules, frame, targets, classes, kept)
        schema, weight = with_pandas_orders(schema, frame, cells), targets[kept].sample_weight
        schema, statements = with_declarations(schema, frame[kept], statements)
        ranged, rows = RuleSet.of(statements, schema), schema.rows(frame, used)
        targets = task.read(schema.outcome, cells[kept], int(kept.sum()), weight)
    else:
        targets = targets[kept]
    features = [i for i in used if i not in hidden and i not in rules.ignored]
    rows = rows if kept.all() else rows[kept]
    targets = with_effective_weights(rows, targets)
    prepared = TrainingTable(
        _with_ends(ranged), rows, targets, classes, features, None, tuple(counts), effects
    )
    for position in exposed_to:
        typical = Exposure(position, float(np.average(rows[:, position], weights=targets.weight)))
        targets = targets.with_extras(exposure=typical.relative(prepared.rows))
        prepared = dataclasses.replace(prepared, targets=targets, exposure=typical)
    return prepared, kept


def _as_labels(cells: pd.Series) -> pd.Series:
    """Centres are often numbered."""
    if cells.dtype.kind in "mMc" or (cells.dtype.kind == "f" and (cells.dropna() % 1).any()):
        raise InputError(
            f"A random effect needs labels or whole numbers, which {cells.name!r} does not hold."
        )
    return cells.astype("category") if cells.dtype.kind in "iufb" else cells


def _with_ends(rules: RuleSet) -> RuleSet:
    """The rules, with an outcome that holds the bounds which they set on every row."""
    always = (r for r in rules.guarded if isinstance(r, RangeRule) and r.condition == ALWAYS)
    bounds = [each for rule in always if (each := rule.fixed_bounds()) is not None]
    low = max((float(each.lowest[0]) for each in bounds), default=-np.inf)
    high = min((float(each.highest[0]) for each in bounds), default=np.inf)
    ends = tuple(end if np.isfinite(end) else None for end in (low, high))
    return rules.with_outcome(dataclasses.replace(rules.schema.outcome, ends=ends))


def _require_apart(frame: pd.DataFrame, targets: pd.DataFrame) -> None:
    for name, cells in targets.reset_index(drop=True).items():
        if name in frame and frame[name].reset_index(drop=True).equals(cells):
            raise InputError(f"X holds the target, {name!r}. Drop that column from X.")


def in_standard_order(
    table: TrainingTable, groups: Ints | None
) -> tuple[TrainingTable, Ints | None]:
    """A short table with its rows sorted, and repeated in the place of whole weights.

    Neither the order of its rows, nor which way repeats were given, then changes the model.
    """
    weight = table.targets.weight
    if max(weight.sum(), len(weight)) > _MAX_STANDARD_ROWS:
        return table, groups
    keys = [*table.rows.T, table.targets.values, *table.targets.extras.values()]
    order, targets = np.lexsort(keys if groups is None else [groups, *keys]), table.targets
    if np.array_equal(weight, np.round(weight)):
        order = np.repeat(order, weight[order].astype(int))
        targets = dataclasses.replace(targets, sample_weight=None)
    table = dataclasses.replace(table, rows=table.rows[order], targets=targets[order])
    return table, None if groups is None else groups[order]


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
        narrow = Column.of_labels(column.name, labels)
        return dataclasses.replace(narrow, missing_codes=column.missing_codes), stays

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
    elif rules.schema.outcome.is_observed:
        target = dataclasses.replace(target, low=float(values.min()), high=float(values.max()))
    return rules.schema.with_columns([*columns, target]), classes
