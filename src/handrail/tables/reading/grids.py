"""A text file's cells as rows, before anything is known of headers or types."""

from __future__ import annotations

import contextlib
import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from handrail.errors import InputError
from handrail.tables.reading.options import require_shape

_SEPARATORS = ",|;\t"  # in a tie the later one wins, since commas also turn up inside numbers
_SAMPLE_LINES = 200
_CACHED_BYTES = 2**17


@dataclass(frozen=True, eq=False)
class Grid:
    """Rows that are not blank lines, with the line on which each starts."""

    rows: list[list[str]]
    lines: list[int]


class Dialect(NamedTuple):
    """`pads_quotes` is whether spaces come between a separator and an opening quote."""

    separator: str
    pads_quotes: bool = False

    def reader(self, text: Iterable[str], strict: bool = False) -> Any:
        """Leading spaces are kept where they can be, for columns that are read as written."""
        skips = self.pads_quotes or self.separator == " "
        return csv.reader(text, delimiter=self.separator, skipinitialspace=skips, strict=strict)


def lines_of(content: bytes) -> Iterable[str]:
    """UTF-8 text a line at a time, without a decoded copy of it all."""
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", "replace", newline="")


def sniff_separator(content: bytes) -> str:
    """The one that gives most of the first lines the same width."""

    def regularity(separator: str) -> tuple[float, int]:
        widths: Counter[int] = Counter()
        with contextlib.suppress(csv.Error):
            reader = Dialect(separator, True).reader(lines_of(content[:2_000_000]))
            widths.update(map(len, itertools.islice(filter(None, reader), _SAMPLE_LINES)))
        usual = max((count for width, count in widths.items() if width > 1), default=0)
        return usual / max(widths.total(), 1), _SEPARATORS.index(separator)

    share, position = max(map(regularity, _SEPARATORS))
    return _SEPARATORS[position] if share else ","


def dialect_of(content: bytes, separator: str | None) -> tuple[Dialect, bytes]:
    """Also the content, in which the line that tells Excel the separator is left blank."""
    if declared := re.match(r'"?sep=(.)"?(?=[\r\n])', content[:20].decode(errors="replace")):
        separator, content = separator or declared[1], content[len(declared[0].encode()) :]
    separator = separator or sniff_separator(content)
    if separator == '"':
        raise InputError("a quote cannot be the separator. Give --sep.")
    padded = rb'(?:^|[\r\n]|%s) +"' % re.escape(separator.encode())
    pads_quotes = b'"' in content and b' "' in content and re.search(padded, content)
    return Dialect(separator, bool(pads_quotes)), content


def count(content: bytes | memoryview, text: bytes) -> int:
    """`bytes.count`, which for a single byte takes five times as long as NumPy."""
    if len(text) > 1:
        return bytes(content).count(text)
    codes = np.frombuffer(content, np.uint8)
    starts = range(0, len(codes), _CACHED_BYTES)
    return sum(int(np.count_nonzero(codes[at : at + _CACHED_BYTES] == text[0])) for at in starts)


def require_few_cells(chunks: Iterable[bytes], separator: str) -> None:
    """Count separators and line ends outside quotes, holding only a chunk at a time."""
    cells, is_quoted = 0, False
    for chunk in chunks:
        parts = chunk.split(b'"') if b'"' in chunk else [chunk]
        outside = b"".join(parts[is_quoted::2])
        is_quoted ^= len(parts) % 2 == 0
        cells += count(outside, separator.encode())
        cells += count(outside, b"\n") or count(outside, b"\r")
        require_shape(0, cells)


def require_closed_quotes(content: bytes, dialect: Dialect, line: int) -> None:
    """A cell may hold line breaks, as one on `line` does, but an open quote swallows whole rows."""
    with _explaining(lambda: line):
        for _ in dialect.reader(lines_of(content), strict=True):
            pass


@contextlib.contextmanager
def _explaining(line: Callable[[], int]) -> Iterator[None]:
    try:
        yield
    except csv.Error as error:
        raise InputError(
            f"line {line()} opens a quote that never closes, or has a huge cell ({error}). Correct "
            "it."
        ) from None


def text_grid(content: bytes, dialect: Dialect, max_rows: int | None = None) -> Grid:
    """Split delimited UTF-8 text, or only its first rows."""
    reader = dialect.reader(lines_of(content))
    rows, lines, cells, start, spanning = [], [], 0, 1, None
    with _explaining(lambda: start):
        for row in reader:
            require_shape(len(row), cells := cells + len(row))
            if len(row) > 1 or "".join(row).strip():
                rows.append(row)
                lines.append(start)
            if len(rows) == max_rows:
                return Grid(rows, lines)
            if reader.line_num > start:
                spanning = spanning or start
            start = reader.line_num + 1
    if spanning:
        require_closed_quotes(content, dialect, spanning)
    return Grid(rows, lines)
