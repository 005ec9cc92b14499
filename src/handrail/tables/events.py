"""Reading times until an event, of which some are censored."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from handrail.errors import InputError, counted, listing
from handrail.tables.columns import Column
from handrail.tables.frames import as_frame
from handrail.tables.labels import Label, as_label, spelling, truth_of
from handrail.tables.outcome import Outcome
from handrail.utils.arrays import Floats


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


def with_censored(outcome: Outcome, censored: Any) -> Outcome:
    """A yes in a column called "censored" may mean either thing, so the user must say which."""
    name = outcome.columns[1]
    if censored is None and "censor" in spelling(name):
        raise InputError(
            f"By its name, {name!r} may be 1 where the event was not seen. Give the value that "
            "marks a censored row: censored=1 or censored=0 (--censored)."
        )
    return dataclasses.replace(outcome, censored=None if censored is None else as_label(censored))


def read_events(cells: pd.Series, censored: Label | None) -> Floats:
    """1 where the event was seen, 0 where the row was censored, and NaN where that is missing."""
    positions, distinct = pd.factorize(cells)
    seen = [truth_of(value) for value in distinct]
    if censored is not None:
        keys = [spelling(v) if truth_of(v) is None else truth_of(v) for v in (*distinct, censored)]
        seen = [key != keys[-1] if len(set(keys)) <= 2 else None for key in keys[:-1]]
    if unread := [as_label(value) for value, s in zip(distinct, seen, strict=True) if s is None]:
        wanted = (
            "yes or no (or 1 and 0)" if censored is None else f"{censored!r} or one other value"
        )
        raise InputError(
            f"The event column, {cells.name!r}, must be {wanted}, but it holds "
            f"{listing(unread, 3)}. Put it after the time, and give the value that marks a "
            "censored row as censored (--censored)."
        )
    return np.array([*seen, np.nan], float)[positions]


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
