"""Checks on a set of rules, made before any fitting."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from handrail.errors import RuleError, RuleWarning, counted, warn
from handrail.rules.binding import bind
from handrail.rules.interplay import can_undo
from handrail.rules.kinds.base import BoundRule
from handrail.rules.language.logic import holds
from handrail.rules.language.syntax import ALWAYS, TARGET, AllOf, Statement
from handrail.rules.region import Region
from handrail.rules.ruleset import MAX_RULES, RuleSet
from handrail.rules.units import check_units
from handrail.tables.schema import Schema
from handrail.utils.arrays import Floats

_PROBES = 512


def require_sound(
    statements: Sequence[Statement], schema: Schema, values_of: Callable[[int], Floats]
) -> None:
    """Refuse all the rules that are faulty by themselves, in one error.

    `values_of` gives the training values at a position.
    """
    errors: dict[str, RuleError] = {}
    for statement in statements[: MAX_RULES + 1]:
        try:
            check_units(rule := bind(statement, schema), values_of)
            _require_region(rule, values_of)
        except RuleError as error:
            error.args = (f"{statement.place}{error}",)
            errors[str(error)] = error
    if len(errors) > 1:
        raise RuleError("\n\n".join([f"{len(errors)} rules cannot be used.", *errors]))
    if errors:
        raise errors.popitem()[1] from None


def _points(rule: BoundRule) -> Floats:
    rng = np.random.default_rng(0)  # whether rules are accepted must not depend on the user's seed
    return Region(rule.condition, rule.schema).sample(_PROBES, rng)


def _require_region(rule: BoundRule, values_of: Callable[[int], Floats]) -> None:
    if (rule.condition == ALWAYS and not rule.columns) or rule.covers(_points(rule)).any():
        return
    rows = np.zeros((len(values_of(TARGET)), len(rule.schema.columns)))
    for position in rule.columns:
        rows[:, position] = values_of(position)
    if not rule.covers(rows).any():
        raise RuleError(
            f"In the rule {rule.text!r}: its region is empty. No input that meets the condition "
            "could be found, so the rule would never apply. Check the signs and 'and'/'or'."
        )


def check_together(ruleset: RuleSet, rows: Floats) -> None:
    """Refuse rules that contradict each other; warn where a guard can undo a monotone rule."""
    samples = [
        np.vstack([_points(guard), rows[holds(guard.condition, rows)][:_PROBES]])
        for guard in ruleset.guards
    ]
    _check_guards(ruleset, rows, samples, np.random.default_rng(0))
    _check_structure(ruleset)
    for shape in ruleset.shapes:
        if np.any(outside := ~shape.defined(rows)):
            warn(
                f"The rule {shape.text!r} holds only {shape.scope}, which is not so in "
                f"{counted(int(outside.sum()), 'training row')}. Such rows will be referred. To "
                "avoid that, give each column a trend of its own.",
                RuleWarning,
            )
    for rule, doubts in ruleset.doubtful_labels.items():
        for position, code, is_held in doubts:
            column = ruleset.schema.column(position)
            warn(
                f"The rule {rule.text!r} does not name {column.categories[code]!r}, which is a "
                f"label of its own in {column.name!r}. {'The rule is held to it too. ' * is_held}"
                "Rows for which that matters will be referred. Correct the spelling, or name that "
                "label in a rule.",
                RuleWarning,
            )


def _check_guards(
    ruleset: RuleSet, rows: Floats, samples: list[Floats], rng: np.random.Generator
) -> None:
    guards, schema = ruleset.guards, ruleset.schema
    if not guards:
        return
    advice = "Change one of them, or put 'prefer' before it."
    if np.any(stuck := ruleset.allowed(rows, guards).is_empty):
        raise RuleError(ruleset.describe_clash(rows[stuck][0], advice))

    def joint(rules: Any) -> Floats:
        return Region(AllOf(tuple(rule.condition for rule in rules)), schema).sample(_PROBES, rng)

    # Each region, the overlap of each two that could clash, and random overlaps of many.
    permits = {
        rule: rule.allowed(sample[:64][np.arange(64) % len(sample)])
        for rule, sample in zip(guards, samples, strict=True)
    }
    suspects = (
        p
        for p in itertools.combinations(guards, 2)
        if (permits[p[0]] & permits[p[1]]).is_empty.any()
    )
    mixed = joint([])
    for index in rng.permutation(len(guards)):
        moved = Region(guards[index].condition, schema).move_into(mixed, rng)
        mixed = np.where(rng.random((len(mixed), 1)) < 0.7, moved, mixed)
    reported = set()
    for points in itertools.chain(samples, map(joint, suspects), [mixed]):
        active = [rule for rule in guards if holds(rule.condition, points, unknown=True).any()]
        stuck = ruleset.allowed(points, active).is_empty
        if not stuck.any():
            continue
        row = points[stuck][0]
        rules = tuple(ruleset.clashing(row))
        # Bounds taken from the row, as in `low <= y <= high`, may cross only for rows that cannot
        # occur.
        has_fixed_bounds = all(rule.has_fixed_bounds for rule in rules)
        if has_fixed_bounds or ruleset.allowed(joint(rules), rules).is_empty.all():
            raise RuleError(ruleset.describe_clash(row, advice))
        if rules not in reported:
            reported.add(rules)
            unlike = (
                "No training row is like that; predicting for one that is will be an error. If "
                "such rows can occur, narrow the rules with a condition."
            )
            warn(ruleset.describe_clash(row, unlike), RuleWarning)


def _check_structure(ruleset: RuleSet) -> None:
    for guard in ruleset.guards:
        for column in guard.columns & set(ruleset.ignored):
            raise RuleError(
                f"The hard rules {ruleset.ignored[column].text!r} and {guard.text!r} contradict "
                "each other: the second makes the output depend on "
                f"{ruleset.schema.names[column]!r}."
            )
        for rule in ruleset.rules:
            if can_undo(guard, rule):
                warn(
                    f"The guard for {guard.text!r} can undo {rule.text!r}, and the guard wins. "
                    "Run audit() to look for a pair of rows where it does.",
                    RuleWarning,
                )
