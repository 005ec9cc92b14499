"""A file's cells as rows of text, before anything is known of headers or types."""

from __future__ import annotations

import contextlib
import csv
import datetime
import io
import itertools
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from handrail.errors import DataWarning, HandrailError, InputError, listing, suggestion, warn
from handrail.tables.reading.options import MAX_CELLS, MAX_COLUMNS
from handrail.tables.reading.sources import require_size

_SEPARATORS = ",|;\t"  # in a tie the later one wins, since commas also turn up inside numbers
_SAMPLE_LINES = 200


@dataclass(frozen=True, eq=False)
class Grid:
    """Rows that are not blank lines, with the line on which each starts."""

    rows: list[list[str]]
    lines: list[int]
    separator: str | None = None


def _require_shape(columns: int, cells: int) -> None:
    if columns > MAX_COLUMNS or cells > MAX_CELLS:
        raise InputError(
            f"it has more than {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells. Split it."
        )


def _reader(text: str, separator: str, strict: bool = False) -> Any:
    return csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict
    )


def _sniff(text: str) -> str:
    def regularity(separator: str) -> tuple[float, int]:
        widths: Counter[int] = Counter()
        with contextlib.suppress(csv.Error):
            rows = (row for row in _reader(text[:2_000_000], separator) if row)
            widths.update(map(len, itertools.islice(rows, _SAMPLE_LINES)))
        usual = max((count for width, count in widths.items() if width > 1), default=0)
        return usual / max(widths.total(), 1), _SEPARATORS.index(separator)

    share, position = max(map(regularity, _SEPARATORS))
    return _SEPARATORS[position] if share else ","


def text_grid(text: str, separator: str | None) -> Grid:
    """Split delimited text."""
    first_line = 1
    if declared := re.match(r'"?sep=(.)"?[\r\n]\n?', text):  # how Excel is told the separator
        separator, text, first_line = separator or declared[1], text[declared.end() :], 2
    separator = separator or _sniff(text)
    if separator == '"':
        raise InputError("a quote cannot be the separator. Give --sep.")
    reader = _reader(text, separator)
    rows, lines, cells, start, spanning = [], [], 0, first_line, None
    try:
        for row in reader:
            _require_shape(len(row), cells := cells + len(row))
            if len(row) > 1 or "".join(row).strip():
                rows.append(row)
                lines.append(start)
            if reader.line_num + first_line - 1 > start:
                spanning = spanning or start
            start = reader.line_num + first_line
        if spanning:  # a cell may hold line breaks, but an open quote swallows whole rows
            start = spanning
            for _ in _reader(text, separator, strict=True):
                pass
    except csv.Error as error:
        raise InputError(
            f"line {start} opens a quote that never closes, or has a huge cell ({error}). Correct "
            "it."
        ) from None
    return Grid(rows, lines, separator)


@contextlib.contextmanager
def _parsing(kind: str) -> Iterator[None]:
    """These libraries raise all sorts of things for a damaged file."""
    try:
        yield
    except HandrailError:
        raise
    except Exception as error:
        raise InputError(
            f"it is not a readable {kind} file ({type(error).__name__}: {str(error)[:100]}). Save "
            "it again."
        ) from error


def _cell_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.datetime):
        return value.isoformat(sep=" ").removesuffix(" 00:00:00")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else str(value)
    # A percentage counts as it is shown, so that the workbook and its CSV export agree.
    percent = "%" if "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format or "") else ""
    text = f"{value * 100:.15g}" if percent else repr(value).removesuffix(".0")
    # A further zero keeps 1.234 from looking like a thousand.
    return text + ("0" if re.fullmatch(r"-?\d+\.\d{3}", text) else "") + percent


def workbook_grid(content: bytes, sheet: str | None) -> Grid:
    """The named sheet, or else the largest visible one."""
    import openpyxl

    with _parsing("xlsx"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which hold no data
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            require_size(sum(member.file_size for member in archive.infolist()))
        book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        if sheet is not None and sheet not in book.sheetnames:
            raise InputError(f"it has no sheet {sheet!r}. {suggestion(sheet, book.sheetnames)}")
        chosen = [
            s
            for s in book.worksheets
            if (s.title == sheet if sheet else s.sheet_state == "visible")
        ]
        grids = {s.title: grid for s in chosen if (grid := _sheet_grid(s)).rows}
    if not grids:
        return Grid([], [])
    title = max(grids, key=lambda name: len(grids[name].rows) * len(grids[name].rows[0]))
    if len(grids) > 1:
        warn(
            f"The workbook has sheets {listing(grids)}. Only the largest, {title!r}, was read; "
            "choose with --sheet.",
            DataWarning,
        )
    return grids[title]


def _sheet_grid(sheet: Any) -> Grid:
    sheet.reset_dimensions()  # the stated ones are often wrong
    rows, lines, width, seen = [], [], 0, 0
    for line, cells in enumerate(sheet.iter_rows(), start=1):
        row = [_cell_text(cell) for cell in cells]
        seen += max(len(row), 50)
        while row and not row[-1]:
            row.pop()
        if row:
            rows.append(row)
            lines.append(line)
        width = max(width, len(row))
        _require_shape(width, max(seen, width * len(rows)))
    return Grid([row + [""] * (width - len(row)) for row in rows], lines)


def parquet_frame(content: bytes) -> pd.DataFrame:
    """Parquet states its own names and types."""
    import pyarrow.parquet

    with _parsing("Parquet"):
        file = pyarrow.parquet.ParquetFile(io.BytesIO(content))
        about = file.metadata
        _require_shape(about.num_columns, about.num_columns * about.num_rows)
        require_size(sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups)))
        frame = file.read(use_threads=False).to_pandas()
        frame.attrs = {}
        return frame.reset_index(drop=frame.index.names == [None])
