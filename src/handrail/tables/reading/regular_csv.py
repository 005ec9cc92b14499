"""The quick way to read a text file whose lines all have one width: pyarrow splits its body."""

from __future__ import annotations

import csv
import itertools
import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from handrail.tables.reading.grids import Dialect, count, require_closed_quotes, text_grid
from handrail.tables.reading.layout import HEAD_ROWS, LATE_ROWS, Layout, Sheet, is_blank
from handrail.tables.reading.options import ReadOptions, require_shape

_LINE_END = re.compile(rb"\r\n?|\n")
_BLOCK_BYTES = 2**20


def regular_sheet(
    content: bytes, dialect: Dialect, options: ReadOptions, expected: Collection[str]
) -> Sheet | None:
    """What `layout.arrange` would give; or None for a short or irregular file."""
    if dialect.pads_quotes or dialect.separator == " " or not dialect.separator.isascii():
        return None
    head = text_grid(content, dialect, max_rows=HEAD_ROWS + LATE_ROWS)
    if len(head.rows) < HEAD_ROWS + LATE_ROWS or (options.header_line or 0) > head.lines[-1]:
        return None
    layout = Layout(head, options, expected)
    body = zip(head.rows[layout.at + 1 : HEAD_ROWS], head.lines[layout.at + 1 :], strict=False)
    first = next((line for row, line in body if not layout.skips(row, line, True, False)), None)
    if first is None:
        return None
    line_ends = itertools.islice(_LINE_END.finditer(content), first - 1)
    start, stop = max((end.end() for end in line_ends), default=0), len(content)
    while content[stop - 1] in b"\r\n":
        stop -= 1
    rest, has_quotes = memoryview(content)[start:stop], content.find(b'"', start) >= 0
    if (table := _split(rest, dialect, len(layout.header), has_quotes)) is None:
        return None
    require_shape(table.num_columns, table.num_columns * len(table))
    lines = first + np.arange(len(table))
    breaks = count(rest, b"\n") or count(rest, b"\r")
    if breaks != len(table) - 1:
        within = sum(np.asarray(pc.count_substring(cells, "\n")) for cells in table.columns)
        if breaks != len(table) - 1 + np.sum(within):  # there are blank lines too
            return None
        lines += np.cumsum(within) - within
        require_closed_quotes(content, dialect, int(lines[np.argmax(within > 0)]))
    is_suspect = _suspects(table, layout)
    if table.num_columns == 1 and is_blank(table.column(0)).any():
        return None
    kept = np.ones(len(table), bool)
    rows = zip(*(cells.to_pylist() for cells in table.filter(is_suspect).columns), strict=True)
    for position, row in zip(np.flatnonzero(is_suspect).tolist(), rows, strict=True):
        is_late = position >= len(table) - LATE_ROWS
        kept[position] = not layout.skips(list(row), int(lines[position]), False, is_late)
    return layout.sheet((table if kept.all() else table.filter(kept)).columns, lines[kept])


def _split(body: memoryview, dialect: Dialect, width: int, has_quotes: bool) -> pa.Table | None:
    names = [str(position) for position in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(body),
            pyarrow.csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES),
            pyarrow.csv.ParseOptions(delimiter=dialect.separator, newlines_in_values=has_quotes),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    longest = max(pc.max(pc.binary_length(cells)).as_py() for cells in table.columns)
    return table if longest <= csv.field_size_limit() else None


def _suspects(table: pa.Table, layout: Layout) -> np.ndarray:
    """The rows that might be a repeated header, a note, an empty row or a total."""
    probe = pc.utf8_trim_whitespace(table.column(layout.probe))
    is_suspect = np.array(pc.equal(probe, layout.header[layout.probe].strip()))
    is_suspect[-LATE_ROWS:] = True
    sparse = np.flatnonzero(
        is_blank(table.column(0)) | is_blank(table.column(table.num_columns - 1))
    )
    filled = np.zeros(len(sparse), int)
    for cells in table.columns:
        if not len(sparse):
            break
        filled += ~is_blank(cells.take(sparse))
        sparse, filled = sparse[filled <= 1], filled[filled <= 1]
    is_suspect[sparse] = True
    return is_suspect
