"""The options that settle an ambiguous file, and the limits on any file."""

from __future__ import annotations

import codecs
from dataclasses import dataclass

from handrail.errors import InputError, require_choice, require_count

MAX_BYTES = 2**30  # after unpacking
MAX_CELLS = 100_000_000
MAX_COLUMNS = 10_000


def require_shape(columns: int, cells: int) -> None:
    """Refuse a table that is over the limits."""
    if columns > MAX_COLUMNS or cells > MAX_CELLS:
        raise InputError(
            f"it has more than {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells. Split it."
        )


_SEPARATORS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "space": " "}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """See `read_table`."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_line: int | None = None
    sheet: str | None = None
    date_order: str | None = None
    bad_lines: str = "error"
    missing: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.sep is not None and (
            len(self.separator or "") != 1 or self.separator in ('"', "\n", "\r")
        ):
            raise InputError(f"sep must be one character, or 'tab'; not {self.sep!r}.")
        if self.decimal is not None:
            require_choice("decimal", self.decimal, [".", ","])
        if self.date_order is not None:
            require_choice("date_order", self.date_order, ["dmy", "mdy", "ymd"])
        require_choice("bad_lines", self.bad_lines, ["error", "skip", "pad"])
        if self.header_line is not None:
            require_count("header_line", self.header_line, minimum=0)
        if self.encoding is not None:
            try:
                codecs.lookup(self.encoding)
                b"".decode(self.encoding)
            except (LookupError, ValueError):
                raise InputError(
                    f"There is no text encoding {self.encoding!r}. Try utf-8 or cp1252."
                ) from None

    @property
    def separator(self) -> str | None:
        """`sep` as a character."""
        return None if self.sep is None else _SEPARATORS.get(self.sep, self.sep)
