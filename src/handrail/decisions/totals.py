"""The sum of some rows' outcomes, such as a portfolio's losses."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from handrail.decisions.draw_weights import resampled_draws
from handrail.errors import InputError, require_between
from handrail.families.tasks import REGRESSION
from handrail.fitted.model import FittedModel
from handrail.utils.arrays import Floats, Ints
from handrail.utils.display import Result
from handrail.utils.progress import long_work


@dataclass(frozen=True, repr=False)
class Total(Result):
    """In the target's units, or in cases. The sum lies from `low` to `high` with chance `level`."""

    mean: float
    low: float
    high: float
    level: float

    def __str__(self) -> str:
        return (
            f"{self.mean:,.6g} ({100 * self.level:g}% interval {self.low:,.6g} to {self.high:,.6g})"
        )


def total(model: FittedModel, X: Any, level: float) -> Total:
    """See `BNN.total`."""
    require_between("level", level, 0, 1)
    if not len(rows := model.rows(X)):
        raise InputError("X holds no rows.")
    rng = np.random.default_rng(model.predictor.sampling_seed)
    # All rows of a sample share a draw, so the model's doubt does not average out as noise does.
    chosen = resampled_draws(model)
    mean, sums = 0.0, np.zeros(len(chosen))
    with long_work("Adding up", len(rows)) as advance:
        for _, predictive in model.blocks(rows, also_per_row=len(chosen)):
            mean += float(model.expected(predictive).sum())
            sums += _outcomes(model, predictive, chosen, rng).sum(axis=1)
            advance(len(predictive))
    low, high = np.quantile(sums, [(1 - level) / 2, (1 + level) / 2], method="inverted_cdf")
    return Total(mean, float(low), float(high), float(level))


def _outcomes(
    model: FittedModel, predictive: Any, chosen: Ints, rng: np.random.Generator
) -> Floats:
    """(samples, rows): a number, or whether the row is a case, under each of the `chosen` draws."""
    if model.task is REGRESSION:
        return np.asarray(predictive.sample_under(chosen, rng))
    chances = model.expected_draws(predictive)[chosen]
    return np.asarray(rng.random(chances.shape) < chances, float)
