"""Whether a fit reproduces the total, the spread and the piles of its training targets.

These are posterior predictive checks (Gelman, Meng and Stern, 1996). Any model is a little wrong,
so a miss counts only if it is large as well as beyond chance.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from handrail.families.tasks import REGRESSION
from handrail.fitted.predictor import Predictor
from handrail.tables.targets import Targets
from handrail.training.table import TrainingTable
from handrail.utils.arrays import Floats

_MAX_ROWS, _REPLICATES = 2000, 50
_NEGLIGIBLE = 0.1  # of the targets' mean distance from their median
_MAX_SPREAD_RATIO = 1.5
_MAX_PILE_ERROR = 0.2  # as a share of the rows


def training_misfits(predictor: Predictor, table: TrainingTable, guard: bool) -> dict[str, str]:
    """A warning for each of "total", "spread" and "pile" that the predictions miss."""
    if table.task is not REGRESSION or not np.ptp(table.targets.values):
        return {}
    sample = table.subset(np.random.default_rng(0).permutation(len(table.rows))[:_MAX_ROWS])
    is_free = not table.has_rules_that_move_totals
    found = misfits(
        predictor.predictive(sample.rows, guard and is_free), sample.targets, table.targets
    )
    opening = f"With the family {predictor.family.name!r}, the model"
    return {name: f"{opening} {text}" for name, text in found.items() if is_free or name == "pile"}


def misfits(predictive: Any, sample: Targets, targets: Targets) -> dict[str, str]:
    """What a distribution for a `sample` of the `targets` misses of them, in words."""
    replicates = predictive.sample(_REPLICATES, random_state=0)
    share = sample.weight / sample.weight.sum()
    found = {
        "total": _total(targets, sample, predictive.mean),
        "spread": _spread(sample.values, replicates, share),
        "pile": _pile(sample.values, replicates, share),
    }
    return {name: text for name, text in found.items() if text}


def _is_beyond(observed: float, replicated: Floats) -> bool:
    return not replicated.min() <= observed <= replicated.max()


def _mean_distance(values: Floats, share: Floats) -> Floats:
    """From their median, along the last axis."""
    return np.asarray(np.abs(values - np.median(values, axis=-1, keepdims=True)) @ share)


def _total(targets: Targets, sample: Targets, means: Floats) -> str | None:
    y, weight = targets.values, targets.weight
    observed, predicted = np.average(y, weights=weight), np.average(means, 0, sample.weight)
    # Chance enters through the table's noise, and through the choice of the sample's rows.
    variance = np.var(sample.values - means) / weight.sum()
    variance += np.var(means) * (1 / len(means) - 1 / len(y))
    spread = _mean_distance(y, weight / weight.sum())
    if abs(predicted - observed) <= max(2 * np.sqrt(variance), _NEGLIGIBLE * spread):
        return None
    return (
        f"misses the training total: its predictions average {predicted:.4g}, and the targets "
        f"{observed:.4g}. Use likelihood='amount' for costs, or 'normal' with noise='constant'."
    )


def _spread(y: Floats, replicates: Floats, share: Floats) -> str | None:
    observed, replicated = float(_mean_distance(y, share)), _mean_distance(replicates, share)
    ratio = np.median(replicated) / observed if observed else 1
    if 1 / _MAX_SPREAD_RATIO <= ratio <= _MAX_SPREAD_RATIO or not _is_beyond(observed, replicated):
        return None
    return (
        f"misses the spread of the training targets: it simulates {ratio:.2g} times as much, so "
        "its intervals will be wrong. Leave likelihood and noise on 'auto', or try 'mixture'."
    )


def _pile(y: Floats, replicates: Floats, share: Floats) -> str | None:
    """A value is in the pile if it is nearer to that than to any other target, or very near."""
    values, which = np.unique(y, return_inverse=True)
    shares = np.bincount(which, share)
    top = int(shares.argmax())
    gaps = np.abs(np.delete(values, top) - values[top])
    reach = max(gaps.min(initial=np.inf) / 2, _NEGLIGIBLE * float(_mean_distance(y, share)))
    observed, replicated = (
        (np.abs(each - values[top]) <= reach) @ share for each in (y, replicates)
    )
    shortfall = min(observed - replicated.mean(), shares[top])
    if shortfall <= _MAX_PILE_ERROR or not _is_beyond(observed, replicated):
        return None
    return (
        f"misses a pile: {shares[top]:.0%} of the training targets are {values[top]:.6g}, where it "
        f"simulates {replicated.mean():.0%}, so its intervals will be wrong. For a pile at 0 with "
        "nothing below it, use likelihood='count' or 'amount'; for one at either of two ends, "
        "'proportion'. Otherwise predict the pile with a classifier, and fit the other rows apart."
    )
