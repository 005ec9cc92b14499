"""The default network: a perceptron that learns how much of itself to use."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np

from handrail.networks.base import Network
from handrail.networks.layers import Dense
from handrail.networks.mlp import MLP
from handrail.networks.products import product
from handrail.tables.encoding import INPUT_KINDS, InputGroup
from handrail.utils.jit import Array

# The priors of the logs of the scales.
_GROUP_STD, _OUTPUT_STD = 1.0, 1.0
_KIND_STD = {"value": 1.5, "ramps": 2.5, "code": 1.5, "straight": 2.5}
_DOUBTED = -1.0  # the prior mean of the log scale of a part that many tables do not need
_SHAPE_INTERCEPT_STD = 3.0
_RAMP_VARIANCE = 3.0  # of a column's ramps together, which then vary half as much as its value


@dataclass(frozen=True)
class AdaptiveMLP(Network):
    """An intercept + exp(s) x body(exp(r) x inputs) + a linear path with scales of its own.

    The scales are sampled with the weights, so a noisy table gets nearly an additive model of the
    inputs that matter. This is automatic relevance determination (Neal, 1996), non-centred. Each
    of the `groups` of inputs has a scale, and so has each kind of group.
    Scales are positive, and the linear path has the body's signs, so hard trends stay exact.

    Its arrays are the body's, whose last is the intercept; the linear weights; the logs of the
    scales of the groups, the outputs and the kinds, with a line for the body and one for the path;
    and the weights and log scales of any straight inputs.

    Attributes:
        straight: How many further inputs the linear path alone sees.
        shape_outputs: How many of the last outputs describe the noise rather than the mean.
        additive: The inputs that the body does not see, and which so interact with no other.
    """

    body: MLP
    groups: tuple[InputGroup, ...]
    straight: int = 0
    shape_outputs: int = 0
    additive: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if min(self._sizes, default=0) < 1 or self._sizes.sum() != self.body.inputs:
            raise ValueError("its groups of inputs do not fit its network")

    def __str__(self) -> str:
        return f"{self.body}, with learnt scales and a linear path"

    @property
    def inputs(self) -> int:  # type: ignore[override]
        return self.body.inputs + self.straight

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
    def _sizes(self) -> np.ndarray:
        return np.array([group.size for group in self.groups])

    @property
    def _own_shapes(self) -> list[tuple[int, ...]]:
        scales = len(self.groups), self.outputs, len(INPUT_KINDS)
        straight = [(self.outputs, self.straight), (self.straight + 1,)] if self.straight else []
        return [(self.outputs, self.body.inputs), *((2, count) for count in scales), *straight]

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [*self.body.shapes, *self._own_shapes]

    @property
    def layers(self) -> Sequence[Dense]:
        return self.body.layers

    @property
    def prior_mean(self) -> list[np.ndarray]:
        """However many ramps a column has, the function's prior spread is about the same."""
        sizes, is_ramps = self._sizes, np.array([group.kind == "ramps" for group in self.groups])
        # Weights of one sign add up, where others partly cancel.
        is_signed = self.body.signed_inputs[sizes.cumsum() - 1]
        variances = np.where(is_ramps, _RAMP_VARIANCE / sizes ** (1 + is_signed), 1)
        means = super().prior_mean
        _, of_groups, of_outputs, of_kinds, *straight = means[len(self.body.shapes) :]
        of_groups += np.log(variances * self.body.inputs / max(sizes[~is_ramps].sum(), 1)) / 2
        of_outputs[:, self.outputs - self.shape_outputs :] = _DOUBTED
        of_kinds[:, INPUT_KINDS.index("ramps")] = _DOUBTED
        if straight:
            straight[1][-1] = _DOUBTED
        return means

    def prior_std(self, gain: float) -> list[np.ndarray]:
        body = self.body.prior_std(gain)
        body[-1][self.outputs - self.shape_outputs :] = _SHAPE_INTERCEPT_STD
        kinds = [_KIND_STD[kind] for kind in INPUT_KINDS]
        stds: list[Any] = [1 / math.sqrt(self.body.inputs), _GROUP_STD, _OUTPUT_STD, kinds]
        if count := self.straight:
            stds += [1 / math.sqrt(count), [_GROUP_STD] * count + [_KIND_STD["straight"]]]
        return [*body, *map(np.full, self._own_shapes, stds)]

    def init(self, rng: np.random.Generator) -> list[np.ndarray]:
        return [*self.body.init(rng), *(rng.normal(0, 0.05, shape) for shape in self._own_shapes)]

    def _folded(self, arrays: Sequence[Array]) -> tuple[list[Array], Array, Array]:
        """The body's arrays with the inputs' scales folded in; its outputs' scales; the path."""
        first, *rest, intercept = arrays[: len(self.body.shapes)]
        linear, of_groups, of_outputs, of_kinds, *straight = arrays[len(self.body.shapes) :]
        kinds = np.array([INPUT_KINDS.index(group.kind) for group in self.groups])
        groups = np.repeat(np.arange(len(self.groups)), self._sizes)
        of_inputs = (of_groups + of_kinds[:, kinds])[:, groups]
        first = self.body.layers[0].scaled(first, of_inputs[0])
        if self.additive:
            first = first * ~np.isin(np.arange(self.body.inputs), self.additive)
        path = self._linear.matrix(linear) * jnp.exp(of_outputs[1, :, None] + of_inputs[1])
        if straight:
            weights, logs = straight
            scaled = weights * jnp.exp(of_outputs[1, :, None] + logs[:-1] + logs[-1])
            path = jnp.concatenate([path, scaled], axis=1)
        return [first, *rest, intercept * jnp.exp(-of_outputs[0])], jnp.exp(of_outputs[0]), path

    def apply_through(
        self,
        arrays: Sequence[Array],
        times_inputs: Callable[[Array], Array],
        multiply: Callable[..., Array] = operator.matmul,
    ) -> Array:
        """`apply`, for inputs that are known by their product with any matrix."""
        scaled, scales, path = self._folded(arrays)
        unseen = np.zeros((self.layers[0].units, self.straight), np.float32)
        first = self.layers[0].matrix(scaled[0])
        first = jnp.concatenate([first, unseen], axis=1) if self.straight else first
        # One product for both, since the inputs are the largest thing that a step reads.
        linear, entering = jnp.split(times_inputs(jnp.concatenate([path, first])), [self.outputs])
        return scales[:, None] * self.body.after_first_product(scaled, entering, multiply) + linear

    def apply(self, arrays: Sequence[Array], inputs: Array) -> Array:
        return self.apply_through(arrays, lambda matrix: matrix @ inputs)

    def apply_for_gradient(self, arrays: Sequence[Array], inputs: Array) -> Array:
        return self.apply_through(arrays, lambda matrix: product(matrix, inputs), product)

    def run(
        self, arrays: Sequence[Array], example: Array, perturbations: dict[int, Array]
    ) -> tuple[Array, dict[int, Array]]:
        scaled, scales, path = self._folded(arrays)
        outputs, entering = self.body.run(scaled, example[: self.body.inputs], perturbations)
        return scales * outputs + path @ example, entering
