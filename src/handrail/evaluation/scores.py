"""Scoring a fitted model on a table, overall and for each group."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from handrail.errors import InputError, RuleWarning, counted, require_between, warn
from handrail.families.tasks import Task
from handrail.fitted.model import FittedModel
from handrail.predictive.base import Predictive
from handrail.predictive.baselines import Baseline
from handrail.predictive.scores import Scores
from handrail.tables.labels import Label
from handrail.tables.outcome import Threshold
from handrail.tables.targets import Targets
from handrail.utils.arrays import Ints
from handrail.utils.display import Result, figure


class Evaluation(Result, Scores):
    """A dict of scores, which shows as a table."""

    def to_frame(self) -> pd.DataFrame:
        """A line for each score, and a column for the `model`, the `baseline` and each group."""
        columns = [("model", self), ("baseline", self["baseline"]), *self.get("groups", {}).items()]
        names = ["rows", *(name for name in self["baseline"] if name != "reliability")]
        names += ["rule_conflicts"] if self["rule_conflicts"] else []
        cells = [[figures.get(name) for _, figures in columns] for name in names]
        return pd.DataFrame(cells, names, [title for title, _ in columns], dtype=float)

    def _labelled(self) -> pd.DataFrame:
        labels = {"coverage": f"coverage of {self.get('level', 0):.0%} intervals"}
        if "at" in self:
            timed = "brier", "observed", "expected"
            labels |= {name: f"{name} at {self['at']:.6g}" for name in timed}
        return self.to_frame().rename(index=labels)

    def __str__(self) -> str:
        return str(self._labelled().to_string(float_format=figure, na_rep=""))

    def _brief(self) -> Sequence[str]:
        table = self._labelled().iloc[:, :2].to_string(float_format=figure, na_rep="")
        return str(table).splitlines()

    def _parts(self) -> Sequence[str | pd.DataFrame]:
        return [self._labelled()]


def evaluate(
    model: FittedModel,
    X: Any,
    y: Any,
    by: Any = None,
    level: float = 0.9,
    sample_weight: Any = None,
    at: float | None = None,
) -> Evaluation:
    """See `BNN.evaluate`. `at` is the time by which a risk is scored."""
    groups = None if by is None else model.groups(X, by)
    blocks = model.scored(X, y, sample_weight)
    if at is not None:
        require_between("at", at)
        blocks = ((p, each.with_extras(horizon=np.full(len(each), at))) for p, each in blocks)
    interest = model.positive, model.schema.outcome.threshold
    return score_blocks(blocks, model.task, model.training.baseline, level, groups, *interest)


def score_blocks(
    blocks: Iterable[tuple[Predictive, Targets]],
    task: Task,
    baseline: Baseline | None,
    level: float,
    groups: tuple[list[Label], Ints] | None = None,
    positive: int = 1,
    threshold: Threshold | None = None,
) -> Evaluation:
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
    ours, trivial = ours.about(positive, threshold), trivial.about(positive, threshold)
    weight = targets.weight
    forbidden = (ours.log_prob == -np.inf) & (weight > 0)
    trivial.log_prob[forbidden] = -np.inf  # so that both are scored on the same rows
    if forbidden.any():
        warn(
            f"In {counted(int(forbidden.sum()), 'row')} a hard rule forbids the observed target, "
            "or the likelihood cannot give it. The log-likelihood leaves those rows out; the "
            "other scores count them. Check the rule and the rows.",
            RuleWarning,
        )

    def scores(chosen: np.ndarray) -> Scores:
        return {
            "rows": int(chosen.sum()),
            **ours[chosen].averages(weight[chosen]),
            "rule_conflicts": int(forbidden[chosen].sum()),
            "baseline": trivial[chosen].averages(weight[chosen]),
        }

    result = scores(weight > 0) | dict(ours.settings)
    if groups is not None:
        members = {
            label: (groups[1] == code) & (weight > 0) for code, label in enumerate(groups[0])
        }
        result["groups"] = {label: scores(rows) for label, rows in members.items() if rows.any()}
    return Evaluation(result)
