"""Activation functions."""

from __future__ import annotations

from collections.abc import Callable

import jax
import jax.numpy as jnp

from handrail.utils.jit import Array


def _logistic(z: Array) -> Array:
    return 0.5 + 0.5 * jnp.tanh(0.5 * z)  # XLA's tanh is cheaper than its exp and a division


@jax.custom_jvp
def silu(z: Array) -> Array:
    """z / (1 + exp(-z))."""
    return z * _logistic(z)


@silu.defjvp
def _silu_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    gate = _logistic(primals[0])
    value = primals[0] * gate
    return value, tangents[0] * (gate + value * (1 - gate))


def rbf(z: Array) -> Array:
    """exp(-z^2) (thesis, eq. 1.15)."""
    return jnp.exp(-z * z)


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "silu": silu,
    "tanh": jnp.tanh,
    "relu": jax.nn.relu,
    "rbf": rbf,
}
