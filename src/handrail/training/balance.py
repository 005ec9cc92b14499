"""Making predicted amounts add up to the training total."""

from __future__ import annotations

import dataclasses

import numpy as np

from handrail.families import Amount
from handrail.methods.posterior import Posterior
from handrail.model import Data
from handrail.training.table import TrainingTable

_MAX_ROWS, _BLOCK_ROWS = 20_000, 1024


def balanced(posterior: Posterior, table: TrainingTable, data: Data) -> Posterior:
    """A log-normal's mean rests on a tail that few rows show, and can be off by a tenth or more.

    The total is left alone where a rule may have been meant to move it.
    """
    family, targets = posterior.model.family, table.targets
    if not isinstance(family, Amount) or not targets.values.any():
        return posterior
    for rule in table.rules.rules:
        if not rule.guarantee or rule.conflicts(table.rows, targets.values).any():
            return posterior
    rows = np.random.default_rng(0).permutation(data.rows)[:_MAX_ROWS]
    inputs, blocks = np.asarray(data.inputs), np.array_split(rows, -(-len(rows) // _BLOCK_ROWS))
    drawn = (posterior.draws_at(inputs[:, block]).parameters for block in blocks)
    predicted = np.concatenate([family.means(each, None).mean(axis=1) for each in drawn])
    factor = np.average(targets.values, weights=targets.weight) / np.average(
        predicted, weights=targets.weight[rows]
    )
    model = dataclasses.replace(posterior.model, family=family.with_mean_scaled(float(factor)))
    return dataclasses.replace(posterior, model=model)
