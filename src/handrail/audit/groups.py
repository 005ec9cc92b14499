"""Auditing a parity rule: each group's rates on the user's rows."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import stats

from handrail.audit.findings import GroupRate, RuleAudit
from handrail.predictive.base import Predictive
from handrail.predictive.metrics import share_interval
from handrail.rules.kinds.parity import ParityRule
from handrail.utils.arrays import Floats, Ints

_FALSE_ALARMS = 0.01


def _rate(measure: str, values: Floats, weight: Floats) -> tuple[float, float, float]:
    """The mean, and its 95% interval: Wilson's for a share of decisions, or else Student's."""
    rows, mean = float(weight.sum()), float(np.average(values, weights=weight))
    if measure == "decision_rate":
        return mean, *share_interval(mean, rows)
    variance = np.average((values - mean) ** 2, weights=weight)
    half = stats.t.ppf(0.975, rows - 1) * np.sqrt(variance / (rows - 1)) if rows > 1 else 0.0
    return mean, float(mean - half), float(mean + half)


def _chance_of_gap(values: Floats, shares: Floats, clusters: Ints, tolerance: float) -> float:
    """Of a gap this far past the tolerance between some two groups, if the true gaps are within it.

    `shares` is rows x groups: each row's part in each group's mean.
    """
    means = values @ shares
    terms = pd.DataFrame(shares * (values[:, None] - means)).groupby(clusters).sum().to_numpy()
    sizes = pd.DataFrame(shares).groupby(clusters).sum().to_numpy()
    # A small group's own spread may be near 0 by luck, so it is at least that of all the rows.
    spread = np.average((values - values.mean()) ** 2) * (shares**2).sum(axis=0)
    errors = np.maximum((terms**2).sum(axis=0), spread)
    freedom = np.maximum(1 / (sizes**2).sum(axis=0) - 1, 1)
    excess = np.abs(means[:, None] - means) - tolerance
    ratio = excess / np.sqrt(np.maximum(errors[:, None] + errors, 1e-300))
    pairs = len(means) * (len(means) - 1)
    return float(stats.t.sf(ratio, np.minimum(freedom[:, None], freedom)).min() * pairs)


def audit_parity(
    rule: ParityRule,
    rows: Floats,
    blocks: Iterable[Predictive],
    weight: Floats | None,
    clusters: Ints | None = None,
) -> RuleAudit:
    """Parity is about a population, so made-up points can say nothing of it."""
    weight = np.ones(len(rows)) if weight is None else weight
    clusters = np.arange(len(rows)) if clusters is None else clusters
    groups, members = rule.groups(rows)
    has_weight = weight @ members > 0
    groups, members = groups[has_weight], members[:, has_weight]
    if len(groups) < 2:
        return RuleAudit(text=rule.text, kind=rule.kind, holds=None)
    parts = [rule.subject.parity_measures(predictive) for predictive in blocks]
    column = rule.schema.columns[rule.column]
    rates, gap, chance = [], 0.0, 1.0
    shares = weight[:, None] * members / (weight @ members)
    for measure in parts[0]:
        values = np.concatenate([part[measure] for part in parts])
        each = [_rate(measure, values[member], weight[member]) for member in members.T]
        rates += [
            GroupRate(column.cell(float(group)), int(size), measure, *rate)
            for group, size, rate in zip(groups, members.sum(axis=0), each, strict=True)
        ]
        gap = max(gap, float(np.ptp([mean for mean, _, _ in each])))
        chance = min(
            chance, len(parts[0]) * _chance_of_gap(values, shares, clusters, rule.tolerance)
        )
    holds = gap <= rule.tolerance
    return RuleAudit(
        text=rule.text,
        kind=rule.kind,
        holds=holds,
        violation_rate=float(not holds),
        rows=int(members.sum()),
        worst_excess=gap - rule.tolerance,
        groups=tuple(rates),
        may_be_chance=not holds and chance > _FALSE_ALARMS,
    )
