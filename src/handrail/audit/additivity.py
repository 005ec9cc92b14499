"""Checking that a column interacts with no other, in the network's outputs before any link."""

from __future__ import annotations

import jax
import numpy as np

from handrail.fitted.model import FittedModel
from handrail.rules.kinds.additive import AdditiveRule
from handrail.utils.arrays import Floats

_DRAWS = 8
_FLOAT32_ROUNDING = 1e-4  # as a share of the outputs' size


def largest_interaction(model: FittedModel, rule: AdditiveRule, points: Floats) -> float:
    """Above 0 if two points' outputs add up to something else once they swap an additive cell."""
    first, second = np.split(points[: len(points) // 2 * 2], 2)
    columns = np.resize(sorted(rule.additive), len(first))
    is_swapped = columns[:, None] == np.arange(points.shape[1])
    rows = [first, second, np.where(is_swapped, second, first), np.where(is_swapped, first, second)]
    weights = np.asarray(model.posterior.weights)
    outputs = jax.vmap(model.posterior.model.outputs, (0, None))(
        weights[:: -(-len(weights) // _DRAWS)], model.encoder.inputs(np.vstack(rows))
    )
    a, b, c, d = parts = np.split(np.asarray(outputs, float), 4, axis=-1)
    return float(np.max(np.abs(a + b - c - d) - _FLOAT32_ROUNDING * (1 + np.abs(parts).max())))
