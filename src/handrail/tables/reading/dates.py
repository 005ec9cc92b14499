"""Dates as people spell them: 2024-01-31, 31/01/2024, 1/31/24 9:30 PM, 31 Jan 2024."""

from __future__ import annotations

import contextlib
import datetime
import math
import re

import numpy as np

from handrail.tables.reading.numbers import Reading
from handrail.utils.arrays import Floats

ORDERS = ("dmy", "mdy", "ymd")

_MONTHS = (
    "january february march april may june july august september october november december".split()
)
_TIME = (
    r"(?:(?:T|,? )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?P<half>[AP]M)? ?(?:(?P<utc>Z|UTC)|(?P<zone>[-+][01]\d):?(?P<zone_minutes>[0-5]\d)?)?)?"
)
_FLAGS = re.IGNORECASE | re.ASCII
_NUMERIC = re.compile(
    rf"(?P<a>\d{{4}}|\d\d?)(?P<mark>[-/.]) ?(?P<b>\d\d?)(?P=mark) ?(?P<c>\d{{4}}|\d\d?){_TIME}",
    _FLAGS,
)
_DAY, _MONTH, _YEAR = (
    r"(?P<d>\d\d?)(?:st|nd|rd|th|\.)?",
    r"(?P<m>[a-z]{3,9})\.?",
    r"(?P<y>\d{4}|\d\d)",
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_NAMED = [
    re.compile(f"{_WEEKDAY}{start},?[- /]{_YEAR}{_TIME}", _FLAGS)
    for start in (f"{_DAY}[- /]?{_MONTH}", f"{_MONTH}[- /]{_DAY}")
]
_NAMED.append(re.compile(rf"{_MONTH}(?P<d>),?[- /](?P<y>\d{{4}}){_TIME}", _FLAGS))
_CENTURY = 36_525 * 86_400
_YEARS_AHEAD, _FURTHEST_AHEAD = 10, 40
_EPOCH = datetime.datetime(1970, 1, 1)


def _seconds(year: str, month: int, day: str, parts: re.Match[str]) -> float:
    """Since 1970, on the cell's own clock. A two-digit year is put after 2000."""
    if len(year) not in (2, 4) or len(day) > 2:
        raise ValueError(year)
    full_year = int(year) + (0 if len(year) == 4 else 2000)
    hour = int(parts["hour"] or 0)
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"].upper() == "PM")
    moment = datetime.datetime(
        full_year, month, int(day or 1), hour, int(parts["minute"] or 0), int(parts["second"] or 0)
    )
    return (moment - _EPOCH).total_seconds() + float(f"0.{parts['fraction'] or 0}")


def _offset(parts: re.Match[str]) -> float:
    if not (zone := parts["zone"]):
        return 0.0 if parts["utc"] else math.nan
    return 3600 * int(zone) + 60 * int(zone[0] + (parts["zone_minutes"] or "0"))


def read_date(text: str) -> Reading | None:
    """The moment, in seconds, under each order of day, month and year that is valid; or None."""
    text = " ".join(text.split())
    values, offset = {}, math.nan
    if parts := _NUMERIC.fullmatch(text):
        offset = _offset(parts)
        year_first = len(parts["a"]) == 4
        # Nobody writes the month first with dots.
        for order in ["ymd"] if year_first else ["dmy"] if parts["mark"] == "." else ORDERS:
            field = dict(zip(order, parts.group("a", "b", "c"), strict=True))
            with contextlib.suppress(ValueError):
                values[order] = _seconds(field["y"], int(field["m"]), field["d"], parts)
        if values and (year_first or parts["mark"] == "."):
            values = dict.fromkeys(ORDERS, *values.values())
    for pattern in _NAMED:
        if parts := pattern.fullmatch(text):
            offset = _offset(parts)
            months = [
                number
                for number, name in enumerate(_MONTHS, 1)
                if name.startswith(parts["m"].lower())
            ]
            with contextlib.suppress(ValueError, IndexError):
                values = dict.fromkeys(ORDERS, _seconds(parts["y"], months[0], parts["d"], parts))
    return Reading(values, offset=offset) if values else None


def in_their_century(seconds: Floats, near: float | None) -> Floats | None:
    """Dates whose years had two digits; None if they may as well be past as to come.

    They are put `near` a moment, if one is known. Otherwise they are taken as one run, which ends
    at the widest gap between them, and lies in the past or reaches a little into the future.
    """
    if near is not None:
        return seconds - _CENTURY * np.round((seconds - near) / _CENTURY)
    ordered, year = np.unique(seconds), _CENTURY / 100
    last = ordered[np.diff(ordered, append=ordered[0] + _CENTURY).argmax()]
    run, today = seconds - _CENTURY * (seconds > last), datetime.datetime.now().timestamp()
    begins, ends = (run.min() - today) / year, (last - today) / year
    if ends <= _YEARS_AHEAD and begins <= 1:
        return run
    is_past = ends > (_FURTHEST_AHEAD if begins <= 1 else _YEARS_AHEAD)
    return run - _CENTURY if is_past else None
