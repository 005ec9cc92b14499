"""What `suggest_rules` returns."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any, Self

import pandas as pd

from handrail.utils.display import Result

REMINDER = (
    "A pattern is not a cause. Keep a rule only if you would defend it without this table, since "
    "a hard rule holds for every row from then on."
)
_NONE = "The data support no rule beyond those that the model has."


class Suggestion(str):
    """A rule's sentence, which can be given as a rule just as it is.

    Attributes:
        kind: ``"trend"``, ``"shape"``, ``"bound"``, or ``"question"`` for a region of doubt.
        evidence: Why it is suggested, in words.
    """

    kind: str
    evidence: str

    def __new__(cls, text: str, kind: str = "", evidence: str = "") -> Self:
        made = super().__new__(cls, text)
        made.kind, made.evidence = kind, evidence
        return made

    @property
    def text(self) -> str:
        """The sentence, as a plain string."""
        return str(self)

    def to_dict(self) -> dict[str, str]:
        """Plain values, ready for JSON."""
        return {"rule": self.text, "kind": self.kind, "evidence": self.evidence}


class Suggestions(Result, list[Suggestion]):
    """A list of sentences. It prints as a rules file, with the evidence in comments."""

    reminder = REMINDER

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        return {"suggestions": [each.to_dict() for each in self], "reminder": self.reminder}

    def to_frame(self) -> pd.DataFrame:
        """A line for each, with the columns `rule`, `kind` and `evidence`."""
        return pd.DataFrame(self.to_dict()["suggestions"], columns=["rule", "kind", "evidence"])

    def _brief(self) -> Sequence[str]:
        return [each.text for each in self] or [_NONE]

    def _parts(self) -> Sequence[str | pd.DataFrame]:
        return [self.reminder, self.to_frame()] if self else [_NONE]

    def __str__(self) -> str:
        if not self:
            return _comment(_NONE)
        parts = (f"{_comment(each.evidence)}\n{each}" for each in self)
        return "\n\n".join([_comment(self.reminder), *parts])


def _comment(text: str) -> str:
    return textwrap.fill(" ".join(text.split()), 96, initial_indent="# ", subsequent_indent="# ")
