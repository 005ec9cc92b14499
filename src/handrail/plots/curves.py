"""Predictions along one column."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import clone

from handrail.arrays import Floats
from handrail.errors import InputError
from handrail.plots.style import BASELINE, COLOURS, FORBIDDEN, MODEL, axes, plain, position
from handrail.predictive import RegressionPredictive
from handrail.rules.ranges import RangeRule
from handrail.rules.ruleset import allows_nothing
from handrail.rules.spans import EVERYTHING, Span

if TYPE_CHECKING:
    from handrail.estimators.base import BNN

_EFFECT_ROWS = 64
_EFFECT_POINTS = 24


def _along(
    model: BNN, X: Any, column: str | None, ax: Axes | None
) -> tuple[Axes, Floats, np.ndarray, Floats]:
    """The axes, the column's sorted values, their order, and the sorted rows."""
    schema, index = model._fitted.predictor.schema, position(model, column)
    if schema.classes or schema.columns[index].kind != "number":
        raise InputError(
            "This plot is for a regressor along a numeric column. Try effect or class_map."
        )
    rows = model._rows(X, frozenset([index]))
    order = np.argsort(rows[:, index])
    return axes(ax, schema.names[index], schema.target.name), rows[order, index], order, rows[order]


def _shade_forbidden(ax: Axes, model: BNN, x: Floats, rows: Floats) -> None:
    ruleset = model._fitted.predictor.rules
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
    model: BNN,
    X: Any,
    column: str | None = None,
    *,
    baseline: BNN | None = None,
    noise: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The prediction with 68% and 95% bands at the rows of `X`, and what range rules forbid.

    Args:
        X: Rows that differ in `column`.
        baseline: Another model, drawn in grey with its 95% band.
        noise: Whether the bands are for y, noise included, rather than for the function.
    """
    ax, x, order, rows = _along(model, X, column, ax)
    for fitted, colour, label, levels in (
        (baseline, BASELINE, "baseline", [0.95]),
        (model, MODEL, "model", [0.95, 0.68]),
    ):
        if fitted is not None:
            dist: RegressionPredictive = fitted._predictive(X)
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
    _shade_forbidden(ax, model, x, rows)
    ax.legend(frameon=False)
    return ax


def _draw_functions(ax: Axes, x: Floats, every: Floats, count: int) -> None:
    chosen = np.unique(np.linspace(0, len(every) - 1, count).astype(int))
    ax.plot(x, every[chosen].T, color=MODEL, alpha=0.4, linewidth=0.8)


def draws(
    model: BNN, X: Any, column: str | None = None, *, count: int = 30, ax: Axes | None = None
) -> Axes:
    """Up to `count` of the drawn functions at the rows of `X`, and what range rules forbid."""
    ax, x, order, rows = _along(model, X, column, ax)
    _draw_functions(ax, x, model._predictive(X).draws[:, order], count)
    _shade_forbidden(ax, model, x, rows)
    return ax


def prior_predictive(
    model: BNN, X: Any, y: Any, at: Any, column: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """What `model` believes at the rows of `at` before any data. `X` and `y` give the scales."""
    prior = clone(model).fit_prior(X, y)
    ax, x, order, _ = _along(prior, at, column, ax)
    _draw_functions(ax, x, prior._predictive(at).draws[:, order], 10)
    return bands(prior, at, column, ax=ax)


def effect_curve(model: BNN, rows: Floats, index: int) -> tuple[Floats, Floats]:
    """Values of one column, and at each the average prediction: values x draws x outputs."""
    state = model._fitted
    predictor, column = state.predictor, state.predictor.schema.columns[index]
    values = np.unique(Span.of(column, EVERYTHING, 0).at(np.linspace(0, 1 - 1e-9, _EFFECT_POINTS)))
    rows = rows[:: -(-len(rows) // _EFFECT_ROWS)]
    kept, curve = [], []
    for value in values:
        changed = rows.copy()
        changed[:, index] = value
        changed = changed[~allows_nothing(predictor.rules.allowed(changed, predictor.rules.guards))]
        if len(changed):
            predictive = predictor.predictive(changed, model.guard)
            every = (
                state.calibration.apply(predictive, None) if state.calibration else predictive
            ).draws
            kept.append(value)
            curve.append(np.atleast_3d(every).mean(axis=1))
    return np.array(kept), np.array(curve)


def draw_effect(model: BNN, index: int, values: Floats, curve: Floats, ax: Axes | None) -> Axes:
    """Draw what `effect_curve` gave."""
    schema = model._fitted.predictor.schema
    column, classes = schema.columns[index], schema.classes
    what = (
        f"P({schema.target.name} = {classes[1]})"
        if len(classes) == 2
        else "probability"
        if classes
        else schema.target.name
    )
    ax = axes(ax, column.name, what)
    discrete = column.kind in ("category", "boolean")
    x: Any = (
        (values * 86_400).astype("datetime64[s]")
        if column.kind == "date"
        else np.arange(len(values))
        if discrete
        else values
    )
    outputs = [1] if len(classes) == 2 else range(min(curve.shape[2], len(COLOURS)))
    lines = []
    for colour, output in zip(COLOURS, outputs, strict=False):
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
    if len(classes) > 2:
        ax.legend(lines, [plain(label) for label in classes[: len(lines)]], frameon=False)
    return ax


def effect(model: BNN, X: Any, column: str, *, ax: Axes | None = None) -> Axes:
    """The average prediction over rows of `X` as one column is changed, with a 90% band.

    It describes the model, not a cause, and may pass through rows that cannot occur.
    """
    index, rows = position(model, column), model._rows(X)
    if not len(rows):
        raise InputError("X holds no rows.")
    return draw_effect(model, index, *effect_curve(model, rows, index), ax)
