"""Temperature scaling (Guo, Pleiss, Sun and Weinberger, 2017), and its counterpart for noise."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from handrail.errors import InputError, require_between
from handrail.predictive.metrics import checked_classes
from handrail.utils.arrays import Floats

_BOUNDS = (0.05, 100.0)


def best_temperature(log_likelihood: Callable[[float], float]) -> float:
    """The temperature, between 0.05 and 100, with the highest log-likelihood."""
    from scipy import optimize

    found = optimize.minimize_scalar(
        lambda t: -log_likelihood(np.exp(t)), bounds=np.log(_BOUNDS), options={"xatol": 1e-7}
    )
    return float(np.exp(found.x))


def nearby_temperature(log_likelihood: Callable[[float], float]) -> float:
    """`best_temperature` to three digits, in few steps from 1. The function must have one peak."""

    from scipy import optimize

    def temperature(position: float) -> float:  # Brent's tolerance is relative, so 1 is put at 10
        return float(np.exp(np.clip(position - 10, *np.log(_BOUNDS))))

    def loss(position: float) -> float:
        return 1e-6 * (position - 10) ** 2 - log_likelihood(temperature(position))

    return temperature(optimize.minimize_scalar(loss, (10, 10.2), options={"xtol": 2e-4}).x)


def _log_proba(logits: ArrayLike, temperature: float) -> Floats:
    values = np.asarray(logits, float)
    if values.ndim == 1:
        values = np.column_stack([np.zeros_like(values), values])
    if (
        values.ndim not in (2, 3)
        or values.shape[-1] < 2
        or not np.isfinite(values.max(axis=-1)).all()
    ):
        raise InputError(
            "logits must be finite, and (rows,), (rows, classes) or (draws, rows, classes)."
        )
    each = special.log_softmax(values.reshape(-1, *values.shape[-2:]) / temperature, axis=-1)
    return np.asarray(special.logsumexp(each, axis=0) - np.log(len(each)))


def apply_temperature(logits: ArrayLike, temperature: float) -> Floats:
    """(rows, classes): softmax(logits / temperature). Draws' probabilities are then averaged.

    `logits` is (rows, classes), (draws, rows, classes), or (rows,) log odds of class 1.
    """
    require_between("temperature", temperature)
    return np.exp(_log_proba(logits, temperature))


def fit_temperature(logits: ArrayLike, y: ArrayLike) -> float:
    """The temperature that makes `y`, (rows,) class positions, most probable.

    Use held-out rows: on training rows, as the lecture has it, the answer is too low.
    """
    codes = checked_classes(apply_temperature(logits, 1.0), y)[1]
    return best_temperature(
        lambda t: float(_log_proba(logits, t)[np.arange(len(codes)), codes].mean())
    )
