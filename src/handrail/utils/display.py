"""How results show at a prompt and in a notebook."""

from __future__ import annotations

import html
from collections.abc import Sequence

import pandas as pd

from handrail.errors import printable

_MAX_LINES, _MAX_WIDTH = 16, 160
_MAX_ROWS, _MAX_COLUMNS = 60, 20


class Result:
    """`print` gives all of a result, and `repr` its first lines.

    A dataclass that inherits this needs ``repr=False``.
    """

    def _brief(self) -> Sequence[str]:
        """The lines of the `repr`, the most important first."""
        return str(self).splitlines()

    def _parts(self) -> Sequence[str | pd.DataFrame]:
        """The paragraphs and tables of the HTML form."""
        return str(self).splitlines()

    def __repr__(self) -> str:
        lines = self._brief()
        kept = [printable(_shortened(line)) for line in lines[:_MAX_LINES]]
        if len(lines) > _MAX_LINES:
            kept.append(f"... and {len(lines) - _MAX_LINES} more lines, which print() shows")
        return "\n".join(kept)

    def _repr_html_(self) -> str:
        return as_html(*self._parts())


def _shortened(line: str) -> str:
    """Cut in the middle, since a line's end often holds its verdict."""
    half = _MAX_WIDTH // 2
    return line if len(line) <= _MAX_WIDTH else f"{line[:half]} ... {line[-half:]}"


def figure(value: float, digits: int = 4, separator: str = "") -> str:
    """So many significant digits; or a large number's whole part, with its thousands separated."""
    return f"{value:{separator}.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.{digits}g}"


def as_html(*parts: str | pd.DataFrame) -> str:
    """Paragraphs and tables, in which users' text is neither markup nor mathematics."""
    shown = (f"<p>{html.escape(p)}</p>" if isinstance(p, str) else _table(p) for p in parts)
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(shown)}</div>'


def _table(frame: pd.DataFrame) -> str:
    return str(
        frame.to_html(
            index=not frame.index.equals(pd.RangeIndex(len(frame))),
            na_rep="",
            float_format=figure,
            max_rows=_MAX_ROWS,
            max_cols=_MAX_COLUMNS,
            show_dimensions="truncate",
            border=0,
        )
    )
