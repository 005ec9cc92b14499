"""Choosing how sure a prediction must be, so that the error among those given stays low."""

from __future__ import annotations

import numpy as np

from handrail.utils.arrays import Bools, Floats, weighted_quantile

_SHARES = np.linspace(0.01, 1, 100)
_STARTS = (9, 24, 49)  # positions in _SHARES
# Rows that tie with the limit must be answered, though another processor rounds their risk up.
_TIE_MARGIN = 2e-6


def largest_safe_risk(
    risk: Floats, wrong: Bools, max_error: float, confidence: float, weight: Floats | None = None
) -> float:
    """The highest risk at which to still answer; -1 if none can be shown to be safe.

    Learn then Test (Angelopoulos, Bates, Candes, Jordan and Lei, 2021): thresholds are tried in
    rising order with an exact binomial test, until one fails. One early error would end a single
    sequence, so three start at different places and share the allowed chance of a mistake.
    """
    from scipy import stats

    if not len(risk):
        return -1.0
    order, weight = np.argsort(risk), np.ones(len(risk)) if weight is None else weight
    thresholds = weighted_quantile(risk, weight, _SHARES)
    last = np.searchsorted(risk[order], thresholds + 2 * _TIE_MARGIN, side="right") - 1
    answered = np.floor(np.cumsum(weight[order])[last] + 1e-9)
    errors = np.ceil(np.cumsum((weight * wrong)[order])[last] - 1e-9)
    passes = stats.binom.cdf(errors, answered, max_error) <= (1 - confidence) / len(_STARTS)
    best = -1.0
    for start in _STARTS:
        if run := int(np.argmin(np.append(passes[start:], False))):
            best = max(best, float(thresholds[start + run - 1]) + _TIE_MARGIN)
    return best
