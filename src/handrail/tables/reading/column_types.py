"""Giving a file's columns their types, in one way for text files, workbooks and Parquet."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from handrail.errors import DataWarning, InputError, warn
from handrail.tables import times
from handrail.tables.columns import Column
from handrail.tables.dtypes import as_float64
from handrail.tables.labels import MISSING
from handrail.tables.reading.conversion import TextColumn, without_sentinels
from handrail.tables.reading.formats import EXACT, Format, note_formats, require_same_unit
from handrail.tables.reading.json_records import Records
from handrail.tables.reading.label_columns import (
    Distinct,
    LabelOptions,
    distinct_cells,
    read_labels,
)
from handrail.tables.reading.layout import Sheet
from handrail.tables.reading.options import ReadOptions
from handrail.utils.threads import available_cores

Known = dict[str, tuple[Column, Format | None]]
Typed = tuple[pd.Series, Format]

_DATE_NAME = re.compile(
    r"(?i:(?<![a-z])(date|datum|fecha|day|dob|born|admitted|discharged|timestamp)(?![a-z])|_at$|_on$)"
    r"|(?i:(birth|start|end|due)date)|[a-z]Date"
)
_MAX_THREADS = 8
_SERIALS = (7_000, 60_000)  # Excel's numbers for 1919 to 2064


@dataclass(frozen=True, eq=False)
class ColumnTyper:
    """What decides the types. All names are in the file's own spelling.

    Attributes:
        known: The columns of a model's training table.
        as_text, as_numbers: The columns that the user named in those options.
    """

    options: ReadOptions
    known: Known
    as_text: Collection[str]
    as_numbers: Collection[str]
    separator: str | None

    def _trained(self, name: str) -> tuple[Column, Format]:
        column, stored = self.known.get(name, (Column("", "unused"), None))
        return column, stored or Format("")

    def _missing(self, name: str) -> set[str]:
        words = (*self.options.missing, *self._trained(name)[1].missing)
        return {word.strip().casefold() for word in words}

    def _kind(self, name: str) -> str | None:
        if name not in self.known or self.known[name][0].kind == "unused":
            return (
                "category"
                if name in self.as_text
                else "number"
                if name in self.as_numbers
                else None
            )
        column, stored = self.known[name]
        if column.kind == "category" and stored is not None and stored.kind != "category":
            return stored.kind  # classes that are numbers
        return column.unit or column.kind

    def from_text(self, sheet: Sheet, names: list[str]) -> pd.DataFrame:
        """A text file, a workbook or JSON."""
        with_points = sheet.with_numbers if isinstance(sheet, Records) else set()

        def begin(name: str) -> TextColumn:
            cells = sheet.columns[name]
            return TextColumn(
                name, cells, sheet.lines, self._missing(name), self._kind(name), sheet.place
            )

        with ThreadPoolExecutor(min(available_cores(), _MAX_THREADS)) as pool:
            columns = [column.finish() for column in pool.map(begin, names)]
        shown = {column.shown_style for column in columns if column.name not in with_points}
        # What other columns show, if they agree.
        decimals, orders = shown & {".", ","}, shown & {"dmy", "mdy", "ymd"}
        in_file = [next(iter(styles)) for styles in (decimals, orders) if len(styles) == 1]
        has_labels = any(column.kind == "category" for column in columns)
        words = {word for column in columns if has_labels for word in column.words_for_missing()}
        typed = {}
        while columns:  # so that each column's other readings are freed
            column = columns.pop(0)
            if column.kind == "category":
                typed[column.name] = self._labels(column.name, column.as_written, words & MISSING)
            else:
                typed[column.name] = self._values(column, in_file, column.name in with_points)
        return self._frame(typed, len(sheet.lines))

    def from_frame(self, frame: pd.DataFrame, names: list[str]) -> pd.DataFrame:
        """A file that states its types. Its text stays labels, unless a model says otherwise."""
        return self._frame({name: self._stated(name, frame[name]) for name in names}, len(frame))

    def _stated(self, name: str, cells: pd.Series) -> Typed:
        is_category = isinstance(cells.dtype, pd.CategoricalDtype)
        found = types.infer_dtype(cells.cat.categories if is_category else cells.dropna())
        if found == "string" or name in self.as_text:
            texts = pa.chunked_array(pa.array(cells.astype("string").fillna(""), pa.string()))
            if (kind := self._kind(name) or "category") != "category":
                rows = 1 + np.arange(len(cells))
                return self._values(
                    TextColumn(name, texts, rows, self._missing(name), kind).finish(), []
                )
            labels, stored = self._labels(name, distinct_cells(texts), ())
            if is_category and found == "string":
                moved = dict(zip(cells, labels, strict=True))
                order = pd.unique(
                    pd.Series([moved.get(each, each) for each in cells.cat.categories]).dropna()
                )
                labels = labels.astype(pd.CategoricalDtype(order, cells.cat.ordered))
            return labels, stored
        if found in ("timedelta64", "timedelta", "time") and self._kind(name) != "category":
            hours = Column(name, unit=times.HOURS).values(cells)
            return pd.Series(hours), Format("number", unit=times.HOURS)
        if cells.dtype.kind in "iuf" and (missing := self._missing(name)):
            values = without_sentinels(as_float64(cells), missing)
            return pd.Series(values) if np.isnan(values).any() else cells, Format("number")
        return cells, Format("")

    def _labels(self, name: str, cells: Distinct, in_file: Collection[str]) -> Typed:
        column, stored = self._trained(name)
        exact = name in self.as_text or stored.style == EXACT
        missing = self._missing(name).union(() if exact or column.categories else in_file)
        labels = read_labels(name, cells, LabelOptions(exact, column.categories, missing))
        return labels, Format("category", EXACT if exact else None)

    def _values(
        self, column: TextColumn, in_file: list[str | None], has_points: bool = False
    ) -> Typed:
        trained, stored = self._trained(column.name)
        # A lone point is a decimal point, except where semicolons suggest a country that writes
        # thousands with it.
        is_point = self.separator != ";" and (
            column.shown_style or not column.may_mark_thousands(self.separator)
        )
        likely = [*in_file, stored.style, "." if is_point else None]
        if has_points and column.kind == "number" and "." not in column.readings:
            raise InputError(
                f"column {column.name!r} mixes JSON's numbers with text that has a decimal comma. "
                "Write them all as numbers."
            )
        decimal = "." if has_points else self.options.decimal
        given = self.options.date_order if column.kind == "date" else decimal
        near = (trained.low + trained.high) / 2 * times.DAY if trained.kind == "date" else None
        series, found = column.values(given, likely, near)
        if stored.kind == "number" == found.kind:
            require_same_unit(trained, stored.unit, found.unit, as_float64(series))
        return series, found

    def _frame(self, typed: Mapping[str, Typed], rows: int) -> pd.DataFrame:
        for name, (series, found) in typed.items():
            if self._kind(name) is None:
                _warn_of_guesses(name, series, found)
        columns = {name: series for name, (series, _) in typed.items()}
        frame = pd.DataFrame(columns, index=pd.RangeIndex(rows), copy=False)
        formats = {
            name: dataclasses.replace(found, missing=tuple(sorted(self._missing(name))))
            for name, (_, found) in typed.items()
            if found.kind
        }
        note_formats(frame, formats)
        return frame


def _warn_of_guesses(name: str, series: pd.Series, found: Format) -> None:
    if found.unit == times.HOURS:
        warn(
            f"Column {name!r} holds durations or times of day. They were read in hours: 1:30 is "
            "1.5. To read them as labels, give --text with the column's name.",
            DataWarning,
        )
    elif (
        series.dtype.kind in "iuf"
        and _DATE_NAME.search(name)
        and series.notna().any()
        and _SERIALS[0] <= series.min() <= series.max() <= _SERIALS[1]
    ):
        first = pd.Timestamp("1899-12-30") + pd.Timedelta(days=int(series.min()))
        warn(
            f"Column {name!r} looks like Excel's serial numbers for dates ({int(series.min())} is "
            f"{first.date()}), but was read as plain numbers. Format it as dates and save the file "
            "again; or give --number with the column's name.",
            DataWarning,
        )
