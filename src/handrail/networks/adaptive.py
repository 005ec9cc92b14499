"""A perceptron that learns how much of itself to use."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import jax.numpy as jnp
import numpy as np

from handrail.networks.base import Network
from handrail.networks.layers import Dense
from handrail.networks.mlp import MLP
from handrail.networks.products import product
from handrail.utils.jit import Array

_LINEAR_GAIN = 1.0
_LOG_SCALE_STD = 1.0


@dataclass(frozen=True)
class AdaptiveMLP(Network):
    """exp(s) x body(exp(r) x inputs) + a linear path, whose inputs have scales of their own.

    The scales are sampled with the weights, so a noisy table gets nearly a linear model of the
    inputs that matter. This is automatic relevance determination (Neal, 1996), non-centred.
    Scales are positive, and the linear path has the body's signs, so hard trends stay exact.

    Its arrays are the body's; the linear weights; and the logs of the scales.
    """

    body: MLP

    def __str__(self) -> str:
        return f"{self.body}, with learnt scales and a linear path"

    @property
    def inputs(self) -> int:  # type: ignore[override]
        return self.body.inputs

    @property
    def outputs(self) -> int:  # type: ignore[override]
        return self.body.outputs

    @property
    def keeps_trends(self) -> bool:  # type: ignore[override]
        return self.body.keeps_trends

    @cached_property
    def _linear(self) -> Dense:
        return self.body.without_hidden_layers().layers[0]

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        own = [(self.outputs, self.inputs), (2, self.inputs), (2, self.outputs), (1,)]
        return [*self.body.shapes, *own]

    @property
    def layers(self) -> Sequence[Dense]:
        return self.body.layers

    def prior_std(self, gain: float) -> list[np.ndarray]:
        stds = _LINEAR_GAIN / math.sqrt(self.inputs), *[_LOG_SCALE_STD] * 3
        return [*self.body.prior_std(gain), *map(np.full, self.shapes[-4:], stds)]

    def init(self, rng: np.random.Generator) -> list[np.ndarray]:
        return [*self.body.init(rng), *(rng.normal(0, 0.05, shape) for shape in self.shapes[-4:])]

    def _parts(self, arrays: Sequence[Array]) -> tuple[list[Array], Array, Array]:
        """The body's arrays with the inputs' scales folded in; its outputs' scales; the path."""
        first, *rest, linear, of_inputs, of_outputs, of_all_inputs = arrays
        first = self.body.layers[0].scaled(first, of_inputs[0] + of_all_inputs)
        path = self._linear.matrix(linear) * jnp.exp(of_outputs[1, :, None] + of_inputs[1])
        return [first, *rest], jnp.exp(of_outputs[0]), path

    def _forward(
        self,
        body: Callable[..., Array],
        multiply: Callable[..., Array],
        arrays: Sequence[Array],
        inputs: Array,
    ) -> Array:
        scaled, scales, path = self._parts(arrays)
        return scales[:, None] * body(scaled, inputs) + multiply(path, inputs)

    def apply(self, arrays: Sequence[Array], inputs: Array) -> Array:
        return self._forward(self.body.apply, operator.matmul, arrays, inputs)

    def apply_for_gradient(self, arrays: Sequence[Array], inputs: Array) -> Array:
        return self._forward(self.body.apply_for_gradient, product, arrays, inputs)

    def run(
        self, arrays: Sequence[Array], example: Array, perturbations: dict[int, Array]
    ) -> tuple[Array, dict[int, Array]]:
        scaled, scales, path = self._parts(arrays)
        outputs, entering = self.body.run(scaled, example, perturbations)
        return scales * outputs + path @ example, entering
