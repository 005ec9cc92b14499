"""What `handrail fit` makes of a table: the task, and the columns that should not be used."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from handrail.tables.columns import Column
from handrail.training.description import is_free_text

_MAX_NUMBERED_CLASSES = 10
_ID_NAME = re.compile(r"(^|[\W_])(?i:id|uuid|guid|mrn)$|[a-z](ID|Id)$|^(?i:id)[\W_]")
_COUNTER_NAME = re.compile(
    r"(?i)(^|[\W_])(no|nr|num|number|index|idx|order|row|record|serial|key|pid)\.?$|^unnamed|^#$"
)
_MIN_ROWS_TO_JUDGE = 20
_LEAK_ROWS = 4000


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
