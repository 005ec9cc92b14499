"""The record of what a fit chose, and why."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from handrail.utils.display import Result

PARTS = ("data", "family", "network", "budget")


class Choice(NamedTuple):
    """One decision. `part` is one of `PARTS`."""

    part: str
    choice: str
    reason: str


@dataclass(frozen=True, repr=False)
class Plan(Result):
    """Each choice that a fit made, with its reason. Print it, or loop over its `choices`."""

    choices: tuple[Choice, ...] = ()

    def __iter__(self) -> Iterator[Choice]:
        return iter(self.choices)

    def to_dict(self) -> dict[str, list[dict[str, str]]]:
        """Each part's choices as plain values, ready for JSON."""
        return {
            part: [{"choice": c.choice, "reason": c.reason} for c in self if c.part == part]
            for part in PARTS
        }

    def to_frame(self) -> pd.DataFrame:
        """A line for each choice: its `part`, the `choice` and the `reason`."""
        return pd.DataFrame(self.choices, columns=Choice._fields)

    def _brief(self) -> Sequence[str]:
        return [f"{part:<8}{choice}" for part, choice, _ in self] or [str(self)]

    def _parts(self) -> Sequence[str | pd.DataFrame]:
        return [self.to_frame() if self.choices else str(self)]

    def __str__(self) -> str:
        lines = (f"{part:<8}{choice}\n{'':<10}{reason}" for part, choice, reason in self)
        return "\n".join(lines) or "The release that fitted this model recorded no plan."
