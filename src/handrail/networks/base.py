"""What the rest of the package needs of a network."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from handrail.arrays import Ints
from handrail.compiling import Array


class Network(ABC):
    """A function of some arrays and inputs. It is hashable, since compiled code is kept by it."""

    inputs: int
    outputs: int

    @property
    @abstractmethod
    def shapes(self) -> list[tuple[int, ...]]:
        """The shape of each array."""

    @property
    @abstractmethod
    def width(self) -> int:
        """About how many numbers a row has at the widest hidden layer; 0 if there is none."""

    @property
    @abstractmethod
    def last_layer_size(self) -> int:
        """How many weights, at the end of the flat vector, are the last layer's."""

    @property
    def prior_mean(self) -> list[np.ndarray]:
        """The centre of each array's default prior."""
        return [np.zeros(shape) for shape in self.shapes]

    @abstractmethod
    def prior_std(self, gain: float) -> list[np.ndarray]:
        """The default prior's spread: gain / sqrt(fan-in) for weights, and 1 for biases."""

    @abstractmethod
    def source_units(self) -> list[Ints]:
        """For each weight, the hidden unit that it leaves, counted from 1; or else 0."""

    @abstractmethod
    def init(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Random arrays to start from."""

    @abstractmethod
    def apply(self, arrays: Sequence[Array], inputs: Array) -> Array:
        """Inputs x rows to outputs x rows."""

    def apply_for_gradient(self, arrays: Sequence[Array], inputs: Array) -> Array:
        """The same, for reverse-mode differentiation only."""
        return self.apply(arrays, inputs)
