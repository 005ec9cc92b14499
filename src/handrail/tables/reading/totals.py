"""Lines that add up the rows above them, such as a region's subtotal."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from handrail.tables.reading.numbers import read_number

_TOTAL = r"(?i)\b(sub-?)?totals?\b"
_LABEL_COLUMNS, _TRIES = 3, 5


def totals(columns: list[pa.ChunkedArray], valued: Collection[int]) -> np.ndarray:
    """(rows,): whether each says "total", and most of its numbers are sums of the rows above."""
    is_total = np.zeros(len(columns[0]), bool)
    says_so = is_total.copy()
    for cells in (c for i, c in enumerate(columns[:_LABEL_COLUMNS]) if not (i and i in valued)):
        says_so |= np.asarray(pc.match_substring_regex(cells, _TOTAL))
    numeric = [columns[index] for index in valued if index < len(columns)]
    start, earlier = 0, np.zeros((2, len(numeric)))
    for tried, row in enumerate(np.flatnonzero(says_so).tolist() if numeric else ()):
        if tried == _TRIES and not start:  # a label such as "total hip"
            break
        values = np.stack([_numbers(cells[start : row + 1]) for cells in numeric], axis=-1)
        stated, block = values[:, -1], np.nansum(values[:, :-1], axis=1)
        needed = (np.isfinite(stated) & (stated != 0)).sum(axis=1) * (0.5 if row > start + 1 else 1)
        for sums in (block, earlier + block):
            matches = (np.isclose(stated, sums, rtol=2e-3) & (stated != 0)).sum(axis=1)
            is_total[row] |= np.any((matches >= needed) & (matches > 0))
        if is_total[row]:
            start, earlier = row + 1, earlier + block
    return is_total


def _numbers(cells: pa.ChunkedArray) -> np.ndarray:
    """2 x rows: under each decimal mark."""
    readings = [each.values if (each := read_number(text)) else {} for text in cells.to_pylist()]
    return np.array([[values.get(mark, np.nan) for values in readings] for mark in ".,"])
