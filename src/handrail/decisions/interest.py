"""The one figure for each row that decisions speak of: a mean, a risk or a class's probability."""

from __future__ import annotations

import numpy as np

from handrail.fitted.model import FittedModel
from handrail.predictive.base import Predictive
from handrail.utils.arrays import Floats


def expected(model: FittedModel, predictive: Predictive) -> Floats:
    """(rows,): the prediction; or for classes, the probability of the class of interest."""
    values = predictive.expectation
    return values[:, model.positive] if values.ndim > 1 else values


def expected_draws(model: FittedModel, predictive: Predictive) -> Floats:
    """(draws, rows): `expected` under each posterior draw."""
    return np.atleast_3d(predictive.expectation_draws)[:, :, model.positive]


def central_interval(draws: Floats, estimate: Floats, level: float) -> tuple[Floats, Floats]:
    """Over the first axis, widened to hold the estimate. One draw says nothing of the doubt."""
    low, high = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
    if len(draws) == 1:
        return low * np.nan, high * np.nan
    return np.minimum(low, estimate), np.maximum(high, estimate)
