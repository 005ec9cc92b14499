"""How a file spelt each column, so that later files are read the same way."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from handrail.errors import InputError
from handrail.tables.columns import Column
from handrail.tables.reading.numbers import read_number
from handrail.utils.arrays import Floats

EXACT = "exact"  # the style of labels that are read exactly as written
_ATTRIBUTE = "handrail_formats"  # the key in a frame's `attrs`, from which `fit` copies them


@dataclass(frozen=True)
class Format:
    """`style` is a column's decimal mark or date order, if it showed one; or `EXACT`.

    `missing` has the further texts that the user said mean a missing value. `limits` has the
    cells, such as "<5", that said only which limit a measurement is beyond; no model keeps them.
    """

    kind: str
    style: str | None = None
    unit: str = ""
    missing: tuple[str, ...] = ()
    limits: tuple[str, ...] = ()

    @property
    def missing_codes(self) -> tuple[float, ...]:
        """The entries of `missing` that are numbers."""
        readings = filter(None, map(read_number, self.missing))
        return tuple(each.values["."] for each in readings if "." in each.values)


def note_formats(frame: pd.DataFrame, formats: Mapping[str, Format]) -> None:
    """Leave the formats on a frame, where they follow its rows and columns about."""
    frame.attrs[_ATTRIBUTE] = {name: list(dataclasses.astuple(f)) for name, f in formats.items()}


def formats_of(table: Any) -> dict[str, Format]:
    """The formats that `read_table` noted on a frame."""
    noted = table.attrs.get(_ATTRIBUTE, {}) if isinstance(table, pd.DataFrame | pd.Series) else {}
    return {name: Format(*fields) for name, fields in noted.items()}


def require_same_unit(trained: Column, then: str, now: str, values: Floats) -> None:
    """A sign may be left off, unless the numbers then look like shares beside percentages."""
    if then == now or not len(values := np.abs(values[np.isfinite(values) & (values != 0)])):
        return
    largest = max(abs(trained.low), abs(trained.high))
    given, usual = (values.max(), largest) if then == "%" else (largest, values.max())
    if (then and now) or ("%" in (then, now) and 100 * given <= 2 * usual):
        raise InputError(
            f"column {trained.name!r} was written with {then or 'no sign'} in training "
            f"({trained.summary}), and has {now or 'no sign'} here. Give it in the same unit."
        )
