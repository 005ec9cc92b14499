"""What a table has in the place of unknown values: codes such as -999, and limits such as <5."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pandas as pd

from handrail.errors import DataWarning, RuleError, listing, warn
from handrail.rules.language.syntax import Compare, Name, Number, Statement
from handrail.tables.columns import Column
from handrail.tables.labels import split_limit
from handrail.tables.reading.numbers import read_number
from handrail.tables.robust import is_all_nines
from handrail.tables.schema import find_name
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


def require_decidable(name: str, texts: Iterable[str], statements: Sequence[Statement]) -> None:
    """Refuse a rule whose threshold lies where the column says only that it is beyond a limit."""
    for text in texts:
        side, rest = split_limit(text)
        limits = found.values.values() if side and (found := read_number(rest)) else ()
        for statement in statements if limits else ():
            tests = (n for n, _ in statement.walk() if isinstance(n, Compare))
            for test in tests:
                sides = test.left, test.right
                is_ours = any(isinstance(n, Name) and find_name(n.value, [name]) for n in sides)
                ends = [n.value for n in sides if isinstance(n, Number) and n.value > 0]
                if is_ours and any(side * (end - min(limits)) > 0 for end in ends):
                    raise RuleError(
                        f"In the rule {statement.text!r}: {name!r} holds {text!r}, which may lie "
                        "on either side of that threshold. Move the threshold to the limit."
                    )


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
