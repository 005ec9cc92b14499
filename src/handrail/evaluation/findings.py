"""A verdict, and the findings that it rests on."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import pandas as pd

from handrail.utils.display import Result

Level = Literal["fail", "caution", "pass"]
HEADLINES: dict[Level, str] = {
    "fail": "Do not rely on this model yet.",
    "caution": "No fault was found, but read the cautions before relying on this model.",
    "pass": "This model passed every check in this report.",
}
_TAGS = {"fail": "Problem", "caution": "Caution", "pass": "Good"}


@dataclass(frozen=True, repr=False)
class Finding(Result):
    """The result of one check, in a sentence or two. A note speaks neither for nor against."""

    check: str
    level: Level
    text: str
    is_note: bool = False

    @property
    def tag(self) -> str:
        """The word that a reader sees before it."""
        return "Note" if self.is_note else _TAGS[self.level]

    def __str__(self) -> str:
        return f"{self.tag}: {self.text}"


@dataclass(frozen=True, repr=False)
class Verdict(Result):
    """`findings` has the worst first, and `level` is that one's."""

    findings: tuple[Finding, ...]

    @classmethod
    def of(cls, findings: Iterable[Finding]) -> Verdict:
        """In any order."""
        return cls(
            tuple(sorted(findings, key=lambda f: (list(HEADLINES).index(f.level), not f.is_note)))
        )

    @property
    def level(self) -> Level:
        """``"pass"``, ``"caution"`` or ``"fail"``."""
        return self.findings[0].level

    @property
    def headline(self) -> str:
        """The level in a sentence."""
        return HEADLINES[self.level]

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        return {"level": self.level, "findings": [*map(dataclasses.asdict, self.findings)]}

    def __str__(self) -> str:
        return "\n".join([self.headline, *(f"  {finding}" for finding in self.findings)])

    def to_frame(self) -> pd.DataFrame:
        """A line for each finding: its `check`, `level`, `text`, and whether it `is_note`."""
        return pd.DataFrame(self.to_dict()["findings"])

    def _brief(self) -> Sequence[str]:
        return [self.headline, *(f"  {each}" for each in self.findings if each.level != "pass")]

    def _parts(self) -> Sequence[str | pd.DataFrame]:
        return [self.headline, *map(str, self.findings)]
