"""What reaches the terminal: results on standard output, everything else on standard error."""

from __future__ import annotations

import contextlib
import io
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

from handrail.cli.cache import cleared_if_damaged
from handrail.errors import HandrailError, HandrailWarning, printable


def say(text: object = "", stream: TextIO | None = None) -> None:
    """Print, with any control character from users' text shown instead of obeyed."""
    print(printable(str(text)), file=stream)


def aligned(rows: Sequence[Sequence[Any]], indent: str = "  ") -> str:
    """A plain table."""
    cells = [
        ["" if v is None else f"{v:.4g}" if isinstance(v, float) else str(v) for v in row]
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join((indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells)


def discard_output() -> None:
    """After standard output has failed, so that flushing it at exit does not fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextlib.contextmanager
def reporting() -> Iterator[None]:
    """Show each warning once, and an error that the user can mend as one message."""
    shown = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        message = cleared_if_damaged(str(message)) or message
        if str(message) not in shown:
            shown.add(str(message))
            say(f"warning: {message}", sys.stderr)

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.simplefilter("always", HandrailWarning)
        warnings.showwarning = show
        try:
            yield
        except HandrailError as error:
            say(f"error: {error}", sys.stderr)
            sys.exit(2)
        except OSError as error:  # in writing to standard output: files explain their own
            discard_output()
            say(f"error: {error}", sys.stderr)
            sys.exit(2)
