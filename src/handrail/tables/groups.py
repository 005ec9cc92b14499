"""Dividing rows into groups, by a column's name or by labels given beside the table."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from handrail.errors import InputError, suggestion
from handrail.tables.columns import Label, as_label
from handrail.tables.frames import as_frame, as_series
from handrail.tables.schema import find_name
from handrail.utils.arrays import Ints

MISSING_GROUP = "(missing)"


def group_codes(table: Any, by: Any, rows: int) -> tuple[list[Label], Ints]:
    """The groups' labels, sorted, and each row's position among them. None makes one group."""
    if by is None:
        return [""], np.zeros(rows, int)
    if isinstance(by, str):
        frame = as_frame(table)[0]
        if (name := find_name(by, list(frame.columns))) is None:
            raise InputError(
                f"There is no column {by!r} to group by. {suggestion(by, list(frame.columns))}"
            )
        by = frame[name]
    if np.shape(by)[:1] != (rows,):
        raise InputError(f"The groups need one label for each of the {rows:,} rows.")
    codes, distinct = pd.factorize(as_series(by, rows), use_na_sentinel=False)
    found = [MISSING_GROUP if pd.isna(value) else as_label(value) for value in distinct]
    labels = sorted(set(found), key=lambda label: (isinstance(label, str), label))
    position = {label: code for code, label in enumerate(labels)}
    return labels, np.array([position[label] for label in found], int)[codes]
