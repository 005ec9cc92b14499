"""Predictions along one column."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import clone

from handrail.decisions.effects import average_prediction, with_value
from handrail.errors import InputError
from handrail.families.tasks import REGRESSION
from handrail.fitted.model import Estimator, FittedModel
from handrail.plots.style import BASELINE, COLOURS, FORBIDDEN, MODEL, axes, plain, position
from handrail.predictive import RegressionPredictive
from handrail.rules.kinds.ranges import RangeRule
from handrail.rules.spans import EVERYTHING, Span
from handrail.utils.arrays import Floats

_EFFECT_ROWS = 64
_EFFECT_POINTS = 24


def _along(
    model: FittedModel, X: Any, column: str | None, ax: Axes | None
) -> tuple[Axes, Floats, np.ndarray, Floats]:
    """The axes, the column's sorted values, their order, and the sorted rows."""
    schema, index = model.schema, position(model, column)
    if model.task is not REGRESSION or schema.columns[index].kind != "number":
        raise InputError(
            "This plot is for a regressor along a numeric column. Try effect or class_map."
        )
    rows = model.rows(X, frozenset([index]))
    order = np.argsort(rows[:, index])
    return axes(ax, schema.names[index], schema.target.name), rows[order, index], order, rows[order]


def _shade_forbidden(ax: Axes, model: FittedModel, x: Floats, rows: Floats) -> None:
    ruleset = model.rules
    allowed = ruleset.allowed(rows, [rule for rule in ruleset.rules if isinstance(rule, RangeRule)])
    low, high = ax.get_ylim()
    starts = np.column_stack([np.full(len(x), low), np.where(allowed.present, allowed.upper, high)])
    stops = np.column_stack([allowed.lower, np.full(len(x), high)])
    label = "ruled out"
    for start, stop in zip(np.clip(starts, low, high).T, np.clip(stops, low, high).T, strict=True):
        if np.any(start < stop):
            style: dict[str, Any] = {
                "facecolor": (FORBIDDEN, 0.15),
                "edgecolor": (FORBIDDEN, 0.5),
                "hatch": "//",
                "linewidth": 0,
            }
            ax.fill_between(x, start, stop, where=start < stop, label=label, zorder=0, **style)
            label = ""
    ax.set_ylim(low, high)


def bands(
    model: Estimator,
    X: Any,
    column: str | None = None,
    *,
    baseline: Estimator | None = None,
    noise: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The prediction with 68% and 95% bands at the rows of `X`, and what range rules forbid.

    Args:
        X: Rows that differ in `column`.
        baseline: Another model, drawn in grey with its 95% band.
        noise: Whether the bands are for y, noise included, rather than for the function.
    """
    ax, x, order, rows = _along(model.fitted_model_, X, column, ax)
    for fitted, colour, label, levels in (
        (baseline, BASELINE, "baseline", [0.95]),
        (model, MODEL, "model", [0.95, 0.68]),
    ):
        if fitted is not None:
            dist: RegressionPredictive = fitted.fitted_model_.predict_dist(X)
            for level in levels:
                ends = (
                    dist.interval(level)
                    if noise
                    else np.quantile(dist.draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
                )
                ax.fill_between(
                    x, ends[0][order], ends[1][order], color=colour, alpha=0.2, linewidth=0
                )
            ax.plot(
                x, dist.mean[order], "-" if fitted is model else "--", color=colour, label=label
            )
    _shade_forbidden(ax, model.fitted_model_, x, rows)
    ax.legend(frameon=False)
    return ax


def _draw_functions(ax: Axes, x: Floats, every: Floats, count: int) -> None:
    chosen = np.unique(np.linspace(0, len(every) - 1, count).astype(int))
    ax.plot(x, every[chosen].T, color=MODEL, alpha=0.4, linewidth=0.8)


def draws(
    model: Estimator, X: Any, column: str | None = None, *, count: int = 30, ax: Axes | None = None
) -> Axes:
    """Up to `count` of the drawn functions at the rows of `X`, and what range rules forbid."""
    ax, x, order, rows = _along(model.fitted_model_, X, column, ax)
    _draw_functions(ax, x, model.fitted_model_.predict_dist(X).draws[:, order], count)
    _shade_forbidden(ax, model.fitted_model_, x, rows)
    return ax


def prior_predictive(
    model: Estimator, X: Any, y: Any, at: Any, column: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """What `model` believes at the rows of `at` before any data. `X` and `y` give the scales."""
    prior = clone(model).fit_prior(X, y)
    ax, x, order, _ = _along(prior.fitted_model_, at, column, ax)
    _draw_functions(ax, x, prior.fitted_model_.predict_dist(at).draws[:, order], 10)
    return bands(prior, at, column, ax=ax)


def effect_curve(model: FittedModel, rows: Floats, index: int) -> tuple[Floats, Floats]:
    """Values of one column, and at each the average prediction: values x draws x outputs."""
    column = model.schema.columns[index]
    values = np.unique(Span.of(column, EVERYTHING, 0).at(np.linspace(0, 1 - 1e-9, _EFFECT_POINTS)))
    values = values[np.argsort(column.to_ranks(values), kind="stable")]
    rows = rows[:: -(-len(rows) // _EFFECT_ROWS)]
    kept, curve = [], []
    for value in values:
        changed = with_value(rows, index, value)
        if len(changed := changed[model.answerable(changed)]):
            kept.append(value)
            curve.append(average_prediction(model, changed)[1])
    return np.array(kept), np.array(curve)


def draw_effect(
    model: FittedModel, index: int, values: Floats, curve: Floats, ax: Axes | None
) -> Axes:
    """Draw what `effect_curve` gave."""
    schema = model.schema
    column, (title, shown) = schema.columns[index], model.plotted
    ax = axes(ax, column.name, title)
    discrete = column.kind in ("category", "boolean")
    x: Any = (
        (values * 86_400).astype("datetime64[s]")
        if column.kind == "date"
        else np.arange(len(values))
        if discrete
        else values
    )
    lines = []
    for colour, output in zip(COLOURS, shown, strict=False):
        mean, (low, high) = (
            curve[:, :, output].mean(axis=1),
            np.quantile(curve[:, :, output], [0.05, 0.95], axis=1),
        )
        if discrete:
            ax.vlines(x, low, high, color=colour)
        else:
            ax.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
        lines += ax.plot(x, mean, "o" if discrete else "-", color=colour)
    if discrete:
        ax.set_xticks(x, [plain(str(column.cell(value))[:20]) for value in values])
        ax.margins(x=0.2)
    if column.kind == "date" or (discrete and len(values) > 3):
        ax.tick_params(axis="x", labelrotation=60)
    if len(lines) > 1:
        ax.legend(lines, [plain(label) for label in shown.values()][: len(lines)], frameon=False)
    return ax


def effect(model: Estimator, X: Any, column: str, *, ax: Axes | None = None) -> Axes:
    """The average prediction over rows of `X` as one column is changed, with a 90% band.

    It describes the model, not a cause, and may pass through rows that cannot occur.
    """
    fitted = model.fitted_model_
    index, rows = position(fitted, column), fitted.rows(X)
    if not len(rows):
        raise InputError("X holds no rows.")
    return draw_effect(fitted, index, *effect_curve(fitted, rows, index), ax)
