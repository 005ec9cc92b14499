"""Functions that ONNX Runtime has only for float32, or not at all, to a double's precision."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy import special

from handrail.fitted.export.arithmetic import elementwise
from handrail.fitted.export.tensor import Value, implements
from handrail.utils.arrays import Floats, log_ratio, stirling_remainder
from handrail.utils.symbolic import repeat_while

_ERF_SERIES = [
    2 / math.sqrt(math.pi) * (-1) ** n / math.factorial(n) / (2 * n + 1) for n in range(12)
]
_ERF_SERIES_REACH, _ERFC_DEGREE = 0.5, 24
_CONVERGED, _MAX_TERMS = 1e-13, 20_000
_LOWEST = float(np.finfo(float).min)


def _polynomial(coefficients: list[float], x: Value) -> Value:
    """The constant comes first."""
    return functools.reduce(lambda total, each: total * x + each, coefficients[::-1])


@functools.cache
def _erfc_coefficients() -> list[float]:
    """The series of log(erfcx(z) / t) in 2t - 1, where t = 2 / (2 + z). It is smooth."""

    def smooth(x: Floats) -> Floats:
        t = (x + 1) / 2
        return np.asarray(np.log(special.erfcx(2 / t - 2) / t))

    return list(Chebyshev.interpolate(smooth, _ERFC_DEGREE).convert(kind=Polynomial).coef)


def _erfc(z: Value) -> Value:
    """For z >= 0."""
    t = 2 / (2 + z)
    return t * elementwise("Exp", _polynomial(_erfc_coefficients(), 2 * t - 1) - z * z)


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


@implements("logaddexp")
def _logaddexp(a: Value, b: Value) -> Value:
    top = np.maximum(a, b)
    return top + _log1p(np.exp(np.minimum(a, b) - np.maximum(top, _LOWEST)))


@implements("betainc")
def _betainc(a: Value, b: Value, x: Value) -> Value:
    """From whichever end the continued fraction converges quickly."""
    y = 1 - x
    is_above = (a + 1) * y < (b + 1) * x
    a, b, x, y = (np.where(is_above, *pair) for pair in ((b, a), (a, b), (y, x), (x, y)))
    # x^a y^b / B(a, b), in a form that keeps its digits where a and b are large.
    total, lead = a + b, a * y - b * x
    powers = a * log_ratio(x * total, a, -lead) + b * log_ratio(y * total, b, lead)
    remainders = stirling_remainder(total) - stirling_remainder(a) - stirling_remainder(b)
    factor = np.exp(powers + remainders) * np.sqrt(a * b / (2 * math.pi * total))
    tail = factor / _beta_fraction(a, b, x, y)
    return np.where(is_above, 1 - tail, tail)


def _beta_fraction(a: Value, b: Value, x: Value, y: Value) -> Value:
    """x^a y^b / (B(a, b) I_x(a, b)), where y = 1 - x; NaN if it does not converge.

    It is DiDonato and Morris's (1992) continued fraction, summed by Lentz's method.
    """
    lead, total = a * y - b * x + 1, a + b

    def step(m: Value, value: Value, c: Value, d: Value, _: Value) -> tuple[Value, list[Value]]:
        before, share = a + (2 * m - 1), m * (b - m) * x
        top = (a + (m - 1)) * (total + (m - 1)) * share * x / (before * before)
        bottom = m + share / before + (a + m) * (lead + m * (1 + y)) / (before + 2)
        c, d = bottom + top / c, 1 / (bottom + top * d)
        is_moving = abs(c * d - 1) > _CONVERGED
        return is_moving, [m + 1, value * c * d, c, d, is_moving]

    first = a * lead / (a + 1)
    start = [np.ones(()), first, first, 0 * first, first > 0]
    _, value, _, _, is_moving = repeat_while(step, start, _MAX_TERMS)
    return np.where(is_moving, np.nan, value)


_FORMULAS: dict[str, Callable[..., Value]] = {
    "expm1": lambda x: np.tanh(x / 2) * (elementwise("Exp", x) + 1),
    "cos": lambda x: 1 - 2 * np.square(np.sin(x / 2)),  # older runtimes have only the sine
    "expit": lambda x: 1 / (1 + elementwise("Exp", -x)),
    "square": lambda x: x * x,
}
for _name, _formula in _FORMULAS.items():
    implements(_name)(_formula)
