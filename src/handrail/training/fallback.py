"""A rule with a condition is hard where it can be built in, and audited where it cannot."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from handrail.errors import RuleError, RuleWarning, warn
from handrail.priors import Variational
from handrail.rules.kinds.additive import AdditiveRule
from handrail.rules.kinds.base import BoundRule
from handrail.rules.kinds.pairs import PairRule
from handrail.rules.language.syntax import ALWAYS
from handrail.rules.ruleset import RuleSet
from handrail.training.architecture import ShapeClashError
from handrail.training.arguments import Request
from handrail.training.candidates import Candidate, Option, candidate_for
from handrail.training.table import TrainingTable
from handrail.utils.arrays import Ints


def buildable(
    option: Option, request: Request, table: TrainingTable, groups: Ints | None
) -> tuple[Candidate, TrainingTable]:
    """The option's candidate, and the table with the rules as that candidate keeps them."""
    if request.network is not None or isinstance(request.points, Variational):
        reason = "a network of yours" if request.network is not None else "a variational prior"
        table = _audited(table, table.rules.rules, f"it cannot be built into {reason}")
        for rule in (rule for rule in table.rules.rules if isinstance(rule, AdditiveRule)):
            raise RuleError(f"The rule {rule.text!r} cannot be built into {reason}.")
    if request.earlier_prior is not None:
        _require_learnt_inputs(table)
    while True:
        try:
            return candidate_for(option, request, table, groups), table
        except ShapeClashError as clash:
            if not (partial := [rule for rule in clash.rules if _is_partial(rule)]):
                raise
            other = next(rule for rule in clash.rules if rule is not partial[-1])
            table = _audited(table, partial[-1:], f"it does not go with {other.text!r}")


def _is_partial(rule: BoundRule) -> bool:
    is_built_in = isinstance(rule, PairRule) and rule.can_be_gated and rule.is_built_in
    return is_built_in and rule.condition != ALWAYS


def _audited(table: TrainingTable, rules: Sequence[BoundRule], reason: str) -> TrainingTable:
    if not (partial := list(filter(_is_partial, rules))):
        return table
    for rule in partial:
        warn(
            f"The rule {rule.text!r} is only audited, since {reason}. To accept that, put 'prefer' "
            "before it.",
            RuleWarning,
        )
    statements = [
        dataclasses.replace(rule.statement, is_audited=True, is_gated=False)
        if rule in partial
        else rule.statement
        for rule in table.rules.rules
    ]
    return dataclasses.replace(table, rules=RuleSet.of(statements, table.schema))


def _require_learnt_inputs(table: TrainingTable) -> None:
    """A learnt prior's inputs are settled, and may not be the ones that a shape needs."""
    for rule in table.rules.shapes:
        is_plain = all(table.schema.columns[c].kind in ("number", "boolean") for c in rule.varied)
        if rule.curvature or not is_plain or not all(each.is_whole for each in rule.stretches):
            raise RuleError(
                f"The hard rule {rule.text!r} cannot go with a prior that was learnt before. Use "
                "rule_prior='variational' to learn a new one, or put 'prefer' before it.",
                suggestion=f"prefer {rule.standard_form}",
            )
