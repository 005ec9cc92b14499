"""What `calibrate` learns from held-out rows, and how it changes a predictive distribution."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from handrail.arrays import Bools, Floats, Ints
from handrail.calibration.conformal import Conformal
from handrail.calibration.temperature import best_temperature
from handrail.predictive import ClassPredictive, RegressionPredictive
from handrail.rules.base import Predictive


@dataclass(frozen=True, eq=False)
class Calibration:
    """Conformal scores and risks come from the untempered model, which has not seen these rows.

    Attributes:
        temperature: Divides a classifier's logits; multiplies a regressor's noise.
        per_class: Whether `conformal`'s groups are the classes, rather than a column's values.
        risk_limit: The highest risk at which a row is answered, if `max_error` was given.
    """

    rows: int
    temperature: float
    conformal: Conformal
    per_class: bool = False
    max_error: float | None = None
    confidence: float | None = None
    risk_limit: float | None = None

    @property
    def group_column(self) -> str | None:
        """The column of `X` that intervals and sets depend on."""
        return None if self.per_class else self.conformal.groups.name or None

    def apply(self, predictive: Predictive, groups: Ints | None) -> Predictive:
        """Temper the distribution. Its intervals or sets become conformal if `groups` is given."""
        tempered = predictive._tempered(self.temperature)
        if groups is None:
            return tempered
        if isinstance(predictive, RegressionPredictive):
            assert isinstance(tempered, RegressionPredictive)

            def half_width(level: float) -> Floats:
                thresholds = self.conformal.thresholds(level, groups)
                return np.where(
                    np.isinf(thresholds),
                    np.inf,
                    np.nan_to_num(thresholds, posinf=0) * _spread(predictive),
                )

            tempered._half_width = half_width
        else:
            assert isinstance(tempered, ClassPredictive)
            codes = np.arange(len(predictive.classes))[None] if self.per_class else groups[:, None]
            tempered._in_set = lambda level: (
                1 - predictive.proba <= self.conformal.thresholds(level, codes)
            )
        return tempered


def _spread(predictive: RegressionPredictive) -> Floats:
    return np.maximum(predictive.std, 1e-300)


def log_prob(predictive: Predictive, y: Floats) -> Floats:
    """Of numbers, or of class codes."""
    return predictive.log_prob(
        predictive.classes[y.astype(int)] if isinstance(predictive, ClassPredictive) else y
    )


def scores(predictive: Predictive, y: Floats) -> Floats:
    """How badly each row was predicted: in predictive standard deviations, or as 1 - p(y)."""
    forbidden = log_prob(predictive, y) == -np.inf
    if isinstance(predictive, ClassPredictive):
        return np.where(forbidden, np.inf, 1 - predictive.proba[np.arange(len(y)), y.astype(int)])
    with np.errstate(over="ignore"):
        return np.where(forbidden, np.inf, np.abs(y - predictive.mean) / _spread(predictive))


def risk(predictive: ClassPredictive) -> Floats:
    """The model's own probability that its prediction is wrong."""
    return np.asarray(1 - predictive.proba.max(axis=1))


def fitted_temperature(blocks: Sequence[tuple[Predictive, Floats]]) -> float:
    """The temperature at which the targets that the rules allow are most probable."""
    possible: list[Bools] = [log_prob(predictive, y) > -np.inf for predictive, y in blocks]

    def log_likelihood(temperature: float) -> float:
        each = (
            log_prob(p._tempered(temperature), y)[kept].sum()
            for (p, y), kept in zip(blocks, possible, strict=True)
        )
        # One row's worth of pull toward 1, or a few rows that are all right would drive it to 0.
        return float(sum(each)) - np.log(temperature) ** 2

    return best_temperature(log_likelihood)
