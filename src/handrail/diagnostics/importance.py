"""Importance sampling from a Gaussian posterior, and PSIS's verdict on it (thesis, section 3.1)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from scipy import special

from handrail.diagnostics.problem import CheckResult, fitted_of, gaussian_of, rebuild, run_of
from handrail.errors import require_count
from handrail.estimators.base import BNN
from handrail.methods.curvature.gaussian import Gaussian
from handrail.methods.hamiltonian import blackjax
from handrail.model import Data, Model
from handrail.utils.arrays import Floats
from handrail.utils.jit import Array, compiled

_MAX_K_HAT = 0.7


@dataclass(frozen=True, repr=False)
class ImportanceCheck(CheckResult):
    """An estimate. `effective_draws` is that of the smoothed importance weights.

    `limit` is the largest `k_hat` that so many draws can be trusted at (Vehtari et al., 2024).
    """

    k_hat: float
    effective_draws: float
    reliable: bool
    limit: float = _MAX_K_HAT

    def __str__(self) -> str:
        verdict = (
            "close enough for importance sampling"
            if self.reliable
            else "too far from the posterior for importance sampling"
        )
        return (
            f"PSIS k-hat {self.k_hat:.2f} (an estimate; limit {self.limit:.2g}): the Gaussian is "
            f"{verdict}."
        )


@compiled
def _log_densities(model: Model, data: Data, weights: Array) -> Array:
    return jax.lax.map(lambda draw: model.log_density(draw, data), weights)


def importance_draws(
    gaussian: Gaussian, model: Model, data: Data, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Independent draws from q, and log p - log q at each, up to a constant."""
    z = rng.normal(size=(count, len(gaussian.scale)))
    weights = gaussian.at(z)
    return weights, np.asarray(_log_densities(model, data, weights), float) + 0.5 * (z**2).sum(
        axis=1
    )


def importance_mean(log_ratios: Floats, values: Floats) -> Floats:
    """An estimate of E_p h from draws of q (eq. 3.1, which the thesis labels E_q)."""
    return np.asarray(special.softmax(log_ratios) @ values)


def psis(
    model: BNN, X: Any, y: Any, *, draws: int = 2000, random_state: int | None = None
) -> ImportanceCheck:
    """The Pareto shape of the importance ratios (Yao, Vehtari, Simpson and Gelman, 2018).

    It judges the weights, not the predictions, so nearly every network fails it. `X` and `y`
    are the training rows.
    """
    require_count("draws", draws, minimum=50)
    gaussian, rng = gaussian_of(fitted_of(model), "PSIS"), run_of(model, random_state).rng
    limit = min(1 - 1 / float(np.log10(draws)), _MAX_K_HAT)
    log_ratios = importance_draws(gaussian, *rebuild(model, X, y, rng), draws, rng)[1]
    if np.ptp(log_ratios) < 0.05:  # q is exact, and the "tail" is only rounding
        return ImportanceCheck(0.0, float(draws), True, limit)
    psis_weights = blackjax().diagnostics.psis_weights
    with jax.enable_x64(True):  # the ratios span more than float32 can hold
        log_weights, k_hat = map(
            np.asarray, psis_weights(jax.device_put(log_ratios - log_ratios.max()))
        )
    k = float(np.nan_to_num(k_hat, nan=np.inf, posinf=np.inf))
    return ImportanceCheck(
        k, float(np.nan_to_num(1 / np.exp(2 * log_weights).sum(), nan=1)), k <= limit, limit
    )
