"""Finding the table in a grid: its header, and the lines that are not rows of it."""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict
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
from handrail.tables.reading.totals import totals

_MAX_TITLE_ROWS = 50
_HEAD_ROWS = _MAX_TITLE_ROWS + 200  # from which the header and the shape are judged
_LATE_ROWS = 5  # at the end, where a total may be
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
        sample = [row for row in rows if _filled(row)]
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


def _find_header(
    rows: list[list[str]],
    lines: list[int],
    shape: Shape,
    options: ReadOptions,
    expected: Collection[str],
) -> int:
    if options.header_line is not None:
        if options.header_line not in lines:
            raise InputError(
                f"line {options.header_line} is blank or past the end, so it cannot be the header."
            )
        return lines.index(options.header_line)
    top = rows[:_MAX_TITLE_ROWS]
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
            (line for line, row in zip(lines, top, strict=False) if not shape.is_sparse(row)),
            lines[0],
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


def arrange(grid: Grid, options: ReadOptions, expected: Collection[str]) -> Sheet:
    """The table in a grid. `expected` holds names that the header is likely to have."""
    filled = _filled_up_to_two(grid)
    if not len(used := np.flatnonzero(filled)):
        raise InputError("it is empty.")
    reach = max(_HEAD_ROWS, np.searchsorted(grid.lines[used], options.header_line or 0) + 1)
    head, lines = grid.rows(used[:reach]), grid.lines[used[:reach]].tolist()
    shape = Shape(head[:_HEAD_ROWS])
    at = -1 if options.header_line == 0 else _find_header(head, lines, shape, options, expected)
    header = [f"x{i}" for i in range(shape.width)] if at < 0 else head[at]
    while len(header) > max(shape.width, 1) and not header[-1].strip():
        header.pop()
    skipped: dict[str, list[int]] = defaultdict(list)
    if at > 0:
        skipped["above the header; if that is wrong, give --header-line"] = lines[:at]
    empty = np.flatnonzero((filled == 0) & (np.arange(len(filled)) > used[max(at, 0)])).tolist()
    if empty := [position for position in empty if len(grid.odd.get(position, grid.columns)) > 1]:
        skipped["every cell is empty"] = grid.lines[empty].tolist()
    body, width, titles = used[at + 1 :], len(header), [spelling(cell) for cell in header]
    kept, mended, is_first = np.zeros(len(filled), bool), dict[int, list[str]](), at >= 0
    kept[body] = True
    if width == 1 and len(body):  # a blank line is then a missing value
        kept[body[0] : body[-1]] = True
    suspects = _suspects(grid, header, body, filled)
    for position, row in zip(suspects, grid.rows(suspects), strict=True):
        line, is_late = int(grid.lines[position]), position >= body[-_LATE_ROWS:][0]
        reason = _reason_to_skip(row, titles, shape, is_first, is_late)
        if reason is None and (position in grid.odd or width != len(grid.columns)):
            row, reason = _to_width(row, width, line, options)
            mended |= {} if reason else {position: row}
        if reason is not None:
            skipped[reason].append(line)
        kept[position], is_first = reason is None, is_first and reason is not None
    columns, line_of = _columns(grid, np.flatnonzero(kept), mended, width), grid.lines[kept]
    if (is_total := totals(columns, shape.valued)).any():
        skipped["a total"] += line_of[is_total].tolist()
        columns, line_of = [cells.filter(~is_total) for cells in columns], line_of[~is_total]
    return _sheet(header, columns, line_of, skipped)


def _suspects(grid: Grid, header: list[str], body: np.ndarray, filled: np.ndarray) -> np.ndarray:
    """The rows that may be something else, such as a note, and so are looked at one by one."""
    if len(header) != len(grid.columns):
        return body
    probe = next((i for i, title in enumerate(header) if title.strip()), 0)
    is_title = pc.equal(pc.utf8_trim_whitespace(grid.columns[probe]), header[probe].strip())
    is_suspect = (filled < min(len(header), 2)) | np.asarray(is_title)
    is_suspect[[*grid.odd, *body[:_MAX_TITLE_ROWS], *body[-_LATE_ROWS:]]] = True
    return np.asarray(body[is_suspect[body]])


def _sheet(
    header: list[str],
    columns: list[pa.ChunkedArray],
    line_of: np.ndarray,
    skipped: dict[str, list[int]],
) -> Sheet:
    """Name the columns, leave out those with neither a name nor a cell, and warn of skips."""
    names = _unique_names(header)
    for reason, where in skipped.items():
        warn(
            f"Skipped {counted(len(where), 'line')} ({listing(sorted(where))}): {reason}.",
            DataWarning,
        )
    named = zip(names, header, columns, strict=True)
    return Sheet(
        {n: c for n, title, c in named if title.strip() or not _is_blank(c).all()}, line_of
    )


def _is_blank(cells: pa.ChunkedArray) -> np.ndarray:
    return np.asarray(pc.or_(pc.equal(cells, ""), pc.utf8_is_space(cells)))


def _filled_up_to_two(grid: Grid) -> np.ndarray:
    filled, rows = np.zeros(len(grid.lines), int), np.arange(len(grid.lines))
    for cells in grid.columns:
        filled[rows] += ~_is_blank(cells if len(rows) == len(filled) else cells.take(rows))
        if not len(rows := rows[filled[rows] < 2]):
            break
    filled[list(grid.odd)] = [_filled(row) for row in grid.odd.values()]
    return filled


def _columns(
    grid: Grid, kept: np.ndarray, mended: dict[int, list[str]], width: int
) -> list[pa.ChunkedArray]:
    """The columns of the kept rows, with each mended row in its place."""
    if not mended and width == len(grid.columns) and len(kept) and np.ptp(kept) < len(kept):
        return [cells[kept[0] : kept[-1] + 1] for cells in grid.columns]
    places = np.arange(len(grid.lines))
    places[list(mended)] = len(places) + np.arange(len(mended))
    others = Grid.of(list(mended.values()), (), width).columns
    return [
        pa.chunked_array([*usual.chunks, *other.chunks], pa.string()).take(places[kept])
        for usual, other in zip(itertools.cycle(grid.columns), others, strict=False)
    ]


def _reason_to_skip(
    row: list[str], titles: list[str], shape: Shape, is_first: bool, is_late: bool
) -> str | None:
    filled = [(position, cell.strip()) for position, cell in enumerate(row) if cell.strip()]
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
