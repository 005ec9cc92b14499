"""What a report says of itself, and the report as a notebook shows it."""

from __future__ import annotations

import html
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from handrail.errors import InputError
from handrail.tables.source import Source


@dataclass(frozen=True)
class Cover:
    """`about` is the user's own text, `source` the scored rows', and `command` what made it."""

    title: str | None
    about: Mapping[str, str]
    source: Source | None
    command: str | None

    @classmethod
    def of(cls, about: Any, source: Source | None = None, command: str | None = None) -> Cover:
        """From the user's `about`, in which ``"title"`` is the page's."""
        if not isinstance(about, Mapping | None):
            raise InputError('about must map headings to text, as in {"Purpose": "..."}.')
        texts = {str(key): str(text) for key, text in (about or {}).items()}
        key = next((key for key in texts if key.casefold() == "title"), None)
        return cls(None if key is None else texts.pop(key), texts, source, command)

    def with_digest(self, of_values: Callable[[], str]) -> Cover:
        """A copy in which rows that came from no file have the digest of their values."""
        source = self.source or Source("a table given in Python", None)
        return replace(self, source=replace(source, digest=source.digest or of_values()))


@dataclass(frozen=True)
class Report:
    """A notebook shows it in place. `html` is the whole page."""

    headline: str
    html: str = field(repr=False)

    def _repr_html_(self) -> str:
        # A frame of its own keeps the page's styles and the notebook's apart.
        style = "width: 100%; height: 80vh; border: 1px solid #ccc; background: white"
        page = html.escape(self.html)
        return f'<iframe title="Model report" sandbox style="{style}" srcdoc="{page}"></iframe>'
