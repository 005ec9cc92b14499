"""What `handrail fit` makes of a table: the task, and the columns that should not be used."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.tree import DecisionTreeClassifier

from handrail.errors import DataWarning, InputError, warn
from handrail.rules.language.syntax import Name, Order, Proportion, Statement
from handrail.tables.columns import Column
from handrail.tables.events import read_events
from handrail.tables.schema import find_name
from handrail.training.description import is_free_text

_MAX_NUMBERED_CLASSES = 10
_ID_NAME = re.compile(r"(^|[\W_])(?i:id|uuid|guid|mrn)$|[a-z](ID|Id)$|^(?i:id)[\W_]")
_COUNTER_NAME = re.compile(
    r"(?i)(^|[\W_])(no|nr|num|number|index|idx|order|row|record|serial|key|pid)\.?$|^unnamed|^#$"
)
_FOLLOW_UP_NAME = re.compile(r"(?i)time|duration|follow|surv|tenure|^(days|weeks|months|years)$")
_TIME_NAME = re.compile(
    rf"{_FOLLOW_UP_NAME.pattern}|(^|[\W_])(days?|weeks?|months?|years|t)($|[\W_])"
)
_EVENT_NAME = re.compile(r"(?i)event|status|cens|dea(d|th)|died|relaps|recur|fail|fustat")
_MIN_ROWS_TO_JUDGE = 20
_LEAK_ROWS = 4000


def stated_task(
    task: str | None,
    arguments: Mapping[str, Any],
    statements: Sequence[Statement],
    targets: list[str],
) -> str | None:
    """The task that the options and rules imply, if they imply one."""
    implied = {task: "--task"} if task else {}
    for option in sorted({"likelihood", "exposure"} & arguments.keys()):
        implied["regression"] = f"--{option}"
    if "positive_class" in arguments:
        implied["classification"] = "--positive"
    if len(targets) > 1:
        implied["survival"] = "--event"
    for statement in statements:
        match statement.demand:
            case Proportion():
                implied["regression"] = f"the rule {statement.text!r}"
            case Order(Name(name)) if find_name(name, [*targets, "y"]):
                implied["classification"] = f"the rule {statement.text!r}"
    if len(implied) > 1:
        reasons = " and ".join(f"{source} is for {each}" for each, source in implied.items())
        raise InputError(f"These cannot go together: {reasons}. Leave one out.")
    return next(iter(implied), None)


def task_for(y: pd.Series) -> str:
    """Labels, two whole values, or a few numbered from 0 or 1 that each recur, are classes."""
    if y.dtype.kind not in "iuf":
        return "classification"
    values = np.unique(y)
    if np.any(values != np.round(values)) or len(values) == 1 or len(y) <= len(values):
        return "regression"
    numbered = values[0] in (0, 1) and values[-1] - values[0] == len(values) - 1
    recur = len(values) <= _MAX_NUMBERED_CLASSES and len(y) >= 5 * len(values)
    return "classification" if len(values) == 2 or (numbered and recur) else "regression"


def reason_to_leave_out(column: Column, cells: pd.Series, is_first: bool) -> str | None:
    """Why the column cannot help to predict new rows, if so."""
    distinct, present = cells.nunique(), cells.count()
    if not present:
        return "empty"
    if distinct == 1 and present == len(cells):
        return "constant"
    if is_free_text(column, cells):
        return "an ID or free text"
    is_code = column.kind == "category" or (
        column.kind == "number" and bool((cells.dropna() % 1 == 0).all())
    )
    if (
        is_code
        and _ID_NAME.search(column.name)
        and (distinct == present or distinct >= _MIN_ROWS_TO_JUDGE)
    ):
        return "an ID"
    if is_code and distinct == present >= _MIN_ROWS_TO_JUDGE:
        counts_rows = (
            is_first
            and column.kind == "number"
            and column.low in (0, 1)
            and cells.diff().dropna().eq(1).all()
        )
        if counts_rows or _COUNTER_NAME.search(column.name):
            return "an ID or a row number"
    return None


def warn_of_mistakes(columns: Mapping[str, Column], X: pd.DataFrame, y: Any, task: str) -> None:
    """Point out a target that cannot be learnt, or that would be learnt from the wrong thing."""
    if isinstance(y, pd.DataFrame):  # either of its columns can be given away
        y, task = y.iloc[:, 0], "regression"
    if y.nunique() == 1 and task == "regression":
        warn(
            f"{y.name!r} is the same in every row, so there is nothing to learn but that.",
            DataWarning,
        )
    for name, column in columns.items():
        if _is_follow_up(column, X[name], y):
            warn(
                f"Column {name!r} looks like the follow-up time of {y.name!r}. It is not known "
                "beforehand, and a row that was followed briefly says little. For a survival "
                "model, give it as --target, and the yes/no column as --event.",
                DataWarning,
            )
        elif len(columns) > 1 and gives_away(column, X[name], y, task):
            warn(
                f"Column {name!r} gives the target away. If it is not known at the time of "
                "prediction, leave it out with --drop.",
                DataWarning,
            )


def _is_follow_up(column: Column, cells: pd.Series, y: pd.Series) -> bool:
    """Named like a time, beside a target that is named like an event or cuts the time short."""
    if y.nunique() != 2 or column.kind != "number" or column.low < 0 or cells.nunique() < 5:
        return False
    if not _TIME_NAME.search(column.name):
        return False
    try:
        event = read_events(y) > 0
    except InputError:
        event = (y == y.value_counts().idxmin()).to_numpy()
    if _EVENT_NAME.search(str(y.name)):
        return True
    shorter = stats.mannwhitneyu(cells[event].dropna(), cells[~event].dropna(), alternative="less")
    return bool(shorter.pvalue < 1e-3 and _FOLLOW_UP_NAME.search(column.name))


def gives_away(column: Column, cells: pd.Series, y: pd.Series, task: str) -> bool:
    """Whether this one column predicts the target almost perfectly."""
    chosen = np.random.default_rng(0).permutation(len(y))[:_LEAK_ROWS]
    x, y = pd.Series(column.values(cells.iloc[chosen])), y.iloc[chosen].reset_index(drop=True)
    if len(y) < _MIN_ROWS_TO_JUDGE or y.nunique() < 2:
        return False
    return {"regression": _gives_number, "classification": _gives_class}[task](column, x, y)


def _gives_number(column: Column, x: pd.Series, y: pd.Series) -> bool:
    if y.dtype.kind not in "iuf":
        return False
    if column.kind == "category":
        return bool(y.groupby(x).transform("var").mean() < 0.002 * y.var())
    known = x.notna()
    return bool(
        known.mean() > 0.5
        and min(x.nunique(), y[known].nunique()) > 1
        and abs(x.corr(y, method="spearman")) > 0.998
    )


def _gives_class(column: Column, x: pd.Series, y: pd.Series) -> bool:
    ranks, codes, half = x.rank().fillna(-1).to_numpy()[:, None], pd.factorize(y)[0], len(y) // 2
    if len(set(codes)) > half / 2:
        return False
    tree = DecisionTreeClassifier(max_leaf_nodes=max(32, 2 * len(set(codes))), random_state=0).fit(
        ranks[:half], codes[:half]
    )
    trivial_errors = np.sum(codes[half:] != np.bincount(codes[:half]).argmax())
    return bool(
        trivial_errors >= 5
        and np.sum(tree.predict(ranks[half:]) != codes[half:]) <= 0.02 * trivial_errors
    )
