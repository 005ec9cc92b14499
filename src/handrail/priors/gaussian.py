"""The prior on the weights."""

from __future__ import annotations

import math

import jax.numpy as jnp

from handrail.utils.jit import Array, pytree, static


@pytree
class GaussianPrior:
    """Independent Gaussians over the flat vector (thesis, eq. 1.14).

    Attributes:
        tunable: Whether the spread is only a default, which a method may fit to the data.
    """

    mean: Array
    std: Array
    tunable: bool = static(default=False)

    def log_density(self, weights: Array) -> Array:
        """The normalised log density."""
        z = (weights - self.mean) / self.std
        return jnp.sum(-0.5 * z * z - jnp.log(self.std) - 0.5 * math.log(2 * math.pi))

    def kl_from(self, mean: Array, std: Array) -> Array:
        """KL(q, prior) for independent Gaussians q; the thesis's eq. 1.18 has the two swapped."""
        ratio, z = std / self.std, (mean - self.mean) / self.std
        return jnp.sum(0.5 * (ratio * ratio + z * z - 1) - jnp.log(ratio))
