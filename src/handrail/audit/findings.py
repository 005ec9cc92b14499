"""What an audit found, and how it reads."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from handrail.errors import counted
from handrail.tables.labels import Label
from handrail.utils.display import Result

Input = dict[str, Label | None]

_NO_RULES = "This model has no rules."
_COLUMNS = (
    "verdict",
    "holds",
    "guaranteed",
    "violation_rate",
    "conflicting_rows",
    "unchecked_rows",
)
_BASIS = {
    "guard": "guaranteed for every input by the guard",
    "structure": "guaranteed for every input by the network's structure",
}


@dataclass(frozen=True)
class GroupRate:
    """One group's mean of one measure, with a 95% interval for the sampling of rows."""

    group: Label | None
    rows: int
    measure: str
    value: float
    lower: float
    upper: float


@dataclass(frozen=True, kw_only=True, repr=False)
class RuleAudit(Result):
    """The findings for one rule. A figure that does not apply is None.

    Attributes:
        standard_form: The rule as it was understood.
        holds: False if any check found a violation; None if the rule could not be checked.
        guarantee: ``"guard"`` or ``"structure"`` if it holds by construction. If None, `holds`
            only says that a search found nothing, which is no proof.
        scope: How far the network's structure keeps it, where that is not for every input.
        violation_rate: The share of the fresh points and given rows, together, that break it.
        fresh_violation_rate, row_violation_rate: That share for each of the two.
        fresh_points, rows: How many of each were checked.
        violating_mass: The predictive probability, noise included, of a forbidden output, on
            average over the fresh points. `max_violating_mass` is its largest value at any
            checked input: the thesis's epsilon (eq. 2.2).
        guard_rate: The share of fresh points where the network alone breaks the rule, so that
            the guard has to step in; `row_guard_rate` is that of the given rows.
        worst: The input that breaks the rule most, or comes nearest, in the user's units. For
            a monotone or `ignores` rule it is a pair of rows, and for curvature three.
        worst_excess: By how much, in the target's units or in probability; 0 or less if it holds.
        unchecked_rows: Given rows in which a blank or an unknown label leaves the rule open.
        conflicting_rows: Given rows whose observed target breaks the rule.
        groups: For a parity rule, each group's rates.
        may_be_chance: Whether a parity rule's gap passes its tolerance by no more than the
            sampling of these rows explains.
    """

    text: str
    standard_form: str | None = None
    kind: str
    holds: bool | None
    guarantee: str | None = None
    scope: str | None = None
    violation_rate: float | None = None
    fresh_violation_rate: float | None = None
    row_violation_rate: float | None = None
    fresh_points: int = 0
    rows: int = 0
    violating_mass: float | None = None
    max_violating_mass: float | None = None
    guard_rate: float | None = None
    row_guard_rate: float | None = None
    worst: Input | tuple[Input, ...] | None = None
    worst_excess: float | None = None
    unchecked_rows: int = 0
    conflicting_rows: int | None = None
    groups: tuple[GroupRate, ...] = ()
    may_be_chance: bool = False

    @property
    def guaranteed(self) -> bool:
        """Whether the rule holds by construction, for every input."""
        return self.guarantee is not None

    @property
    def needs_attention(self) -> bool:
        """Whether it is broken or unchecked, or some given rows contradict it or leave it open."""
        return not self.holds or bool(self.conflicting_rows or self.unchecked_rows)

    @property
    def verdict(self) -> str:
        """The outcome in a few words."""
        if self.holds is None:
            return "not checked: it needs rows from at least two groups"
        if not self.holds:
            return "BROKEN" + " on the given rows, which may be chance" * self.may_be_chance
        if self.groups:
            return "holds on the given rows; other populations may differ"
        if self.scope:
            return f"no violation found; the network's structure keeps it {self.scope}"
        return (
            f"holds, {_BASIS[self.guarantee]}"
            if self.guarantee
            else "no violation found; only searched, not guaranteed"
        )

    def details(self) -> list[str]:
        """The figures, a sentence each."""
        lines = (
            [] if self.standard_form in (None, self.text) else [f"read as: {self.standard_form}"]
        )
        if self.fresh_violation_rate is not None:
            lines.append(
                f"broken at {self.fresh_violation_rate:.2%} of "
                f"{counted(self.fresh_points, 'fresh point')}"
            )
        if self.row_violation_rate is not None and not self.groups:
            lines.append(
                f"broken at {self.row_violation_rate:.2%} of the "
                f"{counted(self.rows, 'given row')} that it covers"
            )
        if self.violating_mass is not None and not self.guaranteed:
            lines.append(
                f"probability of a forbidden output: {self.violating_mass:.2%} on average, "
                f"{self.max_violating_mass:.2%} at most"
            )
        if self.guard_rate is not None:
            on_rows = (
                ""
                if self.row_guard_rate is None
                else f" and {self.row_guard_rate:.2%} of given rows"
            )
            lines.append(f"the guard stepped in at {self.guard_rate:.2%} of fresh points{on_rows}")
        lines += [
            f"{rate.group} ({counted(rate.rows, 'row')}): {rate.measure.replace('_', ' ')} "
            f"{rate.value:.3f} ({rate.lower:.3f} to {rate.upper:.3f})"
            for rate in self.groups
        ]
        if self.holds is False:
            lines.append(f"worst: broken by {self.worst_excess:.4g}{_at(self.worst)}")
        if self.unchecked_rows:
            lines.append(
                f"left open in {counted(self.unchecked_rows, 'row')} by a blank or an unknown label"
            )
        if self.conflicting_rows:
            lines.append(
                f"the observed target breaks it in {counted(self.conflicting_rows, 'row')}"
            )
        return lines

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        plain: dict[str, Any] = json.loads(json.dumps(dataclasses.asdict(self)))
        return plain | {"guaranteed": self.guaranteed, "verdict": self.verdict}

    def __str__(self) -> str:
        return "\n  ".join([self.text, self.verdict, *self.details()])

    def _brief(self) -> Sequence[str]:
        return [f"{self.text}: {self.verdict}"]


def _at(worst: Input | tuple[Input, ...] | None) -> str:
    def cells(row: Input) -> str:
        return ", ".join(
            f"{name} = {cell:.6g}" if isinstance(cell, float) else f"{name} = {cell!r}"
            for name, cell in row.items()
        )

    if isinstance(worst, tuple):
        first, *others = worst
        changes = ({n: cell for n, cell in each.items() if cell != first[n]} for each in others)
        return f" between {cells(first)} and the same with {' and '.join(map(cells, changes))}"
    return f" at {cells(worst)}" if worst else ""


@dataclass(frozen=True, repr=False)
class Audit(Result):
    """The findings for each of a model's rules, in order."""

    rules: tuple[RuleAudit, ...]

    def __iter__(self) -> Iterator[RuleAudit]:
        return iter(self.rules)

    def __getitem__(self, position: int) -> RuleAudit:
        return self.rules[position]

    @property
    def holds(self) -> bool:
        """Whether no rule was found broken."""
        return all(rule.holds is not False for rule in self.rules)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        return {"holds": self.holds, "rules": [rule.to_dict() for rule in self.rules]}

    def to_frame(self) -> pd.DataFrame:
        """A line for each rule: the `rule`, its `verdict`, and the main figures of `RuleAudit`."""
        cells = [[rule.text, *(getattr(rule, name) for name in _COLUMNS)] for rule in self.rules]
        return pd.DataFrame(cells, columns=["rule", *_COLUMNS])

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.rules)) or _NO_RULES

    @property
    def _headline(self) -> str:
        broken = sum(rule.holds is False for rule in self.rules)
        guaranteed = sum(rule.guaranteed for rule in self.rules)
        counts = f"{counted(len(self.rules), 'rule')}: {guaranteed} guaranteed, {broken} broken."
        return counts if self.rules else _NO_RULES

    def _brief(self) -> Sequence[str]:
        worst_first = sorted(self.rules, key=lambda r: (r.holds is not False, r.guaranteed))
        return [self._headline, *(f"  {rule!r}" for rule in worst_first)]

    def _parts(self) -> Sequence[str | pd.DataFrame]:
        table = self.to_frame().drop(columns=["holds", "guaranteed"])
        return [self._headline, *([table.dropna(axis="columns", how="all")] if self.rules else [])]
