"""The one reader behind every command."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from handrail.errors import DataWarning, InputError, suggestion, warn
from handrail.tables.columns import Column
from handrail.tables.frames import as_frame
from handrail.tables.reading.conversion import Format, TextColumn
from handrail.tables.reading.grids import parquet_frame, text_grid, workbook_grid
from handrail.tables.reading.layout import Sheet, arrange
from handrail.tables.reading.options import ReadOptions
from handrail.tables.reading.sources import decode, read_bytes, source_name
from handrail.tables.schema import match_names

FORMATS = "handrail_formats"  # the key in a frame's `attrs`, from which `fit` copies them

Known = dict[str, tuple[Column, Format | None]]


@dataclass(frozen=True, eq=False)
class RawTable:
    """A table whose header has been found, and whose columns are typed only on request."""

    name: str
    options: ReadOptions
    content: Sheet | pd.DataFrame
    separator: str | None = None

    @classmethod
    def open(cls, source: Any, options: ReadOptions, expected: Collection[str] = ()) -> RawTable:
        """`expected` holds names that the header is likely to have."""
        name = source_name(source)
        try:
            content = read_bytes(source)
            if content[:4] == b"PAR1" and not content.isascii():
                return cls(
                    name, options, as_frame(parquet_frame(content))[0].rename(columns=str.strip)
                )
            if content[:4] == b"\xd0\xcf\x11\xe0":
                raise InputError(
                    "it is an old or password-protected Excel file. Save it as plain xlsx or CSV."
                )
            if content[:4] == b"PK\x03\x04":
                grid = workbook_grid(content, options.sheet)
            else:
                grid = text_grid(decode(content, options.encoding), options.separator)
            return cls(name, options, arrange(grid, options, expected), grid.separator)
        except InputError as error:
            raise InputError(f"Cannot read {name}: {error}") from error

    @property
    def names(self) -> list[str]:
        """The columns' names."""
        return list(self.content.columns)

    def find(self, name: str, purpose: str) -> str:
        """The table's own spelling of a name that the user gave."""
        if (found := match_names([name], self.names).get(name)) is None:
            one_column = " It was read as one column: give --sep." if len(self.names) == 1 else ""
            raise InputError(
                f"{self.name} has no column {name!r} for {purpose}. "
                f"{suggestion(name, self.names)}{one_column}"
            )
        return found

    def verbatim(self, name: str) -> Sequence[Any]:
        """A column as it was written."""
        return (
            self.content.columns[name]
            if isinstance(self.content, Sheet)
            else self.content[name].tolist()
        )

    def frame(
        self, names: Collection[str] | None = None, known: Known | None = None
    ) -> pd.DataFrame:
        """The typed columns. Those that a model knows are read the way its training file was."""
        names = [name for name in self.names if names is None or name in names]
        as_text = {self.find(name, "--text") for name in self.options.text}
        if not isinstance(self.content, Sheet):
            return self.content[names].astype(dict.fromkeys(as_text & set(names), "string"))
        known = (
            {found: known[name] for name, found in match_names(known, self.names).items()}
            if known
            else {}
        )
        try:
            return self._typed(self.content, names, known, as_text)
        except InputError as error:
            raise InputError(f"Cannot read {self.name}: {error}") from error

    def _typed(
        self, sheet: Sheet, names: list[str], known: Known, as_text: set[str]
    ) -> pd.DataFrame:
        def kind(name: str) -> str | None:
            if name not in known or known[name][0].kind == "unused":
                return "category" if name in as_text else None
            column, format_ = known[name]
            if column.kind == "category" and format_ is not None and format_.kind != "category":
                return format_.kind  # classes that are numbers
            return column.kind

        columns = [
            TextColumn(n, sheet.columns[n], sheet.lines, self.options.missing, kind(n))
            for n in names
        ]
        shown = {column.shown_style for column in columns}
        # What other columns show, if they agree; a lone point is a decimal point, except where
        # semicolons suggest a country that writes thousands with it.
        decimals, orders = shown & {".", ","}, shown & {"dmy", "mdy", "ymd"}
        in_file = [next(iter(styles)) for styles in (decimals, orders) if len(styles) == 1]
        series, formats = {}, {}
        for column in columns:
            model_column, stored = known.get(column.name, (Column(""), None))
            if column.kind == "category":
                series[column.name] = column.labels(column.name in as_text, model_column.categories)
                formats[column.name] = Format("category")
                continue
            by_habit = "." if self.separator != ";" and not column.has_comma else None
            given = self.options.date_order if column.kind == "date" else self.options.decimal
            series[column.name], formats[column.name] = column.values(
                given, [*in_file, stored.style if stored else None, by_habit]
            )
            if stored and stored.unit != column.unit and series[column.name].fillna(0).any():
                warn(
                    f"Column {column.name!r} was written with {stored.unit or 'no sign'} in "
                    f"training, and with {column.unit or 'no sign'} here. The numbers were taken "
                    "as they stand (45% as 45): check the units.",
                    DataWarning,
                )
        frame = pd.DataFrame(series, index=pd.RangeIndex(len(sheet.lines)))
        frame.attrs[FORMATS] = {
            name: list(dataclasses.astuple(format_)) for name, format_ in formats.items()
        }
        return frame


def formats_of(table: Any) -> dict[str, Format]:
    """The formats that `read_table` noted on a frame."""
    noted = table.attrs.get(FORMATS, {}) if isinstance(table, pd.DataFrame | pd.Series) else {}
    return {name: Format(*fields) for name, fields in noted.items()}


def read_table(
    source: Any,
    *,
    like: Any = None,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header_line: int | None = None,
    sheet: str | None = None,
    date_order: str | None = None,
    bad_lines: str = "error",
    missing: Sequence[str] = (),
    text: Sequence[str] = (),
) -> pd.DataFrame:
    """Read CSV, TSV, xlsx or Parquet, gzipped or not, into a typed frame.

    An ordinary file needs no option. An ambiguous one raises `InputError`, naming the line, the
    column and the option; ``--date-order`` in a message is ``date_order`` here.

    Args:
        source: A path, ``"-"`` for standard input, or an open file.
        like: A fitted model. Its columns are read with the types and formats of its training file.
        sep: The separator.
        decimal: ``"."`` or ``","``.
        encoding: Such as ``"cp1250"``.
        header_line: The header's line, counting from 1; or 0 for none, which gives x0, x1, ...
        sheet: A workbook's sheet.
        date_order: ``"dmy"``, ``"mdy"`` or ``"ymd"``.
        bad_lines: What to do with a line of the wrong length: ``"error"``, ``"skip"`` or ``"pad"``.
        missing: Further texts that mean a missing value.
        text: Columns to read as labels, exactly as written.
    """
    options = ReadOptions(
        sep=sep,
        decimal=decimal,
        encoding=encoding,
        header_line=header_line,
        sheet=sheet,
        date_order=date_order,
        bad_lines=bad_lines,
        missing=(missing,) if isinstance(missing, str) else tuple(map(str, missing)),
        text=(text,) if isinstance(text, str) else tuple(text),
    )
    if like is not None and not hasattr(type(like), "decide"):
        raise InputError(
            f"like must be a fitted BNNRegressor or BNNClassifier, not a {type(like).__name__}."
        )
    known: Known = {} if like is None else like.fitted_model_.known_columns
    return RawTable.open(source, options, known).frame(known=known)
