"""An xlsx workbook's cells as rows of text, as Excel would show them in full."""

from __future__ import annotations

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Collection
from itertools import islice
from typing import Any

from handrail.errors import DataWarning, InputError, counted, listing, suggestion, warn
from handrail.tables.labels import spelling
from handrail.tables.reading.cells import is_value
from handrail.tables.reading.grids import Grid
from handrail.tables.reading.options import require_shape
from handrail.tables.reading.sources import parsing, require_size

# In a number format: quoted or escaped text, padding as wide as a character, a fill, a colour.
_NOT_A_CODE = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')
_ESCAPE = re.compile(r"_x(00[01][0-9A-Fa-f])_")  # Excel's spelling of a control character
Rows = dict[int, list[str]]  # by line
_HAS_MERGE_OR_FORMULA = re.compile(rb"<(?:\w+:)?(?:mergeCell |f[ >/])")


def _cell_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.datetime):
        return value.isoformat(sep=" ").removesuffix(" 00:00:00")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else _ESCAPE.sub(lambda code: chr(int(code[1], 16)), str(value))
    codes = _NOT_A_CODE.sub("", cell.number_format or "")
    if re.fullmatch("00+", codes) and value >= 0 and value % 1 == 0:
        return f"{int(value):0{len(codes)}}"
    # A percentage counts as it is shown, so that the workbook and its CSV export agree.
    percent = "%" if "%" in codes else ""
    text = f"{value * 100:.15g}" if percent else repr(value).removesuffix(".0")
    # A further zero keeps 1.234 from looking like a thousand.
    return text + ("0" if re.fullmatch(r"-?\d+\.\d{3}", text) else "") + percent


def workbook_grid(content: bytes, sheet: str | None, expected: Collection[str]) -> Grid:
    """The named sheet, or else the visible one that is the table."""
    import openpyxl

    with parsing("xlsx"), warnings.catch_warnings():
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
        if not (sheets := {s.title: rows for s in chosen if (rows := _rows_of(s))}):
            raise InputError("it is empty.")
        title = _the_table(sheets, {spelling(name) for name in expected})
        merged, uncalculated = _merges_and_formulas(book[title])
        grid = _with_merges_filled(sheets[title], merged)
    if len(sheets) > 1:
        warn(
            f"The workbook has sheets {listing(sheets)}. Only {title!r} was read; choose with "
            "--sheet.",
            DataWarning,
        )
    if uncalculated:
        warn(
            f"In {counted(len(uncalculated), 'cell')} ({listing(uncalculated, 3)}) a formula has "
            "no stored value, and was read as missing. Open the workbook in a spreadsheet program, "
            "and save it again.",
            DataWarning,
        )
    return grid


def _the_table(sheets: dict[str, Rows], expected: set[str]) -> str:
    """The largest with the expected names, unless another has much the same header."""
    tops = {
        title: [
            {spelling(c) for c in row if c and not is_value(c)} for row in islice(rows.values(), 20)
        ]
        for title, rows in sheets.items()
    }

    def header(title: str) -> set[str]:
        return max(tops[title], key=lambda row: (len(row & expected), len(row)))

    best = max(sheets, key=lambda t: (len(header(t) & expected), sum(map(len, sheets[t].values()))))
    alike = [
        t for t in sheets if any(2 * len(row & header(best)) > len(header(best)) for row in tops[t])
    ]
    if len(alike) > 1:
        raise InputError(
            f"its sheets {listing(alike)} have the same columns. Choose one with --sheet, or copy "
            "their rows into one."
        )
    return best


def _rows_of(sheet: Any) -> Rows:
    sheet.reset_dimensions()  # the stated ones are often wrong
    rows, width, seen = {}, 0, 0
    for line, cells in enumerate(sheet.iter_rows(), start=1):
        row = [_cell_text(cell) for cell in cells]
        seen += max(len(row), 50)
        while row and not row[-1]:
            row.pop()
        if row:
            rows[line] = row
        width = max(width, len(row))
        require_shape(width, max(seen, width * len(rows)))
    return {line: row + [""] * (width - len(row)) for line, row in rows.items()}


def _merges_and_formulas(sheet: Any) -> tuple[list[str], list[str]]:
    """The merged ranges, and the formulas without a value. openpyxl's quick mode shows neither."""
    from defusedxml.ElementTree import iterparse

    with sheet._get_source() as stream:  # noqa: SLF001
        source = stream.read()
    merged, uncalculated = [], []
    for _, element in iterparse(io.BytesIO(source)) if _HAS_MERGE_OR_FORMULA.search(source) else ():
        tag = element.tag.rpartition("}")[2]
        if tag == "mergeCell":
            merged.append(element.get("ref"))
        elif tag == "c" and element.find("{*}f") is not None:
            stored = element.findtext("{*}v")
            if stored is None or not (stored or element.get("t") == "str"):
                uncalculated.append(element.get("r", "?"))
        elif tag == "row":
            element.clear()
    return merged, uncalculated


def _with_merges_filled(rows: Rows, merged: list[str]) -> Grid:
    """Every cell of a merged range gets its value, unless it is a title across an empty row."""
    from openpyxl.utils import range_boundaries

    width, filled = len(next(iter(rows.values()))), 0
    for left, top, right, bottom in map(range_boundaries, merged):
        first, right = rows.get(top, []), min(right, width)
        if left > len(first) or not (value := first[left - 1]):
            continue
        if right == left or sum(map(bool, first)) > 1:
            require_shape(0, filled := filled + (bottom - top + 1) * width)
            for line in range(top, bottom + 1):
                rows.setdefault(line, [""] * width)[left - 1 : right] = [value] * (right - left + 1)
    lines = range(1, max(rows) + 1) if width == 1 else sorted(rows)
    return Grid.of([rows.get(line, [""]) for line in lines], lines, width)
