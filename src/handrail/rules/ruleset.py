"""All of a model's rules together, and the guard that they make."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from handrail.errors import RuleError, listing
from handrail.families.tasks import task_of
from handrail.rules.binding import bind
from handrail.rules.doubtful_labels import DoubtfulLabel, doubtful_labels
from handrail.rules.implied import implied_guards
from handrail.rules.kinds.additive import AdditiveRule
from handrail.rules.kinds.base import BoundRule
from handrail.rules.kinds.invariance import InvarianceRule
from handrail.rules.kinds.pairs import PairRule
from handrail.rules.kinds.proportion import ProportionRule
from handrail.rules.kinds.restriction import GuardRule, RestrictionRule
from handrail.rules.kinds.shapes import ShapeRule, Stretch
from handrail.rules.language.logic import holds
from handrail.rules.language.printer import name_text
from handrail.rules.language.syntax import TARGET, Statement
from handrail.tables.outcome import Outcome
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
        held = (
            rule.doubting([label[:2] for label in ruleset.doubtful_labels[rule] if label.is_held])
            for rule in ruleset.rules
        )
        return cls(tuple(held), schema)

    def with_outcome(self, outcome: Outcome) -> RuleSet:
        """A copy for an outcome with the same target, so that no rule needs binding again."""
        return RuleSet(self.rules, dataclasses.replace(self.schema, outcome=outcome))

    @property
    def statements(self) -> list[Statement]:
        """The rules as they were parsed."""
        return [rule.statement for rule in self.rules]

    @property
    def columns(self) -> frozenset[int]:
        """Every column that a rule mentions."""
        return frozenset[int]().union(*(rule.columns for rule in self.rules))

    @functools.cached_property
    def guarded(self) -> dict[BoundRule, list[GuardRule[Any]]]:
        """Each hard rule on ranges, classes or probabilities, with the guards that keep it."""
        trends = [each for each in self.trends if not each[0].statement.is_gated]
        hard = (rule for rule in self.rules if isinstance(rule, GuardRule) and rule.guarantee)
        return {rule: implied_guards(rule, trends) for rule in hard}

    @property
    def guards(self) -> list[GuardRule[Any]]:
        """All that the guard enforces."""
        return [guard for guards in self.guarded.values() for guard in guards]

    def guards_of(self, rule: BoundRule) -> list[GuardRule[Any]]:
        """The guards that keep one rule, if any do."""
        return self.guarded.get(rule, [])

    @property
    def gated(self) -> dict[int, PairRule]:
        """The rules whose conditions switch inputs off, by their positions among the rules."""
        pairs = ((i, rule) for i, rule in enumerate(self.rules) if isinstance(rule, PairRule))
        return {i: rule for i, rule in pairs if rule.statement.is_gated}

    @property
    def gates(self) -> dict[int, Callable[[Floats], Bools]]:
        """The test of each gated rule, for an `Encoder`."""
        return {position: rule.gate for position, rule in self.gated.items()}

    @property
    def ignored(self) -> dict[int, InvarianceRule]:
        """The columns that hard rules hide from the network in every row."""
        hard = (r for r in self.rules if isinstance(r, InvarianceRule) and r.guarantee)
        return {rule.column: rule for rule in hard if not rule.statement.is_gated}

    @property
    def additive(self) -> frozenset[int]:
        """The columns that interact with no other."""
        each = (rule.additive for rule in self.rules if isinstance(rule, AdditiveRule))
        return frozenset[int]().union(*each)

    @property
    def shapes(self) -> list[ShapeRule]:
        """The rules whose trends and curvature the network's structure keeps."""
        return [r for r in self.rules if isinstance(r, ShapeRule) and r.is_built_in]

    @property
    def trends(self) -> list[tuple[ShapeRule, Stretch]]:
        """Each trend of the `shapes`."""
        return [(rule, stretch) for rule in self.shapes for stretch in rule.stretches]

    @property
    def curves(self) -> list[ShapeRule]:
        """The `shapes` that have a curvature."""
        return [rule for rule in self.shapes if rule.curvature]

    @property
    def proportions(self) -> list[ProportionRule]:
        """The rules that name an exposure."""
        return [rule for rule in self.rules if isinstance(rule, ProportionRule)]

    def allowed(self, rows: Floats, guards: Iterable[GuardRule[Any]]) -> Any:
        """What all of `guards` permit: `Intervals` or `ClassSets`."""
        anything = task_of(self.schema).any_output(self.schema.target, len(rows))
        return functools.reduce(operator.and_, (rule.allowed(rows) for rule in guards), anything)

    def guard(self, rows: Floats) -> tuple[Any, Bools]:
        """The permitted outputs, and the rows that leave some rule open."""
        allowed = self.allowed(rows, self.guards)
        if np.any(stuck := allowed.is_empty):
            raise RuleError(
                self.describe_clash(
                    rows[stuck][0],
                    "Correct that row, or narrow the rules with a condition and fit again.",
                )
            )
        unchecked = np.zeros(len(rows), bool)
        for rule in self.guarded:
            unchecked |= self.unchecked(rule, rows)
        return allowed, unchecked

    @functools.cached_property
    def doubtful_labels(self) -> dict[BoundRule, list[DoubtfulLabel]]:
        """For each rule, the labels that it may have meant too, if it is hard."""
        named = set[tuple[int, int]]().union(*(rule.named_labels for rule in self.rules))
        return {
            rule: list(doubtful_labels(rule, named))
            if rule.guarantee == "guard" or rule.statement.is_gated
            else []
            for rule in self.rules
        }

    def doubting(self, rule: BoundRule) -> list[BoundRule]:
        """The rule or its guards, with every doubtful label unknown, to find the rows to refer."""
        guards: Sequence[BoundRule] = self.guards_of(rule)
        labels = [label[:2] for label in self.doubtful_labels[rule]]
        return [each.doubting(labels) for each in guards or [rule]]

    def unchecked(self, rule: BoundRule, rows: Floats) -> Bools:
        """The rows in which a blank or a doubtful label leaves the rule open."""
        return functools.reduce(operator.or_, (r.unchecked(rows) for r in self.doubting(rule)))

    def conflicts(self, rule: BoundRule, rows: Floats, y: Floats) -> Bools:
        """The rows whose target surely breaks the rule, as far as trends carry it."""
        return np.any([each.conflicts(rows, y) for each in (rule, *self.guards_of(rule))], axis=0)

    def forbids(self, rule: BoundRule, rows: Floats, y: Floats) -> Bools:
        """The rows whose target the rule's guards would not give as an answer."""
        forbidden = np.zeros(len(rows), bool)
        for guard in self.guards_of(rule):
            if isinstance(guard, RestrictionRule) and self.schema.outcome.is_observed:
                forbidden |= ~holds(guard.implication, rows, {TARGET: y})
        return forbidden

    def clashing(self, row: Floats) -> list[GuardRule[Any]]:
        """A smallest set of rules that leaves this row no output."""
        rules = [rule for rule in self.guards if holds(rule.condition, row[None], unknown=True)[0]]
        for rule in list(rules):
            others = [other for other in rules if other is not rule]
            if self.allowed(row[None], others).is_empty[0]:
                rules = others
        return rules

    def describe_clash(self, row: Floats, advice: str) -> str:
        """Say which rules leave this row no output. An unknown cell gets advice of its own."""
        rules = self.clashing(row)
        cells = self.schema.describe(row, {c for rule in rules for c in rule.columns})
        where = ", ".join(f"{name} = {cell!r}" for name, cell in cells.items())
        texts = list(dict.fromkeys(rule.text for rule in rules))
        fault = "rules {} contradict each other" if len(texts) > 1 else "rule {} contradicts itself"
        is_open = any(rule.unchecked(row[None])[0] for rule in rules)
        if is_open and (unknown := [name for name, cell in cells.items() if cell is None]):
            name = name_text(unknown[0])
            fault = "rules {} contradict each other" if len(texts) > 1 else "rule {} cannot be kept"
            advice = (
                f"A hard rule must hold for any value that a blank or an unknown label in "
                f"{unknown[0]!r} could stand for. Fill it in; or fit with '{name} is not missing' "
                f"in the conditions, or with 'missing {name} counts as ...'."
            )
        elif trends := [shape.text for shape, _ in self.trends if set(rules) - set(self.rules)]:
            advice = f"That follows from {listing(dict.fromkeys(trends))}. {advice}"
        return (
            f"The hard {fault.format(listing(texts))}: no value of {self.schema.target.name!r} is "
            f"allowed{f' when {where}' if where else ''}. {advice}"
        )
