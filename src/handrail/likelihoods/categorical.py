"""One of several classes."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np

from handrail.compiling import Array, pytree, static


@pytree
class Categorical:
    """Its description of a row is the log probability of each class."""

    classes: int = static()

    @property
    def outputs(self) -> int:
        """Two classes need one logit (thesis, eq. 2.20); more get one each."""
        return 1 if self.classes == 2 else self.classes

    @property
    def own_prior_std(self) -> np.ndarray:
        """There are no parameters beside the network's."""
        return np.zeros(0)

    def logits(self, outputs: Array) -> Array:
        """(classes, rows): log probabilities up to a constant."""
        return jnp.concatenate([jnp.zeros_like(outputs), outputs]) if self.classes == 2 else outputs

    def describe(self, outputs: Array, own: Array) -> Array:
        """(classes, rows): log probabilities."""
        if self.classes == 2:
            return jax.nn.log_sigmoid(jnp.concatenate([-outputs, outputs]))
        return jax.nn.log_softmax(outputs, axis=0)

    def log_prob(self, description: Array, targets: Array) -> Array:
        """(rows,): the log probability of each row's class code (thesis, eq. 1.13)."""
        is_target = targets == jnp.arange(self.classes)[:, None]
        return jnp.where(is_target, description, 0).sum(axis=0)

    def fisher_root(self, description: Array) -> Array:
        """(outputs, classes, rows): R such that R'R is the description's Fisher information."""
        root = jnp.exp(description / 2)
        if self.classes == 2:  # one direction is enough: that of the single logit
            return root[0] * root[1] * np.array([[[-1.0], [1.0]]], np.float32)
        return np.eye(self.classes, dtype=np.float32)[:, :, None] * root
