"""Which trends and `ignores` rules can stay hard under a condition.

Such a rule is kept by switching some of the network's inputs off where the condition is met. The
switch makes the answer jump along the condition's columns, so those must carry no other hard shape.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection

from handrail.errors import RuleWarning, warn
from handrail.rules.kinds.pairs import PairRule
from handrail.rules.language.syntax import ALWAYS, Statement
from handrail.rules.ruleset import RuleSet


def with_gates(ruleset: RuleSet, exposure: Collection[int]) -> list[Statement]:
    """The statements, with each marked that can be gated."""
    pairs = [rule for rule in ruleset.rules if isinstance(rule, PairRule)]
    built_in = [rule for rule in pairs if rule.is_built_in]
    wanted = [
        rule
        for rule in pairs
        if rule.can_be_gated and rule.condition != ALWAYS and not rule.statement.prefer
        if not rule.is_built_in
    ]
    gated, fixed = set(), {*exposure, *ruleset.additive}
    for rule in wanted:
        shaped = {
            column for other in built_in + wanted if other is not rule for column in other.varied
        }
        if not (taken := (rule.condition.columns & shaped) | (rule.columns & fixed)):
            gated.add(rule)
            continue
        warn(
            f"The rule {rule.text!r} is only audited, since the effect of "
            f"{ruleset.schema.names[min(taken)]!r} has a form of its own to keep. To accept that, "
            "put 'prefer' before it.",
            RuleWarning,
        )
    return [dataclasses.replace(rule.statement, is_gated=rule in gated) for rule in ruleset.rules]
