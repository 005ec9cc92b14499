"""The multilayer perceptron."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import jax.numpy as jnp
import numpy as np

from handrail.networks.base import Network
from handrail.networks.layers import Dense
from handrail.networks.products import product
from handrail.utils.arrays import Bools
from handrail.utils.jit import Array


@dataclass(frozen=True)
class MLP(Network):
    """Dense layers, one after another. The last has no activation."""

    inputs: int
    hidden: tuple[int, ...]
    outputs: int
    activation: str

    def __str__(self) -> str:
        return f"hidden={self.hidden}, activation={self.activation!r}"

    @cached_property
    def layers(self) -> Sequence[Dense]:
        layers, start = [], 0
        widths = itertools.pairwise((self.inputs, *self.hidden, self.outputs))
        for depth, (inputs, units) in enumerate(widths):
            activation = self.activation if depth < len(self.hidden) else None
            layers.append(Dense((2 * depth, 2 * depth + 1), start, units, inputs, activation))
            start += units * (inputs + 1)
        return layers

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [shape for layer in self.layers for shape in layer.shapes]

    @property
    def signed_inputs(self) -> Bools:
        """(inputs,): those whose weights have a fixed sign."""
        return np.zeros(self.inputs, bool)

    def without_hidden_layers(self) -> MLP:
        """The linear model with the same inputs, outputs and trends."""
        return MLP(self.inputs, (), self.outputs, self.activation)

    def apply(self, arrays: Sequence[Array], inputs: Array) -> Array:
        return self._forward(arrays, inputs, operator.matmul, {})[-1]

    def apply_for_gradient(self, arrays: Sequence[Array], inputs: Array) -> Array:
        """Its backward pass is about a tenth faster."""
        return self._forward(arrays, inputs, product, {})[-1]

    def run(
        self, arrays: Sequence[Array], example: Array, perturbations: dict[int, Array]
    ) -> tuple[Array, dict[int, Array]]:
        values = self._forward(arrays, example[:, None], operator.matmul, perturbations)
        return values[-1][:, 0], {i: jnp.append(values[i], 1.0)[None] for i in perturbations}

    def after_first_product(
        self, arrays: Sequence[Array], z: Array, multiply: Callable[[Array, Array], Array]
    ) -> Array:
        """The outputs, given the product of the first layer's matrix and the inputs."""
        for layer, following in itertools.pairwise(self.layers):
            entering = layer.activate(z + arrays[layer.arrays[1]][:, None])
            z = multiply(following.matrix(arrays[following.arrays[0]]), entering)
        return z + arrays[-1][:, None]

    def _forward(
        self,
        arrays: Sequence[Array],
        inputs: Array,
        multiply: Callable[[Array, Array], Array],
        perturbations: dict[int, Array],
    ) -> list[Array]:
        """What enters each layer, and then the outputs."""
        values = [inputs]
        for depth, layer in enumerate(self.layers):
            weights, bias = (arrays[index] for index in layer.arrays)
            z = multiply(layer.matrix(weights), values[-1]) + bias[:, None]
            values.append(layer.activate(z + perturbations[depth] if depth in perturbations else z))
        return values
