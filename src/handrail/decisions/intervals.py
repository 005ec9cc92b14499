"""Intervals for the doubt between draws."""

from __future__ import annotations

import numpy as np

from handrail.utils.arrays import Floats


def central_interval(draws: Floats, estimate: Floats, level: float) -> tuple[Floats, Floats]:
    """Over the first axis, widened to hold the estimate. One draw says nothing of the doubt."""
    low, high = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
    if len(draws) == 1:
        return low * np.nan, high * np.nan
    return np.minimum(low, estimate), np.maximum(high, estimate)
