"""A matrix product whose reverse-mode gradient suits XLA's CPU kernels."""

from __future__ import annotations

import jax

from handrail.utils.jit import Array

_FEW_OUTPUTS = 3


@jax.custom_vjp
def product(matrix: Array, values: Array) -> Array:
    """matrix @ values."""
    return matrix @ values


def _forward(matrix: Array, values: Array) -> tuple[Array, tuple[Array, Array]]:
    return matrix @ values, (matrix, values)


def _backward(residuals: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    matrix, values = residuals
    if len(matrix) <= _FEW_OUTPUTS:  # a short sum fuses with the activation's gradient
        first, *rest = (row[:, None] * part for row, part in zip(matrix, cotangent, strict=True))
        return cotangent @ values.T, sum(rest, first)
    # Left to itself, XLA folds the transpose into the product and picks a slower kernel.
    return cotangent @ values.T, jax.lax.optimization_barrier(matrix.T) @ cotangent


product.defvjp(_forward, _backward)
