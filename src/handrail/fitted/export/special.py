"""Functions that ONNX Runtime has only for float32, or not at all, to a double's precision."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy import special

from handrail.fitted.export.tensor import Value, implements
from handrail.utils.arrays import Floats

_ERF_SERIES = [
    2 / math.sqrt(math.pi) * (-1) ** n / math.factorial(n) / (2 * n + 1) for n in range(12)
]
_ERF_SERIES_REACH, _ERFC_DEGREE = 0.5, 24


def _polynomial(coefficients: list[float], x: Value) -> Value:
    """The constant comes first."""
    return functools.reduce(lambda total, each: total * x + each, coefficients[::-1])


@functools.cache
def _erfc_coefficients() -> list[float]:
    """Those of log(erfcx(z) / t) in 2t - 1, where t = 2 / (2 + z). It is smooth for all z >= 0."""

    def smooth(x: Floats) -> Floats:
        t = (x + 1) / 2
        return np.asarray(np.log(special.erfcx(2 / t - 2) / t))

    return list(Chebyshev.interpolate(smooth, _ERFC_DEGREE).convert(kind=Polynomial).coef)


def _erfc(z: Value) -> Value:
    """For z >= 0."""
    t = 2 / (2 + z)
    return t * np.exp(_polynomial(_erfc_coefficients(), 2 * t - 1) - z * z)


@implements("erf")
def _erf(x: Value) -> Value:
    near_zero = x * _polynomial(_ERF_SERIES, x * x)
    return np.where(abs(x) < _ERF_SERIES_REACH, near_zero, np.sign(x) * (1 - _erfc(abs(x))))


@implements("ndtr")
def _ndtr(z: Value) -> Value:
    tail = _erfc(abs(z) / math.sqrt(2)) / 2
    return abs((z > 0) - tail)


@implements("log1p")
def _log1p(x: Value) -> Value:
    """For finite x. The second term makes up for the rounding of the sum."""
    total = 1 + x
    return np.log(total) + (x - (total - 1)) / total


@implements("arcsinh")
def _arcsinh(x: Value) -> Value:
    return np.sign(x) * np.log(abs(x) + np.sqrt(x * x + 1))


@implements("arctan")
def _arctan(x: Value) -> Value:
    """One step of Newton's method from the float32 answer."""
    rough = x.astype(np.float32).then("Atan").astype(float)
    sine, cosine = np.sin(rough), np.cos(rough)
    return rough + (x * cosine - sine) / (cosine + x * sine)


_FORMULAS: dict[str, Callable[..., Value]] = {
    "expm1": lambda x: np.tanh(x / 2) * (np.exp(x) + 1),
    "logaddexp": lambda a, b: np.maximum(a, b) + _log1p(np.exp(-abs(a - b))),
    "cos": lambda x: 1 - 2 * np.square(np.sin(x / 2)),  # older runtimes have only the sine
    "expit": lambda x: 1 / (1 + np.exp(-x)),
    "square": lambda x: x * x,
}
for _name, _formula in _FORMULAS.items():
    implements(_name)(_formula)
