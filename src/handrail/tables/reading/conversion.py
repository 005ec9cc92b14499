"""From a column of text to numbers, dates, booleans or labels."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from handrail.errors import DataWarning, InputError, listing, warn
from handrail.tables.columns import spelling
from handrail.tables.reading.cells import MISSING, MISSING_AMONG_VALUES, tidy
from handrail.tables.reading.dates import read_date
from handrail.tables.reading.numbers import Reading, read_number

_READERS: dict[str, Callable[[str], Reading | None]] = {"number": read_number, "date": read_date}
_PLAIN = re.compile(r"[-+0-9.eE\n]*")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}\.[0-9]{3}|[^.]*")
_OPTION = {"number": "--decimal . or --decimal ,", "date": "--date-order dmy or --date-order mdy"}
_FEW_DISTINCT = 12


@dataclass(frozen=True)
class Format:
    """How a column was spelt: `style` is its decimal mark or date order, if it showed one."""

    kind: str
    style: str | None = None
    unit: str = ""


class TextColumn:
    """A column's distinct cells, and every way in which all of them can be read."""

    def __init__(
        self,
        name: str,
        cells: Sequence[str],
        lines: np.ndarray,
        missing: Sequence[str],
        kind: str | None,
    ) -> None:
        """`kind` is given where the model or the user already knows it."""
        self.name, self._lines = name, lines
        self._positions, distinct = pd.factorize(np.array(cells, dtype=object))
        self._texts: list[str] = [cell.strip() for cell in distinct]
        self._counts = np.bincount(self._positions, minlength=len(distinct))
        self._extra_missing = {word.strip().casefold() for word in missing}
        self.readings: dict[str, np.ndarray] = {}  # by style, the value of each distinct cell
        self.unit = ""
        self.kind = kind or "category"
        if kind != "category":
            self._interpret(kind)

    def _where(self, index: int) -> str:
        line = self._lines[int(np.argmax(self._positions == index))]
        return f"line {line}, column {self.name!r}, holds {self._texts[index][:60]!r}"

    def _interpret(self, kind: str | None) -> None:
        blank = MISSING_AMONG_VALUES | self._extra_missing
        present = [i for i, text in enumerate(self._texts) if text.casefold() not in blank]
        truth = {self._texts[i].casefold() for i in present} & {"true", "false"}
        if kind == "boolean" or (
            kind is None and truth and all(self._texts[i].casefold() in truth for i in present)
        ):
            self.kind = "boolean"
            self._texts = [
                {"true": "1", "false": "0"}.get(text.casefold(), text) for text in self._texts
            ]
        elif (
            not present
            and kind is None
            and any(text.casefold() not in MISSING | self._extra_missing for text in self._texts)
        ):
            return  # words such as "none" and "unknown", with no number beside them
        if self.kind != "date" and self._read_plain(present):
            self.kind = "boolean" if self.kind == "boolean" else "number"
            return
        for tried in [self.kind] if kind or self.kind == "boolean" else _READERS:
            read = _READERS.get(tried, read_number)
            sample = present[:: max(1, len(present) // 200)]
            if tried != self.kind and not any(read(self._texts[i]) for i in sample):
                continue
            found = {i: read(self._texts[i]) for i in present}
            unread = [i for i, reading in found.items() if reading is None]
            if not unread:
                self.kind = tried
                self._combine({i: reading for i, reading in found.items() if reading})
                return
            self._judge_mixture(tried, present, unread, insists=tried == self.kind)

    def _read_plain(self, present: list[int]) -> bool:
        """The quick way, for a column that is plainly written with decimal points."""
        texts = [self._texts[i] for i in present]
        joined = "\n".join(texts)
        if not _PLAIN.fullmatch(joined) or (
            "." in joined and all(map(_MAYBE_THOUSANDS.fullmatch, texts))
        ):
            return False
        values = np.full(len(self._texts), np.nan)
        try:
            values[present] = list(map(float, texts))
        except ValueError:
            return False
        self.readings = dict.fromkeys("." if "." in joined else ".,", values)
        return True

    def _judge_mixture(
        self, kind: str, present: list[int], unread: list[int], insists: bool
    ) -> None:
        """Values with a few words among them are a fault; many words make it a column of labels."""
        share = 1 - self._counts[unread].sum() / self._counts[present].sum()
        is_odd_one_out = self._counts[unread].sum() <= 2 and share >= 0.6
        if (
            insists
            or is_odd_one_out
            or (share >= 0.8 and len(present) - len(unread) > _FEW_DISTINCT)
        ):
            labels = "" if insists else ", or --text with the column's name to read it as labels"
            raise InputError(
                f"{self._where(unread[0])}, which is not a {kind}. Correct it; or give --missing "
                f"with that text if it means a missing value{labels}."
            )
        if share >= 0.5:
            warn(
                f"Column {self.name!r} mostly holds {kind}s, but {self._where(unread[0])}, so it "
                "was read as labels. If that means a missing value, give it to --missing.",
                DataWarning,
            )

    def _combine(self, found: dict[int, Reading]) -> None:
        styles = {".", ","} if self.kind != "date" else {"dmy", "mdy", "ymd"}
        units: dict[str, int] = {}
        for index, reading in found.items():
            if not (styles := styles & set(reading.values)):
                raise InputError(
                    f"{self._where(index)}, which is spelt unlike the {self.kind}s above it. Use "
                    "one format for the column."
                )
            if any(reading.values.values()):
                units.setdefault(reading.unit, index)
        # A bare amount among dollars is dollars, but 0.45 among percentages could be either.
        if len(units) > 1 and ("%" in units or len(units.keys() - {""}) > 1):
            first, second = list(units.values())[:2]
            raise InputError(
                f"{self._where(first)}, but {self._where(second)}. Use one unit for the column."
            )
        self.unit = max(units, default="")
        for style in sorted(styles):
            self.readings[style] = np.full(len(self._texts), np.nan)
            self.readings[style][list(found)] = [
                reading.values[style] for reading in found.values()
            ]

    @property
    def has_comma(self) -> bool:
        """Whether any cell has a comma."""
        return any("," in text for text in self._texts)

    @property
    def shown_style(self) -> str | None:
        """The style, if the column's own cells leave no doubt of it."""
        styles = self.readings.keys() - ({"ymd"} if len(self.readings) > 1 else set())
        return next(iter(styles)) if len(styles) == 1 else None

    def values(self, given: str | None, likely: Sequence[str | None]) -> tuple[pd.Series, Format]:
        """`given` is the user's style. `likely` ones, in order, settle what is left open."""
        if given is not None and given not in self.readings:
            index = next(
                (
                    i
                    for i, text in enumerate(self._texts)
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
        values = (options[0] if style is None else self.readings[style])[self._positions]
        if np.isinf(values).any():
            index = self._positions[np.isinf(values).argmax()]
            raise InputError(
                f"{self._where(index)}, which is not finite. Correct it, or give --missing with "
                "that text."
            )
        return self._series(values), Format(self.kind, style, self.unit)

    def _series(self, values: np.ndarray) -> pd.Series:
        gaps = np.isnan(values)
        if self.kind == "date":
            moments = np.nan_to_num(values).astype("int64").astype("datetime64[s]")
            return pd.Series(np.where(gaps, np.datetime64("NaT", "s"), moments))
        if self.kind == "boolean" and np.isin(values[~gaps], (0, 1)).all():
            return pd.Series(values).astype("boolean" if gaps.any() else bool)
        is_whole = not gaps.any() and np.all(
            (values == np.round(values)) & (np.abs(values) < 2**53)
        )
        return pd.Series(values.astype("int64") if is_whole else values)

    def labels(self, verbatim: bool, known: Sequence[object]) -> pd.Series:
        """Unless `verbatim`, spellings that differ in case or spacing become the commonest one."""
        blank = ({""} if verbatim else MISSING - set(map(spelling, known))) | self._extra_missing
        texts = self._texts if verbatim else [tidy(text) for text in self._texts]
        usage: Counter[str] = Counter()
        for text, count in zip(texts, self._counts.tolist(), strict=True):
            usage[text] += count
        commonest: dict[str, str] = {}
        merged = {
            t: t if verbatim or known else commonest.setdefault(spelling(t), t)
            for t, _ in usage.most_common()
        }
        if changed := [
            text for text, label in merged.items() if text != label and text.casefold() not in blank
        ]:
            warn(
                f"In column {self.name!r}, {listing(changed, 3)} differ only in form from other "
                "labels, and were merged with them. To keep them apart, give --text with the "
                "column's name.",
                DataWarning,
            )
        labels = np.array(
            [None if text.casefold() in blank else merged[text] for text in texts], dtype=object
        )
        return pd.Series(labels[self._positions], dtype=object)
