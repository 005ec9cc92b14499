"""Choosing a constant noise level, or shape, on held-out rows, for the methods that seek modes.

At a mode the network has fitted part of the noise, so the training residuals understate it.
Learning the level there feeds on itself: less noise, a closer fit, less noise again.
"""

from __future__ import annotations

import numpy as np

from handrail.families import NumberFamily
from handrail.families.shaped import Shaped
from handrail.methods.base import Problem
from handrail.methods.optimiser import Schedule, ascend
from handrail.methods.runtime import Run
from handrail.model import Data, Model
from handrail.utils.arrays import Floats, Ints
from handrail.utils.jit import compiled, in_blocks

_FOLDS = 6
_BLOCK = 256
_ROUNDS = 4
_STEPS_A_ROUND = 500


_outputs = compiled(Model.outputs)


def cross_validate_noise(model: Model, data: Data, groups: Ints | None, run: Run) -> Model:
    """Fix the noise where it matches the cross-validated error of modes fitted under it."""
    if (family := model.free_noise) is None or data.rows < _FOLDS:
        return model
    return _settled(model, family.with_noise(0.5 * float(family.scale)), data, groups, run)


def cross_validate_shape(model: Model, data: Data, groups: Ints | None, run: Run) -> Model:
    """Cross-validate all that the rows share of a count, an amount or a mixture."""
    family = model.family
    if not isinstance(family, Shaped) or family.noise != "constant" or data.rows < _FOLDS:
        return model
    offsets = data.inputs[model.network.inputs :]
    uninformed = np.vstack([np.zeros((family.outputs, data.rows)), offsets])
    first = family.with_likeliest_shape(uninformed, data.targets, data.sample_weight)
    return _settled(model, first, data, groups, run)


def _settled(model: Model, first: NumberFamily, data: Data, groups: Ints | None, run: Run) -> Model:
    """In turn, fit modes without each fold, and choose the shape by their held-out outputs."""
    family, model = model.family, model.with_family(first)
    assert isinstance(family, NumberFamily)
    groups = np.arange(data.rows) if groups is None else groups
    fold = run.rng.permutation(groups.max() + 1)[groups] % _FOLDS
    sample_weights = [
        np.where(fold == k, 0, data.sample_weight * _FOLDS / (_FOLDS - 1)) for k in range(_FOLDS)
    ]
    weights = np.stack([model.initial(run.rng) for _ in range(_FOLDS)])
    for _ in range(_ROUNDS):
        problem, schedule = Problem(model, data), Schedule(_STEPS_A_ROUND)
        weights = ascend(
            problem, run, schedule, list(weights), sample_weights=sample_weights
        ).parameters
        each = [_outputs_at(model.without_rules, mode, data) for mode in weights]
        likeliest = family.with_likeliest_shape(
            np.choose(fold, each), data.targets, data.sample_weight
        )
        model = model.with_family(likeliest)
    return model


def _outputs_at(model: Model, weights: Floats, data: Data) -> Floats:
    return in_blocks(lambda block: _outputs(model, weights, block), np.asarray(data.inputs), _BLOCK)
