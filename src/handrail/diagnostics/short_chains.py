"""The error of any approximate posterior, estimated by many short chains of HMC."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from handrail.diagnostics.problem import Result, fitted_of, rebuild, run_of
from handrail.errors import ConvergenceWarning, InputError, require_count, warn
from handrail.estimators.base import BNN
from handrail.fitted.predictor import Predictor
from handrail.methods import HMC
from handrail.methods.base import Problem
from handrail.methods.convergence.chains import r_hat
from handrail.utils.arrays import Floats

_MAX_ROWS_BY_DEFAULT = 500
_RESAMPLES = 400
_MAX_R_HAT = 1.3


@dataclass(frozen=True)
class ApproximationError(Result):
    """An estimate, never a bound, in the target's units or in probability.

    Attributes:
        mean_error: The largest difference between the model's and the chains' predictive mean.
        std_error: Likewise for the spread of the function's draws.
        mean_interval, std_interval: 90% intervals for those, from resampling the chains. Chance
            alone makes a largest difference positive, so trust only a lower end above 0.
        r_hat: The chains' own, at the median row.
        can_tell: False if the chains disagree too much to serve as a reference.
    """

    mean_error: float
    std_error: float
    mean_interval: tuple[float, float]
    std_interval: tuple[float, float]
    r_hat: float
    can_tell: bool

    def __str__(self) -> str:
        lines = [
            f"Largest error of the predictive {name} (an estimate): {error:.3g}, likely {low:.3g} "
            f"to {high:.3g}"
            for name, error, (low, high) in (
                ("mean", self.mean_error, self.mean_interval),
                ("spread", self.std_error, self.std_interval),
            )
        ]
        verdict = "" if self.can_tell else ", so they cannot tell: raise iterations"
        return "\n".join([*lines, f"The reference chains have R-hat {self.r_hat:.2f}{verdict}."])


def _draws(predictor: Predictor, rows: Floats) -> Floats:
    """Draws x quantities. The guard and calibration come after inference, so they are left out."""
    draws = predictor.predictive(rows, guard=False).expectation_draws
    return draws.reshape(len(draws), -1)


def approximation_error(
    model: BNN,
    X: Any,
    y: Any,
    at: Any = None,
    *,
    chains: int = 16,
    iterations: int = 100,
    leapfrog_steps: int = 100,
    random_state: int | None = None,
) -> ApproximationError:
    """How far `model`'s predictions are from those of the posterior that it approximates.

    Args:
        X, y: The training rows.
        at: The rows at which to compare; by default, up to 500 of `X`.
        chains: Each starts at random, owing nothing to `model`.
        iterations: Of each chain. The first half adapts it, and the second is compared.
    """
    require_count("chains", chains, minimum=4)
    require_count("iterations", iterations, minimum=8)
    predictor, run = fitted_of(model).predictor, run_of(model, random_state)
    rows = (
        run.rng.permutation(model.fitted_model_.rows(X))[:_MAX_ROWS_BY_DEFAULT]
        if at is None
        else model.fitted_model_.rows(at)
    )
    if not len(rows):
        raise InputError("at holds no rows.")
    half = iterations // 2
    sampler = HMC(
        chains=chains,
        warmup=half,
        steps=half,
        draws=half,
        leapfrog_steps=leapfrog_steps,
        optimizer_steps=200,
        target_acceptance=0.8,
    )
    reference = _draws(
        dataclasses.replace(
            predictor, posterior=sampler.infer(Problem(*rebuild(model, X, y, run.rng)), run)
        ),
        rows,
    )
    ours, centre = _draws(predictor, rows), reference.mean(axis=0)
    by_chain = (reference - centre).reshape(chains, half, -1)
    first, second = by_chain.mean(axis=1), (by_chain**2).mean(axis=1)
    shares = run.rng.multinomial(chains, np.full(chains, 1 / chains), _RESAMPLES) / chains
    means, stds = shares @ first, np.sqrt(np.maximum(shares @ second - (shares @ first) ** 2, 0))

    def largest(difference: Floats, wobble: Floats) -> tuple[float, tuple[float, float]]:
        # By the triangle inequality, the true largest error is within the largest wobble of this.
        error, slack = (
            float(np.abs(difference).max()),
            float(np.quantile(np.abs(wobble).max(axis=1), 0.9)),
        )
        return error, (max(error - slack, 0.0), error + slack)

    spread = reference.std(axis=0)
    mean_error, mean_interval = largest(ours.mean(axis=0) - centre, means)
    std_error, std_interval = largest(ours.std(axis=0) - spread, stds - spread)
    typical = float(np.median(r_hat(by_chain)))
    result = ApproximationError(
        mean_error, std_error, mean_interval, std_interval, typical, typical <= _MAX_R_HAT
    )
    if not result.can_tell:
        warn(
            f"The reference chains disagree (R-hat {typical:.2f}), so they cannot tell the error. "
            "Raise iterations.",
            ConvergenceWarning,
        )
    return result
