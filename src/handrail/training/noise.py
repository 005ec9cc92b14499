"""Choosing a constant noise level on held-out rows, for the methods that seek modes.

At a mode the network has fitted part of the noise, so the training residuals understate it.
Learning the level there feeds on itself: less noise, a closer fit, less noise again.
"""

from __future__ import annotations

import numpy as np

from handrail.methods.base import Problem
from handrail.methods.optimiser import Schedule, ascend
from handrail.methods.posterior import Posterior
from handrail.methods.runtime import Run
from handrail.model import Data, Model
from handrail.utils.arrays import Ints

_FOLDS = 6
_ROUNDS = 4
_STEPS_A_ROUND = 500


def cross_validate_noise(model: Model, data: Data, groups: Ints | None, run: Run) -> Model:
    """Fix the noise where it matches the cross-validated error of modes fitted under it."""
    if (family := model.free_noise) is None or data.rows < _FOLDS:
        return model
    groups = np.arange(data.rows) if groups is None else groups
    fold = run.rng.permutation(groups.max() + 1)[groups] % _FOLDS
    sample_weights = [
        np.where(fold == k, 0, data.sample_weight * _FOLDS / (_FOLDS - 1)) for k in range(_FOLDS)
    ]
    trial = model.with_family(family.with_noise(0.5 * float(family.scale)))
    weights = np.stack([trial.initial(run.rng) for _ in range(_FOLDS)])
    for _ in range(_ROUNDS):
        weights = ascend(
            Problem(trial, data),
            run,
            Schedule(_STEPS_A_ROUND),
            list(weights),
            sample_weights=sample_weights,
        ).parameters
        means = Posterior(trial, weights).draws_at(np.asarray(data.inputs)).parameters[:, 0]
        residuals = np.asarray(data.targets[0], float) - means[fold, np.arange(data.rows)]
        trial = model.with_family(family.with_noise(family.likeliest_noise(residuals)))
    return trial
