"""What a single cell of text looks like."""

from __future__ import annotations

from handrail.tables.labels import MISSING_AMONG_VALUES
from handrail.tables.reading.dates import read_date
from handrail.tables.reading.numbers import read_number


def is_missing(cell: str) -> bool:
    """Whether the cell would be missing in a column of numbers."""
    return cell.strip().casefold() in MISSING_AMONG_VALUES


def is_value(cell: str) -> bool:
    """Whether the cell is a number or a date."""
    return read_number(cell) is not None or read_date(cell) is not None
