"""Scoring a fitted model on a table, overall and for each group."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from handrail.errors import InputError, RuleWarning, counted, require_between, warn
from handrail.families.tasks import Task
from handrail.fitted.model import FittedModel
from handrail.predictive.base import Predictive
from handrail.predictive.baselines import Baseline
from handrail.predictive.scores import Scores
from handrail.tables.labels import Label
from handrail.tables.targets import Targets
from handrail.utils.arrays import Ints


def evaluate(model: FittedModel, X: Any, y: Any, by: Any = None, level: float = 0.9) -> Scores:
    """See `BNN.evaluate`."""
    groups = None if by is None else model.groups(X, by)
    return score_blocks(model.scored(X, y), model.task, model.training.baseline, level, groups)


def score_blocks(
    blocks: Iterable[tuple[Predictive, Targets]],
    task: Task,
    baseline: Baseline | None,
    level: float,
    groups: tuple[list[Label], Ints] | None = None,
) -> Scores:
    """Without a `baseline`, it is that of these targets."""
    require_between("level", level, 0, 1)
    parts = [
        (predictive.row_scores(targets, level), targets, predictive.expectation.shape[1:])
        for predictive, targets in blocks
        if len(targets)
    ]
    if not parts:
        raise InputError("There are no rows to evaluate.")
    (first, *later), each, shapes = zip(*parts, strict=True)
    ours, targets = first.joined(later), Targets.joined(each)
    trivial = (baseline or task.baseline(targets, shapes[0])).row_scores(targets, level)
    forbidden = ours.log_prob == -np.inf
    trivial.log_prob[forbidden] = -np.inf  # so that both are scored on the same rows
    if forbidden.any():
        warn(
            f"In {counted(int(forbidden.sum()), 'row')} a hard rule forbids the observed target. "
            "The log-likelihood leaves those rows out; the other scores count them. Check the "
            "rule and the rows.",
            RuleWarning,
        )

    def scores(chosen: np.ndarray) -> Scores:
        return {
            "rows": int(chosen.sum()),
            **ours[chosen].averages(),
            "rule_conflicts": int(forbidden[chosen].sum()),
            "baseline": trivial[chosen].averages(),
        }

    result = scores(np.ones(len(targets), bool)) | dict(ours.settings)
    if groups is not None:
        result["groups"] = {
            label: scores(groups[1] == code) for code, label in enumerate(groups[0])
        }
    return result
