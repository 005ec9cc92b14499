"""From a column of text to numbers, dates or booleans, if it holds those."""

from __future__ import annotations

import datetime
import math
import re
from collections.abc import Callable, Collection, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from handrail.errors import DataWarning, InputError, warn
from handrail.tables import times
from handrail.tables.columns import MAX_BANDS
from handrail.tables.labels import MISSING, MISSING_AMONG_VALUES, beyond, split_limit
from handrail.tables.reading.dates import ORDERS, in_their_century, read_date
from handrail.tables.reading.formats import Format
from handrail.tables.reading.label_columns import Distinct, distinct_cells
from handrail.tables.reading.numbers import Reading, read_number
from handrail.tables.reading.plain_values import (
    all_match,
    plain_dates,
    plain_numbers,
    without_blanks,
)
from handrail.utils.arrays import Floats

_READERS: dict[str, Callable[[str], Reading | None]] = {"number": read_number, "date": read_date}
_OPTION = {"number": "--decimal . or --decimal ,", "date": "--date-order dmy or --date-order mdy"}
_FEW_DISTINCT = 12
_SAMPLE = 200
# Two digits with a leading zero are ordinary numbers in a column with such a name.
_CALENDAR_NAME = re.compile(r"(?i)day|week|month|year|hour|minute|second|^(dd|mm|yy|hh|hr|min|ss)$")
_CODE_NAME = re.compile(r"(?i)code|icd|diag|version|section|(?<![a-z])dx")


def _read_limit(text: str) -> Reading | None:
    """A number, or a measurement that lies beyond a limit, such as <5."""
    side, rest = split_limit(text)
    if (found := read_number(rest)) is None or not side:
        return found
    return found._replace(values={mark: beyond(side, v) for mark, v in found.values.items()})


def _read_truth(text: str) -> Reading | None:
    return read_number({"true": "1", "false": "0"}.get(text.casefold(), text))


class TextColumn:
    """A column's cells, and every way in which all of them can be read.

    Attributes:
        kind: "number", "date", "boolean"; or "category", for text that is none of those.
        readings: Each row's value, by decimal mark or by date order.
    """

    def __init__(
        self,
        name: str,
        cells: pa.ChunkedArray,
        lines: np.ndarray,
        missing: Collection[str],
        kind: str | None,
        place: str = "line",
    ) -> None:
        """`kind` is given where the model or the user already knows it. It may also be "hours".

        This does only what is quick and silent, so that threads can do it. Then call `finish`.
        """
        self.name, self.cells, self._lines, self._place = name, cells, lines, place
        self._extra_missing, self._blank = set(missing), MISSING_AMONG_VALUES | set(missing)
        self.readings: dict[str, Floats] = {}
        self._offsets: Floats = np.zeros(0)
        self._limits: tuple[str, ...] = ()
        self.unit, self._given = "", "number" if kind == times.HOURS else kind
        self.kind = self._given or "category"
        self._is_read = (
            kind == "category"
            or (kind == times.HOURS and self._read_hours(is_expected=True))
            or self._read_whole_column(self._given)
        )
        if self.kind == "category":
            _ = self.as_written

    def finish(self) -> TextColumn:
        """Read cell by cell what could not be read at once. This may warn or raise."""
        if not self._is_read:
            self._read_each_cell(self._given)
        self.__dict__.pop("_distinct", None)
        return self

    @cached_property
    def as_written(self) -> Distinct:
        """The distinct texts."""
        return distinct_cells(self.cells)

    @cached_property
    def _distinct(self) -> Distinct:
        positions, written = self.as_written
        if (trimmed := pc.utf8_trim_whitespace(written)).equals(written):
            return positions, written
        merged, texts = distinct_cells(pa.chunked_array([trimmed]))
        return merged[positions], texts

    def _where(self, row: int) -> str:
        text = self.cells[row].as_py().strip()
        return f"{self._place} {self._lines[row]}, column {self.name!r}, holds {text[:60]!r}"

    def _first(self, index: int) -> str:
        """Where one of the distinct texts first occurs."""
        return self._where(int(np.argmax(self._distinct[0] == index)))

    def _read_whole_column(self, kind: str | None) -> bool:
        if kind in (None, "number") and (numbers := plain_numbers(self.cells, self._blank)):
            values = next(iter(numbers.values()))
            if kind is None and np.isnan(values).all():
                return False
            if kind is not None or not self._are_codes(
                values, is_whole=numbers.get(".") is numbers.get(",")
            ):
                self.kind, self.readings = "number", numbers
            return True
        if kind in (None, "date") and (moments := plain_dates(self.cells, self._blank)):
            if np.isnan(moments.clock).all():
                return False
            self.kind, self._offsets = "date", moments.offset
            self.readings = dict.fromkeys(ORDERS, moments.clock)
            return True
        return False

    def _are_codes(self, values: Floats, is_whole: bool) -> bool:
        """Whether zeros tell them apart: the district 0870, or the diagnoses 345.1 and 345.10."""
        if not is_whole:
            is_named = _CODE_NAME.search(self.name)
            if not is_named and len(np.unique(values[:_SAMPLE])) > _SAMPLE / 5:
                return False
            forms = pd.DataFrame({"value": values, "text": self._distinct[0]})[values % 1 > 0]
            counts = forms.value_counts()
            recurring = counts[counts >= (1 if is_named else 3)].index
            return bool(recurring.get_level_values("value").has_duplicates)
        starts = pc.starts_with(cells := pc.utf8_ltrim_whitespace(self.cells), "0")
        if not pc.any(pc.and_(starts, pc.greater(pc.binary_length(cells), 1))).as_py():
            return False
        cells = without_blanks(cells, self._blank)
        is_calendar = _CALENDAR_NAME.search(self.name) and all_match(cells, r"^\d\d?$")
        is_padded = not all_match(cells, r"^(0|[1-9]\d*)$")
        return is_padded and not is_calendar and all_match(cells, r"^\d+$")

    def _read_hours(self, is_expected: bool) -> bool:
        positions, distinct = self._distinct
        texts = without_blanks(pa.chunked_array([distinct]), self._blank).to_pylist()
        hours = [math.nan if text is None else times.read_hours(text) for text in texts]
        # A few values such as 1:10 may as well be ratios.
        is_clear = len(texts) > _FEW_DISTINCT or all(t is None or t.count(":") > 1 for t in texts)
        if None in hours or not (is_clear or is_expected):
            return False
        short, long = ([t.split(":")[0] for t in texts if t and t.count(":") == n] for n in (1, 2))
        if set(map(len, long)) == {1} and any(
            s.isdigit() and int(s) > int(max(long)) for s in short
        ):
            raise InputError(
                f"column {self.name!r} mixes h:mm:ss with times of two parts, which may be minutes "
                "and seconds, or hours and minutes. Write them all with three parts."
            )
        self.kind, self.unit = "number", times.HOURS
        self.readings = dict.fromkeys(".,", np.array(hours, float)[positions])
        return True

    def _read_each_cell(self, kind: str | None) -> None:
        distinct = self._distinct[1]
        usable = without_blanks(pa.chunked_array([distinct]), self._blank)
        present = np.flatnonzero(np.asarray(pc.is_valid(usable)))
        sample = usable.take(present[:: max(1, len(present) // _SAMPLE)]).to_pylist()
        if kind is None and not sample:
            if {text.casefold() for text in distinct.to_pylist()} - MISSING - self._extra_missing:
                return  # words such as "none" and "unknown", with no number beside them
            kind = self.kind = "number"
        if kind is None and all_match(usable, "(?i)^(true|false)$"):
            kind = self.kind = "boolean"
        looks_like_hours = kind is None and None not in map(times.read_hours, sample)
        if looks_like_hours and self._read_hours(is_expected=False):
            return
        for tried in [kind] if kind else _READERS:
            read = _READERS.get(tried, _read_truth)
            if tried == "number" and (kind or len(present) > MAX_BANDS):
                read = _read_limit
            if kind is None and not any(map(read, sample)):
                continue
            found = dict(
                zip(present.tolist(), map(read, usable.drop_null().to_pylist()), strict=True)
            )
            unread = [index for index, reading in found.items() if reading is None]
            if not unread:
                self.kind = tried
                self._limits = tuple(t for t in distinct.to_pylist() if split_limit(t)[0])
                self._combine({index: reading for index, reading in found.items() if reading})
                return
            self._judge_mixture(tried, present, unread, insists=kind is not None)

    def _judge_mixture(
        self, kind: str, present: np.ndarray, unread: list[int], insists: bool
    ) -> None:
        """Values with a few words among them are a fault; many words make it a column of labels."""
        counts = np.bincount(self._distinct[0])
        share = 1 - counts[unread].sum() / counts[present].sum()
        is_odd_one_out = counts[unread].sum() <= 2 and share >= 0.6
        if (
            insists
            or is_odd_one_out
            or (share >= 0.8 and len(present) - len(unread) > _FEW_DISTINCT)
        ):
            labels = "" if insists else ", or --text with the column's name to read it as labels"
            raise InputError(
                f"{self._first(unread[0])}, which is not a {kind}. Correct it; or give --missing "
                f"with that text if it means a missing value{labels}."
            )
        if share >= 0.5:
            warn(
                f"Column {self.name!r} mostly holds {kind}s, but {self._first(unread[0])}, so it "
                "was read as labels. If that means a missing value, give it to --missing.",
                DataWarning,
            )

    def _combine(self, found: dict[int, Reading]) -> None:
        styles = {".", ","} if self.kind != "date" else {"dmy", "mdy", "ymd"}
        units: dict[str, int] = {}
        for index, reading in found.items():
            if not (styles := styles & set(reading.values)):
                raise InputError(
                    f"{self._first(index)}, which is spelt unlike the {self.kind}s above it. Use "
                    "one format for the column."
                )
            if any(reading.values.values()):
                units.setdefault(reading.unit, index)
        # A bare amount among dollars is dollars, but 0.45 among percentages could be either.
        if len(units) > 1 and ("%" in units or len(units.keys() - {""}) > 1):
            first, second = list(units.values())[:2]
            raise InputError(
                f"{self._first(first)}, but {self._first(second)}. Use one unit for the column."
            )
        self.unit = max(units, default="")

        def by_row(values: list[float]) -> Floats:
            spread = np.full(len(self._distinct[1]), np.nan)
            spread[list(found)] = values
            return spread[self._distinct[0]]

        for style in sorted(styles):
            self.readings[style] = by_row([reading.values[style] for reading in found.values()])
        if self.kind == "date":
            self._offsets = by_row([reading.offset for reading in found.values()])

    def words_for_missing(self) -> set[str]:
        """The lower-case words that stand where this column of values has none."""
        if not self.readings or not (gaps := np.isnan(next(iter(self.readings.values())))).any():
            return set()
        return {text.strip().casefold() for text in self.cells.filter(gaps).unique().to_pylist()}

    def may_mark_thousands(self, separator: str | None) -> bool:
        """Whether its points or commas, each with three digits after it, need not be decimal."""
        if self.kind != "number" or self.readings.get(".") is self.readings.get(","):
            return False

        def has(pattern: str) -> bool:
            return bool(pc.any(pc.match_substring_regex(self.cells, pattern)).as_py())

        # Whoever writes 950 without decimals would not write 1.200 for 1.2.
        is_mixed = has(r"^[^.]*[1-9][^.]*$") and (separator == "\t" or has(r"\.\d\d0(\D|$)"))
        return has(",") or is_mixed

    @property
    def shown_style(self) -> str | None:
        """The style, if the column's own cells leave no doubt of it."""
        styles = self.readings.keys() - ({"ymd"} if len(self.readings) > 1 else set())
        return next(iter(styles)) if len(styles) == 1 else None

    def values(
        self, given: str | None, likely: Sequence[str | None], near: float | None
    ) -> tuple[pd.Series, Format]:
        """`given` is the user's style. `likely` ones, in order, settle what is left open.

        `near` is a moment, in seconds, that gives two-digit years their century.
        """
        if given is not None and given not in self.readings:
            index = next(
                (
                    i
                    for i, text in enumerate(self.cells.to_pylist())
                    if (r := _READERS.get(self.kind, read_number)(text)) and given not in r.values
                ),
                0,
            )
            raise InputError(
                f"{self._where(index)}, which does not fit the {given!r} that was given. Leave "
                "that option out."
            )
        style = next((s for s in (given, self.shown_style, *likely) if s in self.readings), None)
        options = [
            values
            for name, values in self.readings.items()
            if name != "ymd" or len(self.readings) == 1
        ]
        if (
            style is None
            and len(options) > 1
            and np.any(differ := (options[0] < options[1]) | (options[0] > options[1]))
        ):
            raise InputError(
                f"{self._where(int(differ.argmax()))}, which can be read in two ways. Give "
                f"{_OPTION[self.kind]}."
            )
        values = options[0] if style is None else self.readings[style]
        if np.isinf(values).any():
            index = int(np.isinf(values).argmax())
            raise InputError(
                f"{self._where(index)}, which is not finite. Correct it, or give --missing with "
                "that text."
            )
        if self.kind == "number":
            values = without_sentinels(values, self._extra_missing)
        elif self.kind == "date":
            values = self._with_centuries(values, near)
        return self._series(values), Format(self.kind, style, self.unit, limits=self._limits)

    def _with_centuries(self, values: Floats, near: float | None) -> Floats:
        is_full = np.asarray(pc.match_substring_regex(self.cells, r"^[^:]*\d{4}"))
        if not (is_short := ~is_full & ~np.isnan(values)).any():
            return values
        if (settled := in_their_century(values[is_short], near)) is None:
            raise InputError(
                f"{self._where(int(is_short.argmax()))}, whose century cannot be told. Save the "
                "file with four-digit years."
            )
        values = values.copy()
        values[is_short] = settled
        return values

    def _series(self, values: np.ndarray) -> pd.Series:
        gaps = np.isnan(values)
        if self.kind == "date":
            return _timestamps(times.Moments(values, self._offsets))
        if self.kind == "boolean" and np.isin(values[~gaps], (0, 1)).all():
            return pd.Series(values).astype("boolean" if gaps.any() else bool)
        is_whole = all(
            np.all(part == np.round(part)) and np.all(np.abs(part) < 2**53)
            for part in (values[:_SAMPLE], values)
        )
        return pd.Series(values.astype("int64") if is_whole else values, copy=False)


def without_sentinels(values: Floats, missing: Collection[str]) -> Floats:
    """NaN for the numbers that the user gave as missing, however they are spelt."""
    codes = Format("number", missing=tuple(missing)).missing_codes
    return np.where(np.isin(values, codes), np.nan, values) if codes else values


def _timestamps(moments: times.Moments) -> pd.Series:
    """In one zone if the offsets are those of one; and otherwise each with its own."""
    if np.isnan(moments.offset).all():
        return times.as_timestamps(moments.clock)
    if np.nanmin(moments.offset) == np.nanmax(moments.offset) and (
        zone := times.zone_with(moments)
    ):
        return times.in_zone(moments.instant, zone)
    each = zip(times.as_timestamps(moments.clock), moments.offset, strict=True)
    return pd.Series(
        [
            clock
            if math.isnan(offset)
            else clock.tz_localize(datetime.timezone(datetime.timedelta(seconds=offset)))
            for clock, offset in each
        ],
        dtype=object,
    )
