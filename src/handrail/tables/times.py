"""Dates, times of day and durations as numbers.

A date is held as days since 1970 on the clock of its column's zone, so that a calendar day is the
stretch from one whole number to the next.
"""

from __future__ import annotations

import datetime
import re
import zoneinfo
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from handrail.utils.arrays import Floats

DAY, HOUR = 86_400, 3_600
HOURS = "hours"  # the unit of durations and of times of day

_OFFSET = re.compile(r":\d\d(?:[.,]\d+)? ?(?:(Z)|([-+])(\d\d?):?(\d\d)?)$")
_FIXED_ZONE = re.compile(r"([-+])(\d\d):(\d\d)")
_DURATION = re.compile(
    r"(?:(?P<days>-?\d{1,6}) days?,? \+?)?(?P<minus>-)?(?P<hours>\d{1,6}):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?(?: ?(?P<half>[AP]M))?",
    re.ASCII | re.IGNORECASE,
)


class Moments(NamedTuple):
    """In seconds: each cell's own clock, and its offset from UTC, which is NaN if it has none."""

    clock: Floats
    offset: Floats

    @property
    def instant(self) -> Floats:
        """Since 1970 in UTC, where there is an offset."""
        return self.clock - self.offset


def _seconds(moments: pd.Series) -> Floats:
    naive = moments.dt.tz_localize(None).to_numpy().astype("datetime64[us]")
    return np.where(np.isnat(naive), np.nan, naive.astype("int64") / 1e6)


def _own_offset(cell: Any) -> float:
    if isinstance(cell, datetime.datetime) and cell.tzinfo and cell is not pd.NaT:
        return (cell.utcoffset() or datetime.timedelta()).total_seconds()
    if not isinstance(cell, str) or not (parts := _OFFSET.search(cell.strip())):
        return np.nan
    size = HOUR * int(parts[3] or 0) + 60 * int(parts[4] or 0)
    return -size if parts[2] == "-" else size


def read_moments(cells: pd.Series) -> Moments:
    """From timestamps, dates or ISO text. Anything else gives NaN."""
    nothing = np.full(len(cells), np.nan)
    if cells.dtype.kind in "biufm":
        return Moments(nothing, nothing)
    if cells.dtype.kind == "M":
        clock = _seconds(cells)
        is_naive = cells.dt.tz is None
        return Moments(
            clock, nothing if is_naive else np.round(clock - _seconds(cells.dt.tz_convert("UTC")))
        )
    cells = cells.astype(object)
    offset = np.array([_own_offset(cell) for cell in cells], float)
    instant = nothing.copy()
    # Apart, or pandas would give a time without an offset that of the one before it.
    for part in (np.isnan(offset), ~np.isnan(offset)):
        parsed = pd.to_datetime(cells[part], errors="coerce", utc=True, format="ISO8601")
        instant[part] = _seconds(parsed)
    return Moments(instant + np.nan_to_num(offset), offset)


def tzinfo_of(zone: str) -> datetime.tzinfo:
    """For a name such as "Europe/Paris", or an offset such as "+05:30"."""
    if parts := _FIXED_ZONE.fullmatch(zone):
        size = datetime.timedelta(hours=int(parts[2]), minutes=int(parts[3]))
        return datetime.timezone(-size if parts[1] == "-" else size)
    return datetime.UTC if zone == "UTC" else zoneinfo.ZoneInfo(zone)


def in_zone(instants: Floats, zone: str) -> pd.Series:
    """Seconds since 1970 in UTC, as timestamps of that zone."""
    utc = as_timestamps(instants).dt.tz_localize("UTC")
    return utc.dt.tz_convert(tzinfo_of(zone))


def as_timestamps(seconds: Floats) -> pd.Series:
    """Without a zone; NaT for NaN."""
    unit, scale = ("us", 1e6) if np.any(seconds % 1 > 0) else ("s", 1)
    whole = np.round(np.nan_to_num(seconds) * scale).astype("int64").astype(f"datetime64[{unit}]")
    return pd.Series(np.where(np.isnan(seconds), np.datetime64("NaT", "s"), whole))


def zone_of(cells: pd.Series) -> str:
    """The cells' zone; "" if they have none, or no single one."""
    tz = getattr(cells.dtype, "tz", None)
    return str(
        getattr(tz, "key", None) or getattr(tz, "zone", None) or zone_with(read_moments(cells))
    )


def zone_with(moments: Moments) -> str:
    """The offset that they share; or winter's, if they differ by no more than daylight saving."""
    offset = moments.offset[~np.isnan(moments.clock)]
    if not len(offset) or not np.ptp(offset) <= HOUR:
        return ""
    hours, minutes = divmod(round(abs(least := offset.min()) / 60), 60)
    return f"{'-' if least < 0 else '+'}{hours:02}:{minutes:02}" if offset.any() else "UTC"


def local_days(moments: Moments, zone: str) -> Floats:
    """Days since 1970 on the zone's clock. A time without an offset is already on that clock."""
    if not zone:
        return moments.clock / DAY
    converted = _seconds(in_zone(moments.instant, zone))
    stays = np.isnan(converted)
    if _FIXED_ZONE.fullmatch(zone):  # training may have seen only one side of daylight saving
        stays |= np.round(np.abs(converted - moments.clock)) == HOUR
    return np.where(stays, moments.clock, converted) / DAY


def period_end(text: str) -> float | None:
    """For a date without a time: the day after the day, month or year that it names."""
    parts = re.fullmatch(r"(\d{4})(?:[-/. ]?(\d\d?)(?:[-/. ]?(\d\d?))?)?", text.strip())
    if parts is None:
        return None
    start = np.datetime64("-".join(f"{int(part):02}" for part in parts.groups() if part))
    end = start + np.ones((), f"timedelta64[{np.datetime_data(start.dtype)[0]}]")
    return float(end.astype("datetime64[D]").astype("int64"))


def read_hours(cell: Any) -> float | None:
    """A duration, or a time of day, in hours; None for anything else."""
    if isinstance(cell, datetime.time):
        cell = cell.replace(tzinfo=None).isoformat()
    if isinstance(cell, datetime.timedelta | np.timedelta64):
        return float(pd.Timedelta(cell) / pd.Timedelta(seconds=1)) / HOUR
    if not isinstance(cell, str) or not (parts := _DURATION.fullmatch(cell.strip())):
        return None
    hours = int(parts["hours"])
    if parts["half"]:
        hours = hours % 12 + 12 * (parts["half"].upper() == "PM")
    seconds = HOUR * hours + 60 * int(parts["minutes"]) + float(parts["seconds"] or 0)
    return (DAY * int(parts["days"] or 0) + (-seconds if parts["minus"] else seconds)) / HOUR
