"""The curvature and the predictive variance of a last linear layer, in closed form."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from handrail.deep.batches import Batch, rows_at_once
from handrail.deep.heads import Head, require_finite
from handrail.deep.linearised import LinearisedOutputs
from handrail.errors import InputError
from handrail.methods.curvature.blocks import Block, Sums, require_room_for_full
from handrail.networks.frameworks.base import NO_LAST_LAYER, Adapter
from handrail.utils.arrays import Floats


class LastLayerWeights:
    """The last layer's weights are random, and the rest of the network gives fixed features."""

    def __init__(self, adapter: Adapter, examples: np.ndarray, curvature: str, head: Head) -> None:
        self._layer = adapter.last_layer(examples)
        self._curvature, self._head = curvature, head
        self.max_rows = rows_at_once(examples[0])
        matrix = self._layer.matrix
        if curvature == "full":
            require_room_for_full(matrix.size)
        self.means = [matrix.reshape(-1, 1) if curvature == "full" else matrix]

    def _run(self, examples: np.ndarray) -> tuple[Floats, Floats]:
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
        return features.astype(float), outputs

    def sums(self, batches: Iterable[Batch]) -> Iterator[tuple[Floats, Floats, list[Sums]]]:
        """Each batch's outputs and targets, and its part of the Gauss-Newton matrix."""
        for examples, targets in batches:
            features, outputs = self._run(examples)
            yield outputs, targets, [self._batch_sums(features, outputs)]

    def _batch_sums(self, features: Floats, outputs: Floats) -> Sums:
        diagonal, outer = self._head.hessian_terms(outputs)
        if self._curvature == "diag":
            return ((diagonal - outer**2).T @ features**2,)
        if self._curvature == "kron":
            return np.diag(diagonal.sum(axis=0)) - outer.T @ outer, features.T @ features
        both = (outer[:, :, None] * features[:, None]).reshape(len(features), -1)
        matrix, width = -both.T @ both, features.shape[1]
        for unit, weight in enumerate(diagonal.T):
            part = slice(unit * width, (unit + 1) * width)
            matrix[part, part] += (features.T * weight) @ features
        return matrix, np.full((1, 1), len(features))

    def lineariser(
        self, blocks: Sequence[Block], variances: Sequence[Floats], draws: Sequence[Floats]
    ) -> Callable[[np.ndarray], LinearisedOutputs]:
        """`variances` and `draws` are in each block's eigenbasis."""
        (block,), (variance,), shape = blocks, variances, self._layer.matrix.shape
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

        def linearised(examples: np.ndarray) -> LinearisedOutputs:
            features, outputs = self._run(examples)
            raw, centred = (of_full if self._curvature == "full" else of_factors)(features)
            changes = (features.astype(np.float32) @ offsets.T).reshape(len(features), -1, shape[0])
            return LinearisedOutputs(outputs, raw, centred, changes.transpose(0, 2, 1))

        return linearised

    def sampler(
        self, blocks: Sequence[Block], draws: Sequence[Floats]
    ) -> Callable[[np.ndarray], Floats]:
        """Rows x outputs x draws, in mirrored pairs. The outputs are linear in these weights."""
        lineariser = self.lineariser(blocks, [np.asarray(blocks[0].values)], draws)
        return lambda examples: lineariser(examples).draws
