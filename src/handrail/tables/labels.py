"""When two spellings are one label, and when a word means that a value is missing."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection
from typing import Any

import numpy as np

Label = str | int | float | bool

MISSING = frozenset({"", "?", "na", "n/a", "n.a.", "nan", "null", "#n/a", "<na>", "\\n"})
# Among numbers these mean "missing" too, though among words they may be categories.
MISSING_AMONG_VALUES = MISSING | {
    *("none", "nil", "nat", "missing", "unknown", "-", "--", "\u2013", "\u2014", ".", ".."),
    *("#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?"),
}
ANSWERS = frozenset({"yes", "no", "true", "false"})  # words whose case never carries meaning
_TRUTHS = dict.fromkeys(["yes", "y", "true", "1"], True) | dict.fromkeys(
    ["no", "n", "false", "0"], False
)
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff\xad"))
_MAX_CODE_LENGTH = 4


def as_label(value: Any) -> Label:
    """A cell as a plain value that JSON can hold."""
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    return value if isinstance(value, Label) else str(value)


def spelling(value: object) -> str:
    """What is left of a name or label without its spacing, case, Unicode form and final stop."""
    text = unicodedata.normalize("NFKC", str(value)).translate(_INVISIBLE).replace("_", " ")
    text = " ".join(text.split()).casefold()
    text = text.removesuffix(".") or text
    whole, point, fraction = text.partition(".")
    return whole if point and whole.lstrip("-").isdigit() and not fraction.strip("0") else text


def split_limit(text: str) -> tuple[int, str]:
    """For a result such as "<5": -1 for below, 1 for above, or else 0; and the rest of the text."""
    sign = re.match(r"\s*([<>≤≥])=?", text)
    return (-1 if sign[1] in "<≤" else 1, text[sign.end() :]) if sign else (0, text)


def beyond(side: int, limit: float) -> float:
    """What stands for a value past a limit: half of a positive lower one, as is usual in labs."""
    return limit / 2 if side < 0 < limit else limit + side * 1e-6 * max(abs(limit), 1)


def truth_of(label: object) -> bool | None:
    """Whether it is a way to write yes, or no; None if it is neither."""
    return _TRUTHS.get(spelling(label))


def label_order(label: Label) -> tuple[bool, Label]:
    """A key that sorts numbers before text."""
    return isinstance(label, str), label


def tidy(text: str) -> str:
    """The text with single spaces, and with each accent joined to its letter."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def is_missing_word(value: object, words: Collection[str] = MISSING) -> bool:
    """Whether the value is text that is commonly written for a missing one."""
    return isinstance(value, str) and value.strip().casefold() in words


def are_capitals(labels: Collection[Any]) -> bool:
    """Whether these are abbreviations such as EMEA and APAC, among which NA may be one more."""
    words = [str(label) for label in labels if not is_missing_word(label)]
    return len(words) > 1 and all(
        w.isalpha() and w.isupper() and truth_of(w) is None for w in words
    )


def missing_words(labels: Collection[Any]) -> list[str]:
    """The distinct labels of a column that stand for a missing value.

    A word is a label instead where the others are codes just like it: NA among EU and AS, or Na
    among Ca and Mg.
    """
    words = [label for label in labels if is_missing_word(label)]
    if not words:
        return []
    others = [str(label).strip() for label in labels if not is_missing_word(label)]

    def shape(text: str) -> tuple[int, bool, bool]:
        return len(text), text.isupper(), text.islower()

    def is_code(word: str) -> bool:
        alike = sum(other.isalpha() and shape(other) == shape(word) for other in others)
        are_codes = all(len(o) <= _MAX_CODE_LENGTH and spelling(o) not in ANSWERS for o in others)
        return word.isalpha() and are_codes and alike >= max(2, len(others) / 2)

    return [word for word in words if not is_code(word.strip())]
