"""Finding an input that gives the target away, because it was recorded after the outcome."""

from __future__ import annotations

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from handrail.errors import DataWarning, warn
from handrail.tables.columns import Column
from handrail.tables.labels import truth_of
from handrail.training.table import TrainingTable
from handrail.utils.arrays import Floats, Ints

_MIN_ROWS, _MAX_ROWS = 20, 4000
_UNEXPLAINED = 0.01  # of a number's variance, or twice that of the errors in classes
_BY_CHANCE = 1e-6
_FOLLOW_UP_NAME = re.compile(r"(?i)time|duration|follow|surv|tenure|^(days|weeks|months|years)$")
_TIME_NAME = re.compile(
    rf"{_FOLLOW_UP_NAME.pattern}|(^|[\W_])(days?|weeks?|months?|years|t)($|[\W_])"
)
_EVENT_NAME = re.compile(r"(?i)event|status|cens|dea(d|th)|died|relaps|recur|fail|fustat")


def leaking_columns(table: TrainingTable, vouched_for: Collection[str]) -> tuple[str, ...]:
    """The names of those that alone all but settle the target. Each is warned of."""
    chosen = np.random.default_rng(0).permutation(len(table.rows))[:_MAX_ROWS]
    schema, targets, found = table.schema, table.targets[chosen], []
    numbers = None if schema.classes else targets.values
    classes = targets.values if schema.classes else targets.extras.get("event")
    for index in table.features if len(chosen) >= _MIN_ROWS else ():
        column, x = schema.columns[index], table.rows[chosen, index]
        if column.name in vouched_for:
            continue
        if len(schema.classes) == 2 and _is_follow_up(column, x, schema.target, targets.codes):
            advice = (
                f"looks like the follow-up time of {schema.target.name!r}. It is not known "
                "beforehand, and a row that was followed briefly says little. Fit a survival "
                "model: give it as --target and the yes/no column as --event, or use BNNSurvival."
            )
        elif len(table.features) > 1 and (
            (numbers is not None and _gives_number(column, x, numbers))
            or (classes is not None and _gives_class(x, classes.astype(int)))
        ):
            advice = (
                "gives the target away. If it is not known at the time of prediction, leave it "
                "out (--drop). If it is, name it in use (--use)."
            )
        else:
            continue
        warn(f"Column {column.name!r} {advice}", DataWarning)
        found.append(column.name)
    return tuple(found)


def _is_follow_up(column: Column, x: Floats, target: Column, codes: Ints) -> bool:
    """Named like a time, and cut short by the event."""
    if column.kind != "number" or column.low < 0 or not _TIME_NAME.search(column.name):
        return False
    is_event = bool(_EVENT_NAME.search(target.name))
    if len(np.unique(x)) < 5 or not (is_event or _FOLLOW_UP_NAME.search(column.name)):
        return False
    from scipy import stats

    # Of two labels such as "good" and "bad", the rarer is taken for the event.
    is_named = not truth_of(target.categories[1])
    event = codes == (np.bincount(codes, minlength=2).argmin() if is_named else 1)
    early, late = (x[rows & ~np.isnan(x)] for rows in (event, ~event))
    if not (len(early) and len(late)):
        return False
    shorter = stats.mannwhitneyu(early, late, alternative="less")
    return bool(shorter.pvalue < (0.05 if is_event else 1e-3))


def _gives_number(column: Column, x: Floats, y: Floats) -> bool:
    known = ~np.isnan(x)
    x, y = x[known], y[known]
    if known.mean() <= 0.5 or not np.ptp(x) or not np.ptp(y):
        return False
    ranks = pd.Series(y).rank()
    if column.kind == "category":
        return bool(ranks.groupby(x).transform("var").mean() < _UNEXPLAINED * ranks.var())
    return bool(1 - ranks.corr(pd.Series(x).rank()) ** 2 < _UNEXPLAINED)


def _gives_class(x: Floats, codes: Ints) -> bool:
    if len(filled := codes[~np.isnan(x)]) and not np.ptp(filled):  # such as a cause of death
        share = np.mean(codes == filled[0])
        if share ** len(filled) < _BY_CHANCE and 2 * len(filled) > share * len(codes):
            return True
    # Half of the rows are given the commonest class at the nearest value in the other half.
    half, x = len(x) // 2, np.nan_to_num(x, nan=np.finfo(float).min / 4)
    values, places = np.unique(x[:half], return_inverse=True)
    counts = np.zeros((len(values), codes.max() + 1), np.int32)
    np.add.at(counts, (places, codes[:half]), 1)
    guesses = counts.argmax(axis=1)[np.searchsorted(values[1:] / 2 + values[:-1] / 2, x[half:])]
    trivial_errors = np.sum(codes[half:] != counts.sum(axis=0).argmax())
    return bool(
        trivial_errors >= 5 and np.sum(guesses != codes[half:]) <= 2 * _UNEXPLAINED * trivial_errors
    )
