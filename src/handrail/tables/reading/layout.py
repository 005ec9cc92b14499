"""Finding the table in a grid: its header, and the lines that are not rows of it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from handrail.errors import DataWarning, InputError, counted, listing, warn
from handrail.tables.columns import spelling
from handrail.tables.reading.cells import is_missing, is_value, tidy
from handrail.tables.reading.grids import Grid
from handrail.tables.reading.options import ReadOptions

_MAX_TITLE_ROWS = 50
_SUMMARY = re.compile(
    r"(grand )?totals?:?|sum:?|average:?|mean:?|\(?\d+ rows?( affected| selected)?\)?\.?",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class Sheet:
    """Named columns of raw text, and the line that each row came from."""

    columns: dict[str, Sequence[str]]
    lines: np.ndarray


def _filled(row: Sequence[str]) -> int:
    return sum(1 for cell in row if cell.strip())


class _Shape:
    """What the rows of data look like, judging by the end of the grid's first stretch."""

    def __init__(self, rows: list[list[str]]) -> None:
        sample = [row for row in rows[: _MAX_TITLE_ROWS + 200] if _filled(row)]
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


def _find_header(grid: Grid, shape: _Shape, options: ReadOptions, expected: Collection[str]) -> int:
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


def arrange(grid: Grid, options: ReadOptions, expected: Collection[str]) -> Sheet:
    """`expected` holds names that the header is likely to have."""
    if not any(map(_filled, grid.rows[: _MAX_TITLE_ROWS + 200])):
        raise InputError("it is empty.")
    shape = _Shape(grid.rows)
    at = -1 if options.header_line == 0 else _find_header(grid, shape, options, expected)
    header = [f"x{i}" for i in range(shape.width)] if at < 0 else list(grid.rows[at])
    while len(header) > 1 and len(header) > shape.width and not header[-1].strip():
        header.pop()
    names = _unique_names(header)
    rows, lines, skipped = _body(grid, at, header, shape, options)
    if len(header) == 1 and lines:  # with one column, a blank line is a missing value
        cells = dict(zip(lines, rows, strict=True))
        gone = {line for each in skipped.values() for line in each}
        if not any("\n" in row[0] or "\r" in row[0] for row in rows):
            lines = [line for line in range(lines[0], lines[-1] + 1) if line not in gone]
            rows = [cells.get(line, [""]) for line in lines]
    for reason, where in skipped.items():
        warn(f"Skipped {counted(len(where), 'line')} ({listing(where)}): {reason}.", DataWarning)
    columns = list(zip(*rows, strict=True)) if rows else [()] * len(names)
    kept = {
        name: cells
        for name, title, cells in zip(names, header, columns, strict=True)
        if title.strip() or _filled(cells)
    }
    return Sheet(dict(kept), np.array(lines, int))


def _body(
    grid: Grid, at: int, header: list[str], shape: _Shape, options: ReadOptions
) -> tuple[list[list[str]], list[int], dict[str, list[int]]]:
    width, titles = len(header), [spelling(cell) for cell in header]
    probe = next((i for i, title in enumerate(titles) if title), 0)
    rows: list[list[str]] = []
    lines: list[int] = []
    skipped: dict[str, list[int]] = {}
    if above := [
        line for line, row in zip(grid.lines[: max(at, 0)], grid.rows, strict=False) if _filled(row)
    ]:
        skipped["above the header; if that is wrong, give --header-line"] = above
    last_stretch = len(grid.rows) - 5
    for position in range(at + 1, len(grid.rows)):
        row, line, reason = grid.rows[position], grid.lines[position], None
        is_ordinary = (
            len(row) == width
            and row[probe].strip() != header[probe].strip()
            and row[-1].strip()
            and row[0].strip()
        )
        if not is_ordinary or not rows or position >= last_stretch:
            reason = _reason_to_skip(
                row, titles, shape, is_first=not rows and at >= 0, is_late=position >= last_stretch
            )
            if reason is None and len(row) != width:
                row, reason = _to_width(row, width, line, options)
        if reason is None:
            rows.append(row)
            lines.append(line)
        else:
            skipped.setdefault(reason, []).append(line)
    return rows, lines, skipped


def _reason_to_skip(
    row: list[str], titles: list[str], shape: _Shape, is_first: bool, is_late: bool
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
