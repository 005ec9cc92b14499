"""A Gaussian over a trained network's weights, and its outputs under it."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from handrail.deep.all_layers import AllWeights
from handrail.deep.heads import OutputDraws
from handrail.deep.last_layer import LastLayerWeights
from handrail.deep.linearised import LinearisedOutputs
from handrail.deep.weights import Weights
from handrail.errors import InputError
from handrail.methods.curvature.blocks import Block
from handrail.utils.arrays import Floats

WEIGHTS: dict[str, type[AllWeights | LastLayerWeights]] = {
    "all": AllWeights,
    "last_layer": LastLayerWeights,
}


@dataclass(frozen=True, eq=False)
class LaplaceFit:
    """The precision is `blocks` over the noise's variance, plus `prior_precision`.

    The mean is the trained weights, plus any `shift`.
    """

    weights: str
    curvature: str
    prediction: str
    blocks: tuple[Block, ...]
    prior_precision: float
    log_evidence: float | None
    shift: Floats | None = None

    def narrowed(self, factor: float, prior_precision: float) -> LaplaceFit:
        """A copy with that prior, and with its curvature multiplied by `factor`."""
        blocks = tuple(Block(block.values * factor, block.rotation) for block in self.blocks)
        return dataclasses.replace(self, blocks=blocks, prior_precision=prior_precision)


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
        if [each.shape for each in weights.positions] != [each.values.shape for each in fit.blocks]:
            raise InputError("The network's layers are not those that the posterior was fitted to.")
        self.weights = weights if fit.shift is None else weights.shifted(fit.shift)
        self._blocks = fit.blocks
        self._variances = [
            (1 / (np.asarray(block.values, float) / noise**2 + fit.prior_precision)).astype("f4")
            for block in fit.blocks
        ]
        self._pairs, self._seed, self._prediction = -(-draws // 2), seed, fit.prediction

    def outputs(self, inputs: np.ndarray) -> OutputDraws:
        """By the fit's own kind of prediction."""
        if self._prediction == "monte_carlo":
            return OutputDraws(self.sampled(inputs))
        return self.linearised(inputs).with_closed_form()

    def _draws(self) -> list[Floats]:
        rng = np.random.default_rng(self._seed)
        return [
            np.sqrt(variance) * rng.standard_normal((self._pairs, *variance.shape), np.float32)
            for variance in self._variances
        ]

    @functools.cached_property
    def linearised(self) -> Callable[[np.ndarray], LinearisedOutputs]:
        """From inputs to the spread of the network's tangent at its weights."""
        return self.weights.lineariser(self._blocks, self._variances, self._draws())

    @functools.cached_property
    def sampled(self) -> Callable[[np.ndarray], Floats]:
        """From inputs to rows x outputs x draws of the network itself."""
        return self.weights.sampler(self._blocks, self._draws())
