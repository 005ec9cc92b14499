"""Finding the codes, such as -999, that a table has in the place of unknown values."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection

import numpy as np
import pandas as pd

from handrail.errors import DataWarning, listing, warn
from handrail.tables.columns import Column
from handrail.tables.robust import is_all_nines
from handrail.utils.arrays import Bools, Floats

_NO_DATES = np.array(["9999-12-31", "1900-01-01", "1899-12-30"], "datetime64[D]").astype(float)
_OTHER_CODES = (-1, -9, 999.9, -999.9, 9999.9, -9999.9)
_MIN_PILE, _MIN_VALUES = 3, 8


def with_missing_codes(
    column: Column, cells: pd.Series, given: Collection[float], named: Collection[float]
) -> Column:
    """The column without the codes that the user gave, or that its values show.

    A number whose size is `named` in a rule is left to that rule.
    """
    values = pd.to_numeric(pd.Series(column.categories, dtype=object), "coerce").to_numpy(float)
    if column.kind == "category":
        is_code = is_all_nines(values) & (values != 99)
        are_words = not is_code.all() and np.isnan(values[~is_code]).all()
        found = list(values[is_code & are_words])
    else:
        found = _codes(column, cells)
    if found := [float(code) for code in found if abs(code) not in named]:
        shown = (column.cell(code) if column.kind == "date" else f"{code:.12g}" for code in found)
        warn(
            f"In column {column.name!r}, {listing(shown)} lies apart from the other values, and "
            "was taken as a code for a missing one. If it is real, name the column in use (--use).",
            DataWarning,
        )
    if not (codes := (*found, *given)):
        return column
    if column.kind != "category":
        return dataclasses.replace(column, missing_codes=codes).spanning(cells)
    kept = [label for label, v in zip(column.categories, values, strict=True) if v not in codes]
    return dataclasses.replace(Column.of_labels(column.name, kept), missing_codes=codes)


def _codes(column: Column, cells: pd.Series) -> list[float]:
    """A usual code that is further from the other values than they are from each other.

    Or one that is negative where they are not.
    """
    is_date = column.kind == "date"
    if not _are_usual(np.array([column.low, column.high]), is_date).any():
        return []
    values = column.values(cells)
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    is_usual = _are_usual(distinct, is_date)
    if len(rest := distinct[~is_usual]) < 2:
        return []
    gaps = np.maximum(rest[0] - distinct, distinct - rest[-1])
    is_apart = gaps > np.ptp(rest)
    if not is_date:
        is_varied, is_odd_sign = len(rest) >= _MIN_VALUES, (distinct < 0) & (rest[0] >= 0)
        is_apart |= is_odd_sign & (gaps > 2) & is_varied
        # Short codes turn up as real values too.
        is_piled = (counts >= _MIN_PILE) & (is_odd_sign | (distinct > 0))
        is_apart &= (np.abs(distinct) >= 999) | (is_piled & ((distinct != -1) | is_varied))
    return list(distinct[is_usual & is_apart])


def _are_usual(values: Floats, is_date: bool) -> Bools:
    if is_date:
        return np.isin(values, _NO_DATES)
    return is_all_nines(values) | np.isin(values, _OTHER_CODES)
