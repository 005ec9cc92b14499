"""One column: what kind it is, and its cells as float64 in the user's units."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api import types

from handrail.errors import InputError, listing
from handrail.tables import times
from handrail.tables.dtypes import as_float64
from handrail.tables.labels import (
    MISSING_AMONG_VALUES,
    Label,
    as_label,
    beyond,
    is_missing_word,
    label_order,
    spelling,
    split_limit,
    tidy,
)
from handrail.utils.arrays import Floats
from handrail.utils.symbolic import looked_up

Kind = Literal["number", "boolean", "category", "date", "unused"]

UNSEEN = -1.0  # the code of a category that training never met; a missing cell is NaN

_TRUTH = {"true": 1.0, "false": 0.0}
_DURATIONS = ("timedelta64", "timedelta", "time")
# A handful of whole numbers is more likely a coarse sample than a count.
_MIN_ROWS_FOR_COUNTS = 30
MAX_BANDS = 12  # so few labels such as "<5" name bands, and are no measurements
_KINDS: dict[str, Kind] = {
    "boolean": "boolean",
    **dict.fromkeys(["integer", "floating", "mixed-integer-float", "decimal", "empty"], "number"),
    **dict.fromkeys(["datetime64", "datetime", "date"], "date"),
    **dict.fromkeys(["string", "categorical", "mixed", "mixed-integer"], "category"),
    **dict.fromkeys(_DURATIONS, "number"),
}


@dataclass(frozen=True)
class Column:
    """A column as training saw it. `low` and `high` span its numbers, codes or days.

    Attributes:
        zone: For dates, the time zone whose clock they are read on; "" if they had none.
        unit: "hours" for durations and times of day.
        order: Codes from the lowest to the highest, of the categories that were given an order.
        missing_as: The value or code that a blank is read as, if a rule gives one.
        missing_codes: The numbers, such as -999, that stand for an unknown value.
        has_integer_type: Whether it was given as integers. `whole` needs many rows to tell.
    """

    name: str
    kind: Kind = "number"
    categories: tuple[Label, ...] = ()
    low: float = 0.0
    high: float = 0.0
    whole: bool = False
    zone: str = ""
    unit: str = ""
    order: tuple[int, ...] = ()
    missing_as: float | None = None
    missing_codes: tuple[float, ...] = ()
    has_integer_type: bool = False

    @classmethod
    def of(cls, name: str, cells: pd.Series) -> Column:
        """Describe the training cells."""
        found = types.infer_dtype(cells, skipna=True)
        if found == "categorical" and not cells.count():
            found = "empty"
        if found.startswith("mixed"):  # pandas counts NA and NaT as values among objects
            found = types.infer_dtype(cells.dropna())
        if found == "complex":
            raise InputError(f"Complex data not supported: see column {name!r}.")
        if found not in _KINDS:
            raise InputError(
                f"Column {name!r} holds {found} values. Convert it to numbers or text."
            )
        kind = _KINDS[found]
        if kind == "category":
            labels = {as_label(value) for value in _distinct(name, cells)[1]}
            if len(labels) > MAX_BANDS and found != "categorical" and _have_limits(labels):
                return cls(name).spanning(cells)
            return cls.of_labels(name, sorted(labels, key=label_order))
        zone, unit = (
            times.zone_of(cells) if kind == "date" else "",
            times.HOURS * (found in _DURATIONS),
        )
        column = cls(name, kind, zone=zone, unit=unit, has_integer_type=found == "integer")
        return column.spanning(cells)

    def spanning(self, cells: pd.Series) -> Column:
        """A copy of a numeric or date column, with the range of these cells."""
        values = self.values(cells)
        values = values[~np.isnan(values)]
        if not len(values):
            return dataclasses.replace(self, low=0.0, high=0.0, whole=False)
        plenty = self.kind != "number" or len(values) >= _MIN_ROWS_FOR_COUNTS
        whole = plenty and bool(np.all(values == np.round(values)))
        return dataclasses.replace(
            self, low=float(values.min()), high=float(values.max()), whole=whole
        )

    @classmethod
    def of_labels(cls, name: str, labels: list[Label]) -> Column:
        """A category column whose codes follow the order of `labels`."""
        return cls(name, "category", tuple(labels), 0.0, max(len(labels) - 1.0, 0.0), True)

    def ordered_as(self, labels: list[Any]) -> Column:
        """With the order of `labels`, which may hold more than its categories, or fewer."""
        order = dict.fromkeys(int(code) for code in self.codes(labels) if code >= 0)
        return dataclasses.replace(self, order=tuple(order))

    @property
    def unordered(self) -> list[Label]:
        """The categories that `ranking` leaves out."""
        ranked = set(self.ranking)
        return [label for code, label in enumerate(self.categories) if code not in ranked]

    @property
    def ranking(self) -> tuple[int, ...]:
        """`order`; or else that of categories that are numbers; or else nothing."""
        if self.order or any(isinstance(label, str) for label in self.categories):
            return self.order
        return tuple(np.argsort(self.categories).tolist())

    def to_ranks(self, values: Floats) -> Floats:
        """Codes as places in the `ranking`, or NaN if they have none. Numbers stay as they are."""
        if not self.ranking:
            return values
        places = np.full(len(self.categories), np.nan)
        places[list(self.ranking)] = np.arange(len(self.ranking))
        return looked_up(places, values)

    def from_ranks(self, ranks: Floats) -> Floats:
        """The inverse of `to_ranks`."""
        return looked_up(self.ranking, ranks) if self.ranking else ranks

    def values(self, cells: pd.Series) -> Floats:
        """Numbers as they are, categories as codes, dates as days since 1970; NaN if missing."""
        return self.with_blanks_read(self._read(cells))

    def with_blanks_read(self, values: Floats) -> Floats:
        """Numbers or codes, after the `missing_codes` and then `missing_as` are applied."""
        if self.missing_codes and self.kind != "category":
            values = np.where(np.isin(values, self.missing_codes), np.nan, values)
        if self.missing_as is None:
            return values
        return np.where(np.isnan(values), self.missing_as, values)

    def _read(self, cells: pd.Series) -> Floats:
        if self.kind == "category":
            positions, distinct = _distinct(self.name, cells)
            return np.append(self.codes(distinct), np.nan)[positions]
        if cells.dtype.kind == "c":
            raise InputError(f"Complex data not supported: see column {self.name!r}.")
        values = self._days(cells) if self.kind == "date" else self._numbers(cells)
        unread = np.isnan(values) & cells.notna().to_numpy()
        unread[unread] = [not is_missing_word(c, MISSING_AMONG_VALUES) for c in cells[unread]]
        if unread.any() or np.isinf(values).any():
            row = int(np.argmax(unread | np.isinf(values)))
            wanted = "a date such as 2024-01-31" if self.kind == "date" else "a finite number"
            raise InputError(
                f"Column {self.name!r} holds {as_label(cells.iloc[row])!r} in row {row + 1}, "
                f"where it needs {wanted}. Correct the cell, or leave it empty."
            )
        return values

    @cached_property
    def _lookups(self) -> list[dict[Any, float]]:
        """Each category's code by its value, its tidied text and its spelling."""
        lookups: list[dict[Any, float]] = [{}, {}, {}]
        for code, label in enumerate(self.categories):
            for lookup, key in zip(lookups, _keys(label), strict=True):
                lookup[key] = UNSEEN if key in lookup else float(code)
        return lookups

    def codes(self, labels: list[Any]) -> Floats:
        """Each label's position in `categories`; or NaN for a word for missing; or else UNSEEN."""

        def code(label: Any) -> float:
            for lookup, key in zip(self._lookups, _keys(label), strict=True):
                if key in lookup:
                    return lookup[key]
            is_unknown = is_missing_word(label) or _as_number(label) in self.missing_codes
            return np.nan if is_unknown else UNSEEN

        return np.array([code(label) for label in labels], float)

    def known_codes(self, cells: pd.Series) -> Floats:
        """Like `values`, for a target: a class that training never met is an error."""
        codes = self.values(cells)
        if np.any(codes == UNSEEN):
            unknown = listing(as_label(value) for value in cells[codes == UNSEEN].unique())
            raise InputError(
                f"{self.name!r} holds {unknown}, but the model's classes are "
                f"{listing(self.categories)}. Leave those rows out, or fit again with them."
            )
        return codes

    def cell(self, value: float) -> Label | None:
        """The inverse of `values`, for showing one cell to the user."""
        if math.isnan(value) or (self.kind == "category" and value == UNSEEN):
            return None
        if self.kind == "category":
            return self.categories[int(value)]
        if self.kind == "date":
            return str(np.datetime64(round(value * 86_400), "s")).removesuffix("T00:00:00")
        if self.kind == "boolean":
            return bool(value)
        return int(value) if self.whole and float(value).is_integer() else float(value)

    @property
    def summary(self) -> str:
        """Its first categories, or its range."""
        if self.order:
            chain = " < ".join(str(self.categories[code]) for code in self.order)
            return ", ".join([chain, *map(str, self.unordered)])
        if self.kind == "category":
            return listing(self.categories, 4)
        ends = (self.cell(end) for end in (self.low, self.high))
        span = " to ".join(f"{end:.10g}" if isinstance(end, float) else str(end) for end in ends)
        note = self.unit or self.zone
        return f"{span} ({note})" if note else span

    def _numbers(self, cells: pd.Series) -> Floats:
        if cells.dtype.kind == "m" and self.unit == times.HOURS:
            return np.asarray(cells / pd.Timedelta(seconds=1), float) / times.HOUR
        if cells.dtype.kind in "mM":
            return np.full(len(cells), np.nan)
        if cells.dtype.kind in "biuf":
            return as_float64(cells)
        if isinstance(cells.dtype, pd.CategoricalDtype):
            return np.append(self._numbers(cells.cat.categories.to_series()), np.nan)[
                cells.cat.codes
            ]
        positions, distinct = _distinct(self.name, cells)
        return np.array([*map(self._number, distinct), np.nan])[positions]

    def _number(self, cell: Any) -> float:
        if self.unit == times.HOURS and (hours := times.read_hours(cell)) is not None:
            return hours
        if self.kind == "boolean" and spelling(cell) in _TRUTH:
            return _TRUTH[spelling(cell)]
        return _as_number(cell)

    def _days(self, cells: pd.Series) -> Floats:
        return times.local_days(times.read_moments(cells), self.zone)


def _as_number(cell: Any) -> float:
    side, rest = split_limit(cell) if isinstance(cell, str) else (0, cell)
    try:
        return beyond(side, float(rest)) if side else float(rest)
    except (TypeError, ValueError, OverflowError):
        return np.nan


def _have_limits(labels: set[Label]) -> bool:
    """Whether these are measurements, of which some lie beyond a limit."""
    return all(
        math.isfinite(_as_number(label)) or is_missing_word(label, MISSING_AMONG_VALUES)
        for label in labels
    ) and any(split_limit(str(label))[0] for label in labels)


def _keys(label: Any) -> Iterator[Any]:
    yield as_label(label)
    yield tidy(str(label))
    yield spelling(label)


class _CellError(InputError, TypeError):
    """scikit-learn's convention is a TypeError for a cell that is itself a collection."""


def _distinct(name: str, cells: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each cell's position among the distinct values (-1 if missing), and those values."""
    try:
        positions, distinct = pd.factorize(cells)
    except TypeError as error:
        raise _CellError(
            f"Each cell of the argument must be a string or a number; see column {name!r}: {error}."
        ) from error
    return positions, list(distinct)
