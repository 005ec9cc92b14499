"""Auditing a parity rule: each group's rates on the user's rows."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from scipy import stats

from handrail.audit.findings import GroupRate, RuleAudit
from handrail.predictive.base import Predictive
from handrail.rules.kinds.parity import ParityRule
from handrail.utils.arrays import Floats


def _interval(measure: str, values: Floats) -> tuple[float, float]:
    if measure == "decision_rate":
        lower, upper = stats.binomtest(int(values.sum()), len(values)).proportion_ci(
            method="wilson"
        )
        return float(lower), float(upper)
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values) if len(values) > 1 else 0.0
    return float(values.mean() - half), float(values.mean() + half)


def audit_parity(rule: ParityRule, rows: Floats, blocks: Iterable[Predictive]) -> RuleAudit:
    """Parity is about a population, so made-up points can say nothing of it."""
    groups, members = rule.groups(rows)
    if len(groups) < 2:
        return RuleAudit(rule.text, rule.kind, None)
    parts = [rule.subject.parity_measures(predictive) for predictive in blocks]
    column = rule.schema.columns[rule.column]
    rates, gap = [], 0.0
    for measure in parts[0]:
        values = np.concatenate([part[measure] for part in parts])
        each = [values[member] for member in members.T]
        rates += [
            GroupRate(
                column.cell(float(group)),
                len(of_group),
                measure,
                float(of_group.mean()),
                *_interval(measure, of_group),
            )
            for group, of_group in zip(groups, each, strict=True)
        ]
        gap = max(gap, float(np.ptp([of_group.mean() for of_group in each])))
    holds = gap <= rule.tolerance
    return RuleAudit(
        rule.text,
        rule.kind,
        holds,
        violation_rate=float(not holds),
        rows=int(members.sum()),
        worst_excess=gap - rule.tolerance,
        groups=tuple(rates),
    )
