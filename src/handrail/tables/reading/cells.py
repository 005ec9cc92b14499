"""What a single cell of text looks like."""

from __future__ import annotations

import unicodedata

from handrail.tables.reading.dates import read_date
from handrail.tables.reading.numbers import read_number

MISSING = frozenset({"", "?", "na", "n/a", "n.a.", "nan", "null", "#n/a", "<na>", "\\n"})
# Among numbers these mean "missing" too, though among words they may be categories.
MISSING_AMONG_VALUES = MISSING | {
    *("none", "nil", "nat", "missing", "unknown", "-", "--", "\u2013", "\u2014", ".", ".."),
    *("#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?"),
}


def tidy(cell: str) -> str:
    """The text with single spaces, and with each accent joined to its letter."""
    return unicodedata.normalize("NFC", " ".join(cell.split()))


def is_missing(cell: str) -> bool:
    """Whether the cell would be missing in a column of numbers."""
    return cell.strip().casefold() in MISSING_AMONG_VALUES


def is_value(cell: str) -> bool:
    """Whether the cell is a number or a date."""
    return read_number(cell) is not None or read_date(cell) is not None
