"""95% intervals for scores."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import special, stats

from handrail.evaluation.forecasts import Forecasts
from handrail.predictive.metrics import share_interval
from handrail.predictive.scores import RowScores, common_losses
from handrail.utils.arrays import Ints

_PARTS = 50
_SHARES = {"accuracy", "auc", "concordance", "coverage", "expected", "f1", "ks", "observed"}
_SIGNED = {"calibration_intercept", "calibration_slope", "log_likelihood"}
_BELOW_ONE = {"gini", "r2"}
_SCORE_OF_LOSS = {"Brier score": "brier", "deviance": "deviance", "squared error": "rmse"}
Interval = tuple[float, float]


def _units(forecasts: Forecasts) -> Ints:
    """Each row's number among the independent rows or clusters."""
    units = np.arange(len(forecasts)) if forecasts.clusters is None else forecasts.clusters
    return np.unique(units, return_inverse=True)[1]


def _replicates(scores: RowScores, forecasts: Forecasts) -> pd.DataFrame:
    """The scores of all the rows, and then without each of some random parts. NaN is unknown.

    The parts depend on `forecasts` alone, so every model's scores lose the same rows.
    """
    units = _units(forecasts)
    count = min(_PARTS, units.max() + 1)
    part = np.random.default_rng(0).permutation(units.max() + 1)[units] % count
    dropped = range(-1, count if count >= 3 else 0)
    found = [scores[part != k].averages(forecasts.weight[part != k]) for k in dropped]
    names = [name for name, value in found[0].items() if not isinstance(value, dict)]
    return pd.DataFrame(found, columns=names).astype(float)


def _half_widths(replicates: pd.DataFrame) -> pd.Series:
    count = len(replicates) - 1
    with np.errstate(invalid="ignore"):
        spread = replicates.iloc[1:].std(ddof=0, skipna=False)
    return stats.t.ppf(0.975, count - 1) * np.sqrt(max(count - 1, 0)) * spread


def _intervals(ours: pd.DataFrame, forecasts: Forecasts) -> dict[str, Interval]:
    halves, rows = _half_widths(ours).dropna(), _units(forecasts).max() + 1
    return {name: _around(name, ours.loc[0, name], half, rows) for name, half in halves.items()}


def _differences(ours: pd.DataFrame, theirs: RowScores, forecasts: Forecasts) -> pd.DataFrame:
    gaps = ours - _replicates(theirs, forecasts)
    gap, half = gaps.iloc[0], _half_widths(gaps)
    loss, losses = common_losses(forecasts.scores, theirs, forecasts.baseline)
    paired = losses[0] - losses[1]
    if forecasts.mean(paired):  # the verdict's own interval, so that the two cannot disagree
        key, (low, high) = _SCORE_OF_LOSS[loss], forecasts.interval(paired)
        half[key] = (high - low) / 2 * abs(gap[key] / forecasts.mean(paired))
    table = pd.DataFrame({"difference": gap, "low": gap - half, "high": gap + half})
    return table.dropna(subset="difference")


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


def score_tables(
    forecasts: Forecasts, others: Mapping[str, RowScores], rivals: Mapping[str, RowScores]
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """The scores, and the differences from any `rivals`. NaN is unknown.

    Intervals come from the jackknife. They allow for the choice of these rows, and not for that of
    the training rows.

    Returns:
        The model's scores with their intervals, beside those of the `others` and the `rivals`; and
        for each rival and score, the model's less the rival's, with a paired 95% interval.
    """
    ours = _replicates(forecasts.scores, forecasts)
    columns, intervals = {"model": ours.iloc[0].to_dict()}, _intervals(ours, forecasts)
    for end, title in enumerate(("low", "high")):
        columns[title] = {name: interval[end] for name, interval in intervals.items()}
    for title, scores in {**others, **rivals}.items():
        columns[title] = scores.averages(forecasts.weight)
    cells = [[each.get(name) for each in columns.values()] for name in ours]
    gaps = {name: _differences(ours, scores, forecasts) for name, scores in rivals.items()}
    table = pd.DataFrame(cells, list(ours), list(columns), dtype=float)
    return table, pd.concat(gaps, names=["challenger", "score"]) if gaps else None
