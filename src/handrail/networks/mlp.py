"""The multilayer perceptron."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from handrail.compiling import Array
from handrail.networks.activations import ACTIVATIONS


@dataclass(frozen=True)
class MLP:
    """Its arrays alternate: a (fan-out, fan-in) matrix, then a (fan-out,) bias."""

    inputs: int
    hidden: tuple[int, ...]
    outputs: int
    activation: str

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """The shape of each array."""
        widths = (self.inputs, *self.hidden, self.outputs)
        pairs = zip(widths[1:], widths[:-1], strict=True)
        return [shape for fan_out, fan_in in pairs for shape in ((fan_out, fan_in), (fan_out,))]

    def init(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Random arrays that keep every layer's output of order one."""
        spreads = [0.7 / np.sqrt(shape[1]) if len(shape) == 2 else 0.4 for shape in self.shapes]
        return [
            rng.normal(0, spread, shape) for spread, shape in zip(spreads, self.shapes, strict=True)
        ]

    def apply(self, arrays: Sequence[Array], inputs: Array) -> Array:
        """Inputs x rows to outputs x rows."""
        return self.layer_values(arrays, inputs)[-1]

    def layer_values(self, arrays: Sequence[Array], inputs: Array) -> list[Array]:
        """What enters each layer, and then the output."""
        values = [inputs]
        for layer, (matrix, bias) in enumerate(zip(arrays[::2], arrays[1::2], strict=True)):
            z = self._matrix(layer, matrix) @ values[-1] + bias[:, None]
            values.append(self._activate(layer, z) if layer < len(self.hidden) else z)
        return values

    def _matrix(self, layer: int, stored: Array) -> Array:
        return stored

    def _activate(self, layer: int, z: Array) -> Array:
        return ACTIVATIONS[self.activation](z)
