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


def log_sum_exp(values: Any) -> Any:
    """Along the first axis, which is short."""
    xp = namespace(values)
    top = values.max(axis=0)
    if xp is not np:  # the result does not depend on it
        top = sys.modules["jax"].lax.stop_gradient(top)
    return top + xp.log(xp.exp(values - top).sum(axis=0))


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
    """That of the standard normal distribution."""
    library = "scipy.special" if namespace(values) is np else "jax.scipy.special"
    return importlib.import_module(library).ndtr(values)


def weighted_quantile(values: Floats, weight: Floats, levels: Any) -> Floats:
    """The smallest values up to which these shares of the weight lie."""
    return np.asarray(np.quantile(values, levels, weights=weight, method="inverted_cdf"))


def looked_up(table: Any, codes: Floats) -> Floats:
    """The table's entry for each code; NaN for one that is missing or negative."""
    entries = np.append(np.asarray(table, float), np.nan)
    return np.asarray(entries[np.where(codes >= 0, codes, -1).astype(int)])


def rows_times(rows: Floats, matrix: Floats) -> Floats:
    """rows @ matrix, worked out transposed.

    OpenBLAS's AVX-512 kernels otherwise round a row by its place in the block.
    """
    flat = rows.reshape(-1, rows.shape[-1])
    return np.ascontiguousarray((matrix.T @ flat.T).T).reshape(*rows.shape[:-1], matrix.shape[1])
