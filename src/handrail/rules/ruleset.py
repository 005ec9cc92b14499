"""All of a model's rules together, and the guard that they make."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from handrail.errors import RuleError, listing
from handrail.families.tasks import task_of
from handrail.rules.doubtful_labels import DoubtfulLabel, doubtful_labels
from handrail.rules.kinds.about import AboutRule
from handrail.rules.kinds.base import BoundRule
from handrail.rules.kinds.classes import ClassRule
from handrail.rules.kinds.custom import CustomRule
from handrail.rules.kinds.invariance import InvarianceRule
from handrail.rules.kinds.monotone import MonotoneRule
from handrail.rules.kinds.order import OrderRule
from handrail.rules.kinds.parity import ParityRule
from handrail.rules.kinds.probability import ClassProbabilityRule, RangeProbabilityRule
from handrail.rules.kinds.proportion import ProportionRule
from handrail.rules.kinds.ranges import RangeRule
from handrail.rules.kinds.restriction import RestrictionRule
from handrail.rules.language.binder import Binder
from handrail.rules.language.syntax import Statement
from handrail.tables.schema import Schema
from handrail.utils.arrays import Bools, Floats

KINDS: tuple[type[BoundRule], ...] = (
    RangeRule,
    ClassRule,
    MonotoneRule,
    InvarianceRule,
    AboutRule,
    ClassProbabilityRule,
    RangeProbabilityRule,
    ParityRule,
    CustomRule,
    OrderRule,
    ProportionRule,
)
MAX_RULES = 200


def bind(statement: Statement, schema: Schema) -> BoundRule:
    """Tie one parsed rule to a table."""
    binder = Binder(statement.text, schema)
    for kind in KINDS:
        if kind.accepts(statement, task_of(schema.target)):
            return kind(statement, binder)
    raise binder.error(
        "a risk depends on its horizon, so a rule cannot bound it or give its value. It can have "
        "a trend ('risk increases with age'), ignore a column, or have parity."
    )


@dataclass(frozen=True, eq=False)
class RuleSet:
    """Rules bound to one table."""

    rules: tuple[BoundRule, ...]
    schema: Schema

    @classmethod
    def of(cls, statements: Sequence[Statement], schema: Schema) -> RuleSet:
        """Bind every statement."""
        if len(statements) > MAX_RULES:
            raise RuleError(f"A model may have {MAX_RULES:,} rules, not {len(statements):,}.")
        return cls(tuple(bind(statement, schema) for statement in statements), schema)

    @property
    def statements(self) -> list[Statement]:
        """The rules as they were parsed."""
        return [rule.statement for rule in self.rules]

    @property
    def columns(self) -> frozenset[int]:
        """Every column that a rule mentions."""
        return frozenset[int]().union(*(rule.columns for rule in self.rules))

    @property
    def guards(self) -> list[RestrictionRule[Any]]:
        """The hard range and class rules."""
        return [r for r in self.rules if isinstance(r, RestrictionRule) and r.guarantee]

    @property
    def ignored(self) -> dict[int, InvarianceRule]:
        """The columns that hard rules hide from the network."""
        return {r.column: r for r in self.rules if isinstance(r, InvarianceRule) and r.guarantee}

    @property
    def monotone(self) -> list[MonotoneRule]:
        """The monotone rules that the network's structure keeps."""
        return [r for r in self.rules if isinstance(r, MonotoneRule) and r.guarantee]

    @property
    def proportions(self) -> list[ProportionRule]:
        """The rules that name an exposure."""
        return [rule for rule in self.rules if isinstance(rule, ProportionRule)]

    def allowed(self, rows: Floats, guards: Iterable[RestrictionRule[Any]]) -> Any:
        """What all of `guards` permit: `Intervals` or `ClassSets`."""
        target = self.schema.target
        anything = task_of(target).any_output(target, len(rows))
        return functools.reduce(operator.and_, (rule.allowed(rows) for rule in guards), anything)

    def guard(self, rows: Floats) -> tuple[Any, Bools]:
        """The permitted outputs, and the rows for which a rule could not be checked."""
        allowed = self.allowed(rows, self.guards)
        if np.any(stuck := allowed.is_empty):
            raise RuleError(
                f"{self.describe_clash(rows[stuck][0])} Correct that row, or narrow the rules "
                "with a condition and fit again."
            )
        unchecked = np.zeros(len(rows), bool)
        for rule in self.guards:
            unchecked |= self.unchecked(rule, rows)
        return allowed, unchecked

    @functools.cached_property
    def doubtful_labels(self) -> dict[BoundRule, list[DoubtfulLabel]]:
        """For each hard range or class rule, the labels that it may have been meant to cover."""
        named = set[tuple[int, int]]().union(*(rule.named_labels for rule in self.rules))
        return {rule: list(doubtful_labels(rule, named)) for rule in self.guards}

    def unchecked(self, rule: BoundRule, rows: Floats) -> Bools:
        """The rows for which a missing cell or a doubtful label leaves the rule's demand open."""
        unchecked = rule.unchecked(rows)
        for doubt in self.doubtful_labels.get(rule, ()):
            unchecked = unchecked | doubt.matters(rows)
        return unchecked

    def clashing(self, row: Floats) -> list[RestrictionRule[Any]]:
        """A smallest set of rules that leaves this row no output."""
        rules = [rule for rule in self.guards if rule.covers(row[None])[0]]
        for rule in list(rules):
            others = [other for other in rules if other is not rule]
            if self.allowed(row[None], others).is_empty[0]:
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
