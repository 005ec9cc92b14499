"""How a file spelt each column, so that later files are read the same way."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

EXACT = "exact"  # the style of labels that are read exactly as written
_ATTRIBUTE = "handrail_formats"  # the key in a frame's `attrs`, from which `fit` copies them


@dataclass(frozen=True)
class Format:
    """`style` is a column's decimal mark or date order, if it showed one; or `EXACT`."""

    kind: str
    style: str | None = None
    unit: str = ""


def note_formats(frame: pd.DataFrame, formats: Mapping[str, Format]) -> None:
    """Leave the formats on a frame, where they follow its rows and columns about."""
    frame.attrs[_ATTRIBUTE] = {name: list(dataclasses.astuple(f)) for name, f in formats.items()}


def formats_of(table: Any) -> dict[str, Format]:
    """The formats that `read_table` noted on a frame."""
    noted = table.attrs.get(_ATTRIBUTE, {}) if isinstance(table, pd.DataFrame | pd.Series) else {}
    return {name: Format(*fields) for name, fields in noted.items()}
