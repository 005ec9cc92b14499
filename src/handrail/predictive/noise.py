"""Shapes of observation noise, each with mean 0 and variance 1."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from handrail.utils.arrays import Floats, namespace


class Noise(ABC):
    """A symmetric distribution.

    Training calls `log_density` and `mass` on JAX's arrays too: see `utils.arrays.namespace`.
    """

    @abstractmethod
    def log_density(self, z: Any) -> Any:
        """log p(z)."""

    @abstractmethod
    def mass(self, z: Any) -> Any:
        """The integral of p from 0 to z."""

    @abstractmethod
    def inverse_mass(self, mass: Floats) -> Floats:
        """The z at which `mass` is reached; `mass` lies in [-1/2, 1/2]."""

    @abstractmethod
    def partial_mean(self, z: Floats) -> Floats:
        """E[Z; Z <= z], for finite z."""

    @abstractmethod
    def partial_variance(self, z: Floats) -> Floats:
        """E[Z^2; Z <= z], for finite z."""


@dataclass(frozen=True)
class NormalNoise(Noise):
    """The standard normal distribution."""

    def log_density(self, z: Any) -> Any:
        return -0.5 * z * z - 0.5 * math.log(2 * math.pi)

    def mass(self, z: Any) -> Any:
        return 0.5 * special.erf(z / math.sqrt(2))

    def inverse_mass(self, mass: Floats) -> Floats:
        return math.sqrt(2) * special.erfinv(2 * mass)

    def partial_mean(self, z: Floats) -> Floats:
        return -np.exp(self.log_density(z))

    def partial_variance(self, z: Floats) -> Floats:
        return 0.5 + self.mass(z) + z * self.partial_mean(z)


@dataclass(frozen=True)
class StudentNoise(Noise):
    """Student's t with four degrees of freedom, the usual robust choice, at variance 1.

    With s = z / sqrt(2 + z^2) the density is (3 / (4 sqrt 2)) (1 + z^2 / 2)^(-5/2) and the mass
    is s (3 - s^2) / 4, so nothing here needs a special function.
    """

    def log_density(self, z: Any) -> Any:
        return math.log(0.75 / math.sqrt(2)) - 2.5 * namespace(z).log1p(0.5 * z * z)

    def mass(self, z: Any) -> Any:
        sine = z / namespace(z).sqrt(2 + z * z)
        return sine * (3 - sine * sine) / 4

    def inverse_mass(self, mass: Floats) -> Floats:
        return math.sqrt(2) * np.tan(np.arcsin(2 * np.sin(np.arcsin(2 * mass) / 3)))

    def partial_mean(self, z: Floats) -> Floats:
        square = 2 + z * z
        return -1 / (square * np.sqrt(square))

    def partial_variance(self, z: Floats) -> Floats:
        sine = z / np.sqrt(2 + z * z)
        return (1 + sine * sine * sine) / 2
