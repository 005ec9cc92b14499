"""Between the values that a search works on and the cells that a user gives and gets."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from handrail.errors import InputError, suggestion
from handrail.tables import times
from handrail.tables.columns import UNSEEN, Column
from handrail.utils.arrays import Floats


def read_values(column: Column, given: Sequence[Any]) -> Floats:
    """Numbers, days or codes. Each must be a value that the column can take."""
    if not given:
        raise InputError(f"No value is given for {column.name!r}.")
    values = column.values(pd.Series(given, dtype=object))
    for cell, value in zip(given, values, strict=True):
        if np.isnan(value) or (column.kind == "category" and value == UNSEEN):
            hint = suggestion(cell, column.categories) if column.categories else "Give a number."
            raise InputError(f"{column.name!r} has no value {cell!r}. {hint}")
    return values


def values_as_cells(column: Column, values: Floats) -> pd.Series:
    """Labels, flags, timestamps or numbers. Durations are in hours."""
    if column.kind == "date":
        clock = times.as_timestamps(np.round(values * 86_400)).dt.tz_localize(None)
        if not column.zone:
            return clock
        is_summer = np.ones(len(clock), bool)
        zone = times.tzinfo_of(column.zone)
        return clock.dt.tz_localize(zone, ambiguous=is_summer, nonexistent="shift_forward")
    cells = pd.Series([column.cell(value) for value in values.tolist()])
    is_integer = column.has_integer_type and not np.any(values % 1)
    return cells.astype("int64") if is_integer else cells


def with_changes(column: Column, cells: pd.Series, values: Floats) -> pd.Series:
    """The user's cells, changed where they differ from `values`. The type stays if it can."""
    before = column.values(cells)
    if not (is_changed := (values != before) & ~np.isnan(values)).any():
        return cells
    new = values_as_cells(column, values[is_changed])
    if cells.dtype.kind == "m":
        new = pd.to_timedelta(new, unit="h")
    mixed = cells.astype(object).to_numpy(copy=True)
    mixed[is_changed] = new.astype(object).to_numpy()
    changed = pd.Series(mixed, cells.index, dtype=object)
    if isinstance(cells.dtype, pd.CategoricalDtype):
        lacking = new[~new.isin(cells.cat.categories)].unique()
        return changed.astype(cells.cat.add_categories(lacking).dtype)
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        cast = changed.astype(cells.dtype)
        if np.array_equal(column.values(cast), column.values(changed), equal_nan=True):
            return cast
    return changed.infer_objects()


def with_answers(frame: pd.DataFrame, answers: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """A name that is taken gets a trailing _, so that the rows can still be predicted."""
    frame = frame.copy()
    for wanted, values in answers.items():
        name = wanted
        while name in frame.columns:
            name += "_"
        frame[name] = values
    return frame
