"""95% intervals for scores."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import special, stats

from handrail.evaluation.forecasts import Forecasts
from handrail.predictive.metrics import share_interval
from handrail.predictive.scores import RowScores, common_losses
from handrail.utils.arrays import Bools, Floats

_PARTS = 50
_SHARES = {"accuracy", "auc", "concordance", "coverage", "expected", "f1", "ks", "observed"}
_SIGNED = {"calibration_intercept", "calibration_slope", "log_likelihood"}
_BELOW_ONE = {"gini", "r2"}
_SCORE_OF_LOSS = {"Brier score": "brier", "deviance": "deviance", "squared error": "rmse"}
Interval = tuple[float, float]


def _parts(forecasts: Forecasts) -> tuple[list[Bools], int]:
    """The rows that are left by each part that the jackknife drops; and the independent rows."""
    units = np.arange(len(forecasts)) if forecasts.clusters is None else forecasts.clusters
    units = np.unique(units, return_inverse=True)[1]
    count = min(_PARTS, units.max() + 1)
    part = np.random.default_rng(0).permutation(units.max() + 1)[units] % count
    return [part != k for k in range(count if count >= 3 else 0)], units.max() + 1


def _replicates(scores: RowScores, weight: Floats, parts: list[Bools]) -> pd.DataFrame:
    """The scores of all the rows, and then of each of the `parts`. NaN is unknown."""
    found = [scores[rows].averages(weight[rows]) for rows in (weight > 0, *parts)]
    names = [name for name, value in found[0].items() if not isinstance(value, dict)]
    return pd.DataFrame(found, columns=names).astype(float)


def _half_widths(replicates: pd.DataFrame) -> pd.Series:
    count = len(replicates) - 1
    with np.errstate(invalid="ignore"):
        spread = replicates.iloc[1:].std(ddof=0, skipna=False)
    return stats.t.ppf(0.975, count - 1) * np.sqrt(max(count - 1, 0)) * spread


def score_intervals(forecasts: Forecasts) -> dict[str, Interval]:
    """By the jackknife, which leaves out each of some random parts of the rows or clusters.

    They allow for the choice of these rows, and not for that of the training rows.
    """
    parts, rows = _parts(forecasts)
    found = _replicates(forecasts.scores, forecasts.weight, parts)
    halves = _half_widths(found).dropna()
    return {name: _around(name, found.loc[0, name], half, rows) for name, half in halves.items()}


def difference_table(forecasts: Forecasts, others: Mapping[str, RowScores]) -> pd.DataFrame | None:
    """For each challenger and score, the model's less the challenger's, with a 95% interval.

    Both drop the same rows in the jackknife, so the interval is that of a paired comparison.
    """
    if not others:
        return None
    parts, tables = _parts(forecasts)[0], {}
    ours = _replicates(forecasts.scores, forecasts.weight, parts)
    for name, scores in others.items():
        gaps = ours - _replicates(scores, forecasts.weight, parts)
        gap, half = gaps.iloc[0], _half_widths(gaps)
        loss, losses = common_losses(forecasts.scores, scores, forecasts.baseline)
        paired = losses[0] - losses[1]
        if forecasts.mean(paired):  # the verdict's own interval, so that the two cannot disagree
            key, (low, high) = _SCORE_OF_LOSS[loss], forecasts.interval(paired)
            half[key] = (high - low) / 2 * abs(gap[key] / forecasts.mean(paired))
        table = pd.DataFrame({"difference": gap, "low": gap - half, "high": gap + half})
        tables[name] = table.dropna(subset="difference")
    return pd.concat(tables, names=["challenger", "score"])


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
