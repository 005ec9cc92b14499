"""Figures for each scored row, and the scores that they average to."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn import metrics

from handrail.predictive.metrics import brier_score, expected_calibration_error, reliability_curve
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

    def averages(self, weight: Floats) -> Scores:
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
            "coverage": mean((self.lower <= y) & (y <= self.upper)),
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

    def averages(self, weight: Floats) -> Scores:
        proba, y, log_likelihood = self.proba, self.y.astype(int), self._mean_log_prob(weight)
        predicted, present = proba.argmax(axis=1), np.unique(y)
        weighted: dict[str, Any] = {"sample_weight": None if np.all(weight == 1) else weight}
        aucs = [
            metrics.roc_auc_score(y == k, proba[:, k], **weighted)
            for k in present
            if len(present) > 1
        ]
        average = "binary" if proba.shape[1] == 2 else "macro"
        f1 = metrics.f1_score(y, predicted, average=average, zero_division=0, **weighted)
        return {
            "log_likelihood": log_likelihood,
            "log_loss": None if log_likelihood is None else -log_likelihood,
            "accuracy": float(np.average(predicted == y, weights=weight)),
            "f1": float(f1),
            "auc": float(np.mean(aucs)) if aucs else None,
            "brier": brier_score(proba, y, **weighted),
            "ece": expected_calibration_error(proba, y, **weighted),
            "reliability": reliability_curve(proba, y, **weighted),
        }
