"""Narrowing a classifier's prior until Laplace keeps the network's confidence on its own rows.

The evidence takes the loss to be quadratic about a mode. A classifier that fits its rows is at no
mode, and its loss is flat there but steep nearby, so the evidence picks far too wide a prior
(Antorán et al., ICML 2022). What a prior really costs can be measured on a few training rows.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Iterator

import numpy as np

from handrail.deep.batches import Batch
from handrail.deep.gaussian import GaussianOutputs, LaplaceFit, Weights
from handrail.deep.heads import Head
from handrail.deep.losses import LossAccumulator
from handrail.predictive import ClassPredictive

_MIN_ROWS, _MAX_ROWS, _MAX_NUMBERS = 32, 256, 2**23
_ALLOWED_COST = 0.03  # in nats a row: about 3% of the probability of the true class
_MAX_DOUBLINGS, _BISECTIONS = 24, 6
_DRAWS = 8
_MIN_PROBABILITY = 1e-30


class Reservoir:
    """A uniform sample of the rows that pass through it, since data is read only once."""

    def __init__(self, example: np.ndarray) -> None:
        self._size = int(np.clip(_MAX_NUMBERS // max(example.size, 1), _MIN_ROWS, _MAX_ROWS))
        self._rng, self._keys = np.random.default_rng(0), np.zeros(0)
        self.rows = Batch(example[None][:0], np.zeros(0))

    def sampling(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Pass the batches on, and keep a sample of their examples."""
        for batch in batches:
            keys = np.append(self._keys, self._rng.random(len(batch.targets)))
            kept = np.argsort(keys)[: self._size]
            if kept.max() >= len(self._keys):
                joined = (np.concatenate(pair) for pair in zip(self.rows, batch, strict=True))
                self._keys, self.rows = keys[kept], Batch(*(each[kept] for each in joined))
            yield batch


def confident_precision(
    weights: Weights, fit: LaplaceFit, losses: LossAccumulator, sample: Batch
) -> float:
    """The least precision, from `fit`'s up, that adds little to the sample's log-loss."""
    values = np.concatenate([np.ravel(block.values) for block in fit.blocks])

    def log_loss(precision: float) -> float:
        narrower = dataclasses.replace(fit, prior_precision=precision)
        return _log_loss(weights, narrower, losses.head, sample)

    plain = log_loss(math.inf)

    def is_confident(doublings: float) -> bool:
        precision = fit.prior_precision * 2**doublings
        # Where the loss is quadratic, draws cost half a nat for each well-determined weight.
        expected = float(np.sum(values / (values + precision))) / (2 * losses.rows)
        return log_loss(precision) - plain <= max(expected, _ALLOWED_COST)

    if is_confident(0):
        return fit.prior_precision
    low, high = 0.0, float(_MAX_DOUBLINGS)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (low, middle) if is_confident(middle) else (middle, high)
    return float(fit.prior_precision * 2**high)


def _log_loss(weights: Weights, fit: LaplaceFit, head: Head, sample: Batch) -> float:
    gaussian, total = GaussianOutputs(weights, fit, 1.0, _DRAWS, 0), 0.0
    step = 1 << max(weights.max_rows, 1).bit_length() - 1
    for start in range(0, len(sample.targets), step):
        examples, values = (each[start : start + step] for each in sample)
        predictive = head.predictive(gaussian.outputs(examples), 1.0, 0)
        assert isinstance(predictive, ClassPredictive)
        proba = predictive.proba[np.arange(len(values)), values.astype(int)]
        total -= float(np.log(np.maximum(proba, _MIN_PROBABILITY)).sum())
    return total / len(sample.targets)
