"""The multilayer perceptron."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from handrail.arrays import Ints
from handrail.compiling import Array
from handrail.networks.activations import ACTIVATIONS
from handrail.networks.base import Network
from handrail.networks.products import product


@dataclass(frozen=True)
class MLP(Network):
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

    @property
    def width(self) -> int:
        """The widest hidden layer; 0 if there is none."""
        return max(self.hidden, default=0)

    @property
    def last_layer_size(self) -> int:
        """How many weights, at the end of the flat vector, are the last layer's."""
        return sum(map(math.prod, self.shapes[-2:]))

    def __str__(self) -> str:
        return f"hidden={self.hidden}, activation={self.activation!r}"

    def prior_std(self, gain: float) -> list[np.ndarray]:
        """The default prior's spread: gain / sqrt(fan-in) for weights, and 1 for biases."""
        return [np.full(s, gain / math.sqrt(s[1]) if len(s) == 2 else 1.0) for s in self.shapes]

    def source_units(self) -> list[Ints]:
        """For each weight, the hidden unit that it leaves, counted from 1; or else 0."""
        sources, first = [np.zeros(shape, int) for shape in self.shapes], 1
        for matrix, width in zip(sources[2::2], self.hidden, strict=True):
            matrix += first + np.arange(width)
            first += width
        return sources

    def init(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Random arrays that keep every layer's output of order one."""
        spreads = [0.7 / np.sqrt(shape[1]) if len(shape) == 2 else 0.4 for shape in self.shapes]
        return [
            rng.normal(0, spread, shape) for spread, shape in zip(spreads, self.shapes, strict=True)
        ]

    def apply(self, arrays: Sequence[Array], inputs: Array) -> Array:
        """Inputs x rows to outputs x rows."""
        return self.layer_values(arrays, inputs)[-1]

    def apply_for_gradient(self, arrays: Sequence[Array], inputs: Array) -> Array:
        """The same, with a backward pass that is about a tenth faster."""
        return self.layer_values(arrays, inputs, product)[-1]

    def layer_values(
        self,
        arrays: Sequence[Array],
        inputs: Array,
        multiply: Callable[[Array, Array], Array] = operator.matmul,
    ) -> list[Array]:
        """What enters each layer, and then the output."""
        values = [inputs]
        for layer, (matrix, bias) in enumerate(zip(arrays[::2], arrays[1::2], strict=True)):
            z = multiply(self._matrix(layer, matrix), values[-1]) + bias[:, None]
            values.append(self._activate(layer, z) if layer < len(self.hidden) else z)
        return values

    def _matrix(self, layer: int, stored: Array) -> Array:
        return stored

    def _activate(self, layer: int, z: Array) -> Array:
        return ACTIVATIONS[self.activation](z)
