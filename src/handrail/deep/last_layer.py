"""The curvature and the predictive variance of a last linear layer, in closed form."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Self

import numpy as np

from handrail.deep.batches import Batch, rows_at_once
from handrail.deep.heads import Head, require_finite
from handrail.deep.linearised import LinearisedOutputs
from handrail.deep.weights import Weights
from handrail.errors import InputError
from handrail.methods.curvature.blocks import Block, Sums, require_room_for_full
from handrail.networks.frameworks.base import NO_LAST_LAYER, Adapter
from handrail.utils.arrays import Floats
from handrail.utils.jit import Array


class LastLayerWeights(Weights):
    """The last layer's weights are random, and the rest of the network gives fixed features.

    A row of inputs is an example's features, and then the trained network's outputs.
    """

    is_linear = True

    def __init__(self, adapter: Adapter, examples: np.ndarray, curvature: str, head: Head) -> None:
        self._layer = adapter.last_layer(examples)
        self._curvature, self.head = curvature, head
        self._shape = self._layer.matrix.shape
        self.trained = self._layer.matrix.ravel()
        self.max_examples = rows_at_once(examples[0])
        self.max_rows = rows_at_once(np.zeros(sum(self._shape)))
        if curvature == "full":
            require_room_for_full(len(self.trained))
        every = np.arange(len(self.trained))
        self.positions = [every[:, None] if curvature == "full" else every.reshape(self._shape)]

    def shifted(self, shift: Floats) -> Self:
        moved = copy.copy(self)
        moved.shift = shift
        return moved

    def inputs(self, examples: np.ndarray) -> np.ndarray:
        features, outputs = self._layer.run(examples)
        require_finite(outputs)
        linear = features @ self._layer.matrix.T
        if linear.shape != outputs.shape:
            raise InputError(NO_LAST_LAYER)
        gap = linear - outputs
        if outputs.shape[1] > 1:  # a final log-softmax only shifts a row's logits
            gap -= gap.mean(axis=1, keepdims=True)
        if np.abs(gap).max() > 1e-2 * max(np.abs(linear).max(), 0.1):
            raise InputError(NO_LAST_LAYER)
        return np.hstack([features, outputs])

    def forward(self, trained: Array, shift: Array | None, inputs: Array) -> Array:
        features, outputs = inputs[:, : self._shape[1]], inputs[:, self._shape[1] :]
        return outputs if shift is None else outputs + features @ shift.reshape(self._shape).T

    def _features_and_outputs(self, inputs: np.ndarray) -> tuple[Floats, Floats]:
        outputs = np.asarray(self.forward(self.trained, self.shift, inputs))
        return inputs[:, : self._shape[1]].astype(float), outputs

    def sums(self, batches: Iterable[Batch]) -> Iterator[tuple[Floats, Floats, list[Sums]]]:
        for inputs, targets in batches:
            outputs = self._features_and_outputs(inputs)[1]
            yield outputs, targets, self.weighted_sums(inputs, np.ones(len(inputs)))

    def weighted_sums(self, inputs: np.ndarray, sample_weight: Floats) -> list[Sums]:
        features, outputs = self._features_and_outputs(inputs)
        diagonal, outer = self.head.hessian_terms(outputs)
        root = np.sqrt(sample_weight)[:, None]
        features = root * features
        if self._curvature == "diag":
            return [((diagonal - outer**2).T @ features**2,)]
        if self._curvature == "kron":
            outer = root * outer
            return [(np.diag(sample_weight @ diagonal) - outer.T @ outer, features.T @ features)]
        both = (outer[:, :, None] * features[:, None]).reshape(len(features), -1)
        matrix, width = -both.T @ both, features.shape[1]
        for unit, weight in enumerate(diagonal.T):
            part = slice(unit * width, (unit + 1) * width)
            matrix[part, part] += (features.T * weight) @ features
        return [(matrix, np.full((1, 1), sample_weight.sum()))]

    def lineariser(
        self, blocks: Sequence[Block], variances: Sequence[Floats], draws: Sequence[Floats]
    ) -> Callable[[np.ndarray], LinearisedOutputs]:
        (block,), (variance,), shape = blocks, variances, self._shape
        offsets = block.rotation.out_of(draws[0]).reshape(-1, shape[1])
        left = (
            np.eye(shape[0])
            if block.rotation.left is None
            else np.asarray(block.rotation.left, float)
        )

        def of_full(features: Floats) -> list[Floats]:
            vectors = left.reshape(*shape, -1) * np.sqrt(variance[:, 0])
            roots = features @ vectors  # outputs x rows x weights
            return [(each**2).sum(axis=2).T for each in (roots, roots - roots.mean(axis=0))]

        def of_factors(features: Floats) -> list[Floats]:
            rotated = features if block.rotation.right is None else features @ block.rotation.right
            by_direction = rotated**2 @ variance.T
            return [by_direction @ (each**2).T for each in (left, left - left.mean(axis=0))]

        def linearised(inputs: np.ndarray) -> LinearisedOutputs:
            features, outputs = self._features_and_outputs(inputs)
            raw, centred = (of_full if self._curvature == "full" else of_factors)(features)
            changes = (features.astype(np.float32) @ offsets.T).reshape(len(features), -1, shape[0])
            return LinearisedOutputs(outputs, raw, centred, changes.transpose(0, 2, 1))

        return linearised

    def sampler(
        self, blocks: Sequence[Block], draws: Sequence[Floats]
    ) -> Callable[[np.ndarray], Floats]:
        """The outputs are linear in these weights, so the tangent is the network itself."""
        lineariser = self.lineariser(blocks, [np.asarray(blocks[0].values)], draws)
        return lambda inputs: lineariser(inputs).draws
