"""Names for NumPy's array types, and a way to write one formula for NumPy and JAX."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def namespace(array: Any) -> Any:
    """`jax.numpy` for one of JAX's arrays, and otherwise `numpy`, so one formula can serve both."""
    return getattr(array, "__array_namespace__", lambda: np)()
