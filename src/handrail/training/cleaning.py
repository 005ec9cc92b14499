"""Naming wild values and duplicate rows, and keeping them from spoiling a fit."""

from __future__ import annotations

import dataclasses

import numpy as np
import pandas as pd

from handrail.errors import DataWarning, counted, warn
from handrail.families.tasks import REGRESSION
from handrail.fitted.plan import Choice
from handrail.tables.robust import Distinct, is_all_nines
from handrail.tables.targets import Targets
from handrail.training.table import MIN_ROWS, TrainingTable
from handrail.utils.arrays import Bools, Floats, Ints

_ALIKE = 3.0  # wild targets within this factor of each other are a tail rather than slips
_WEIGHTS_OF_ONE = "say so with a weight of 1 for every row (sample_weight, or --weight)"
_MAX_NAMED_COLUMNS = 5
_MIN_SHARE_OF_COPIES = 0.2  # fewer hardly narrow an interval
_MAX_CHANCE = 0.05  # that some other row would match a row by luck
_TELLING_COLUMNS = 3  # more would multiply the chances of columns that move together
_MIN_AGREEMENT = 0.9


def cleaned(
    table: TrainingTable, groups: Ints | None, standardize: bool
) -> tuple[TrainingTable, Ints | None, list[Choice]]:
    """The table and groups to fit, and what was done to them. Each step is also warned of."""
    choices, weight = [], table.targets.sample_weight
    if table.wild_inputs:
        effect = (
            "Such values are kept, and do not set the column's scale."
            if standardize
            else "Without standardize, the network may learn nothing from the rest."
        )
        finding = f"Some values are wild: {_wild_inputs(table)}"
        advice = "If one stands for 'unknown', make it missing; if it is a slip, correct it."
        warn(f"{finding}. {effect} {advice}", DataWarning)
        choices.append(Choice("data", "wild inputs kept", finding))
    is_vouched_for = weight is not None and np.all(weight == 1)
    if not is_vouched_for and (slips := _slips(table)).any():
        y, rows = table.targets.values, counted(int(slips.sum()), "row")
        holds = _described(np.unique(y[slips]), y[~slips])
        warn(
            f"In {rows} the target is wild: {table.schema.target.name!r} holds {holds}. Such rows "
            f"are left out of the fit. Correct any slips; if they are real, {_WEIGHTS_OF_ONE}.",
            DataWarning,
        )
        choices.append(Choice("data", f"{rows} left out", "a lone wild target is taken as a slip"))
        table = table.subset(~slips)
        groups = None if groups is None else np.unique(groups[~slips], return_inverse=True)[1]
    is_plain = weight is None and groups is None
    codes = copy_codes(table.rows, table.targets, _MIN_SHARE_OF_COPIES) if is_plain else None
    copies = np.ones(1) if codes is None else np.bincount(codes)[codes]
    if np.mean(1 - 1 / copies) >= _MIN_SHARE_OF_COPIES:
        finding = (
            f"{round(np.sum(1 - 1 / copies)):,} of the {len(copies):,} rows are duplicates: they "
            "repeat another row, target and all, more exactly than chance explains"
        )
        warn(
            f"{finding}. Each such row counts once, however often it appears. If they are separate "
            f"observations, {_WEIGHTS_OF_ONE}.",
            DataWarning,
        )
        choices.append(Choice("data", "each duplicate counted once", finding))
        targets = dataclasses.replace(table.targets, sample_weight=1 / copies)
        table = dataclasses.replace(table, targets=targets)
    return table, groups, choices


def _described(wild: Floats, others: Floats) -> str:
    shown = ", ".join(f"{value:.10g}" for value in wild[:3]) + ", ..." * (len(wild) > 3)
    return f"{shown} where its other values run from {others.min():.6g} to {others.max():.6g}"


def _wild_inputs(table: TrainingTable) -> str:
    found = []
    for index, distinct in table.wild_inputs.items():
        holds = _described(distinct.values[distinct.wild], distinct.values[~distinct.wild])
        found.append(f"{table.schema.names[index]!r} holds {holds}")
    if more := found[_MAX_NAMED_COLUMNS:]:
        found[_MAX_NAMED_COLUMNS:] = [f"and so on in {counted(len(more), 'more column')}"]
    return "; ".join(found)


def _slips(table: TrainingTable) -> Bools:
    """The rows whose target is a code such as 9999; or is wild, with nothing to bear it out.

    Another target of about its size bears it out, as does a wild input or exposure in its row.
    """
    y = table.targets.values
    slips = np.zeros(len(y), bool)
    if table.task is not REGRESSION or len(y) < MIN_ROWS:
        return slips
    distinct, centre = Distinct.of(y), np.median(y)
    exposure = table.targets.extras.get("exposure")
    if exposure is not None and not Distinct.of(y / np.maximum(exposure, 1)).wild.any():
        return slips
    for value in distinct.values[distinct.wild & (distinct.values != 0)]:
        size, rows = (y - centre) / ((value - centre) or 1), y == value
        is_alone = np.sum((size > 1 / _ALIKE) & (size < _ALIKE)) == 1
        is_explained = any(
            np.isin(table.rows[rows, i], each.values[each.wild]).all()
            for i, each in table.wild_inputs.items()
        )
        is_code = is_all_nines(value) and rows.mean() < 0.2
        slips |= rows & (is_code or (is_alone and not is_explained))
    return slips


def _codes(columns: list[Floats]) -> Ints:
    """Equal rows get equal codes, from 0."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        hashes = pd.util.hash_array(hashes ^ pd.util.hash_array(np.ascontiguousarray(column)))
    return np.asarray(pd.factorize(hashes)[0])


def _pairs(codes: Ints) -> float:
    counts = np.bincount(codes).astype(float)
    return float(counts @ (counts - 1))


def copy_codes(rows: Floats, targets: Targets, least_share: float = 0.0) -> Ints | None:
    """A code that a row shares with its copies, unless they may be chance; None if there are none.

    Copies need not be looked for unless they are more than `least_share` of the rows.
    """
    inputs = list(rows.T)
    outcomes = [targets.values, *targets.extras.values()]
    enough = min((1 - least_share) * len(targets), len(targets) - 1)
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
    return _codes([np.where(is_telling, codes, -1.0 - np.arange(len(codes)))])
