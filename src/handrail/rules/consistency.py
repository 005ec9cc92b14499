"""Checks on a set of rules, made before any fitting."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from handrail.errors import RuleError, RuleWarning, warn
from handrail.families.subjects import ClassProbability
from handrail.rules.kinds.base import BoundRule
from handrail.rules.kinds.classes import class_mask
from handrail.rules.kinds.monotone import MonotoneRule
from handrail.rules.kinds.proportion import ProportionRule
from handrail.rules.kinds.ranges import RangeRule
from handrail.rules.kinds.restriction import RestrictionRule
from handrail.rules.language.logic import MIRRORED, holds
from handrail.rules.language.syntax import TARGET, AllOf, Cell, Compare, Node
from handrail.rules.region import Region
from handrail.rules.ruleset import RuleSet
from handrail.utils.arrays import Floats

_PROBES = 512


def check_rules(ruleset: RuleSet, rows: Floats) -> None:
    """Refuse empty regions and contradictions; warn where a guard can undo a monotone rule."""
    rng = np.random.default_rng(0)  # whether rules are accepted must not depend on the user's seed
    samples = {}
    for rule in ruleset.rules:
        sample = Region(rule.condition, ruleset.schema).sample(_PROBES, rng)
        samples[rule] = np.vstack([sample, rows[holds(rule.condition, rows)][:_PROBES]])
        if not rule.covers(samples[rule]).any():
            raise RuleError(
                f"In the rule {rule.text!r}: its region is empty. No input that meets the "
                "condition could be found, so the rule would never apply. Check the signs and "
                "'and'/'or'."
            )
    _check_guards(ruleset, rows, [samples[rule] for rule in ruleset.guards], rng)
    _check_structure(ruleset)
    for rule, doubts in ruleset.doubtful_labels.items():
        for doubt in doubts:
            warn(
                f"The rule {rule.text!r} does not name {doubt.column.categories[doubt.code]!r}, "
                f"which is a label of its own in {doubt.column.name!r}. Rows for which that "
                "matters will be referred. Correct the spelling, or name that label in a rule.",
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
        raise RuleError(f"{ruleset.describe_clash(rows[stuck][0])} {advice}")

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
        active = [rule for rule in guards if rule.covers(points).any()]
        stuck = ruleset.allowed(points, active).is_empty
        if not stuck.any():
            continue
        row = points[stuck][0]
        rules = tuple(ruleset.clashing(row))
        # Bounds taken from the row, as in `low <= y <= high`, may cross only for rows that cannot
        # occur.
        has_fixed_bounds = all(_has_fixed_bounds(rule) for rule in rules)
        if has_fixed_bounds or ruleset.allowed(joint(rules), rules).is_empty.all():
            raise RuleError(f"{ruleset.describe_clash(row)} {advice}")
        if rules not in reported:
            reported.add(rules)
            warn(
                f"{ruleset.describe_clash(row)} No training row is like that; predicting for one "
                "that is will be an error. If such rows can occur, narrow the rules with a "
                "condition.",
                RuleWarning,
            )


def _comparisons(condition: Node) -> list[Compare]:
    return [node for node, _ in condition.walk() if isinstance(node, Compare)]


def _has_fixed_bounds(rule: RestrictionRule[Any]) -> bool:
    return all(c.columns == {TARGET} for c in _comparisons(rule.demand) if TARGET in c.columns)


def _check_structure(ruleset: RuleSet) -> None:
    for guard in ruleset.guards:
        for column in guard.columns & set(ruleset.ignored):
            raise RuleError(
                f"The hard rules {ruleset.ignored[column].text!r} and {guard.text!r} contradict "
                "each other: the second makes the output depend on "
                f"{ruleset.schema.names[column]!r}."
            )
        for rule in (*ruleset.monotone, *ruleset.proportions):
            if can_undo(guard, rule):
                warn(
                    f"The guard for {guard.text!r} can undo {rule.text!r}, and the guard wins. "
                    "Run audit() to look for a pair of rows where it does.",
                    RuleWarning,
                )


def keeps_proportions(guard: RestrictionRule[Any], exposure: int) -> bool:
    """Whether the guard allows every number from 0, or 0 alone, whatever the exposure."""
    bounds = guard.fixed_bounds() if isinstance(guard, RangeRule) else None
    if bounds is None:
        return False
    ends = bounds.lower[0, 0], bounds.upper[0, 0]
    is_zero = ends == (0, 0) and bounds.present.sum() == 1 and exposure not in guard.columns
    return bool(is_zero or (ends[0] <= 0 and ends[1] == np.inf))


def can_undo(guard: RestrictionRule[Any], rule: BoundRule) -> bool:
    """False only where the guard provably keeps what the model's structure promises.

    For a trend, that is so when it does not mention the column, or when it is a ceiling that lifts
    (or a floor that appears) as the column moves the way that raises the subject.
    """
    if isinstance(rule, ProportionRule):
        return not keeps_proportions(guard, rule.column)
    if not isinstance(rule, MonotoneRule) or rule.column not in guard.columns:
        return False
    comparisons = _comparisons(guard.implication)
    on_target = {_pushes(c, rule) for c in comparisons if TARGET in c.columns}
    on_column = {
        _direction(c, rule.column) * rule.sign for c in comparisons if rule.column in c.columns
    }
    return (on_target, on_column) not in (({-1}, {1}), ({1}, {-1}))


def _direction(comparison: Compare, column: int) -> int:
    """1 if raising the column can only make the comparison true, -1 if false, 0 if unknown."""
    sides = (comparison.left, comparison.operator, comparison.right)
    for side, operator, other in (sides, (sides[2], MIRRORED[sides[1]], sides[0])):
        if side == Cell(column) and not other.columns & {column, TARGET}:
            return {">": 1, "<": -1}.get(operator[0], 0)
    return 0


def _pushes(comparison: Compare, rule: MonotoneRule) -> int:
    """1 if the comparison is a floor for the rule's subject, -1 if a ceiling, 0 if neither."""
    if not isinstance(rule.subject, ClassProbability):
        return _direction(comparison, TARGET)
    tails = np.atleast_2d(rule.subject.chosen)
    allowed = class_mask(comparison, np.zeros((1, 0)), tails.shape[1])[0]
    return int((allowed == tails).all(axis=1).any()) - int((allowed != tails).all(axis=1).any())
