"""Plots of how far a model can be trusted."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from handrail.calibration import reliability_curve
from handrail.errors import InputError
from handrail.plots.style import BASELINE, COLOURS, MODEL, axes
from handrail.predictive import ClassPredictive

if TYPE_CHECKING:
    from handrail.deep import NetworkPosterior
    from handrail.estimators.base import BNN

_LEVELS = np.array([0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95])


def reliability(
    model: BNN | NetworkPosterior, X: Any, y: Any = None, *, ax: Axes | None = None
) -> Axes:
    """Stated confidence against how often it was right; for a regressor, that of its intervals."""
    classifies = model._task == "classification"
    parts, targets = [], []
    for predictive, observed in model._scored(X, y, conformal=not classifies):
        targets.append(observed)
        if isinstance(predictive, ClassPredictive):
            parts.append(predictive.proba)
        else:
            lower, upper = np.stack([predictive.interval(level) for level in _LEVELS], axis=1)
            parts.append(((lower <= observed) & (observed <= upper)).T)
    each = np.concatenate(parts)
    if classifies:
        curve = reliability_curve(each, np.concatenate(targets))
        stated, observed, counts = map(np.array, curve.values())
    else:
        stated, observed, counts = _LEVELS, each.mean(axis=0), np.array(len(each))
    ax = axes(ax, "stated confidence", "share right" if classifies else "share inside the interval")
    ax.plot([stated.min() - 0.05, 1], [stated.min() - 0.05, 1], "--", color=BASELINE, label="ideal")
    chance = 2 * np.sqrt(stated * (1 - stated) / counts)
    ax.errorbar(stated, observed, chance, fmt="o-", color=MODEL, label="model, ± chance")
    ax.legend(frameon=False)
    return ax


def risk_coverage(
    model: BNN | NetworkPosterior, X: Any, y: Any = None, *, ax: Axes | None = None
) -> Axes:
    """The error among the rows answered, as the least certain rows are handed over."""
    classifies = model._task == "classification"
    doubts, losses = [], []
    for predictive, observed in model._scored(X, y, conformal=False):
        if isinstance(predictive, ClassPredictive):
            doubts.append(-predictive.proba.max(axis=1))
            losses.append(predictive.proba.argmax(axis=1) != observed)
        else:
            doubts.append(predictive.std)
            losses.append((predictive.mean - observed) ** 2)
    rows = sum(map(len, doubts))
    answered = np.arange(1, rows + 1)
    risk = np.cumsum(np.concatenate(losses)[np.argsort(np.concatenate(doubts))]) / answered
    shown = slice(rows // 20, None, max(1, rows // 500))  # the first few rows are noise
    ax = axes(ax, "share of rows answered, surest first", "error rate" if classifies else "RMSE")
    ax.plot(answered[shown] / rows, (risk if classifies else np.sqrt(risk))[shown], color=MODEL)
    ax.set_ylim(bottom=0)
    return ax


def traces(model: BNN, X: Any, *, row: int = 0, ax: Axes | None = None) -> Axes:
    """Each chain's draws of the prediction for one row of `X`; for classes, the likeliest one's."""
    predictor = model._fitted.predictor
    if not (chains := predictor.posterior.trace.chains):
        raise InputError("This model's method has no chains. See diagnose() for its convergence.")
    values = np.atleast_3d(predictor.predictive(model._rows(X)[[row]], guard=False).draws)[:, 0]
    ax = axes(
        ax, "draw", "probability" if predictor.schema.classes else predictor.schema.target.name
    )
    ax.set_prop_cycle(color=COLOURS)
    ax.plot(values[:, values.mean(axis=0).argmax()].reshape(chains, -1).T, linewidth=0.9)
    return ax
