"""What the rest of the package needs of a network."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from handrail.networks.layers import Layer
from handrail.utils.arrays import Ints
from handrail.utils.jit import Array

_LOOSE_STD = 0.25  # the prior of arrays that are in no layer


class Network(ABC):
    """It is `Layered`; and it is hashable, since compiled code is kept by it."""

    inputs: int
    outputs: int
    keeps_trends: ClassVar[bool] = False  # whether its structure holds hard monotone rules

    @property
    @abstractmethod
    def shapes(self) -> list[tuple[int, ...]]:
        """The shape of each array, in the order of the flat vector. The last layer's come last."""

    @property
    @abstractmethod
    def layers(self) -> Sequence[Layer]:
        """In the order in which they run."""

    @abstractmethod
    def apply(self, arrays: Sequence[Array], inputs: Array) -> Array:
        """Inputs x rows to outputs x rows."""

    def apply_for_gradient(self, arrays: Sequence[Array], inputs: Array) -> Array:
        """`apply`, for reverse-mode differentiation only."""
        return self.apply(arrays, inputs)

    @abstractmethod
    def run(
        self, arrays: Sequence[Array], example: Array, perturbations: dict[int, Array]
    ) -> tuple[Array, dict[int, Array]]:
        """See `Layered.run`."""

    @property
    def size(self) -> int:
        """The number of weights."""
        return sum(map(math.prod, self.shapes))

    @property
    def width(self) -> int:
        """How many numbers a row has at the widest hidden layer; 0 if there is none."""
        return max((math.prod(layer.output_shape) for layer in self.layers[:-1]), default=0)

    @property
    def prior_mean(self) -> list[np.ndarray]:
        """The centre of each array's default prior."""
        return [np.zeros(shape) for shape in self.shapes]

    def prior_std(self, gain: float) -> list[np.ndarray]:
        """The default prior's spread: gain / sqrt(fan-in) for weights, and 1 for biases."""
        return self._stds(gain, 1.0, _LOOSE_STD)

    def init(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Random offsets from the prior's mean, which keep every layer's output of order one."""
        return [rng.normal(0, std) for std in self._stds(0.7, 0.4, _LOOSE_STD / 4)]

    def _stds(self, gain: float, of_bias: float, of_loose: float) -> list[np.ndarray]:
        stds = dict.fromkeys(range(len(self.shapes)), of_loose)
        for layer in self.layers:
            stds.update(zip(layer.arrays, (gain / math.sqrt(layer.fan_in), of_bias), strict=False))
        return [np.full(shape, stds[index]) for index, shape in enumerate(self.shapes)]

    def source_units(self) -> Ints:
        """(size,): for each weight, the hidden unit that it leaves, counted from 1; or else 0."""
        units, first = np.zeros(self.size, int), 1
        for layer in self.layers[1:]:
            units[layer.positions[:, : layer.fan_in]] = first + np.arange(layer.fan_in)
            first += layer.fan_in
        return units
