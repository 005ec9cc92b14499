"""95% intervals for scores."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import special, stats

from handrail.evaluation.forecasts import Forecasts
from handrail.predictive.metrics import share_interval
from handrail.predictive.scores import RowScores

_PARTS = 50
_SHARES = {"accuracy", "auc", "concordance", "coverage", "expected", "f1", "ks", "observed"}
_SIGNED = {"calibration_intercept", "calibration_slope", "log_likelihood"}
_BELOW_ONE = {"gini", "r2"}
Interval = tuple[float, float]


def score_intervals(forecasts: Forecasts) -> dict[str, Interval]:
    """By the jackknife, which leaves out each of some random parts of the rows or clusters.

    They allow for the choice of these rows, and not for that of the training rows.
    """
    units = np.arange(len(forecasts)) if forecasts.clusters is None else forecasts.clusters
    units = np.unique(units, return_inverse=True)[1]
    if (count := min(_PARTS, units.max() + 1)) < 3:
        return {}
    part = np.random.default_rng(0).permutation(units.max() + 1)[units] % count
    whole, *others = (
        forecasts.scores[part != k].averages(forecasts.weight[part != k]) for k in range(-1, count)
    )
    intervals = {}
    for name, value in whole.items():
        if isinstance(value, float) and all(each[name] is not None for each in others):
            half = stats.t.ppf(0.975, count - 1) * np.sqrt(count - 1)
            half *= np.std([each[name] for each in others])
            intervals[name] = _around(name, value, float(half), units.max() + 1)
    return intervals


def _around(name: str, value: float, half: float, rows: int) -> Interval:
    """On a scale that keeps the interval among the values that the score can take."""
    halves = np.array([-half, half])
    if name == "ece":  # chance alone gives it some size, which the jackknife does not see
        return max(value - 2 * half, 0), value + half
    if name in _SHARES and 0 < value < 1:
        ends = special.expit(special.logit(value) + halves / (value * (1 - value)))
    elif name in _SHARES:
        return share_interval(value, rows)
    elif name in _BELOW_ONE and value < 1:
        ends = 1 - (1 - value) * np.exp(np.clip(-halves / (1 - value), -50, 50))
    elif name not in _SIGNED and value > 0:
        ends = value * np.exp(np.clip(halves / value, -50, 50))
    else:
        ends = value + halves
    return float(ends[0]), float(ends[1])


def score_table(forecasts: Forecasts, others: Mapping[str, RowScores]) -> pd.DataFrame:
    """The model's scores with their intervals, and those of other models. NaN is unknown."""
    columns = {"model": forecasts.scores.averages(forecasts.weight)}
    names = [name for name, value in columns["model"].items() if not isinstance(value, dict)]
    intervals = score_intervals(forecasts)
    for end, title in enumerate(("low", "high")):
        columns[title] = {name: interval[end] for name, interval in intervals.items()}
    for title, scores in others.items():
        columns[title] = scores.averages(forecasts.weight)
    cells = [[each.get(name) for each in columns.values()] for name in names]
    return pd.DataFrame(cells, names, list(columns), dtype=float)
