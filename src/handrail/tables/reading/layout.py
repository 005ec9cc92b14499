"""Finding the table in a grid: its header, and the lines that are not rows of it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from handrail.errors import DataWarning, InputError, counted, listing, warn
from handrail.tables.labels import spelling, tidy
from handrail.tables.reading.cells import is_missing, is_value
from handrail.tables.reading.grids import Grid
from handrail.tables.reading.options import ReadOptions

_MAX_TITLE_ROWS = 50
HEAD_ROWS = _MAX_TITLE_ROWS + 200  # from which the header and the shape are judged
LATE_ROWS = 5  # at the end, where a total may be
_SUMMARY = re.compile(
    r"(grand )?totals?:?|sum:?|average:?|mean:?|\(?\d+ rows?( affected| selected)?\)?\.?",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class Sheet:
    """Named columns of raw text, and the line that each row came from."""

    place: ClassVar[str] = "line"  # what messages call one of `lines`

    columns: dict[str, pa.ChunkedArray]
    lines: np.ndarray


def _filled(row: Sequence[str]) -> int:
    return sum(1 for cell in row if cell.strip())


class Shape:
    """What the rows of data look like, judging by the end of the grid's head."""

    def __init__(self, rows: list[list[str]]) -> None:
        sample = [row for row in rows[:HEAD_ROWS] if _filled(row)]
        widest = max(map(_filled, sample))
        sample = [row for row in sample if _filled(row) > 1 or widest < 3]
        self.width = max(Counter(map(len, sample)).items(), key=lambda item: item[::-1])[0]
        sample = [row for row in sample if len(row) == self.width]
        self.used = sum(
            any(cell.strip() for cell in column) for column in zip(*sample, strict=True)
        )
        self.valued = []
        for position, column in enumerate(zip(*sample[len(sample) // 2 :][-30:], strict=True)):
            present = [cell for cell in column if not is_missing(cell)]
            if 2 * sum(map(is_value, present)) > len(present):
                self.valued.append(position)

    def is_sparse(self, row: Sequence[str]) -> bool:
        """Like a title or a note."""
        return 2 * _filled(row) <= self.used and not (
            self.used == 2 and _filled(row) and not row[0].strip()
        )

    def has_values(self, row: Sequence[str]) -> bool:
        """Whether a row has numbers or dates where the data has them, rather than words."""
        cells = [row[i] for i in self.valued if i < len(row) and not is_missing(row[i])]
        return 2 * sum(map(is_value, cells)) > len(cells) if cells else bool(self.valued)


def _find_header(grid: Grid, shape: Shape, options: ReadOptions, expected: Collection[str]) -> int:
    if options.header_line is not None:
        if options.header_line not in grid.lines:
            raise InputError(
                f"line {options.header_line} is blank or past the end, so it cannot be the header."
            )
        return grid.lines.index(options.header_line)
    top = grid.rows[:_MAX_TITLE_ROWS]
    wanted = {spelling(name) for name in expected if not is_value(name)}
    candidates: list[tuple[int, int, int]] = []
    for position, row in enumerate(top):
        named = len(wanted & set(map(spelling, row)))
        if shape.is_sparse(row) or (
            len(row) < shape.width and _filled(row) < shape.used - 1 and not named
        ):
            continue
        has_values = shape.has_values(row)
        if has_values and (not named or any(earlier for earlier, _, _ in candidates)):
            if candidates or not row[0].strip().endswith(":"):  # "Exported:" is still a title
                break
            continue
        fullness = 0 if named else len({cell.strip() for cell in row} - {""})
        candidates.append((named, fullness, -position))
        if not shape.valued and (named or not wanted):  # among words, nothing else tells
            break
    if not candidates:
        first = next(
            (line for line, row in zip(grid.lines, top, strict=False) if not shape.is_sparse(row)),
            grid.lines[0],
        )
        raise InputError(
            f"it seems to have no header: line {first} holds values, not names. Give --no-header "
            f"to call the columns x0 to x{shape.width - 1}, or --header-line {first} if those are "
            "the names."
        )
    return -max(candidates)[2]


def _unique_names(header: Sequence[str]) -> list[str]:
    names: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for position, cell in enumerate(header, start=1):
        name = base = tidy(cell) or f"unnamed_{position}"
        while name in names:
            repeats[base] += 1
            name = f"{base}.{repeats[base]}"
        names[name] = None
    if repeats:
        warn(
            f"More than one column is called {listing(repeats)}. The later ones get .1, .2 after "
            "the name.",
            DataWarning,
        )
    return list(names)


class Layout:
    """Where a grid's header is, and which lines have been skipped, by reason.

    `expected` holds names that the header is likely to have. Only the grid's first rows are read.
    """

    def __init__(self, grid: Grid, options: ReadOptions, expected: Collection[str]) -> None:
        if not any(map(_filled, grid.rows[:HEAD_ROWS])):
            raise InputError("it is empty.")
        self.shape = shape = Shape(grid.rows)
        self.at = -1 if options.header_line == 0 else _find_header(grid, shape, options, expected)
        header = [f"x{i}" for i in range(shape.width)] if self.at < 0 else list(grid.rows[self.at])
        while len(header) > 1 and len(header) > shape.width and not header[-1].strip():
            header.pop()
        self.header, self._titles = header, [spelling(cell) for cell in header]
        self.probe = next((i for i, title in enumerate(self._titles) if title), 0)
        self.skipped: dict[str, list[int]] = {}
        for line, row in zip(grid.lines[: max(self.at, 0)], grid.rows, strict=False):
            if _filled(row):
                self.skip("above the header; if that is wrong, give --header-line", line)

    def skip(self, reason: str, line: int) -> None:
        """Note a line that is left out."""
        self.skipped.setdefault(reason, []).append(line)

    def skips(self, row: list[str], line: int, is_first: bool, is_late: bool) -> bool:
        """Whether a line is not a row of the table; if so, it is noted."""
        is_ordinary = (
            len(row) == len(self.header)
            and row[self.probe].strip() != self.header[self.probe].strip()
            and row[-1].strip()
            and row[0].strip()
        )
        if is_ordinary and not is_first and not is_late:
            return False
        reason = _reason_to_skip(row, self._titles, self.shape, is_first and self.at >= 0, is_late)
        if reason is not None:
            self.skip(reason, line)
        return reason is not None

    def sheet(self, columns: Sequence[pa.ChunkedArray], lines: np.ndarray) -> Sheet:
        """Name the columns, leave out those with neither a name nor a cell, and warn of skips."""
        names = _unique_names(self.header)
        for reason, where in self.skipped.items():
            skipped = f"{counted(len(where), 'line')} ({listing(where)})"
            warn(f"Skipped {skipped}: {reason}.", DataWarning)
        kept = {
            name: cells
            for name, title, cells in zip(names, self.header, columns, strict=True)
            if title.strip() or not is_blank(cells).all()
        }
        return Sheet(kept, lines)


def is_blank(cells: pa.ChunkedArray) -> np.ndarray:
    """(rows,): whether each cell holds nothing but spaces."""
    return np.asarray(pc.or_(pc.equal(cells, ""), pc.utf8_is_space(cells)))


def arrange(grid: Grid, options: ReadOptions, expected: Collection[str]) -> Sheet:
    """The table in a whole grid."""
    layout = Layout(grid, options, expected)
    rows: list[list[str]] = []
    lines: list[int] = []
    width, first_late = len(layout.header), len(grid.rows) - LATE_ROWS
    for position in range(layout.at + 1, len(grid.rows)):
        row, line = grid.rows[position], grid.lines[position]
        if layout.skips(row, line, is_first=not lines, is_late=position >= first_late):
            continue
        if len(row) != width:
            row, reason = _to_width(row, width, line, options)
            if reason is not None:
                layout.skip(reason, line)
                continue
        rows.append(row)
        lines.append(line)
    if width == 1 and lines and not any("\n" in row[0] or "\r" in row[0] for row in rows):
        # With one column, a blank line is a missing value.
        cells = dict(zip(lines, rows, strict=True))
        gone = {line for each in layout.skipped.values() for line in each}
        lines = [line for line in range(lines[0], lines[-1] + 1) if line not in gone]
        rows = [cells.get(line, [""]) for line in lines]
    columns = zip(*rows, strict=True) if rows else [()] * width
    arrays = [pa.chunked_array([cells], pa.string()) for cells in columns]
    return layout.sheet(arrays, np.array(lines, int))


def _reason_to_skip(
    row: list[str], titles: list[str], shape: Shape, is_first: bool, is_late: bool
) -> str | None:
    filled = [(position, cell.strip()) for position, cell in enumerate(row) if cell.strip()]
    if not filled:
        return "every cell is empty"
    if (
        len(titles) > 1
        and all(not cell.strip("-=+ \u2013\u2014") for _, cell in filled)
        and is_first
    ):
        return "only dashes"
    if [spelling(cell) for cell in row[: len(titles)]] == titles:
        return "the header again"
    position, first = filled[0]
    is_word = not is_value(first) and not is_missing(first)
    is_alone = len(filled) == 1 and is_word and len(titles) > 1
    if is_alone and (len(row) == 1 or (position in shape.valued and len(titles) > 2)):
        return "a title or a note"
    if (
        is_late
        and _SUMMARY.fullmatch(first)
        and len(titles) > 1
        and (position in shape.valued or first.casefold().rstrip(":").endswith("total"))
    ):
        return "a total"
    words = [
        i for i in shape.valued if i < len(row) and not is_missing(row[i]) and not is_value(row[i])
    ]
    if is_first and len(words) > 1 and not any(is_value(cell) for _, cell in filled):
        return "a second header, or units"
    return None


def _to_width(
    row: list[str], width: int, line: int, options: ReadOptions
) -> tuple[list[str], str | None]:
    if len(row) > width and not _filled(row[width:]):
        return row[:width], None
    if len(row) < width and options.bad_lines == "pad":
        return row + [""] * (width - len(row)), None
    if options.bad_lines == "skip":
        return row, "not as many cells as the header"
    pad = ", or --bad-lines pad if only its last cells are absent" if len(row) < width else ""
    raise InputError(
        f"line {line} has {counted(len(row), 'cell')}, but the header has {width}. Correct the "
        f"line; or give --bad-lines skip to leave it out{pad}. If the separator was mistaken, "
        "give --sep."
    )
