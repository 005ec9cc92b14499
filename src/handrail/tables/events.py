"""Reading times until an event, of which some are censored."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from handrail.errors import InputError, counted, listing
from handrail.tables.columns import Column
from handrail.tables.frames import as_frame
from handrail.tables.labels import as_label, spelling
from handrail.utils.arrays import Floats

_ANSWERS = {
    "1": 1.0,
    "true": 1.0,
    "yes": 1.0,
    "y": 1.0,
    "0": 0.0,
    "false": 0.0,
    "no": 0.0,
    "n": 0.0,
}


def time_and_event(y: Any, rows: int) -> tuple[pd.Series, pd.Series]:
    """From two columns, time first; or from scikit-survival's structured array."""
    if isinstance(y, np.ndarray) and y.dtype.names:
        frame = pd.DataFrame(y)
        frame = frame.iloc[:, ::-1] if y.dtype[0].kind == "b" else frame
    elif len(np.shape(y)) == 2:
        frame, named = as_frame(y)
        frame = frame if named or frame.shape[1] != 2 else frame.set_axis(["time", "event"], axis=1)
    else:
        frame = pd.DataFrame()
    if frame.shape[1] != 2:
        raise InputError(
            "For survival, y needs two columns: the time, and then whether the event was seen. A "
            "structured array from scikit-survival also works."
        )
    if len(frame) != rows:
        raise InputError(f"X has {rows:,} rows but y has {len(frame):,}. They must match.")
    return frame.iloc[:, 0], frame.iloc[:, 1]


def read_events(cells: pd.Series) -> Floats:
    """1 where the event was seen, 0 where the row was censored, and NaN where that is missing."""
    positions, distinct = pd.factorize(cells)
    if unread := [as_label(value) for value in distinct if spelling(value) not in _ANSWERS]:
        raise InputError(
            f"The event column, {cells.name!r}, must be yes or no (or 1 and 0), but it holds "
            f"{listing(unread, 3)}. Make a column that is 1 where the event happened, and put it "
            "after the time."
        )
    return np.array([*(_ANSWERS[spelling(value)] for value in distinct), np.nan])[positions]


def read_times(column: Column, cells: pd.Series) -> Floats:
    """Numbers from 0."""
    if cells.dtype.kind == "M":
        raise InputError(f"{cells.name!r} holds dates. Subtract the date on which follow-up began.")
    times = column.values(cells)
    if (negative := times < 0).any():
        raise InputError(
            f"The time, {cells.name!r}, is negative in {counted(int(negative.sum()), 'row')} "
            f"(first: row {int(negative.argmax()) + 1}). Correct those rows, or leave them out."
        )
    return times
