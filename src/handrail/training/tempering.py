"""Rows of one group are not independent, so they should count for less than one row each.

How much less, and whether the prior should be narrower too, is chosen on held-out groups.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable

import jax
import numpy as np
from scipy import special

from handrail.methods import MCLMC, Method
from handrail.methods.base import Problem
from handrail.methods.optimiser import Schedule, ascend
from handrail.methods.runtime import Run
from handrail.methods.sampler import Sampler
from handrail.model import Data, Model
from handrail.utils.arrays import Floats, Ints
from handrail.utils.jit import compiled, in_blocks

_FOLDS = 4
_MAX_ROWS = 3000
_MIN_GROUPS = 100
_NEARLY_INDEPENDENT = 0.9  # groups for each row
_POWERS = 5
_CAUTION = 0.005  # log likelihood per row, for each factor of e in the power
_PRIOR_SCALES = (1.0, 0.4)
_PILOT = MCLMC(chains=2, warmup=400, steps=300, draws=15, optimizer_steps=100)


@functools.partial(compiled, static=1)
def _log_probs(width: int, model: Model, weights: Floats, table: Floats) -> jax.Array:
    """Draws x rows; `table` holds `width` inputs, and below them the targets."""
    inputs, targets = table[:width], table[width:]
    return jax.lax.map(
        lambda w: model.family.log_prob(model.parameters(w, inputs), targets), weights
    )


def _held_out_fit(model: Model, data: Data, held_out: np.ndarray, samples: bool, run: Run) -> float:
    training = Problem(model, data.weighted(~held_out))
    if samples:
        weights = _PILOT.infer(training, run).weights
    else:
        weights = ascend(
            training, run, Schedule(800), [model.initial(run.rng) for _ in range(2)]
        ).parameters
    weight = data.sample_weight[held_out] / np.mean(data.sample_weight)  # whatever the power
    table = np.vstack([data.inputs, data.targets])[:, held_out]
    each = in_blocks(lambda block: _log_probs(len(data.inputs), model, weights, block), table, 256)
    return float(special.logsumexp(each.astype(float), axis=0) @ weight)


def _subsample(groups: Ints, rng: np.random.Generator) -> tuple[Ints, float]:
    """Rows for the trial fits, and the share of each chosen group's rows that they are.

    Groups are taken whole, since thinning one hides how alike its rows are. They are thinned only
    where a few of them would be too many rows.
    """
    if len(groups) <= _MAX_ROWS:
        return rng.permutation(len(groups)), 1.0
    order = rng.permutation(groups.max() + 1)
    count = np.searchsorted(np.cumsum(np.bincount(groups)[order]), _MAX_ROWS, side="right")
    rows = rng.permutation(np.flatnonzero(np.isin(groups, order[: max(int(count), _MIN_GROUPS)])))
    return rows[:_MAX_ROWS], min(1.0, _MAX_ROWS / len(rows))


def _peak(score: Callable[[float], float], candidates: list[float]) -> float:
    """Climb from the middle candidate for as long as the score rises."""
    best = len(candidates) // 2
    for step in (1, -1):
        while 0 <= best + step < len(candidates):
            if score(candidates[best + step]) <= score(candidates[best]):
                break
            best += step
    return candidates[best]


def temper(model: Model, data: Data, groups: Ints, method: Method, run: Run) -> tuple[Model, float]:
    """The model with its default prior rescaled, and the power to raise the likelihood to."""
    # Trial fits cannot tell powers this close apart, and a group says at least what one row does.
    if (groups_per_row := len(np.unique(groups)) / data.rows) >= _NEARLY_INDEPENDENT:
        return model, groups_per_row
    chosen, share = _subsample(groups, run.rng)
    sample, groups = data[chosen], np.unique(groups[chosen], return_inverse=True)[1]
    fold = run.rng.permutation(groups.max() + 1)[groups] % _FOLDS
    # From every row counting fully, to a whole group counting as half a row.
    powers = np.geomspace(1, min(1, 0.5 * (groups.max() + 1) / len(chosen)), _POWERS)
    scales = _PRIOR_SCALES if model.prior.tunable else (1.0,)
    quiet = dataclasses.replace(run, shows_progress=False, deadline=None)

    @functools.cache
    def fit(scale: float, power: float) -> float:
        # Trial fits are short, and overfit less than the real one, so near ties go to less weight.
        return -_CAUTION * sample.rows * math.log(power) + sum(
            # The same seeds for every candidate, so that luck cancels in the comparison.
            _held_out_fit(
                model.without_rules.with_prior_scaled(scale),
                sample.weighted(power),
                fold == k,
                isinstance(method, Sampler),
                dataclasses.replace(quiet, rng=np.random.default_rng(k)),
            )
            for k in np.unique(fold).tolist()
        )

    peaks = [(scale, _peak(functools.partial(fit, scale), powers.tolist())) for scale in scales]
    scale, power = max(peaks, key=lambda candidate: fit(*candidate))
    # If even the sample wants full weight, the whole table's right power is between `share` and 1.
    return model.with_prior_scaled(scale), float(np.sqrt(share)) if power == 1 else power * share
