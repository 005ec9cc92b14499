"""Plots of forecasts against what happened."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from handrail.evaluation.forecasts import CURVE_POINTS, Forecasts
from handrail.families.tasks import CLASSIFICATION, REGRESSION, SURVIVAL, Task
from handrail.plots.quality import draw_errors_by_doubt
from handrail.plots.style import BASELINE, COLOURS, MODEL, axes
from handrail.predictive.censoring import AalenJohansen
from handrail.predictive.risk_scores import net_benefit

_MAX_DOTS, _ROWS_A_BAND = 600, 25


def _calibration(forecasts: Forecasts, column: int, ax: Axes) -> None:
    points = []
    for rows in forecasts.bands(int(np.clip(len(forecasts) // _ROWS_A_BAND, 2, 10)), column):
        part = forecasts[rows]
        observed, expected = (each[:, column] for each in part.outcomes)
        ends = part.interval(observed, part.scale)
        points.append([part.mean(expected), part.mean(observed), *ends])
    x, y, low, high = np.transpose(points)
    axes(ax, f"predicted: {forecasts.names[column][:40]}", "observed")
    ax.plot(ends := (min(x.min(), y.min()), max(x.max(), y.max())), ends, "--", color=BASELINE)
    ax.vlines(x, np.nan_to_num(low, neginf=0), np.nan_to_num(high, posinf=0), color=MODEL)
    ax.plot(x, y, "o", color=MODEL)


def _decision_curve(forecasts: Forecasts, column: int, ax: Axes) -> None:
    observed, risk = (each[:, column] for each in forecasts.outcomes)
    at = np.linspace(0, float(np.clip(np.quantile(risk, 0.99), 0.02, 0.9)), 41)
    axes(ax, "act where the risk is at least", "net benefit")
    ax.plot(
        at, net_benefit(observed, risk, forecasts.weight, at), color=MODEL, label="by the model"
    )
    always = net_benefit(observed, np.ones(len(risk)), forecasts.weight, at)
    ax.plot(at, always, "--", color=COLOURS[1], label="on every case")
    ax.axhline(0, color=BASELINE, linestyle=":", label="on none")
    ax.set_ylim(-0.2 * always[0] - 1e-3, 1.1 * always[0] + 1e-3)
    ax.legend(frameon=False, fontsize="small")


def _residuals(forecasts: Forecasts, column: int, ax: Axes) -> None:
    observed, expected = (each[:: -(-len(each) // _MAX_DOTS), 0] for each in forecasts.outcomes)
    axes(ax, "predicted", "observed less predicted")
    ax.axhline(0, color=BASELINE, linestyle="--")
    ax.plot(expected, observed - expected, ".", color=MODEL, alpha=0.4, markersize=4)


def _pit(forecasts: Forecasts, column: int, ax: Axes) -> None:
    """A value that has a probability of its own is spread over it (Czado et al., 2009)."""
    (below, through), edges = forecasts.figures["cdf"].T, np.linspace(0, 1, 11)
    width = np.maximum(through - below, 1e-12)
    passed = [0, *(forecasts.mean(np.clip((e - below) / width, 0, 1)) for e in edges[1:-1]), 1]
    axes(ax, "predicted chance of a lower value (PIT)", "share of rows")
    ax.bar(edges[:-1], np.diff(passed), 0.095, align="edge", color=MODEL)
    ax.axhline(0.1, color=BASELINE, linestyle="--")


def _risk_groups(forecasts: Forecasts, column: int, ax: Axes) -> None:
    axes(ax, "time", "share with the event")
    for colour, rows in zip(COLOURS, forecasts.bands(4), strict=False):
        part: Any = forecasts[rows]
        times, end = part.scores.horizon * CURVE_POINTS, np.quantile(part.scores.y, 0.95)
        curve = np.average(part.figures["curve"], axis=0, weights=part.weight)
        ax.plot(times[times <= end], curve[times <= end], "--", color=colour)
        steps = np.linspace(0, min(end, times[-1]), 200)
        seen = AalenJohansen.of(part.scores.y, part.scores.event, part.weight)
        ax.step(steps, seen.risk(steps), where="post", color=colour, linewidth=1)
    ax.set_ylim(bottom=0)


def _errors_by_doubt(forecasts: Forecasts, column: int, ax: Axes) -> None:
    draw_errors_by_doubt(forecasts.task, forecasts.figures["doubt"], forecasts.figures["loss"], ax)


Chart = tuple[Callable[[Forecasts, int, Axes], None], str, str]
_CALIBRATION: Chart = (
    _calibration,
    "Predicted against observed",
    "Each point is a band of cases, with its 95% interval. Points should lie on the dashed line.",
)
_DECISIONS: Chart = (
    _decision_curve,
    "Decision curve",
    "The model helps at the thresholds where its line is above both others.",
)
_DOUBT: Chart = (
    _errors_by_doubt,
    "Error against the share of rows answered",
    "A rising line means that it knows which cases are hard.",
)
CHARTS: dict[Task, list[Chart]] = {
    CLASSIFICATION: [_CALIBRATION, _DECISIONS, _DOUBT],
    REGRESSION: [
        _CALIBRATION,
        (_residuals, "Residuals", "They should average zero at every prediction."),
        (
            _pit,
            "PIT histogram",
            "It should be flat. High ends mean too sure, and a hump too unsure.",
        ),
        _DOUBT,
    ],
    SURVIVAL: [
        _CALIBRATION,
        (
            _risk_groups,
            "Incidence by quarter of risk",
            "Dashed lines are predicted. They should follow the steps, which are observed "
            "(Aalen-Johansen; with one cause, that is Kaplan-Meier).",
        ),
        _DECISIONS,
    ],
}
