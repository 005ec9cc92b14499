"""R-hat and effective sample size. Draws are chains x draws x quantities."""

from __future__ import annotations

import numpy as np

from handrail.utils.arrays import Floats


def halves(draws: Floats) -> Floats:
    """Split each chain in two, so that a drift shows as disagreement."""
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, -half:]])


def _variances(draws: Floats) -> tuple[Floats, Floats]:
    count = draws.shape[1]
    within = draws.var(axis=1, ddof=1).mean(axis=0) + 1e-30
    return within, within * (count - 1) / count + draws.mean(axis=1).var(axis=0, ddof=1)


def r_hat(draws: Floats) -> Floats:
    """The rank-normalised, folded, split R-hat of each quantity (Vehtari et al., 2021)."""
    from arviz_stats.base import array_stats  # slow to import, and predicting never needs it

    if len(draws) == 1:  # it asks for two chains
        draws = halves(draws)
    with np.errstate(divide="ignore", invalid="ignore"):
        found = array_stats.rhat(draws.transpose(2, 0, 1), method="rank")
    return np.asarray(np.nan_to_num(found, nan=1.0, posinf=1e6))  # NaN: all the draws are equal


def effective_size(draws: Floats) -> Floats:
    """The effective sample size of each quantity, by Geyer's initial monotone sequence."""
    draws = halves(draws)
    chains, count, _ = draws.shape
    within, pooled = _variances(draws)
    spectrum = np.fft.rfft(draws - draws.mean(axis=1, keepdims=True), 2 * count, axis=1)
    covariance = np.fft.irfft(np.abs(spectrum) ** 2, axis=1)[:, :count].mean(axis=0) / count
    correlation = 1 - (within - covariance) / pooled
    correlation[0] = 1
    pairs = correlation[: count - 1 : 2] + correlation[1::2]
    time = -1 + 2 * np.maximum(np.minimum.accumulate(pairs, axis=0), 0).sum(axis=0)
    return np.asarray(chains * count / np.maximum(time, 1 / np.log10(chains * count)))
