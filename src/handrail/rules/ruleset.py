"""All of a model's rules together, and the guard that they make."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from handrail.arrays import Bools, Floats
from handrail.errors import RuleError, listing
from handrail.predictive.intervals import Intervals
from handrail.rules.about import AboutRule
from handrail.rules.base import BoundRule
from handrail.rules.binding import Binder
from handrail.rules.classes import ClassRule
from handrail.rules.custom import CustomRule
from handrail.rules.ignoring import IgnoringRule
from handrail.rules.monotone import MonotoneRule
from handrail.rules.parity import ParityRule
from handrail.rules.probability import ProbabilityRule
from handrail.rules.ranges import RangeRule
from handrail.rules.restriction import RestrictionRule
from handrail.rules.syntax import Statement
from handrail.tables.schema import Schema

KINDS: tuple[type[BoundRule], ...] = (
    RangeRule,
    ClassRule,
    MonotoneRule,
    IgnoringRule,
    AboutRule,
    ProbabilityRule,
    ParityRule,
    CustomRule,
)
MOST_RULES = 200


def bind(statement: Statement, schema: Schema) -> BoundRule:
    """Tie one parsed rule to a table."""
    kind = next(kind for kind in KINDS if kind.accepts(statement, bool(schema.classes)))
    return kind(statement, Binder(statement.text, schema))


def allows_nothing(allowed: Intervals | Bools) -> Bools:
    """The rows that are left without any permitted output."""
    return allowed.is_empty if isinstance(allowed, Intervals) else allowed.sum(axis=1) == 0


@dataclass(frozen=True, eq=False)
class RuleSet:
    """Rules bound to one table."""

    rules: tuple[BoundRule, ...]
    schema: Schema

    @classmethod
    def of(cls, statements: Sequence[Statement], schema: Schema) -> RuleSet:
        """Bind every statement."""
        if len(statements) > MOST_RULES:
            raise RuleError(f"A model may have {MOST_RULES:,} rules, not {len(statements):,}.")
        return cls(tuple(bind(statement, schema) for statement in statements), schema)

    @property
    def columns(self) -> frozenset[int]:
        """Every column that a rule mentions."""
        return frozenset[int]().union(*(rule.columns for rule in self.rules))

    @property
    def guards(self) -> list[RestrictionRule[Any]]:
        """The hard range and class rules."""
        return [r for r in self.rules if isinstance(r, RestrictionRule) and r.guarantee]

    @property
    def ignored(self) -> dict[int, IgnoringRule]:
        """The columns that hard rules hide from the network."""
        return {r.column: r for r in self.rules if isinstance(r, IgnoringRule) and r.guarantee}

    @property
    def monotone(self) -> list[MonotoneRule]:
        """The monotone rules that the network's structure keeps."""
        return [r for r in self.rules if isinstance(r, MonotoneRule) and r.guarantee]

    def allowed(self, rows: Floats, guards: Iterable[RestrictionRule[Any]]) -> Any:
        """What all of `guards` permit: `Intervals`, or a rows x classes mask."""
        everywhere = np.ones(len(rows), bool)
        classes = len(self.schema.classes)
        anything = (
            np.ones((len(rows), classes), bool) if classes else Intervals.everything(everywhere)
        )
        return functools.reduce(operator.and_, (rule.allowed(rows) for rule in guards), anything)

    def guard(self, rows: Floats) -> tuple[Any, Bools]:
        """The permitted outputs, and the rows where a missing cell kept a rule from applying."""
        allowed = self.allowed(rows, self.guards)
        if np.any(stuck := allows_nothing(allowed)):
            raise RuleError(
                f"{self.describe_clash(rows[stuck][0])} Correct that row, or narrow the rules "
                "with a condition and fit again."
            )
        unchecked = np.zeros(len(rows), bool)
        for rule in self.guards:
            unchecked |= rule.unchecked(rows)
        return allowed, unchecked

    def clashing(self, row: Floats) -> list[RestrictionRule[Any]]:
        """A smallest set of rules that leaves this row no output."""
        rules = [rule for rule in self.guards if rule.covers(row[None])[0]]
        for rule in list(rules):
            others = [other for other in rules if other is not rule]
            if allows_nothing(self.allowed(row[None], others))[0]:
                rules = others
        return rules

    def describe_clash(self, row: Floats) -> str:
        """Say which rules leave this row no output."""
        rules = self.clashing(row)
        cells = self.schema.describe(row, {c for rule in rules for c in rule.columns})
        where = ", ".join(f"{name} = {cell!r}" for name, cell in cells.items())
        subject = (
            "rules {} contradict each other" if len(rules) > 1 else "rule {} contradicts itself"
        )
        return (
            f"The hard {subject.format(listing(rule.text for rule in rules))}: no value of "
            f"{self.schema.target.name!r} is allowed{f' when {where}' if where else ''}."
        )
