"""Naming dirty training values, and keeping them from spoiling a fit. No row is left out."""

from __future__ import annotations

import dataclasses

import numpy as np
import pandas as pd

from handrail.errors import DataWarning, counted, warn
from handrail.tables.robust import Distinct
from handrail.training.evidence import MIN_ROWS
from handrail.training.table import TrainingTable
from handrail.utils.arrays import Floats, Ints

_MAX_NAMED_COLUMNS = 5
_MIN_SHARE_OF_COPIES = 0.2  # fewer hardly narrow an interval
_MAX_CHANCE = 0.05  # that some other row would match a row by luck
_TELLING_COLUMNS = 3  # more would multiply the chances of columns that move together
_MIN_AGREEMENT = 0.9


def _described(distinct: Distinct) -> str:
    wild, tame = distinct[distinct.wild], distinct[~distinct.wild].values
    shown = ", ".join(f"{value:.10g}" for value in wild.values[:3]) + ", ..." * (len(wild) > 3)
    return f"{shown} where its other values run from {tame[0]:.6g} to {tame[-1]:.6g}"


def warn_of_wild_inputs(table: TrainingTable, is_robust: bool) -> None:
    """Name the columns that hold values such as -999."""
    found = []
    for index in table.features if len(table.rows) >= MIN_ROWS else ():
        if (column := table.schema.columns[index]).kind == "number":
            distinct = Distinct.of(table.rows[:, index])
            if distinct.values[distinct.wild].any():  # a pile at 0 is most likely meant
                found.append(f"{column.name!r} holds {_described(distinct)}")
    if more := found[_MAX_NAMED_COLUMNS:]:
        found[_MAX_NAMED_COLUMNS:] = [f"and so on in {counted(len(more), 'more column')}"]
    effect = (
        "Such values are kept, and do not set the column's scale."
        if is_robust
        else "They set the column's scale, so this network may learn nothing from the rest."
    )
    if found:
        warn(
            f"Some values are wild: {'; '.join(found)}. {effect} If one stands for 'unknown', make "
            "it missing; if it is a slip, correct it.",
            DataWarning,
        )


def with_tame_targets(table: TrainingTable, may_cap: bool) -> TrainingTable:
    """The table with its wild numbers brought near the rest."""
    target, y = table.schema.target, table.targets.values
    if target.kind != "number" or target.observed_as or len(y) < MIN_ROWS:
        return table
    distinct = Distinct.of(y)
    wild = distinct.wild & (distinct.values != 0)
    tame = distinct[~wild]
    if not wild.any() or tame.counts.sum() < 4 * distinct.counts[wild].sum():
        return table
    exposure = table.targets.extras.get("exposure")  # a large one explains a large outcome
    if exposure is not None and not Distinct.of(y / np.maximum(exposure, 1)).wild.any():
        return table
    # `distinct` is a sample of a long column, so ordinary rows may lie just outside its ends.
    (low, high), wild_values = tame.values[[0, -1]], distinct.values[wild]
    bottom = (low + wild_values[wild_values < low].max(initial=-np.inf)) / 2
    top = (high + wild_values[wild_values > high].min(initial=np.inf)) / 2
    is_wild = (y < bottom) | (y > top)
    capped = np.where(is_wild, np.clip(y, 2 * low - high, 2 * high - low), y)
    effect = (
        "They count as if they lay only one such range beyond it. If they are real, name a "
        "likelihood, such as 'amount', to take them as they are."
        if may_cap
        else "They will dominate this fit."
    )
    warn(
        f"In {counted(int(is_wild.sum()), 'row')} the target is wild: "
        f"{target.name!r} holds {_described(distinct)}. {effect} Correct any slips.",
        DataWarning,
    )
    if not may_cap:
        return table
    targets = dataclasses.replace(table.targets, values=capped)
    return dataclasses.replace(table, targets=targets, has_wild_targets=True)


def with_copies_counted_once(table: TrainingTable, may_weigh: bool) -> TrainingTable:
    """Copies of a row are no new evidence, and would make the model too sure."""
    copies = _copies(table)
    if copies is None or np.mean(1 - 1 / copies) < _MIN_SHARE_OF_COPIES:
        return table
    effect = (
        "Each such row counts once, however often it appears. If they are separate observations, "
        "say so with a weight of 1 for every row (sample_weight, or --weight)."
        if may_weigh
        else "Unless they are separate observations, remove them, or intervals will be too narrow."
    )
    warn(
        f"{round(np.sum(1 - 1 / copies)):,} of the {len(copies):,} rows are duplicates: they "
        f"repeat another row, target and all, more exactly than chance explains. {effect}",
        DataWarning,
    )
    if not may_weigh:
        return table
    return dataclasses.replace(
        table, targets=dataclasses.replace(table.targets, sample_weight=1 / copies)
    )


def _codes(columns: list[Floats]) -> Ints:
    """Equal rows get equal codes, from 0."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        hashes = pd.util.hash_array(hashes ^ pd.util.hash_array(np.ascontiguousarray(column)))
    return np.asarray(pd.factorize(hashes)[0])


def _pairs(codes: Ints) -> float:
    counts = np.bincount(codes).astype(float)
    return float(counts @ (counts - 1))


def _copies(table: TrainingTable) -> Floats | None:
    """How often each row appears, or 1 where that may be chance; None if nothing was copied."""
    inputs, targets = list(table.rows.T), table.targets
    outcomes = [targets.values, *targets.extras.values()]
    enough = (1 - _MIN_SHARE_OF_COPIES) * len(targets)
    if any(len(pd.unique(column)) > enough for column in (*outcomes, *inputs[:3])):
        return None
    codes = _codes([*inputs, *outcomes])
    first = np.unique(codes, return_index=True)[1]
    if not MIN_ROWS <= len(first) <= enough:
        return None
    rarest = np.ones((_TELLING_COLUMNS, len(first)))
    for column in (*inputs, *outcomes):
        values = _codes([column[first]])
        share = np.bincount(values)[values] / len(first)
        rarest = np.sort(np.vstack([rarest, share]), axis=0)[:-1]
    is_telling = (len(first) * rarest.prod(axis=0) < _MAX_CHANCE)[codes]
    if not is_telling.any():
        return None
    # Where like rows often end differently, those that end alike were observed apart too.
    alike = _pairs(_codes([column[is_telling] for column in inputs]))
    by_luck = _pairs(_codes([column[first] for column in outcomes])) / len(first) ** 2
    if by_luck > _MAX_CHANCE and _pairs(codes[is_telling]) < alike * (
        by_luck + _MIN_AGREEMENT * (1 - by_luck)
    ):
        return None
    return np.where(is_telling, np.bincount(codes)[codes], 1.0)
