"""Auditing a parity rule: each group's rates on the user's rows."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from scipy import stats

from handrail.audit.findings import GroupRate, RuleAudit
from handrail.predictive.base import Predictive
from handrail.predictive.metrics import share_interval
from handrail.rules.kinds.parity import ParityRule
from handrail.utils.arrays import Floats


def _rate(measure: str, values: Floats, weight: Floats) -> tuple[float, float, float]:
    """The mean, and its 95% interval: Wilson's for a share of decisions, or else Student's."""
    rows, mean = float(weight.sum()), float(np.average(values, weights=weight))
    if measure == "decision_rate":
        return mean, *share_interval(mean, rows)
    variance = np.average((values - mean) ** 2, weights=weight)
    half = stats.t.ppf(0.975, rows - 1) * np.sqrt(variance / (rows - 1)) if rows > 1 else 0.0
    return mean, float(mean - half), float(mean + half)


def audit_parity(
    rule: ParityRule, rows: Floats, blocks: Iterable[Predictive], weight: Floats | None
) -> RuleAudit:
    """Parity is about a population, so made-up points can say nothing of it."""
    weight = np.ones(len(rows)) if weight is None else weight
    groups, members = rule.groups(rows)
    has_weight = weight @ members > 0
    groups, members = groups[has_weight], members[:, has_weight]
    if len(groups) < 2:
        return RuleAudit(rule.text, rule.kind, None)
    parts = [rule.subject.parity_measures(predictive) for predictive in blocks]
    column = rule.schema.columns[rule.column]
    rates, gap = [], 0.0
    for measure in parts[0]:
        values = np.concatenate([part[measure] for part in parts])
        each = [_rate(measure, values[member], weight[member]) for member in members.T]
        rates += [
            GroupRate(column.cell(float(group)), int(size), measure, *rate)
            for group, size, rate in zip(groups, members.sum(axis=0), each, strict=True)
        ]
        gap = max(gap, float(np.ptp([mean for mean, _, _ in each])))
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
