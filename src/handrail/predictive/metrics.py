"""Scores of plain probabilities and samples."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from handrail.errors import InputError, require_count
from handrail.tables.weights import read_weights
from handrail.utils.arrays import Floats, Ints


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


def confidence_bins(confidence: Floats, bins: int = 10) -> Ints:
    """Which of some equal parts of [0, 1] each probability lies in."""
    return np.minimum((confidence * bins).astype(int), bins - 1)


def reliability_curve(
    proba: ArrayLike, y: ArrayLike, bins: int = 10, sample_weight: ArrayLike | None = None
) -> dict[str, list[float]]:
    """For each occupied bin of the predicted class's probability: its mean, accuracy and rows.

    `proba` is rows x classes, and `y` holds each row's class as a column of `proba`.
    """
    require_count("bins", bins)
    proba, y = checked_classes(proba, y)
    confidence, right = proba.max(axis=1), proba.argmax(axis=1) == y
    which = confidence_bins(confidence, bins)
    weight = read_weights(sample_weight, len(y))
    rows = np.bincount(which, weight)
    if weight is not None:
        confidence, right = weight * confidence, weight * right
    used = rows > 0
    return {
        "confidence": (np.bincount(which, confidence)[used] / rows[used]).tolist(),
        "accuracy": (np.bincount(which, right)[used] / rows[used]).tolist(),
        "rows": rows[used].tolist(),
    }


def expected_calibration_error(
    proba: ArrayLike, y: ArrayLike, bins: int = 10, sample_weight: ArrayLike | None = None
) -> float:
    """The row-weighted mean gap between confidence and accuracy in `reliability_curve`."""
    curve = reliability_curve(proba, y, bins, sample_weight)
    return float(
        np.average(
            np.abs(np.subtract(curve["confidence"], curve["accuracy"])), weights=curve["rows"]
        )
    )


def brier_score(proba: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """The squared error of the probabilities: of one for two classes, summed for more."""
    proba, y = checked_classes(proba, y)
    errors = proba - np.eye(proba.shape[1])[y]
    mean = np.average((errors**2).sum(axis=1), weights=read_weights(sample_weight, len(y)))
    return float(mean / (2 if proba.shape[1] == 2 else 1))


def share_interval(share: float, rows: float) -> tuple[float, float]:
    """Wilson's 95% interval."""
    from scipy import stats

    pull = stats.norm.ppf(0.975) ** 2 / rows
    centre, half = share + pull / 2, np.sqrt(pull * max(share * (1 - share), 0) + pull**2 / 4)
    return float(max(centre - half, 0) / (1 + pull)), float(min((centre + half) / (1 + pull), 1))
