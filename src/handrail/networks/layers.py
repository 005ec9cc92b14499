"""Layers as data: what priors, dropout and curvature read of any network."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import jax.numpy as jnp
import numpy as np

from handrail.networks.activations import ACTIVATIONS
from handrail.utils.arrays import Ints
from handrail.utils.jit import Array


class Layer(ABC):
    """One matrix, applied at one or more places: a convolution's are the positions in its image.

    Attributes:
        arrays: Which of the network's arrays it has: the weights, and then the bias if any.
        positions: Units x inputs: where each weight is in the flat vector. A bias is one more
            input, which is always 1.
        output_shape: That of its result for one example, before the activation.
    """

    arrays: tuple[int, ...]
    positions: Ints

    @property
    @abstractmethod
    def output_shape(self) -> tuple[int, ...]: ...

    @abstractmethod
    def by_unit(self, output: Array) -> Array:
        """Something of `output_shape`, as places x units."""

    @property
    def fan_in(self) -> int:
        """The inputs of each unit, without the bias."""
        return self.positions.shape[1] - (len(self.arrays) - 1)

    @property
    def places(self) -> int:
        """How often the matrix is applied to one example."""
        return math.prod(self.output_shape) // len(self.positions)


class Layered(Protocol):
    """A function of some arrays and one example, which can be opened at each of its layers."""

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """The shape of each array, in the order of the flat vector."""

    @property
    def layers(self) -> Sequence[Layer]:
        """In the order in which they run."""

    def run(
        self, arrays: Sequence[Array], example: Array, perturbations: dict[int, Array]
    ) -> tuple[Array, dict[int, Array]]:
        """The outputs, with each perturbation added to its layer's result; and what enters those
        layers, as places x inputs.

        The gradient with respect to a perturbation of zero is that with respect to the result.
        """


def array_positions(shapes: Sequence[tuple[int, ...]]) -> list[Ints]:
    """Where each array's entries are in the flat vector."""
    ends = np.cumsum([math.prod(shape) for shape in shapes])
    return [
        np.arange(end - math.prod(shape), end).reshape(shape)
        for shape, end in zip(shapes, ends, strict=True)
    ]


def arrays_outside(layers: Sequence[Layer], count: int) -> list[int]:
    """The positions of the arrays that are in no layer, such as a normalisation's scales."""
    return sorted(set(range(count)).difference(*(layer.arrays for layer in layers)))


@dataclass(frozen=True, eq=False)
class Dense(Layer):
    """activate(matrix(weights) @ x + bias). Its weights, row by row, begin at `start`."""

    arrays: tuple[int, ...]
    start: int
    units: int
    inputs: int
    activation: str | None

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """The shapes of its weights and its bias."""
        return [(self.units, self.inputs), (self.units,)]

    @cached_property
    def positions(self) -> Ints:  # type: ignore[override]
        return self.start + np.column_stack(array_positions(self.shapes))

    @property
    def output_shape(self) -> tuple[int, ...]:
        return self.units, 1

    def by_unit(self, output: Array) -> Array:
        return output.T

    def matrix(self, weights: Array) -> Array:
        """What multiplies the inputs."""
        return weights

    def scaled(self, weights: Array, log_factors: Array) -> Array:
        """The weights whose `matrix` has each input's column multiplied by its factor."""
        return weights * jnp.exp(log_factors)

    def activate(self, z: Array) -> Array:
        """Units x rows."""
        return z if self.activation is None else ACTIVATIONS[self.activation](z)
