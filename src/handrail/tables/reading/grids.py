"""A file's cells as text, before anything is known of headers or types."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from handrail.errors import InputError
from handrail.tables.reading.options import require_shape

_SEPARATORS = ",|;\t"  # in a tie the later one wins, since commas also turn up inside numbers
_SAMPLE_LINES, HEAD_BYTES, _BLOCK_BYTES = 200, 2**21, 2**22
_QUOTED = rb'"(?:[^"]++|"")*+"'


@dataclass(frozen=True, eq=False)
class Grid:
    """The cells of rows of the usual width, and the line on which each row starts.

    A row of another width is in `odd`, by its position, and is blank in `columns`.
    """

    columns: list[pa.ChunkedArray]
    lines: np.ndarray
    odd: dict[int, list[str]]

    @classmethod
    def of(cls, rows: list[list[str]], lines: Iterable[int], width: int) -> Grid:
        """From rows that all have this width."""
        columns = zip(*rows, strict=True) if rows else [()] * width
        arrays = [pa.chunked_array([cells], pa.string()) for cells in columns]
        return cls(arrays, np.fromiter(lines, int), {})

    def rows(self, positions: np.ndarray) -> list[list[str]]:
        """Some rows, each of its own width."""
        usual = zip(*(cells.take(positions).to_pylist() for cells in self.columns), strict=True)
        return [
            self.odd.get(at, list(row)) for at, row in zip(positions.tolist(), usual, strict=True)
        ]


def _usual_width(content: bytes, separator: str) -> tuple[float, int]:
    """The commonest width above 1 among the first lines, after the share that have it."""
    mark, first = separator.encode(), content[:HEAD_BYTES].splitlines()[: 5 * _SAMPLE_LINES]
    bare = re.sub(rb"(^|[\r\n]|%s) *%s" % (re.escape(mark), _QUOTED), rb"\1x", b"\n".join(first))
    lines = re.findall(rb"[^\r\n]+", bare)[:_SAMPLE_LINES]
    widths = Counter(line.count(mark) + 1 for line in lines)
    count, width = max(((n, width) for width, n in widths.items() if width > 1), default=(0, 1))
    return count / max(len(lines), 1), width


def sniff_separator(content: bytes) -> str:
    """The one that gives most of the first lines the same width."""
    share, position = max((_usual_width(content, s)[0], at) for at, s in enumerate(_SEPARATORS))
    return _SEPARATORS[position] if share else ","


def require_few_cells(chunks: Iterable[bytes], separator: str) -> None:
    """Count separators and line ends outside quotes, holding only a chunk at a time."""
    cells, is_quoted = 0, False
    for chunk in chunks:
        parts = chunk.split(b'"') if b'"' in chunk else [chunk]
        outside = b"".join(parts[is_quoted::2])
        is_quoted ^= len(parts) % 2 == 0
        cells += outside.count(separator.encode()) + (outside.count(b"\n") or outside.count(b"\r"))
        require_shape(0, cells)


def separator_of(content: bytes, separator: str | None) -> tuple[str, bytes]:
    """Also the content, in which the line that tells Excel the separator is left blank."""
    if declared := re.match(r'"?sep=(.)"?(?=[\r\n])', content[:20].decode(errors="replace")):
        separator, content = separator or declared[1], content[len(declared[0].encode()) :]
    separator = separator or sniff_separator(content)
    if separator == '"' or not separator.isascii():
        raise InputError(f"{separator!r} cannot be the separator. Save it with another.")
    return separator, content


def text_grid(content: bytes, separator: str) -> Grid:
    """Split delimited UTF-8 text."""
    start = rb"(?:^|(?<=[\r\n%s]))" % re.escape(separator.encode())
    if separator == " " or (
        b'"' in content and b' "' in content and re.search(start + rb' +"', content)
    ):
        padding = rb" +" if separator == " " else rb' +(?=")'
        content = re.sub(
            rb"%s(?:(?:%s)?(%s)|%s)" % (start, padding, _QUOTED, padding), rb"\1", content
        )
    if b'"' in content:
        _require_closed_quotes(content, separator, start)
    width, odd = _usual_width(content, separator)[1], list[pyarrow.csv.InvalidRow]()
    table = _split(content, separator, width, odd)
    if odd:  # rows are numbered only when one thread reads them
        table = _split(content, separator, width, odd := [], use_threads=False)
    rows: dict[int, list[str]] = {}
    for size in {row.actual_columns for row in odd}:
        alike = [row for row in odd if row.actual_columns == size]
        cells = _split("\n".join(row.text for row in alike).encode(), separator, size, [])
        each = zip(*cells.to_pydict().values(), strict=True)
        rows |= {row.number - 1: list(cells) for row, cells in zip(alike, each, strict=True)}
    columns, breaks = table.columns, np.zeros(len(table) + len(rows), int)
    if rows:
        is_odd = np.isin(np.arange(len(breaks)), list(rows))
        places = pa.array(np.cumsum(~is_odd) - 1, mask=is_odd)
        columns = [pc.fill_null(cells.take(places), "") for cells in columns]
    if b'"' in content and content.count(b"\n", 0, -1) != len(breaks) - 1:
        breaks += sum(np.asarray(pc.count_substring(cells, "\n")) for cells in columns)
        breaks[list(rows)] = ["".join(row).count("\n") for row in rows.values()]
    lines = np.cumsum(1 + breaks) - breaks
    # Arrow gives a blank line as a row of empty cells.
    if width > 1 and pc.any(pc.and_(*(pc.equal(columns[end], "") for end in (0, -1)))).as_py():
        blank = [line for line, text in enumerate(content.splitlines(), 1) if not text]
        rows |= {position: [""] for position in np.flatnonzero(np.isin(lines, blank)).tolist()}
    return Grid(columns, lines, rows)


def _split(
    content: bytes, separator: str, width: int, odd: list[object], use_threads: bool = True
) -> pa.Table:
    """The rows of this width; a blank line is one of them. The others are added to `odd`."""
    require_shape(width, 0)
    names = [str(position) for position in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(content or b"\n"),
            pyarrow.csv.ReadOptions(
                use_threads=use_threads, block_size=_BLOCK_BYTES, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=b'"' in content,
                ignore_empty_lines=False,
                invalid_row_handler=lambda row: odd.append(row) or "skip",  # type: ignore[func-returns-value]
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, pa.string())
            ),
        )
    except pa.ArrowInvalid:
        raise InputError(f"a line is longer than {_BLOCK_BYTES >> 20} MiB. Correct it.") from None
    require_shape(width, width * (len(table) + len(odd)))
    return table


def _require_closed_quotes(content: bytes, separator: str, start: bytes) -> None:
    """A cell may hold line breaks, but a quote that is left open would swallow whole rows."""
    on_its_line = rb'"(?:[^"\r\n]++|"")*+"'
    closed = rb"%s(?=[\r\n%s]|\Z)" % (_QUOTED, re.escape(separator.encode()))
    sound = re.match(
        rb'(?:[^"]++|%s|%s|(?!%s)")*+' % (start + on_its_line, start + closed, start), content
    )
    if sound and sound.end() < len(content):
        line = content.count(b"\n", 0, sound.end()) + 1
        raise InputError(f"line {line} opens a quote that never closes. Correct it.")
