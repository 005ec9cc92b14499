"""What moves one prediction, and what moves them all."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from handrail.errors import InputError, require_count
from handrail.fitted.explanation import Explanation, explain, explain_rows
from handrail.fitted.model import Estimator
from handrail.plots.style import BASELINE, COLOURS, MODEL, axes, plain

_MAX_BARS, _MAX_LABEL = 12, 32


def _bars(ax: Axes, labels: list[str], sizes: Any, **style: Any) -> Axes:
    ax.barh(places := -np.arange(len(labels)), sizes, **style)
    ax.set_yticks(places, [plain(label[:_MAX_LABEL]) for label in labels])
    return ax


def reasons(model: Estimator, X: Any, row: int = 0, *, ax: Axes | None = None) -> Axes:
    """The largest pushes on the prediction for one row of `X`, each with 90% of its doubt."""
    require_count("row", row, minimum=0)
    if row >= len(rows := model.fitted_model_.rows(X)):
        raise InputError(f"row counts from 0, and X has {len(rows):,} rows.")
    found = explain_rows(model.fitted_model_, rows[[row]])
    values, std = found.values.to_numpy()[0], found.std.to_numpy()[0]
    shown = [int(c) for c in np.argsort(-np.abs(values))[:_MAX_BARS] if values[c]]
    base, prediction = np.ravel(found.base)[0], found.prediction.iloc[0]
    ax = axes(ax, f"push on {found.subject.iloc[0]}: from {base:.3g} to {prediction:.3g}", "")
    ax.axvline(0, color=BASELINE, linewidth=0.8)
    colours = [COLOURS[int(value > 0)] for value in values[shown]]
    labels = [found.stated(0, column) for column in shown]
    return _bars(ax, labels, values[shown], xerr=1.645 * std[shown], color=colours)


def importance(model: Estimator, X: Any, *, ax: Axes | None = None) -> Axes:
    """The average size of each column's push, over the rows of `X`."""
    return draw_importance(explain(model.fitted_model_, X), ax)


def draw_importance(found: Explanation, ax: Axes | None) -> Axes:
    """See `importance`."""
    sizes = found.importance[found.importance > 0].iloc[:_MAX_BARS]
    return _bars(axes(ax, "average push", ""), list(sizes.index), sizes, color=MODEL)
