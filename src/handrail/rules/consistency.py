"""Checks on a set of rules, made before any fitting."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from handrail.errors import RuleError, RuleWarning, counted, warn
from handrail.rules.interplay import can_undo
from handrail.rules.language.logic import holds
from handrail.rules.language.syntax import AllOf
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
    for shape in ruleset.shapes:
        if np.any(outside := ~shape.defined(rows)):
            warn(
                f"The rule {shape.text!r} holds only {shape.scope}, which is not so in "
                f"{counted(int(outside.sum()), 'training row')}. Such rows will be referred. To "
                "avoid that, give each column a trend of its own.",
                RuleWarning,
            )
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
        has_fixed_bounds = all(rule.has_fixed_bounds for rule in rules)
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


def _check_structure(ruleset: RuleSet) -> None:
    for guard in ruleset.guards:
        for column in guard.columns & set(ruleset.ignored):
            raise RuleError(
                f"The hard rules {ruleset.ignored[column].text!r} and {guard.text!r} contradict "
                "each other: the second makes the output depend on "
                f"{ruleset.schema.names[column]!r}."
            )
        for rule in (*ruleset.shapes, *ruleset.proportions):
            if can_undo(guard, rule):
                warn(
                    f"The guard for {guard.text!r} can undo {rule.text!r}, and the guard wins. "
                    "Run audit() to look for a pair of rows where it does.",
                    RuleWarning,
                )
