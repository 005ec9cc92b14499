"""How predicted risks of one event compare with what happened (Van Calster et al., 2019)."""

from __future__ import annotations

import numpy as np
from scipy import special

from handrail.utils.arrays import Floats

_MIN_RISK = 1e-6
NEWTON_STEPS = 60


def log_odds_of(risk: Floats) -> Floats:
    """Finite even where a rule has made the risk 0 or 1."""
    return np.asarray(special.logit(np.clip(risk, _MIN_RISK, 1 - _MIN_RISK)))


def log_hazard_of(risk: Floats) -> Floats:
    """The log of the cumulative hazard that gives each risk."""
    return np.log(-np.log1p(-np.clip(risk, _MIN_RISK, 1 - _MIN_RISK)))


def logistic_fit(design: Floats, offset: Floats, y: Floats, weight: Floats) -> Floats | None:
    """The coefficients of a logistic regression; None if the rows do not decide them."""
    found = np.zeros(design.shape[1])
    for _ in range(NEWTON_STEPS):
        risk = special.expit(offset + design @ found)
        information = design.T * (weight * risk * (1 - risk)) @ design
        if np.linalg.eigvalsh(information)[0] < 1e-7:
            return None
        step = np.linalg.solve(information, design.T @ (weight * (y - risk)))
        found = found + step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-9:
            return found
    return None


def calibration_intercept(y: Floats, risk: Floats, weight: Floats) -> float | None:
    """What must be added to the log odds for the average risk to be right. It should be 0."""
    found = logistic_fit(np.ones((len(y), 1)), log_odds_of(risk), y, weight)
    return None if found is None else float(found[0])


def calibration_slope(y: Floats, risk: Floats, weight: Floats) -> float | None:
    """What the log odds must be multiplied by. Below 1, the risks are too extreme."""
    design = np.column_stack([np.ones(len(y)), log_odds_of(risk)])
    found = logistic_fit(design, np.zeros(len(y)), y, weight)
    return None if found is None else float(found[1])


def kolmogorov_smirnov(y: Floats, risk: Floats, weight: Floats) -> float | None:
    """The largest gap between the shares of events and of other rows below some risk."""
    rank = np.unique(risk, return_inverse=True)[1]
    events, others = (np.bincount(rank, weight * each).cumsum() for each in (y, 1 - y))
    if not events[-1] or not others[-1]:
        return None
    return float(np.abs(events / events[-1] - others / others[-1]).max())


def net_benefit(y: Floats, risk: Floats, weight: Floats, thresholds: Floats) -> Floats:
    """True positives for each row, less false ones at each threshold's odds (Vickers, 2006)."""
    return np.array(
        [np.average((risk >= at) * (y - at) / (1 - at), weights=weight) for at in thresholds]
    )
