"""Laplace's estimate of the evidence, and the prior and noise at which it peaks (MacKay, 1992)."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from handrail.utils.arrays import Floats

_MAX_LOG_RATIO = 75.0  # how far `maximise_evidence` looks


class Update(NamedTuple):
    """Where the evidence would peak if the count of well-determined weights stayed as it is.

    Attributes:
        prior_variance: In the units of `squared_norm`.
        residual_share: The share of the noise's variance that shows in the training residuals.
    """

    prior_variance: float
    residual_share: float


def mackay_update(
    ratios: Floats, squared_norm: float, rows: float, max_determined: float = math.inf
) -> Update:
    """`ratios` are the curvature's eigenvalues over the prior's precision."""
    determined = min(float(np.sum(ratios / (1 + ratios))), max_determined)
    return Update(squared_norm / max(determined, 1e-9), max(1 - determined / rows, 1e-12))


def log_occam_factor(ratios: Floats, scaled_norm: float) -> float:
    """The log evidence less the log likelihood. `scaled_norm` is in units of the prior."""
    return -0.5 * (scaled_norm + float(np.log1p(ratios).sum()))


def maximise_evidence(
    values: Floats,
    squared_norm: float,
    rows: int,
    rms_error: float,
    precision: float | None,
    noise: float | None,
) -> tuple[float, float]:
    """For fixed weights, the prior precision and noise that `mackay_update` leaves unchanged.

    Those given are kept. `values` are the curvature's eigenvalues for unit noise.
    """

    from scipy import optimize

    def updated(log_product: float) -> tuple[float, float]:
        update = mackay_update(values / math.exp(log_product), squared_norm, rows)
        return (
            precision or 1 / max(update.prior_variance, 1e-11),
            noise or rms_error / math.sqrt(update.residual_share),
        )

    def surplus(log_product: float) -> float:
        """The update depends only on precision x noise^2, and lowers that as it rises."""
        new_precision, new_noise = updated(log_product)
        return math.log(new_precision) + 2 * math.log(new_noise) - log_product

    low, high = 2 * math.log(noise or rms_error) + np.array([-_MAX_LOG_RATIO, _MAX_LOG_RATIO])
    if surplus(low) <= 0 or surplus(high) >= 0:
        return updated(low if surplus(low) <= 0 else high)
    return updated(optimize.brentq(surplus, low, high))
