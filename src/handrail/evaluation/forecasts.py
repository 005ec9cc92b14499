"""What a model said of some rows and what happened, in few numbers a row.

Verdicts, intervals and the report's figures all work from this, so that rows that were predicted by
different fits can be judged together.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from handrail.calibration.weights import effective_weights
from handrail.errors import InputError
from handrail.evaluation.scales import NUMBER, RISK, Outcomes, Scale
from handrail.families.tasks import CLASSIFICATION, REGRESSION, SURVIVAL, Task
from handrail.fitted.model import FittedModel
from handrail.fitted.referral import referrals
from handrail.predictive.base import Predictive
from handrail.predictive.baselines import Baseline
from handrail.predictive.regression import CRPS_SAMPLES
from handrail.predictive.scores import RowScores
from handrail.tables.targets import Targets
from handrail.utils.arrays import Floats, Ints, weighted_quantile

LEVELS = (0.5, 0.8, 0.9)
CURVE_POINTS = np.linspace(0, 2, 17)  # as multiples of the horizon
Figures = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Forecasts:
    """Every array has rows along its first axis, and every row has a weight above 0.

    Attributes:
        figures: `doubt`, `loss`, `reason` for any referral, and what the task adds.
        names: What each column of `outcomes` is of, in words.
        clusters: Rows that share one are not independent.
    """

    task: Task
    scores: RowScores
    baseline: RowScores
    weight: Floats
    figures: Mapping[str, np.ndarray]
    names: tuple[str, ...]
    clusters: Ints | None = field(default=None)

    @classmethod
    def of(
        cls,
        task: Task,
        blocks: Iterable[tuple[Predictive, Targets, np.ndarray]],
        baseline: Baseline,
        names: tuple[str, ...],
        positive: int = 1,
    ) -> Forecasts:
        """Each block has its rows' reasons for referral."""
        parts = []
        for predictive, targets, reasons in blocks:
            figures = {"doubt": predictive.doubt, "loss": predictive.losses(targets)}
            figures |= {"reason": reasons, **_KINDS[task][1](predictive, targets)}
            ours, trivial = (
                each.row_scores(targets, LEVELS[-1]) for each in (predictive, baseline)
            )
            trivial.log_prob[ours.log_prob == -np.inf] = -np.inf  # both get the same rows
            scores = [each.about(positive, predictive.threshold) for each in (ours, trivial)]
            parts.append(cls(task, scores[0], scores[1], targets.weight, figures, names))
        return cls.joined(parts)

    @classmethod
    def joined(cls, parts: Sequence[Forecasts]) -> Forecasts:
        """One after another."""
        first, *later = parts
        return dataclasses.replace(
            first,
            scores=first.scores.joined([part.scores for part in later]),
            baseline=first.baseline.joined([part.baseline for part in later]),
            weight=np.concatenate([part.weight for part in parts]),
            figures={k: np.concatenate([part.figures[k] for part in parts]) for k in first.figures},
        )

    def __len__(self) -> int:
        return len(self.weight)

    def __getitem__(self, rows: np.ndarray) -> Forecasts:
        figures = {name: array[rows] for name, array in self.figures.items()}
        parts = self.scores[rows], self.baseline[rows], self.weight[rows], figures, self.names
        return Forecasts(self.task, *parts, None if self.clusters is None else self.clusters[rows])

    @cached_property
    def outcomes(self) -> tuple[Floats, Floats]:
        """What happened and what was expected, each rows x `names`."""
        return self.scores.outcomes(self.weight)

    def of_one(self, column: int) -> Outcomes:
        """The outcomes of one of `names`."""
        observed, expected = (each[:, column] for each in self.outcomes)
        variance = self.figures.get("variance", expected * (1 - expected))
        return Outcomes(observed, expected, variance, self.weight)

    @property
    def scale(self) -> Scale:
        """The scale of the outcomes."""
        return _KINDS[self.task][0]

    def interval(self, values: np.ndarray, scale: Scale = NUMBER) -> tuple[float, float]:
        """The 95% interval of `mean`."""
        return scale.interval(self.mean(values), self.standard_error(values), self.independent_rows)

    def mean(self, values: np.ndarray) -> float:
        """The weighted average."""
        return float(np.average(values, weights=self.weight))

    def standard_error(self, values: np.ndarray, variance: Floats | float = 0.0) -> float:
        """The standard error of `mean`, or any larger one that the rows' `variance` implies."""
        shares = self.weight / self.weight.sum()
        terms = shares * (values - self.mean(values))
        if self.clusters is not None:
            terms = np.bincount(np.unique(self.clusters, return_inverse=True)[1], terms)
        seen = terms @ terms * len(terms) / (len(terms) - 1) if len(terms) > 1 else np.inf
        return float(np.sqrt(max(seen, np.sum(shares**2 * variance))))

    @property
    def independent_rows(self) -> int:
        """The number of clusters, or else of rows; fewer, as far as their weights are uneven."""
        rows = len(self) if self.clusters is None else len(np.unique(self.clusters))
        return max(round(rows * effective_weights(self.weight).mean()), 1)

    def bands(self, count: int, column: int = 0) -> list[Ints]:
        """The rows in each of up to `count` equal bands of what was expected, the lowest first."""
        expected = self.outcomes[1][:, column]
        edges = weighted_quantile(expected, self.weight, np.arange(1, count) / count)
        band = np.searchsorted(edges, expected)
        return [np.flatnonzero(band == each) for each in np.unique(band)]


def _of_number(predictive: Any, targets: Targets) -> Figures:
    def below(values: Floats) -> Floats:
        return np.asarray(predictive.cdf(np.nextafter(values, -np.inf)))

    y, ends = targets.values, [predictive.interval(level) for level in LEVELS]
    return {
        "variance": predictive.outcome_variance,
        "inside": np.column_stack([(low <= y) & (y <= high) for low, high in ends]),
        # A count's interval has whole ends, so it holds more than its level.
        "stated": np.column_stack([predictive.cdf(high) - below(low) for low, high in ends]),
        "cdf": np.column_stack([below(y), predictive.cdf(y)]),
    }


def _of_time(predictive: Any, targets: Targets) -> Figures:
    horizon = targets.extras.get("horizon", [predictive.horizon])[0]
    times = np.minimum(horizon * CURVE_POINTS, predictive.follow_up)
    return {"curve": np.column_stack([predictive.risk(at) for at in times])}


_KINDS: dict[Task, tuple[Scale, Callable[[Any, Targets], Figures]]] = {
    REGRESSION: (NUMBER, _of_number),
    CLASSIFICATION: (RISK, lambda predictive, _: {"decided": predictive.encoded_prediction}),
    SURVIVAL: (RISK, _of_time),
}


def forecasts_of(
    model: FittedModel, rows: Floats, targets: Targets, groups: Ints | None = None
) -> Forecasts:
    """`groups` are the model's `calibration_groups`. Rows of no weight are left out."""
    if not len(kept := np.flatnonzero(targets.weight)):
        raise InputError("There are no rows to evaluate.")
    rows, targets, groups = rows[kept], targets[kept], None if groups is None else groups[kept]
    target = model.schema.target
    names = tuple(model.task.outcome_name(target, label) for label in model.plotted[1].values())
    blocks = (
        (predictive, targets[block], referrals(model, rows[block], predictive))
        for block, predictive in model.blocks(rows, groups, also_per_row=CRPS_SAMPLES)
    )
    return Forecasts.of(model.task, blocks, model.training.baseline, names, model.positive)
