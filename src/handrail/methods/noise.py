"""Choosing a constant noise level on held-out rows, for the methods that seek modes.

At a mode the network has fitted part of the noise, so the training residuals understate it.
Learning the level there feeds on itself: less noise, a closer fit, less noise again.
"""

from __future__ import annotations

import dataclasses

import numpy as np
from scipy import optimize

from handrail.arrays import Floats
from handrail.likelihoods import Continuous
from handrail.likelihoods.continuous import LEAST_NOISE, NOISE_SHAPES
from handrail.methods.optimising import Schedule, ascend
from handrail.model import Data, Model
from handrail.posterior import Posterior
from handrail.running import Run

_FOLDS = 6
_ROUNDS = 4
_STEPS_A_ROUND = 500


def likeliest_noise(residuals: Floats, likelihood: Continuous) -> float:
    """The standard deviation under which the residuals are most probable."""
    least = LEAST_NOISE * float(likelihood.scale)
    most = max(3 * float(np.sqrt(np.mean(residuals**2))), 2 * least)
    noise = NOISE_SHAPES[likelihood.shape]

    def loss(log_std: float) -> float:
        return log_std - float(noise.log_density(residuals / np.exp(log_std)).mean())

    return float(np.exp(optimize.minimize_scalar(loss, bounds=np.log([least, most])).x))


def settle_noise(model: Model, data: Data, run: Run) -> Model:
    """Fix the noise where it matches the cross-validated error of modes fitted under it."""
    if not model.learns_one_noise_level or data.rows < _FOLDS:
        return model
    assert isinstance(model.likelihood, Continuous)
    groups = np.arange(data.rows) if run.groups is None else run.groups
    fold = run.rng.permutation(groups.max() + 1)[groups] % _FOLDS
    counts = [np.where(fold == k, 0, data.counts * _FOLDS / (_FOLDS - 1)) for k in range(_FOLDS)]
    trial = model.with_noise(0.5 * float(model.likelihood.scale))
    weights = np.stack([trial.initial(run.rng) for _ in counts])
    quiet = dataclasses.replace(run, refine=None)
    for _ in range(_ROUNDS):
        weights = ascend(
            trial, data, quiet, Schedule(_STEPS_A_ROUND), list(weights), counts=counts
        ).parameters
        means = Posterior(trial, weights).outputs(np.asarray(data.inputs)).draws[:, 0]
        residuals = np.asarray(data.targets, float) - means[fold, np.arange(data.rows)]
        trial = model.with_noise(likeliest_noise(residuals, model.likelihood))
    return trial
