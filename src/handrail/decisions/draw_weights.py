"""Weights for the draws, under which sums over many rows have the right doubt.

A sampler without a Metropolis test overshoots most where the posterior is narrowest, and that is
in the average prediction. One row's interval hardly notices, but a total's is too wide by half.
The training rows fix their own average at least as well as their mean does, whose variance is
known. So the draws are importance weighted to that variance, if theirs is greater.
"""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from handrail.families.tasks import CLASSIFICATION, SURVIVAL
from handrail.fitted.model import FittedModel
from handrail.utils.arrays import Floats, Ints

_MAX_ROWS = 4096
_MIN_EFFECTIVE_DRAWS = 50  # fewer would lose the doubt about everything else
_SAMPLES = 2000  # at level 0.9, the chance past each end is then right to about 0.005


def with_draw_weights(model: FittedModel, rows: Floats, weight: Floats) -> FittedModel:
    """A copy of the model with the weights that its training rows call for, if any.

    Censoring leaves a risk less certain than a mean, so survival is left as it is.
    """
    count = len(model.posterior.weights)
    # Narrowing a normal's variance by a factor f leaves count x sqrt(2 / f) effective draws.
    most = 2 * (count / _MIN_EFFECTIVE_DRAWS) ** 2
    some = np.random.default_rng(0).permutation(len(rows))[:_MAX_ROWS]
    some = some[model.answerable(rows[some])]
    if model.task is SURVIVAL or most <= 1 or not weight[some].any():
        return model
    share, averages, noise, scatter = weight[some] / weight[some].sum(), np.zeros(count), 0.0, 0.0
    for block, predictive in model.blocks(rows[some]):
        draws = model.expected_draws(predictive)
        averages += draws @ share[block]
        noise += _noise_variance(model, predictive, draws) @ share[block]
        scatter += draws.var(axis=0) @ share[block] ** 2
    counted = weight.sum() * (model.training.likelihood_power or 1)
    # Rows that stand for the rest add an error of their own.
    allowed = noise / counted + scatter * (1 - len(some) / len(rows))
    if not 0 < allowed < (variance := averages.var()) < np.inf:
        return model
    logs = -(min(variance / allowed, most) - 1) * (averages - averages.mean()) ** 2 / (2 * variance)
    training = dataclasses.replace(model.training, draw_weight=np.exp(logs - logs.max()))
    return dataclasses.replace(model, training=training)


def _noise_variance(model: FittedModel, predictive: Any, draws: Floats) -> Floats:
    if model.task is CLASSIFICATION:
        return np.asarray((draws * (1 - draws)).mean(axis=0))
    return np.asarray(predictive.aleatoric_std**2)


def resampled_draws(model: FittedModel) -> Ints:
    """Positions of draws, each as often as its weight says (systematic resampling)."""
    count, weight = len(model.posterior.weights), model.training.draw_weight
    ends = np.cumsum(np.ones(count) if weight is None else weight)
    return np.searchsorted(ends, (np.arange(_SAMPLES) + 0.5) / _SAMPLES * ends[-1])
