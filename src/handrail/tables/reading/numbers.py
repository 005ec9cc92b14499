"""Numbers as people spell them: 1,234.5, 1.234,5, 45%, $12, (300)."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

_CODES = r"USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|CNY|kr\.?|zł"
_CURRENCY = rf"[A-Z]{{0,2}}[$€£¥₹₩₽₺₪]|(?<![A-Za-z])(?:{_CODES})(?![A-Za-z])"
_DRESSED = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])? ?(?P<before>{_CURRENCY})? ?(?P<open2>\()?(?P<sign2>[-+])?"
    r"(?P<digits>[0-9.,][0-9.,' ]*?)(?P<exponent>[eE][-+]?[0-9]{1,3})?"
    rf" ?(?P<after>%|{_CURRENCY})?(?P<close>\)|-)?"
)
_LOOKALIKES = str.maketrans(
    {"−": "-", "\u2013": "-", "\xa0": " ", "\u202f": " ", "\u2009": " ", "’": "'"}
)
_INFINITE = re.compile(r"([-+]?)(inf|infinity|∞)", re.IGNORECASE)
_LONGEST = 400


def _digits_pattern(point: str, mark: str) -> re.Pattern[str]:
    point, mark = re.escape(point), re.escape(mark)
    thousands = rf"[1-9][0-9]{{0,2}}(?:[{mark} '][0-9]{{3}})+"
    lakhs = rf"[1-9][0-9]?(?:{mark}[0-9]{{2}})+{mark}[0-9]{{3}}"
    return re.compile(rf"(?:[0-9]+|{thousands}|{lakhs})(?:{point}[0-9]*)?|{point}[0-9]+")


_DIGITS = {".": _digits_pattern(".", ","), ",": _digits_pattern(",", ".")}


class Reading(NamedTuple):
    """A cell's value under each decimal mark or date order that it is valid for.

    Attributes:
        unit: A number's % or currency sign.
        offset: A time's seconds ahead of UTC, if it states that.
    """

    values: dict[str, float]
    unit: str = ""
    offset: float = math.nan


def read_number(text: str) -> Reading | None:
    """None if the text is no number. A percentage keeps the number shown: 45% is 45."""
    text = " ".join(text.translate(_LOOKALIKES).split()).removeprefix("'")
    if infinite := _INFINITE.fullmatch(text):
        return Reading(dict.fromkeys(_DIGITS, float(f"{infinite[1]}inf")))
    parts = _DRESSED.fullmatch(text) if len(text) < _LONGEST else None
    if parts is None:
        return None
    bracketed = bool(parts["open"] or parts["open2"])
    signs = [sign for sign in (parts["sign"], parts["sign2"], parts["close"]) if sign]
    if (
        len(signs) > 1
        or bracketed != (parts["close"] == ")")
        or (parts["before"] and parts["after"])
    ):
        return None
    values = {}
    for point, pattern in _DIGITS.items():
        if pattern.fullmatch(parts["digits"]):
            plain = re.sub(rf"[^0-9{point}]", "", parts["digits"]).replace(",", ".") + (
                parts["exponent"] or ""
            )
            values[point] = math.copysign(float(plain), -1 if signs and signs != ["+"] else 1)
    return Reading(values, parts["before"] or parts["after"] or "") if values else None
