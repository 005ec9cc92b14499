"""Figures for each scored row, and the scores that they average to."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import special

from handrail.predictive import risk_scores
from handrail.predictive.metrics import brier_score, expected_calibration_error, reliability_curve
from handrail.tables.outcome import Threshold, decided
from handrail.utils.arrays import Floats

Scores = dict[str, Any]


@dataclass(frozen=True, eq=False)
class RowScores(ABC):
    """Rows run along the first axis of every array. `y` holds numbers or class codes."""

    y: Floats
    log_prob: Floats

    @property
    def _arrays(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def __getitem__(self, rows: np.ndarray) -> Self:
        return dataclasses.replace(self, **{k: array[rows] for k, array in self._arrays.items()})

    def joined(self, later: Sequence[RowScores]) -> Self:
        """These rows, followed by those of other blocks."""
        arrays = {
            name: np.concatenate([array, *(getattr(part, name) for part in later)])
            for name, array in self._arrays.items()
        }
        return dataclasses.replace(self, **arrays)

    @property
    def settings(self) -> Scores:
        """What the scores depend on, beside the rows."""
        return {}

    @abstractmethod
    def averages(self, weight: Floats) -> Scores:
        """The scores. One that these rows cannot give is None."""

    @property
    def is_observed(self) -> bool:
        """Whether the rows were followed for long enough to give `outcomes`."""
        return True

    def about(self, positive: int, threshold: Threshold | None) -> Self:
        """A copy that is scored for this class of interest, and decides by this threshold."""
        return self

    @abstractmethod
    def outcomes(self, weight: Floats) -> tuple[Floats, Floats]:
        """What happened and what was expected, each rows x (1 or classes)."""

    @property
    def losses(self) -> tuple[str, Floats]:
        """The name and the rows' values of a proper score, for which lower is better."""
        return "log loss", np.where(self.log_prob > -np.inf, -self.log_prob, 0)

    @property
    def point_losses(self) -> tuple[str, Floats]:
        """A loss that any model of this kind of target can be given: its name, and each row's."""
        return self.losses

    def _mean_log_prob(self, weight: Floats) -> float | None:
        kept = self.log_prob > -np.inf
        return float(np.average(self.log_prob[kept], weights=weight[kept])) if kept.any() else None


@dataclass(frozen=True, eq=False)
class RegressionScores(RowScores):
    """`lower` and `upper` bound an interval of probability `level`.

    `power` is that of the Tweedie deviance, for a count or an amount.
    """

    mean: Floats
    crps: Floats
    lower: Floats
    upper: Floats
    level: float
    power: float | None = None

    @property
    def settings(self) -> Scores:
        return {"level": self.level}

    def outcomes(self, weight: Floats) -> tuple[Floats, Floats]:
        return self.y[:, None], self.mean[:, None]

    @property
    def losses(self) -> tuple[str, Floats]:
        return "CRPS", self.crps

    @property
    def point_losses(self) -> tuple[str, Floats]:
        y, mean = self.y, np.maximum(self.mean, 1e-100)
        if self.power is None or y.min() < 0:
            return "squared error", (self.mean - y) ** 2
        if self.power == 1:
            return "deviance", 2 * special.kl_div(y, mean)
        return "deviance", 4 * (np.sqrt(y) - np.sqrt(mean)) ** 2 / np.sqrt(mean)  # at power 1.5

    def averages(self, weight: Floats) -> Scores:
        from sklearn import metrics

        def mean(values: np.ndarray) -> float:
            return float(np.average(values, weights=weight))

        y, errors = self.y, self.mean - self.y
        width, variance = mean(self.upper - self.lower), mean((y - mean(y)) ** 2)
        scores = {
            "log_likelihood": self._mean_log_prob(weight),
            "rmse": mean(errors**2) ** 0.5,
            "mae": mean(np.abs(errors)),
            "r2": 1 - mean(errors**2) / variance if np.ptp(y) and variance else None,
            "crps": mean(self.crps),
            "coverage": None if np.isnan(width) else mean((self.lower <= y) & (y <= self.upper)),
            "interval_width": width if np.isfinite(width) else None,
        }
        if self.power is None:
            return scores
        deviance = None
        if y.min() >= 0 and np.all((self.mean > 0) | (y == 0)):
            means = np.maximum(self.mean, 1e-100)
            deviance = metrics.mean_tweedie_deviance(
                y, means, sample_weight=weight, power=self.power
            )
        ratio = mean(y) / mean(self.mean) if mean(self.mean) else None
        return scores | {"deviance": deviance, "observed_over_expected": ratio}


@dataclass(frozen=True, eq=False)
class ClassScores(RowScores):
    """`proba` is rows x classes."""

    proba: Floats
    positive: int = 1
    threshold: Threshold | None = None

    def about(self, positive: int, threshold: Threshold | None) -> Self:
        return dataclasses.replace(self, positive=positive, threshold=threshold)

    def outcomes(self, weight: Floats) -> tuple[Floats, Floats]:
        observed = 1.0 * (self.y[:, None] == np.arange(self.proba.shape[1]))
        shown = [self.positive] if self.proba.shape[1] == 2 else slice(None)
        return observed[:, shown], self.proba[:, shown]

    @property
    def losses(self) -> tuple[str, Floats]:
        observed, expected = self.outcomes(self.y)
        return "Brier score", ((observed - expected) ** 2).sum(axis=1)

    def _of_one_risk(self, auc: float | None, weight: Floats) -> Scores:
        y, risk = (each[:, 0] for each in self.outcomes(weight))
        return {
            "gini": None if auc is None else 2 * auc - 1,
            "ks": risk_scores.kolmogorov_smirnov(y, risk, weight),
            "observed_over_expected": float(weight @ y / (weight @ risk)) if risk.any() else None,
            "calibration_intercept": risk_scores.calibration_intercept(y, risk, weight),
            "calibration_slope": risk_scores.calibration_slope(y, risk, weight),
        }

    def averages(self, weight: Floats) -> Scores:
        from sklearn import metrics

        proba, y, log_likelihood = self.proba, self.y.astype(int), self._mean_log_prob(weight)
        predicted, present = decided(proba, self.threshold), np.unique(y)
        weighted: dict[str, Any] = {"sample_weight": None if np.all(weight == 1) else weight}
        aucs = [
            metrics.roc_auc_score(y == k, proba[:, k], **weighted)
            for k in present
            if len(present) > 1
        ]
        is_binary, auc = proba.shape[1] == 2, float(np.mean(aucs)) if aucs else None
        labels = [self.positive] if is_binary else None
        f1 = metrics.f1_score(
            y, predicted, labels=labels, average="macro", zero_division=0, **weighted
        )
        return {
            "log_likelihood": log_likelihood,
            "log_loss": None if log_likelihood is None else -log_likelihood,
            "accuracy": float(np.average(predicted == y, weights=weight)),
            "f1": float(f1),
            "auc": auc,
            "brier": brier_score(proba, y, **weighted),
            "ece": expected_calibration_error(proba, y, **weighted),
            **(self._of_one_risk(auc, weight) if is_binary else {}),
            "reliability": reliability_curve(proba, y, **weighted),
        }


def common_losses(*scores: RowScores) -> tuple[str, list[Floats]]:
    """The name of a loss that is fair to all of some models, and each one's for each row.

    A deviance has no value for a mean of 0 or less, which another kind of model may predict.
    """
    numbers = [each for each in scores if isinstance(each, RegressionScores)]
    if any(np.any((each.mean <= 0) & (each.y > 0)) for each in numbers):
        scores = tuple(dataclasses.replace(each, power=None) for each in numbers)
    return scores[0].point_losses[0], [each.point_losses[1] for each in scores]
