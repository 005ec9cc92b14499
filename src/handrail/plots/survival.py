"""Survival curves."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from handrail.errors import InputError
from handrail.families import Survival
from handrail.fitted.model import Estimator
from handrail.plots.style import COLOURS, axes
from handrail.predictive import SurvivalPredictive

_POINTS = 60


def survival_curves(model: Estimator, X: Any, *, ax: Axes | None = None) -> Axes:
    """For each of a few rows, the chance of no event over time, with a 90% band for its doubt."""
    fitted = model.fitted_model_
    if not isinstance(fitted.family, Survival):
        raise InputError("This plot is for a survival model.")
    if not 1 <= len(fitted.rows(X)) <= len(COLOURS):
        raise InputError(f"X must hold 1 to {len(COLOURS)} rows, one for each curve.")
    dist: SurvivalPredictive = fitted.predict_dist(X)
    times = np.linspace(0, fitted.family.follow_up, _POINTS)
    upper, lower = 1 - np.stack([dist.risk_interval(at) for at in times], axis=-1)
    outcome, curves = fitted.schema.outcome, 1 - np.column_stack([*map(dist.risk, times)])
    ax = axes(ax, outcome.columns[0], f"chance of no {(*outcome.causes, 'event')[0]}")
    for row, (curve, colour) in enumerate(zip(curves, COLOURS, strict=False)):
        ax.fill_between(times, lower[row], upper[row], color=colour, alpha=0.2, linewidth=0)
        ax.plot(times, curve, color=colour, label=f"row {row + 1}")
    ax.set_ylim(0, 1.02)
    ax.legend(frameon=False)
    return ax
