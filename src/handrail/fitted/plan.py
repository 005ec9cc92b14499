"""The record of what a fit chose, and why."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

PARTS = ("data", "family", "network", "budget")


class Choice(NamedTuple):
    """One decision. `part` is one of `PARTS`."""

    part: str
    choice: str
    reason: str


@dataclass(frozen=True)
class Plan:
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

    def __repr__(self) -> str:
        lines = (f"{part:<8}{choice}\n{'':<10}{reason}" for part, choice, reason in self)
        return "\n".join(lines) or "The release that fitted this model recorded no plan."
