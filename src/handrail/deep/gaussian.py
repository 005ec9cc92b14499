"""Laplace's method for a trained network: fitting the Gaussian, and predicting with it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from handrail.arrays import Floats
from handrail.deep.all_layers import AllWeights
from handrail.deep.batches import Stream
from handrail.deep.blocks import Block, Spread
from handrail.deep.evidence import maximise_evidence
from handrail.deep.last_layer import LastLayerWeights
from handrail.deep.outputs import Tally
from handrail.errors import FitError, InputError
from handrail.storage.records import storable

Weights = AllWeights | LastLayerWeights
WEIGHTS: dict[str, type[Weights]] = {"all": AllWeights, "last_layer": LastLayerWeights}


@storable("deep_laplace")
@dataclass(frozen=True, eq=False)
class LaplaceFit:
    """The precision is `blocks` over the noise's variance, plus `prior_precision`."""

    weights: str
    curvature: str
    prediction: str
    blocks: tuple[Block, ...]
    prior_precision: float
    log_evidence: float


def curvature_blocks(weights: Weights, stream: Stream, tally: Tally) -> tuple[Block, ...]:
    """Go through the data once, adding to `tally` on the way."""
    totals: list[list[Floats]] = []
    for outputs, targets, sums in weights.sums(stream.batches(weights.most_rows)):
        tally.add(outputs, targets)
        totals = totals or [[np.zeros(part.shape) for part in block] for block in sums]
        for total, block in zip(totals, sums, strict=True):
            for running, part in zip(total, block, strict=True):
                running += np.asarray(part)
    if not all(np.isfinite(part).all() for total in totals for part in total):
        raise FitError("The network's gradients are not finite. Use weights='last_layer'.")
    return tuple(Block.of(tuple(total), tally.rows) for total in totals)


def tuned(
    weights: Weights,
    blocks: tuple[Block, ...],
    tally: Tally,
    precision: float | None,
    noise: float | None,
) -> tuple[float, float, float]:
    """See `maximise_evidence`."""
    values = np.concatenate([np.ravel(block.values) for block in blocks]).astype(float)
    squared_norm = sum(float(np.sum(mean.astype(float) ** 2)) for mean in weights.means)
    return maximise_evidence(values, squared_norm, tally, precision, noise)


class GaussianOutputs:
    """The outputs under a `LaplaceFit`, for one shape of example. Draws come in mirrored pairs."""

    def __init__(
        self,
        weights: Weights,
        fit: LaplaceFit,
        noise: float,
        draws: int,
        seed: int,
    ) -> None:
        if [mean.shape for mean in weights.means] != [block.values.shape for block in fit.blocks]:
            raise InputError("The network's layers are not those that the posterior was fitted to.")
        self._weights, self._blocks, self.most_rows = weights, fit.blocks, weights.most_rows
        self._variances = [
            (1 / (np.asarray(block.values, float) / noise**2 + fit.prior_precision)).astype("f4")
            for block in fit.blocks
        ]
        self._pairs, self._seed = -(-draws // 2), seed

    def _draws(self) -> list[Floats]:
        rng = np.random.default_rng(self._seed)
        return [
            np.sqrt(variance) * rng.standard_normal((self._pairs, *variance.shape), np.float32)
            for variance in self._variances
        ]

    @functools.cached_property
    def linearised(self) -> Callable[[np.ndarray], Spread]:
        """From examples to the spread of the network's tangent at its weights."""
        return self._weights.spreader(self._blocks, self._variances, self._draws())

    @functools.cached_property
    def sampled(self) -> Callable[[np.ndarray], Floats]:
        """From examples to rows x outputs x draws of the network itself."""
        return self._weights.sampler(self._blocks, self._draws())
