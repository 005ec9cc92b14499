"""Names for NumPy's array types, and a way to write one formula for NumPy and JAX."""

import importlib
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def namespace(array: Any) -> Any:
    """`jax.numpy` for one of JAX's arrays, and otherwise `numpy`, so one formula can serve both."""
    return getattr(array, "__array_namespace__", lambda: np)()


def softplus(values: Any) -> Any:
    """log(1 + exp(values))."""
    return namespace(values).logaddexp(values, 0)


def log_sum_exp(values: Any, axis: int = 0) -> Any:
    """log(sum(exp(values))) along one axis, without overflow; -inf where all values are."""
    xp, top = namespace(values), values.max(axis=axis, keepdims=True)
    # The result does not depend on `top`, so it needs no gradient.
    top = np.maximum(top, -1e30) if xp is np else sys.modules["jax"].lax.stop_gradient(top)
    with np.errstate(divide="ignore"):
        return top.squeeze(axis) + xp.log(xp.exp(values - top).sum(axis=axis))


def log_softmax(values: Any, axis: int) -> Any:
    """SciPy's, in a form that an export can follow."""
    shifted = values - values.max(axis=axis, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=axis, keepdims=True))


def log_ratio(top: Any, bottom: Any, difference: Any) -> Any:
    """log(top / bottom), which keeps its precision where the two are close."""
    xp = namespace(difference)
    is_close = abs(difference) < bottom / 2
    return xp.where(
        is_close, xp.log1p(xp.where(is_close, difference, 0) / bottom), xp.log(top / bottom)
    )


def pieces(values: Any, *sizes: int) -> list[Any]:
    """Along the first axis: a single line for each size of 1, a stack for any other, and the rest.

    Unlike that of slices, its gradient compiles to vector instructions.
    """
    *leading, rest = namespace(values).split(values, np.cumsum(sizes))
    return [
        *(part[0] if size == 1 else part for part, size in zip(leading, sizes, strict=True)),
        rest,
    ]


def normal_cdf(values: Any) -> Any:
    """The cdf of the standard normal distribution."""
    library = "scipy.special" if namespace(values) is np else "jax.scipy.special"
    return importlib.import_module(library).ndtr(values)


def weighted_quantile(values: Floats, weight: Floats, levels: Any) -> Floats:
    """The smallest values up to which these shares of the weight lie."""
    return np.asarray(np.quantile(values, levels, weights=weight, method="inverted_cdf"))


def stirling_remainder(z: Any) -> Any:
    """log Gamma(z) - (z - 1/2) log z + z - log sqrt(2 pi), from its series at z + 4."""
    xp, far = namespace(z), z + 4
    series = (1 / 12 - (1 / 360 - 1 / (1260 * far * far)) / (far * far)) / far
    lifted = (z + 0.5) * xp.log1p(4 / z) - 4
    return series + lifted + xp.log(far / (z + 1) * (far / (z + 2)) * (far / (z + 3)))


def rows_times(rows: Floats, matrix: Floats) -> Floats:
    """rows @ matrix, worked out transposed.

    OpenBLAS's AVX-512 kernels otherwise round a row by its place in the block.
    """
    flat = rows.reshape(-1, rows.shape[-1])
    return np.ascontiguousarray((matrix.T @ flat.T).T).reshape(*rows.shape[:-1], matrix.shape[1])
