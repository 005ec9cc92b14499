"""Scoring a fitted model on a table, overall and for each group."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from handrail.arrays import Floats, Ints
from handrail.calibration.metrics import Baseline, Scores, per_row, summarise
from handrail.errors import InputError, RuleWarning, counted, warn
from handrail.rules.base import Predictive
from handrail.tables.columns import Label


def evaluate(
    scored: Iterable[tuple[Predictive, Floats]],
    baseline: Baseline | None,
    groups: tuple[list[Label], Ints] | None,
    level: float,
) -> Scores:
    """See `BNN.evaluate`. Without a `baseline`, it is that of these targets."""
    parts = [per_row(predictive, y, level) for predictive, y in scored if len(y)]
    if not parts:
        raise InputError("There are no rows to evaluate.")
    ours = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    y = ours["y"]
    baseline = baseline or Baseline.of(y, ours["proba"].shape[1] if "proba" in ours else 0)
    trivial = baseline.per_row(y, level)
    forbidden = ours["log_prob"] == -np.inf
    trivial["log_prob"][forbidden] = -np.inf  # so that both are scored on the same rows
    if forbidden.any():
        warn(
            f"In {counted(int(forbidden.sum()), 'row')} a hard rule forbids the observed target. "
            "The log-likelihood leaves those rows out; the other scores count them. Check the "
            "rule and the rows.",
            RuleWarning,
        )

    def scores(chosen: np.ndarray) -> Scores:
        own, ignoring_x = (
            summarise({name: values[chosen] for name, values in f.items()}) for f in (ours, trivial)
        )
        return {
            "rows": int(chosen.sum()),
            **own,
            "rule_conflicts": int(forbidden[chosen].sum()),
            "baseline": ignoring_x,
        }

    result = scores(np.ones(len(y), bool)) | ({} if baseline.shares else {"level": level})
    if groups is not None:
        result["groups"] = {
            label: scores(groups[1] == code) for code, label in enumerate(groups[0])
        }
    return result
