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
    def averages(self) -> Scores:
        """The scores. One that these rows cannot give is None."""

    def _mean_log_prob(self) -> float | None:
        possible = self.log_prob > -np.inf
        return float(self.log_prob[possible].mean()) if possible.any() else None


@dataclass(frozen=True, eq=False)
class RegressionScores(RowScores):
    """`lower` and `upper` bound an interval of probability `level`."""

    mean: Floats
    crps: Floats
    lower: Floats
    upper: Floats
    level: float

    @property
    def settings(self) -> Scores:
        return {"level": self.level}

    def averages(self) -> Scores:
        y, errors = self.y, self.mean - self.y
        width = float(np.mean(self.upper - self.lower))
        return {
            "log_likelihood": self._mean_log_prob(),
            "rmse": float(np.sqrt(np.mean(errors**2))),
            "mae": float(np.abs(errors).mean()),
            "r2": float(1 - np.mean(errors**2) / y.var()) if y.var() > 0 else None,
            "crps": float(self.crps.mean()),
            "coverage": float(np.mean((self.lower <= y) & (y <= self.upper))),
            "interval_width": width if np.isfinite(width) else None,
        }


@dataclass(frozen=True, eq=False)
class ClassScores(RowScores):
    """`proba` is rows x classes."""

    proba: Floats

    def averages(self) -> Scores:
        proba, y, log_likelihood = self.proba, self.y.astype(int), self._mean_log_prob()
        predicted, present = proba.argmax(axis=1), np.unique(y)
        aucs = [metrics.roc_auc_score(y == k, proba[:, k]) for k in present if len(present) > 1]
        average = "binary" if proba.shape[1] == 2 else "macro"
        return {
            "log_likelihood": log_likelihood,
            "log_loss": None if log_likelihood is None else -log_likelihood,
            "accuracy": float(np.mean(predicted == y)),
            "f1": float(metrics.f1_score(y, predicted, average=average, zero_division=0)),
            "auc": float(np.mean(aucs)) if aucs else None,
            "brier": brier_score(proba, y),
            "ece": expected_calibration_error(proba, y),
            "reliability": reliability_curve(proba, y),
        }
