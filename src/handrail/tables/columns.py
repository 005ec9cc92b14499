"""One column: what kind it is, and its cells as float64 in the user's units."""

from __future__ import annotations

import math
import unicodedata
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api import types

from handrail.errors import InputError, listing
from handrail.utils.arrays import Floats

Label = str | int | float | bool
Kind = Literal["number", "boolean", "category", "date", "unused"]

UNSEEN = -1.0  # the code of a category that training never met; a missing cell is NaN

_EPOCH = pd.Timestamp("1970-01-01", tz="UTC")
_TRUTH = {"true": 1.0, "false": 0.0}
# A handful of whole numbers is more likely a coarse sample than a count.
_MIN_ROWS_FOR_COUNTS = 30
_KINDS: dict[str, Kind] = {
    "boolean": "boolean",
    **dict.fromkeys(["integer", "floating", "mixed-integer-float", "decimal", "empty"], "number"),
    **dict.fromkeys(["datetime64", "datetime", "date"], "date"),
    **dict.fromkeys(["string", "categorical", "mixed", "mixed-integer", "time"], "category"),
}


def as_label(value: Any) -> Label:
    """A cell as a plain value that JSON can hold."""
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    return value if isinstance(value, Label) else str(value)


def spelling(value: object) -> str:
    """What is left of a name or label without its spacing, case, Unicode form and final stop."""
    text = unicodedata.normalize("NFKC", str(value)).replace("_", " ")
    text = " ".join(text.split()).casefold()
    text = text.removesuffix(".") or text
    whole, point, fraction = text.partition(".")
    return whole if point and whole.lstrip("-").isdigit() and not fraction.strip("0") else text


@dataclass(frozen=True)
class Column:
    """A column as training saw it. `low` and `high` span its numbers, codes or days."""

    name: str
    kind: Kind = "number"
    categories: tuple[Label, ...] = ()
    low: float = 0.0
    high: float = 0.0
    whole: bool = False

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
            return cls.of_labels(name, sorted(labels, key=lambda v: (isinstance(v, str), v)))
        values = cls(name, kind).values(cells)
        values = values[~np.isnan(values)]
        if not len(values):
            return cls(name, kind)
        plenty = kind != "number" or len(values) >= _MIN_ROWS_FOR_COUNTS
        whole = plenty and bool(np.all(values == np.round(values)))
        return cls(name, kind, (), float(values.min()), float(values.max()), whole)

    @classmethod
    def of_labels(cls, name: str, labels: list[Label]) -> Column:
        """A category column whose codes follow the order of `labels`."""
        return cls(name, "category", tuple(labels), 0.0, max(len(labels) - 1.0, 0.0), True)

    def values(self, cells: pd.Series) -> Floats:
        """Numbers as they are, categories as codes, dates as days since 1970; NaN if missing."""
        if self.kind == "category":
            positions, distinct = _distinct(self.name, cells)
            return np.append(self.codes(distinct), np.nan)[positions]
        if cells.dtype.kind == "c":
            raise InputError(f"Complex data not supported: see column {self.name!r}.")
        values = self._days(cells) if self.kind == "date" else self._numbers(cells)
        unread = np.isnan(values) & cells.notna().to_numpy()
        if unread.any() or np.isinf(values).any():
            row = int(np.argmax(unread | np.isinf(values)))
            wanted = "a date such as 2024-01-31" if self.kind == "date" else "a finite number"
            raise InputError(
                f"Column {self.name!r} holds {as_label(cells.iloc[row])!r} in row {row + 1}, "
                f"where it needs {wanted}. Correct the cell, or leave it empty."
            )
        return values

    def codes(self, labels: list[Any]) -> Floats:
        """Each label's position in `categories`, by value or else by spelling; or UNSEEN."""
        exact = {label: float(code) for code, label in enumerate(self.categories)}
        spelt: dict[str, float] = {}
        for label, code in exact.items():
            spelt[spelling(label)] = UNSEEN if spelling(label) in spelt else code
        return np.array([exact.get(as_label(v), spelt.get(spelling(v), UNSEEN)) for v in labels])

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
        if self.kind == "category":
            return listing(self.categories, 4)
        ends = (self.cell(end) for end in (self.low, self.high))
        return " to ".join(f"{end:.10g}" if isinstance(end, float) else str(end) for end in ends)

    def _numbers(self, cells: pd.Series) -> Floats:
        if cells.dtype.kind in "mM":
            return np.full(len(cells), np.nan)
        if cells.dtype.kind in "biuf":
            values = cells.to_numpy(dtype=float, na_value=np.nan)
            return _as_typed(values) if str(cells.dtype).lower() == "float32" else values
        positions, distinct = _distinct(self.name, cells)
        return np.array([*map(self._number, distinct), np.nan])[positions]

    def _number(self, cell: Any) -> float:
        try:
            return float(cell)
        except (TypeError, ValueError, OverflowError):
            return _TRUTH.get(spelling(cell), np.nan) if self.kind == "boolean" else np.nan

    def _days(self, cells: pd.Series) -> Floats:
        if cells.dtype.kind in "biuf":
            return np.full(len(cells), np.nan)
        moments = pd.to_datetime(cells, errors="coerce", utc=True, format="ISO8601")
        elapsed = moments.dt.as_unit("s") - _EPOCH.as_unit("s")
        return (elapsed / pd.Timedelta(days=1).as_unit("s")).to_numpy(float, na_value=np.nan)


def _as_typed(values: Floats) -> Floats:
    """Give float32 cells back their decimals, so that a stored 1.2 still meets `x <= 1.2`."""
    with np.errstate(all="ignore"):
        shift = 10.0 ** np.clip(5 - np.floor(np.log10(np.abs(values))), 0, 22)
        decimals = np.round(values * shift) / shift
        return np.where(decimals.astype(np.float32) == values, decimals, values)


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
