"""The one reader behind every command."""

from __future__ import annotations

import io
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from handrail.errors import InputError, suggestion
from handrail.tables.reading import options as limits
from handrail.tables.reading.column_types import ColumnTyper, Known
from handrail.tables.reading.grids import (
    HEAD_BYTES,
    require_few_cells,
    separator_of,
    sniff_separator,
    text_grid,
)
from handrail.tables.reading.json_records import Records, is_json, json_records
from handrail.tables.reading.layout import Sheet, arrange
from handrail.tables.reading.options import ReadOptions
from handrail.tables.reading.parquet import parquet_frame
from handrail.tables.reading.sources import (
    as_utf8,
    chunks_of,
    read_bytes,
    require_size,
    source_name,
)
from handrail.tables.reading.workbooks import workbook_grid
from handrail.tables.schema import match_names

_PARQUET, _OLD_EXCEL, _ZIP, _GZIP = b"PAR1", b"\xd0\xcf\x11\xe0", b"PK\x03\x04", b"\x1f\x8b"


def _count_before_loading(source: Any, options: ReadOptions) -> bool:
    """Refuse a huge text file of too many cells without holding it. True if it was counted."""
    if not isinstance(source, str | os.PathLike) or not os.path.isfile(source):
        return False
    if os.path.getsize(source) <= limits.MAX_BYTES // 2 or not os.access(source, os.R_OK):
        return False
    require_size(os.path.getsize(source))
    with open(source, "rb") as stream:
        head = stream.read(HEAD_BYTES)
        if head.startswith((_PARQUET, _OLD_EXCEL, _ZIP, _GZIP)) or b"\0" in head:
            return False
        stream.seek(0)
        require_few_cells(chunks_of(stream), options.separator or sniff_separator(head))
    return True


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
            is_counted = _count_before_loading(source, options)
            content = read_bytes(source)
            if content.startswith(_PARQUET) and not content.isascii():
                return cls(name, options, parquet_frame(content))
            if content.startswith(_OLD_EXCEL):
                raise InputError(
                    "it is an old or password-protected Excel file. Save it as plain xlsx or CSV."
                )
            if content.startswith(_ZIP):
                grid = workbook_grid(content, options.sheet, expected)
                return cls(name, options, arrange(grid, options, expected))
            content = as_utf8(content, options.encoding)
            if is_json(content, name, options.sep is not None):
                return cls(name, options, json_records(content, expected))
            separator, content = separator_of(content, options.separator)
            in_head = content.count(separator.encode(), 0, HEAD_BYTES)
            # Counting takes time, so a file that seems far below the limit is counted once split.
            if not is_counted and 2 * in_head * len(content) > limits.MAX_CELLS * HEAD_BYTES:
                require_few_cells(chunks_of(io.BytesIO(content)), separator)
            sheet = arrange(text_grid(content, separator), options, expected)
            return cls(name, options, sheet, separator)
        except InputError as error:
            raise InputError(f"Cannot read {name}: {error}") from error

    @property
    def names(self) -> list[str]:
        """The columns' names."""
        return list(self.content.columns)

    def find(self, name: str, purpose: str) -> str:
        """The table's own spelling of a name that the user gave."""
        if (found := match_names([name], self.names).get(name)) is None:
            is_unsplit = len(self.names) == 1 and not isinstance(self.content, Records)
            one_column = " It was read as one column: give --sep." if is_unsplit else ""
            raise InputError(
                f"{self.name} has no column {name!r} for {purpose}. "
                f"{suggestion(name, self.names)}{one_column}"
            )
        return found

    def verbatim(self, name: str) -> Sequence[Any]:
        """A column as it was written."""
        if isinstance(self.content, Records):
            return self.content.values[name]
        return (
            self.content.columns[name].to_pylist()
            if isinstance(self.content, Sheet)
            else self.content[name].tolist()
        )

    def frame(
        self, names: Collection[str] | None = None, known: Known | None = None
    ) -> pd.DataFrame:
        """The typed columns. Those that a model knows are read the way its training file was."""
        names = [name for name in self.names if names is None or name in names]
        matched = match_names(known or {}, self.names)
        typer = ColumnTyper(
            self.options,
            {matched[name]: column for name, column in (known or {}).items() if name in matched},
            {self.find(name, "--text") for name in self.options.text},
            {self.find(name, "--number") for name in self.options.numbers},
            self.separator,
        )
        try:
            if isinstance(self.content, Sheet):
                return typer.from_text(self.content, names)
            return typer.from_frame(self.content, names)
        except InputError as error:
            raise InputError(f"Cannot read {self.name}: {error}") from error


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
    numbers: Sequence[str] = (),
) -> pd.DataFrame:
    """Read CSV, TSV, xlsx, Parquet, JSON or JSON Lines, gzipped or not, into a typed frame.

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
        numbers: Columns to read as numbers, even if they look like codes or dates.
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
        numbers=(numbers,) if isinstance(numbers, str) else tuple(numbers),
    )
    if like is not None and not hasattr(type(like), "decide"):
        raise InputError(
            f"like must be a fitted BNNRegressor or BNNClassifier, not a {type(like).__name__}."
        )
    known: Known = {} if like is None else like.fitted_model_.known_columns
    return RawTable.open(source, options, known).frame(known=known)
