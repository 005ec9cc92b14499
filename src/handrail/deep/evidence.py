"""Laplace's estimate of the evidence, and the prior and noise at which it peaks (MacKay, 1992)."""

from __future__ import annotations

import math

import numpy as np
from scipy import optimize

from handrail.arrays import Floats
from handrail.deep.outputs import Tally

_REACH = 25.0  # how far the search goes from its start, as a logarithm


def maximise_evidence(
    values: Floats, squared_norm: float, tally: Tally, precision: float | None, noise: float | None
) -> tuple[float, float, float]:
    """The prior precision, the noise and the log evidence. Those given as None are chosen.

    `values` are the curvature's eigenvalues for unit noise, and `squared_norm` is the weights'.
    """

    def loss(logs: Floats) -> tuple[float, Floats]:
        precision, variance = math.exp(logs[0]), math.exp(2 * logs[1])
        ratios = values / (variance * precision)
        determined = float(np.sum(ratios / (1 + ratios)))
        total = 0.5 * (precision * squared_norm + float(np.log1p(ratios).sum()))
        slope = 0.5 * (precision * squared_norm - determined)
        if tally.classes:
            return total + tally.loss, np.array([slope, 0])
        total += 0.5 * (tally.loss / variance + tally.rows * math.log(2 * math.pi * variance))
        return total, np.array([slope, tally.rows - determined - tally.loss / variance])

    noise = 1.0 if tally.classes else noise
    start = np.log([precision or 1.0, noise or tally.noise])
    reach = _REACH * np.array([precision is None, noise is None])
    # The loss is convex in the two logarithms, so there is one peak to find.
    bounds = optimize.Bounds(start - reach, start + reach)
    best = start
    if reach.any():
        best = optimize.minimize(loss, start, jac=True, bounds=bounds, tol=1e-12).x
    return precision or math.exp(best[0]), noise or math.exp(best[1]), -loss(best)[0]
