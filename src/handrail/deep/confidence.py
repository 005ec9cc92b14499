"""Narrowing a classifier's Gaussian until Laplace keeps the network's confidence on familiar rows.

Laplace's method takes the loss to be quadratic about a mode. The loss of a classifier that fits its
rows is flat there but steep nearby, so its curvature understates what the rows determine (Antorán
et al., ICML 2022). Multiplying the curvature narrows only the directions that they bear on, and
keeps the doubt about inputs unlike them. What a Gaussian really costs is measured on a few rows.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from handrail.deep.batches import Batch, slices
from handrail.deep.gaussian import GaussianOutputs, LaplaceFit
from handrail.deep.weights import Weights
from handrail.predictive import ClassPredictive

_MIN_ROWS, _MAX_ROWS, _MAX_NUMBERS = 32, 256, 2**23
_MAX_SHARE = 0.25  # of the training rows, since the trial's curvature has to do without them
_ALLOWED_COST = 0.03  # in nats a row: about 3% of the probability of the true class
_MAX_DOUBLINGS, _BISECTIONS = 24, 6
_DRAWS = 8
_MIN_PROBABILITY = 1e-30


class Reservoir:
    """A uniform sample of the rows that pass through it, since data is read only once."""

    def __init__(self) -> None:
        self._rng, self._keys, self._seen = np.random.default_rng(0), np.zeros(0), 0
        self._rows: list[Batch] = []

    @property
    def rows(self) -> Batch:
        """The sample."""
        count = math.ceil(_MAX_SHARE * self._seen)
        return Batch(*(each[:count] for each in self._rows[0]))

    def sampling(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Pass the batches on, and keep a sample of their examples."""
        for batch in batches:
            size = np.clip(_MAX_NUMBERS // max(batch.examples[0].size, 1), _MIN_ROWS, _MAX_ROWS)
            keys = np.append(self._keys, self._rng.random(len(batch.targets)))
            kept = np.argsort(keys)[:size]
            if kept.max() >= len(self._keys):
                joined = (np.concatenate(each) for each in zip(*self._rows, batch, strict=True))
                self._keys, self._rows = keys[kept], [Batch(*(each[kept] for each in joined))]
            self._seen += len(batch.targets)
            yield batch


def confident_scales(
    weights: Weights, fit: LaplaceFit, rows: int, sample: Batch
) -> tuple[float, float]:
    """The least factor on the curvature, and prior precision, that add little to the log-loss.

    `fit` must be made without the rows of `sample`, which stand for new ones. Its precision is
    raised only if their doubt lies in directions that the other rows leave open.
    """
    values = np.concatenate([np.ravel(block.values) for block in fit.blocks]).astype(float)
    plain = _log_loss(weights, dataclasses.replace(fit, prior_precision=math.inf), sample)

    def is_confident(factor: float, precision: float, share: float = 1.0) -> bool:
        # Where the loss is quadratic, draws cost half a nat for each well-determined weight.
        expected = float(np.sum(values / (factor * values + precision))) / (2 * rows)
        cost = _log_loss(weights, fit.narrowed(factor, precision), sample) - plain
        return cost <= share * max(expected, _ALLOWED_COST)

    if is_confident(1, precision := fit.prior_precision):
        return 1.0, precision
    # The open directions may take half of the cost, and the determined ones the rest.
    precision *= _least(lambda rise: is_confident(2**_MAX_DOUBLINGS, rise * precision, 0.5))
    return _least(lambda factor: is_confident(factor, precision)), precision


def _least(suffices: Callable[[float], bool]) -> float:
    """About the least factor that does, from 1 up."""
    if suffices(1):
        return 1.0
    low, high = 0.0, float(_MAX_DOUBLINGS)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (low, middle) if suffices(2**middle) else (middle, high)
    return float(2**high)


def _log_loss(weights: Weights, fit: LaplaceFit, sample: Batch) -> float:
    gaussian, total = GaussianOutputs(weights, fit, 1.0, _DRAWS, 0), 0.0
    for part in slices(len(sample.targets), weights.max_rows):
        inputs, values = (each[part] for each in sample)
        predictive = weights.head.predictive(gaussian.outputs(inputs), 1.0, 0)
        assert isinstance(predictive, ClassPredictive)
        proba = predictive.proba[np.arange(len(values)), values.astype(int)]
        total -= float(np.log(np.maximum(proba, _MIN_PROBABILITY)).sum())
    return total / len(sample.targets)
