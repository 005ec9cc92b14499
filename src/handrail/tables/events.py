"""Reading times until an event, of which some are censored."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from handrail.errors import InputError, counted, listing, require_between, suggestion
from handrail.tables.columns import Column
from handrail.tables.frames import as_frame
from handrail.tables.labels import Label, as_label, label_order, spelling, truth_of
from handrail.tables.outcome import Outcome
from handrail.utils.arrays import Floats

MAX_CAUSES = 10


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


def _key(label: Any) -> str | bool:
    """Labels with one key mean the same, as 0, "no" and False do."""
    truth = truth_of(label)
    return spelling(label) if truth is None else truth


def with_causes(outcome: Outcome, cells: pd.Series, cause: Any) -> Outcome:
    """The outcome with every label of the event column but the censored one as a cause."""
    if cause is None:
        return outcome
    labels = {_key(label): as_label(label) for label in cells.dropna().unique()}
    mark = labels.pop(False if outcome.censored is None else _key(outcome.censored), None)
    # A misspelt mark would turn the censored rows into a cause.
    if mark is None and spelling(outcome.censored) != "false":
        raise InputError(
            f"No row of {cells.name!r} is {outcome.censored or 0!r}. Give the value that marks a "
            f"censored row as censored (--censored), or False if no row is censored: it holds "
            f"{listing(labels.values())}."
        )
    if len(labels) > MAX_CAUSES:
        raise InputError(
            f"{cells.name!r} has {len(labels):,} causes, and a model takes {MAX_CAUSES}. Merge the "
            "rare ones, and check that the time comes before the event."
        )
    causes = sorted(labels.values(), key=label_order)
    chosen = causes.pop(cause_position(tuple(causes), cause))
    return dataclasses.replace(outcome, causes=(chosen, *causes))


def cause_position(causes: tuple[Label, ...], cause: Any) -> int:
    """The place of the cause that the user named; 0 for None."""
    if cause is None:
        return 0
    if not causes:
        raise InputError(f"There is no cause {cause!r}: the event column names no causes.")
    if (key := _key(cause)) not in (keys := [*map(_key, causes)]):
        raise InputError(f"There is no cause {cause!r}. {suggestion(cause, causes)}")
    return keys.index(key)


def read_events(cells: pd.Series, outcome: Outcome) -> Floats:
    """0 where the row was censored, and else the event's cause, from 1; NaN if it is missing."""
    (positions, distinct), censored = pd.factorize(cells), outcome.censored
    if outcome.causes:
        free = False if censored is None else _key(censored)
        causes = (
            0 if _key(label) == free else 1 + cause_position(outcome.causes, as_label(label))
            for label in distinct
        )
        return np.array([*causes, np.nan], float)[positions]
    seen = [truth_of(value) for value in distinct]
    if censored is not None:
        keys = [*map(_key, (*distinct, censored))]
        seen = [key != keys[-1] if len(set(keys)) <= 2 else None for key in keys[:-1]]
    if unread := [as_label(value) for value, s in zip(distinct, seen, strict=True) if s is None]:
        wanted = (
            "yes or no (or 1 and 0)" if censored is None else f"{censored!r} or one other value"
        )
        raise InputError(
            f"The event column, {cells.name!r}, must be {wanted}, but it holds "
            f"{listing(unread, 3)}. Put it after the time, and give the value that marks a "
            "censored row as censored (--censored). For competing events, also name the one to "
            "predict as cause (--cause)."
        )
    return np.array([*seen, np.nan], float)[positions]


def require_followed(horizon: Any, follow_up: float) -> None:
    """Refuse a horizon that is no time, or one that no training row was followed to."""
    require_between("horizon", horizon)
    if horizon > follow_up:
        raise InputError(
            f"The horizon is {horizon:g}, but no training row was followed past {follow_up:g}. "
            "Give it in the units of the times."
        )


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
