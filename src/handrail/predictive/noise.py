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

    Integrals run from 0 to z, so that a narrow interval near 0 keeps its precision.
    Training calls `log_density` and `mass` on JAX's arrays too: see `utils.arrays.namespace`.
    """

    @abstractmethod
    def log_density(self, z: Any) -> Any:
        """log p(z)."""

    @abstractmethod
    def mass(self, z: Any) -> Any:
        """The integral of p."""

    @abstractmethod
    def inverse_mass(self, mass: Floats) -> Floats:
        """The z at which `mass` is reached; `mass` lies in [-1/2, 1/2]."""

    @abstractmethod
    def moments(self, z: Floats) -> tuple[Floats, Floats]:
        """Antiderivatives of z p(z) and z^2 p(z), for finite z."""

    def log_tail(self, z: Floats) -> Floats:
        """log P(Z > z). It must stay finite, so far out this falls back on the density."""
        tail = 0.5 - self.mass(z)
        return np.where(tail > 1e-12, np.log(np.maximum(tail, 1e-12)), self.log_density(z))


def log_mass_between(noise: Noise, start: Floats, stop: Floats) -> Floats:
    """log P(start < Z < stop), however far into a tail that is."""
    near, far = (noise.log_tail(z) for z in (np.maximum(start, -stop), np.maximum(stop, -start)))
    return near + np.log(-np.expm1(np.minimum(far - near, -1e-300)))


@dataclass(frozen=True)
class NormalNoise(Noise):
    """The standard normal distribution."""

    def log_density(self, z: Any) -> Any:
        return -0.5 * z * z - 0.5 * math.log(2 * math.pi)

    def mass(self, z: Any) -> Any:
        return 0.5 * special.erf(z / math.sqrt(2))

    def inverse_mass(self, mass: Floats) -> Floats:
        return math.sqrt(2) * special.erfinv(2 * mass)

    def moments(self, z: Floats) -> tuple[Floats, Floats]:
        density = np.exp(self.log_density(z))
        return -density, self.mass(z) - z * density

    def log_tail(self, z: Floats) -> Floats:
        return np.asarray(special.log_ndtr(-z))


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

    def moments(self, z: Floats) -> tuple[Floats, Floats]:
        angle = np.arctan(z / math.sqrt(2))
        return -(np.cos(angle) ** 3) / math.sqrt(8), np.sin(angle) ** 3 / 2

    def log_tail(self, z: Floats) -> Floats:
        return np.asarray(np.log(special.stdtr(4, -z * math.sqrt(2))))
