"""Plots of how far a model can be trusted."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
from matplotlib.axes import Axes

from handrail.errors import InputError
from handrail.families.tasks import Task
from handrail.fitted.model import Estimator
from handrail.plots.style import BASELINE, COLOURS, MODEL, axes
from handrail.predictive.base import Predictive
from handrail.tables.targets import Targets
from handrail.utils.arrays import Floats


class Scorable(Protocol):
    """A `FittedModel`, or its counterpart for a trained network."""

    @property
    def task(self) -> Task:
        """The kind of target."""

    def scored(self, X: Any, y: Any) -> Iterator[tuple[Predictive, Targets]]:
        """Each block's distribution, with its targets."""


class AnyModel(Protocol):
    """An estimator, or a `NetworkPosterior`."""

    @property
    def fitted_model_(self) -> Scorable:
        """What it wraps."""


def reliability(model: AnyModel, X: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Stated confidence against how often it was right; for a regressor, that of its intervals."""
    return draw_reliability(model.fitted_model_, X, y, ax)


def draw_reliability(model: Scorable, X: Any, y: Any, ax: Axes | None) -> Axes:
    """See `reliability`."""
    checks = [predictive.confidence_checks(targets) for predictive, targets in model.scored(X, y)]
    bins, *figures = map(np.concatenate, zip(*checks, strict=True))
    if not len(bins):
        raise InputError("X holds no rows.")
    _, bins, counts = np.unique(bins, return_inverse=True, return_counts=True)
    stated, observed = (np.bincount(bins, each) / counts for each in figures)
    stated = stated.round(9)  # the mean of many copies of one level is that level
    ax = axes(ax, "stated confidence", model.task.confidence_name)
    ax.plot([stated.min() - 0.05, 1], [stated.min() - 0.05, 1], "--", color=BASELINE, label="ideal")
    chance = 2 * np.sqrt(stated * (1 - stated) / counts)
    ax.errorbar(stated, observed, chance, fmt="o-", color=MODEL, label="model, ± chance")
    ax.legend(frameon=False)
    return ax


def risk_coverage(model: AnyModel, X: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """The error among the rows answered, as the least certain rows are handed over."""
    return draw_risk_coverage(model.fitted_model_, X, y, ax)


def draw_risk_coverage(model: Scorable, X: Any, y: Any, ax: Axes | None) -> Axes:
    """See `risk_coverage`."""
    parts = [(each.doubt, each.losses(targets)) for each, targets in model.scored(X, y)]
    doubts, losses = map(np.concatenate, zip(*parts, strict=True))
    return draw_errors_by_doubt(model.task, doubts, losses, ax)


def draw_errors_by_doubt(task: Task, doubts: Floats, losses: Floats, ax: Axes | None) -> Axes:
    """Draw the error against the share answered, from each row's `Predictive.doubt` and loss."""
    rows = len(doubts)
    answered = np.arange(1, rows + 1)
    risk = task.average_errors(np.cumsum(losses[np.argsort(doubts)]) / answered)
    shown = slice(rows // 20, None, max(1, rows // 500))  # the first few rows are noise
    ax = axes(ax, "share of rows answered, surest first", task.error_name)
    ax.plot(answered[shown] / rows, risk[shown], color=MODEL)
    ax.set_ylim(bottom=0)
    return ax


def traces(model: Estimator, X: Any, *, row: int = 0, ax: Axes | None = None) -> Axes:
    """Each chain's draws of the prediction for one row of `X`; for classes, the likeliest one's."""
    fitted = model.fitted_model_
    if not (chains := fitted.posterior.trace.chains):
        raise InputError("This model's method has no chains. See diagnose() for its convergence.")
    unguarded = fitted.predictor.predictive(fitted.rows(X)[[row]], guard=False)
    values = np.atleast_3d(unguarded.expectation_draws)[:, 0]
    ax = axes(ax, "draw", "probability" if values.shape[1] > 1 else fitted.schema.target.name)
    ax.set_prop_cycle(color=COLOURS)
    ax.plot(values[:, values.mean(axis=0).argmax()].reshape(chains, -1).T, linewidth=0.9)
    return ax
