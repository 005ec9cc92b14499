"""Dividing rows into folds."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from handrail.errors import InputError, counted, require_count, suggestion
from handrail.tables.columns import Column
from handrail.tables.frames import as_series
from handrail.tables.schema import find_name
from handrail.utils.arrays import Floats, Ints

Fold = tuple[Ints, Ints]  # the rows to fit, and the rows to predict


def shuffled_folds(count: int, strata: Floats, groups: Ints | None) -> list[Fold]:
    """Each fold gets its share of the high and low `strata`. Groups stay whole."""
    require_count("folds", count, minimum=2)
    groups = np.arange(len(strata)) if groups is None else np.unique(groups, return_inverse=True)[1]
    if (units := groups.max() + 1) < 2 * count:
        raise InputError(f"{count} folds need {2 * count} rows or groups, and there are {units}.")
    rng = np.random.default_rng(0)
    order = np.lexsort([rng.random(units), np.bincount(groups, strata) / np.bincount(groups)])
    fold = (order.argsort() % count)[groups]
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(count)]


def forward_folds(count: int, times: Floats) -> list[Fold]:
    """Each of the later stretches of time is predicted from all the rows before it."""
    require_count("folds", count)
    ends = np.quantile(times, np.arange(1, count + 1) / (count + 1), method="inverted_cdf")
    stretch = np.searchsorted(ends, times)
    if len(np.unique(stretch)) <= count:
        raise InputError(f"The times are too few or too often tied for {count} folds. Use fewer.")
    return [
        (np.flatnonzero(stretch < k), np.flatnonzero(stretch == k)) for k in range(1, count + 1)
    ]


def read_moments(frame: pd.DataFrame, time: Any) -> Floats:
    """From a column's name, or from numbers or dates beside the table."""
    if isinstance(time, str):
        if (name := find_name(time, list(frame.columns))) is None:
            raise InputError(
                f"There is no column {time!r}. {suggestion(time, list(frame.columns))}"
            )
        time = frame[name]
    column = Column.of("time", cells := as_series(time, len(frame)))
    if column.kind not in ("number", "date"):
        raise InputError(f"time must hold numbers or dates, not a {column.kind}.")
    if (missing := np.isnan(values := column.values(cells))).any():
        raise InputError(
            f"time is missing in {counted(int(missing.sum()), 'row')}. Leave those out."
        )
    return values
