"""Keeping the mean of a count or an amount, which rests on a tail that few rows show, sound."""

from __future__ import annotations

import dataclasses

import numpy as np

from handrail.families.log_link import LogLink
from handrail.fitted.plan import Choice
from handrail.methods.posterior import Posterior
from handrail.model import Data
from handrail.training.table import TrainingTable

_MAX_ROWS, _BLOCK_ROWS = 20_000, 1024
_MAX_MEAN = 3.0  # at a training row, in multiples of the largest target


def with_sound_means(
    posterior: Posterior, table: TrainingTable, data: Data
) -> tuple[Posterior, list[Choice]]:
    """The posterior without wild draws, and with means that add up to the training total.

    A wide enough spread excuses any mean. Rejecting such draws is the same as a prior that holds no
    function whose mean at a training row lies far above every target.
    """
    family, targets, choices = posterior.model.family, table.targets, []
    if not isinstance(family, LogLink) or not targets.values.any():
        return posterior, []
    rows = np.random.default_rng(0).permutation(data.rows)[:_MAX_ROWS]
    inputs, blocks = np.asarray(data.inputs), np.array_split(rows, -(-len(rows) // _BLOCK_ROWS))
    drawn = (posterior.draws_at(inputs[:, block]).parameters for block in blocks)
    means = np.concatenate([family.means(each, None) for each in drawn])
    sound = np.flatnonzero(means.max(axis=0) <= _MAX_MEAN * targets.values.max())
    if 0 < len(sound) < (count := len(posterior.weights)):
        nearest = sound[np.abs(np.arange(count)[:, None] - sound).argmin(axis=1)]
        posterior = dataclasses.replace(posterior, weights=posterior.weights[nearest])
        means = means[:, nearest]
        reason = f"each gave a training row a mean over {_MAX_MEAN:g} times the largest target"
        choices.append(Choice("family", f"{count - len(sound)} of {count} draws replaced", reason))
    if not table.has_rules_that_move_totals:
        factor = np.average(targets.values, weights=targets.weight) / np.average(
            means.mean(axis=1), weights=targets.weight[rows]
        )
        model = dataclasses.replace(posterior.model, family=family.with_mean_scaled(float(factor)))
        posterior = dataclasses.replace(posterior, model=model)
        reason = "so that predictions add up to the training total"
        choices.append(Choice("family", f"means multiplied by {factor:.3f}", reason))
    return posterior, choices
