"""Scores of predictive distributions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats
from sklearn import metrics

from handrail.arrays import Floats, Ints
from handrail.errors import InputError, require_count
from handrail.predictive import ClassPredictive, RegressionPredictive

Scores = dict[str, Any]
PerRow = dict[str, np.ndarray]

_CRPS_SAMPLES = 400


@dataclass(frozen=True)
class Baseline:
    """The answer that ignores X: the training target's mean and spread, or its class shares."""

    mean: float = 0.0
    std: float = 1.0
    shares: tuple[float, ...] = ()

    @classmethod
    def of(cls, y: Floats, classes: int) -> Baseline:
        """Summarise a training target."""
        if classes:
            counts = np.bincount(y.astype(int), minlength=classes) + 0.5
            return cls(shares=tuple((counts / counts.sum()).tolist()))
        return cls(float(y.mean()), float(y.std()) or 1.0)

    def per_row(self, y: Floats, level: float) -> PerRow:
        """Its own figures for each row."""
        if self.shares:
            proba = np.tile(self.shares, (len(y), 1))
            return {"y": y, "proba": proba, "log_prob": np.log(proba[0, y.astype(int)])}
        normal, z = stats.norm(self.mean, self.std), (y - self.mean) / self.std
        lower, upper = (np.full(len(y), end) for end in normal.interval(level))
        crps = self.std * (
            z * special.erf(z / np.sqrt(2)) + 2 * stats.norm.pdf(z) - 1 / np.sqrt(np.pi)
        )
        mean = np.full(len(y), self.mean)
        return {
            "y": y,
            "mean": mean,
            "log_prob": normal.logpdf(y),
            "crps": crps,
            "lower": lower,
            "upper": upper,
        }


def per_row(predictive: RegressionPredictive | ClassPredictive, y: Floats, level: float) -> PerRow:
    """The figures from which scores are averaged. `y` holds numbers or class codes."""
    if isinstance(predictive, ClassPredictive):
        return {
            "y": y,
            "proba": predictive.proba,
            "log_prob": predictive.log_prob(predictive.classes[y.astype(int)]),
        }
    lower, upper = predictive.interval(level)
    crps = sample_crps(predictive.sample(_CRPS_SAMPLES, random_state=0), y)
    return {
        "y": y,
        "mean": predictive.mean,
        "log_prob": predictive.log_prob(y),
        "crps": crps,
        "lower": lower,
        "upper": upper,
    }


def sample_crps(samples: Floats, y: Floats) -> Floats:
    """E|Y - y| - E|Y - Y'| / 2 for each row, without bias, from samples x rows."""
    count = len(samples)
    errors = np.sort(samples - y, axis=0)
    ranks = 2 * np.arange(count) - count + 1
    return np.asarray(np.abs(errors).mean(axis=0) - ranks @ errors / (count * (count - 1)))


def checked_classes(proba: ArrayLike, y: ArrayLike) -> tuple[Floats, Ints]:
    """Probabilities as rows x classes, and each row's class as one of their columns."""
    proba, codes = np.asarray(proba, float), np.asarray(y)
    proba = np.column_stack([1 - proba, proba]) if proba.ndim == 1 else proba
    if (
        proba.ndim != 2
        or not len(proba)
        or proba.min() < 0
        or not np.allclose(proba.sum(axis=1), 1, atol=1e-3)
    ):
        raise InputError(
            "Each row's probabilities must sum to 1. For logits, call apply_temperature(logits, 1)."
        )
    if codes.shape != proba.shape[:1] or not np.isin(codes, np.arange(proba.shape[1])).all():
        raise InputError(
            f"y must hold one class a row, as a position from 0 to {proba.shape[1] - 1}."
        )
    return proba, codes.astype(int)


def reliability_curve(proba: ArrayLike, y: ArrayLike, bins: int = 10) -> dict[str, list[float]]:
    """For each occupied bin of the predicted class's probability: its mean, accuracy and rows.

    `proba` is rows x classes, and `y` holds each row's class as a column of `proba`.
    """
    require_count("bins", bins)
    proba, y = checked_classes(proba, y)
    confidence, right = proba.max(axis=1), proba.argmax(axis=1) == y
    which = np.minimum((confidence * bins).astype(int), bins - 1)
    rows = np.bincount(which)
    used = rows > 0
    return {
        "confidence": (np.bincount(which, confidence)[used] / rows[used]).tolist(),
        "accuracy": (np.bincount(which, right)[used] / rows[used]).tolist(),
        "rows": rows[used].tolist(),
    }


def expected_calibration_error(proba: ArrayLike, y: ArrayLike, bins: int = 10) -> float:
    """The row-weighted mean gap between confidence and accuracy in `reliability_curve`."""
    curve = reliability_curve(proba, y, bins)
    return float(
        np.average(
            np.abs(np.subtract(curve["confidence"], curve["accuracy"])), weights=curve["rows"]
        )
    )


def brier_score(proba: ArrayLike, y: ArrayLike) -> float:
    """The squared error of the probabilities: of one for two classes, summed for more."""
    proba, y = checked_classes(proba, y)
    errors = proba - np.eye(proba.shape[1])[y]
    return float((errors**2).sum(axis=1).mean() / (2 if proba.shape[1] == 2 else 1))


def summarise(figures: PerRow) -> Scores:
    """Average per-row figures. A score that these rows cannot give is None."""
    y, possible = figures["y"], figures["log_prob"] > -np.inf
    log_likelihood = float(figures["log_prob"][possible].mean()) if possible.any() else None
    if "proba" in figures:
        log_loss = None if log_likelihood is None else -log_likelihood
        return {
            "log_likelihood": log_likelihood,
            "log_loss": log_loss,
            **_class_scores(figures["proba"], y.astype(int)),
        }
    errors = figures["mean"] - y
    width = float(np.mean(figures["upper"] - figures["lower"]))
    return {
        "log_likelihood": log_likelihood,
        "rmse": float(np.sqrt(np.mean(errors**2))),
        "mae": float(np.abs(errors).mean()),
        "r2": float(1 - np.mean(errors**2) / y.var()) if y.var() > 0 else None,
        "crps": float(figures["crps"].mean()),
        "coverage": float(np.mean((figures["lower"] <= y) & (y <= figures["upper"]))),
        "interval_width": width if np.isfinite(width) else None,
    }


def _class_scores(proba: Floats, y: Ints) -> Scores:
    predicted, present = proba.argmax(axis=1), np.unique(y)
    each_auc = (
        [metrics.roc_auc_score(y == k, proba[:, k]) for k in present] if len(present) > 1 else []
    )
    average = "binary" if proba.shape[1] == 2 else "macro"
    return {
        "accuracy": float(np.mean(predicted == y)),
        "f1": float(metrics.f1_score(y, predicted, average=average, zero_division=0)),
        "auc": float(np.mean(each_auc)) if each_auc else None,
        "brier": brier_score(proba, y),
        "ece": expected_calibration_error(proba, y),
        "reliability": reliability_curve(proba, y),
    }
