"""Whole columns of plainly written numbers or dates, converted at once. Others go cell by cell."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from handrail.tables.times import Moments
from handrail.utils.arrays import Floats

_SAMPLE = 200
_ISO = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?%s)%s$"
_OFFSET = r"(Z|[-+]\d\d:\d\d)"


def all_match(cells: pa.ChunkedArray, pattern: str) -> bool:
    """Whether every cell that is not null does. The first few usually settle it."""
    return all(
        pc.all(pc.match_substring_regex(part, pattern)).as_py() is not False
        for part in (cells[:_SAMPLE], cells)
    )


def without_blanks(cells: pa.ChunkedArray, blank: Collection[str]) -> pa.ChunkedArray:
    """Trimmed, and null where a cell is one of the lower-case `blank` words."""
    cells = pc.utf8_trim_whitespace(cells)
    is_blank = pc.is_in(pc.utf8_lower(cells), pa.array(sorted(blank)))
    return pc.if_else(is_blank, pa.scalar(None, cells.type), cells)


def _floats(cells: pa.ChunkedArray) -> Floats | None:
    try:
        pc.cast(cells[:_SAMPLE], pa.float64())  # failing on all of them would take long
        numbers = pc.cast(cells, pa.float64())
    except pa.ArrowInvalid:
        return None
    if pc.all(pc.is_finite(numbers)).as_py() is False:
        return None
    return np.concatenate([[], *(part.to_numpy(zero_copy_only=False) for part in numbers.chunks)])


def plain_numbers(cells: pa.ChunkedArray, blank: Collection[str]) -> dict[str, Floats] | None:
    """The column's values under each decimal mark that it can be read with."""
    mark, values = ".", _floats(cells)
    if values is None:
        if not all_match(without_blanks(cells[:_SAMPLE], blank), r"^[-+0-9.,eE]+$"):
            return None
        values = _floats(cells := without_blanks(cells, blank))
    if values is None and all_match(cells, r"^[-+]?\d+(,\d+)?$"):
        mark, values = ",", _floats(pc.replace_substring(cells, ",", "."))
    if values is None:
        return None
    if not any(pc.any(pc.match_substring(part, mark)).as_py() for part in (cells[:_SAMPLE], cells)):
        return {".": values, ",": values}
    if not all_match(cells, rf"^([-+]?[1-9]\d?\d?[{mark}]\d{{3}}|[^{mark}]*)$"):
        return {mark: values}
    has_mark = np.asarray(pc.fill_null(pc.match_substring(cells, mark), False))
    thousands = np.where(has_mark, np.round(values * 1000), values)
    return {mark: values, "," if mark == "." else ".": thousands}


def plain_dates(cells: pa.ChunkedArray, blank: Collection[str]) -> Moments | None:
    """For ISO dates, which must all have an offset or all lack one."""
    if not all_match(without_blanks(cells[:_SAMPLE], blank), _ISO % (_OFFSET + "?", "?")):
        return None

    def seconds(texts: pa.ChunkedArray, zone: str | None) -> Floats:
        microseconds = pc.cast(pc.cast(texts, pa.timestamp("us", zone)), pa.int64())
        return np.asarray(pc.cast(microseconds, pa.float64(), safe=False)) / 1e6

    try:
        if all_match(cells, _ISO % ("", "?")) or all_match(
            cells := without_blanks(cells, blank), _ISO % ("", "?")
        ):
            return Moments(seconds(cells, None), np.full(len(cells), np.nan))
        if all_match(cells, _ISO % (_OFFSET, "")):
            clock = seconds(pc.replace_substring_regex(cells, _OFFSET + "$", ""), None)
            return Moments(clock, np.round(clock - seconds(cells, "UTC")))
    except pa.ArrowInvalid:  # such as a 13th month, which is better reported cell by cell
        pass
    return None
