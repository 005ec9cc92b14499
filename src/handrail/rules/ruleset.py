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
from handrail.rules.anchors import widen_anchors
from handrail.rules.binding import bind
from handrail.rules.doubtful_labels import DoubtfulLabel, doubtful_labels
from handrail.rules.kinds.base import BoundRule
from handrail.rules.kinds.invariance import InvarianceRule
from handrail.rules.kinds.proportion import ProportionRule
from handrail.rules.kinds.restriction import GuardRule
from handrail.rules.kinds.shapes import ShapeRule, Stretch
from handrail.rules.language.syntax import Statement
from handrail.tables.schema import Schema
from handrail.utils.arrays import Bools, Floats

MAX_RULES = 200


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
        ruleset = cls(tuple(bind(statement, schema) for statement in statements), schema)
        widen_anchors(ruleset.guards, [stretch for _, stretch in ruleset.trends])
        return ruleset

    @property
    def statements(self) -> list[Statement]:
        """The rules as they were parsed."""
        return [rule.statement for rule in self.rules]

    @property
    def columns(self) -> frozenset[int]:
        """Every column that a rule mentions."""
        return frozenset[int]().union(*(rule.columns for rule in self.rules))

    @property
    def guards(self) -> list[GuardRule[Any]]:
        """The hard rules on ranges, classes and probabilities."""
        return [r for r in self.rules if isinstance(r, GuardRule) and r.guarantee]

    @property
    def ignored(self) -> dict[int, InvarianceRule]:
        """The columns that hard rules hide from the network."""
        return {r.column: r for r in self.rules if isinstance(r, InvarianceRule) and r.guarantee}

    @property
    def shapes(self) -> list[ShapeRule]:
        """The rules whose trends and curvature the network's structure keeps."""
        return [r for r in self.rules if isinstance(r, ShapeRule) and r.is_built_in]

    @property
    def trends(self) -> list[tuple[ShapeRule, Stretch]]:
        """Each trend of those."""
        return [(rule, stretch) for rule in self.shapes for stretch in rule.stretches]

    @property
    def curves(self) -> list[ShapeRule]:
        """Those that have a curvature."""
        return [rule for rule in self.shapes if rule.curvature]

    @property
    def proportions(self) -> list[ProportionRule]:
        """The rules that name an exposure."""
        return [rule for rule in self.rules if isinstance(rule, ProportionRule)]

    def allowed(self, rows: Floats, guards: Iterable[GuardRule[Any]]) -> Any:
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

    def clashing(self, row: Floats) -> list[GuardRule[Any]]:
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
