"""The errors and warnings that a user can act on."""

from __future__ import annotations

import contextlib
import difflib
import math
import numbers
import sys
import warnings
from collections.abc import Collection, Iterable
from pathlib import Path


class HandrailError(Exception):
    """Base of every error that a user can mend."""


class InputError(HandrailError, ValueError):
    """A table, an argument or a file cannot be used as given."""


class RuleError(InputError):
    """A rule cannot be read, or cannot be kept.

    Attributes:
        suggestion: A sentence that the table accepts and that most likely means the same, or None.
    """

    def __init__(self, message: str = "", *details: object, suggestion: str | None = None) -> None:
        offer = "".join(f"\n  {line}" for line in (suggestion or "").splitlines())
        super().__init__(
            f"{message}\nThis would be accepted:{offer}" if offer else message, *details
        )
        self.suggestion = suggestion


class ModelFileError(InputError):
    """A model file cannot be read or written."""


class FitError(HandrailError, RuntimeError):
    """Inference broke down, so there is no model to return."""


class HandrailWarning(UserWarning):
    """Base of every warning from this package."""


class DataWarning(HandrailWarning):
    """Part of a table was left out or could not be taken at face value."""


class RuleWarning(HandrailWarning):
    """A rule conflicts with some rows, or could not be applied to them."""


class ConvergenceWarning(HandrailWarning):
    """The fitted posterior should not be trusted as it stands."""


_PACKAGE = str(Path(__file__).parent)


def warn(message: str, category: type[HandrailWarning]) -> None:
    """Warn at the user's line, however deep in the package the cause was found."""
    inner = _PACKAGE, contextlib.__file__  # a fit runs inside a context manager
    level, frame = 1, sys._getframe()  # noqa: SLF001
    while frame.f_back is not None and frame.f_code.co_filename.startswith(inner):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def listing(values: Iterable[object], limit: int = 8) -> str:
    """Quote the first few values for a message."""
    quoted = [repr(value) for value in values]
    more = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + more


def printable(text: str) -> str:
    """With any control character but a line break spelt out, so that no terminal obeys it."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def counted(count: int, noun: str) -> str:
    """Say "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(wrong: object, known: Collection[object]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    by_spelling = {str(name).casefold(): name for name in known}
    nearest = difflib.get_close_matches(str(wrong).casefold()[:200], by_spelling, n=1)
    if nearest:
        return f"Did you mean {by_spelling[nearest[0]]!r}?"
    return f"Choose from {listing(known, 12)}."


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse an argument that is not one of its named options."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} cannot be {value!r}. {suggestion(value, choices)}")


def require_flag(name: str, value: object) -> None:
    """Refuse an argument that is not True or False, though it might pass for one."""
    if isinstance(value, str) or str(value) not in ("True", "False"):  # NumPy's count too
        raise InputError(f"{name} must be True or False, not {value!r}.")


def require_count(name: str, value: object, minimum: int = 1) -> None:
    """Refuse an argument that is not a whole number of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise InputError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")


def require_between(name: str, value: object, low: float = 0, high: float = math.inf) -> None:
    """Refuse an argument that is not a number strictly between `low` and `high`."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and low < float(value) < high):  # type: ignore[arg-type]
        wanted = f"above {low:g}" if math.isinf(high) else f"between {low:g} and {high:g}"
        raise InputError(f"{name} must be a number {wanted}, not {value!r}.")
