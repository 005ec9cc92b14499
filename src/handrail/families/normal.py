"""A number with normal noise."""

from __future__ import annotations

import jax

from handrail.families.base import Draws
from handrail.families.location_scale import LocationScale
from handrail.predictive.noise import NormalNoise, StudentNoise
from handrail.utils.arrays import Floats
from handrail.utils.jit import Array, pytree


@pytree
class Normal(LocationScale):
    """The thesis's likelihood for regression."""

    name = "normal"
    description = "for a number with bell-shaped noise"
    noise_shape = NormalNoise()
    fisher_information = (1.0, 2.0)

    def _differentiable_mass(self, z: Array) -> Array:
        """A trace of a heavy tail keeps a gradient where the normal one has underflowed."""
        heavy: Array = StudentNoise().mass(z)
        return 0.99 * jax.lax.erf(z / 2**0.5) / 2 + 0.01 * heavy

    def _closed_form(self, draws: Draws) -> tuple[Floats, Floats] | None:
        if draws.closed_form is None:
            return None
        mean, variance = draws.closed_form
        return self.scaling.undo(mean[0]), self.scaling.scale**2 * variance[0]
