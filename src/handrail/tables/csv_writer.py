"""Writing CSV in which users' text stays text."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

import numpy as np
import pandas as pd

from handrail.errors import printable

_FORMULA = re.compile(r"[\t\r\n]|\s*[-+=@\uff0b\uff0d\uff1d\uff20]")
_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


def cell_text(cell: Any) -> str:
    """A number at full precision, so that it stays inside a rule; text that no spreadsheet runs."""
    cell = cell.item() if isinstance(cell, np.number | np.bool_) else cell
    if isinstance(cell, bool | int | float):
        return "" if cell != cell else repr(cell)
    if pd.isna(cell) is True:
        return ""
    text = str(cell)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def write_rows(stream: TextIO, rows: Iterable[Sequence[Any]]) -> None:
    """Write rows, the header among them."""
    plain, quoted = (
        csv.writer(stream, lineterminator="\n", quoting=q)
        for q in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    )
    is_terminal = stream.isatty()
    for row in rows:
        cells = [cell_text(cell) for cell in row]
        cells = [*map(printable, cells)] if is_terminal else cells
        # Before Python 3.13 a lone carriage return is not quoted, and would start a new row.
        (quoted if "\r" in "".join(cells) else plain).writerow(cells)
