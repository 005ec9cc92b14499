"""How many rows a weighted table counts for."""

from __future__ import annotations

import dataclasses

import numpy as np
import pandas as pd

from handrail.tables.targets import Targets
from handrail.utils.arrays import Floats

_MAX_REPEATS = 10  # on average, of a row that is plainly not a line of a tally


def effective_weights(weight: Floats) -> Floats:
    """Scaled to sum to Kish's effective number of rows, which is their number if all are equal."""
    relative = weight / weight.max()
    return relative * relative.sum() / (relative**2).sum()


def with_effective_weights(rows: Floats, targets: Targets) -> Targets:
    """Weights that cannot be counts of identical rows, cut to their effective number of rows.

    Shares, which add up to less than two rows, are raised to it.
    """
    weight = targets.sample_weight
    if weight is None or not weight.any() or _are_counts(rows, targets):
        return targets
    effective = effective_weights(weight)
    if 2 <= weight.sum() <= effective.sum():
        return targets
    return dataclasses.replace(targets, sample_weight=effective)


def _are_counts(rows: Floats, targets: Targets) -> bool:
    """Whole numbers that are small; or a tally, with a line for each outcome of the same inputs."""
    kept = targets.weight > 0
    weight = targets.weight[kept]
    if not np.array_equal(weight, np.round(weight)):
        return False
    if weight.mean() <= _MAX_REPEATS:
        return True
    inputs = pd.DataFrame(rows[kept])
    lines = inputs.assign(
        target=targets.values[kept], event=targets.extras.get("event", kept)[kept]
    )
    patterns, distinct = (~inputs.duplicated()).sum(), (~lines.duplicated()).sum()
    return bool(distinct >= 0.5 * len(weight) and patterns <= 0.75 * distinct)
