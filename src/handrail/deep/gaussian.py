"""Laplace's method for a trained network: fitting the Gaussian, and predicting with it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from handrail.deep.all_layers import AllWeights
from handrail.deep.batches import Batch
from handrail.deep.heads import OutputDraws
from handrail.deep.last_layer import LastLayerWeights
from handrail.deep.linearised import LinearisedOutputs
from handrail.deep.losses import LossAccumulator
from handrail.errors import FitError, InputError
from handrail.methods.curvature.blocks import Block, Sums
from handrail.methods.curvature.evidence import log_occam_factor, maximise_evidence
from handrail.methods.curvature.factors import total
from handrail.utils.arrays import Floats

Weights = AllWeights | LastLayerWeights
WEIGHTS: dict[str, type[Weights]] = {"all": AllWeights, "last_layer": LastLayerWeights}


@dataclass(frozen=True, eq=False)
class LaplaceFit:
    """The precision is `blocks` over the noise's variance, plus `prior_precision`."""

    weights: str
    curvature: str
    prediction: str
    blocks: tuple[Block, ...]
    prior_precision: float
    log_evidence: float


def curvature_blocks(
    weights: Weights, data: Iterable[Batch], losses: LossAccumulator
) -> tuple[Block, ...]:
    """Go through the data once, adding to `losses` on the way."""

    def batches() -> Iterator[list[Sums]]:
        for outputs, targets, sums in weights.sums(data):
            losses.add(outputs, targets)
            yield sums

    totals = total(batches())
    if not all(np.isfinite(part).all() for sums in totals for part in sums):
        raise FitError("The network's gradients are not finite. Use weights='last_layer'.")
    return tuple(Block.of(sums, losses.rows) for sums in totals)


def tuned(
    weights: Weights,
    blocks: tuple[Block, ...],
    losses: LossAccumulator,
    precision: float | None,
    noise: float | None,
) -> tuple[float, float, float]:
    """The prior precision, the noise and the log evidence. Those given as None are chosen."""
    values = np.concatenate([np.ravel(block.values) for block in blocks]).astype(float)
    squared_norm = sum(float(np.sum(mean.astype(float) ** 2)) for mean in weights.means)
    precision, noise = maximise_evidence(
        values, squared_norm, losses.rows, losses.rms_error, precision, noise
    )
    occam = log_occam_factor(values / (precision * noise**2), precision * squared_norm)
    return precision, noise, losses.head.log_likelihood(losses.loss, losses.rows, noise) + occam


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
        self._weights, self._blocks, self.max_rows = weights, fit.blocks, weights.max_rows
        self._variances = [
            (1 / (np.asarray(block.values, float) / noise**2 + fit.prior_precision)).astype("f4")
            for block in fit.blocks
        ]
        self._pairs, self._seed, self._prediction = -(-draws // 2), seed, fit.prediction

    def outputs(self, examples: np.ndarray) -> OutputDraws:
        """By the fit's own kind of prediction."""
        if self._prediction == "monte_carlo":
            return OutputDraws(self.sampled(examples))
        return self.linearised(examples).with_closed_form()

    def _draws(self) -> list[Floats]:
        rng = np.random.default_rng(self._seed)
        return [
            np.sqrt(variance) * rng.standard_normal((self._pairs, *variance.shape), np.float32)
            for variance in self._variances
        ]

    @functools.cached_property
    def linearised(self) -> Callable[[np.ndarray], LinearisedOutputs]:
        """From examples to the spread of the network's tangent at its weights."""
        return self._weights.lineariser(self._blocks, self._variances, self._draws())

    @functools.cached_property
    def sampled(self) -> Callable[[np.ndarray], Floats]:
        """From examples to rows x outputs x draws of the network itself."""
        return self._weights.sampler(self._blocks, self._draws())
