"""The error of any approximate posterior, estimated by many short chains of HMC."""

from __future__ import annotations

import dataclasses
import time
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from handrail.diagnostics.problem import CheckResult, fitted_of, rebuild, run_of
from handrail.errors import ConvergenceWarning, InputError, require_between, require_count, warn
from handrail.estimators.base import BNN
from handrail.fitted.predictor import Predictor
from handrail.methods import HMC
from handrail.methods.base import Problem
from handrail.methods.convergence.chains import r_hat
from handrail.methods.runtime import Run
from handrail.utils.arrays import Floats

_MAX_ROWS_BY_DEFAULT = 500
_RESAMPLES = 400
_MAX_R_HAT = 1.1
_MAX_ROUNDS = 7  # the last does 64 times the work of the first

_Interval = tuple[float, float]


@dataclass(frozen=True, repr=False)
class ApproximationError(CheckResult):
    """An estimate, never a bound, in the target's units or in probability.

    Attributes:
        mean_error: The largest difference between the model's and the chains' predictive mean.
        std_error: Likewise for the spread of the function's draws.
        mean_interval, std_interval: 90% intervals for those, from resampling the chains. Chance
            alone makes a largest difference positive, so trust only a lower end above 0. If the
            chains disagree, the intervals widen to allow that any one of them is right. They
            cannot allow for a mode that no chain has found.
        r_hat: The chains' own, at the worst row.
        can_tell: Whether that is at most 1.1, so that the chains can serve as a reference.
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
        verdict = "" if self.can_tell else ", so they cannot tell"
        return "\n".join([*lines, f"The reference chains have R-hat {self.r_hat:.2f}{verdict}."])


class _Chains(NamedTuple):
    """The reference's prediction, and chains x draws x quantities of differences from its mean."""

    prediction: Floats
    deviations: Floats

    @property
    def r_hat(self) -> float:
        return float(r_hat(self.deviations).max())


def _answers(predictor: Predictor, rows: Floats) -> tuple[Floats, Floats]:
    """The prediction, and draws x quantities. The guard and calibration come after inference."""
    predictive = predictor.predictive(rows, guard=False)
    draws = np.asarray(predictive.expectation_draws, float)
    return np.ravel(predictive.expectation), draws.reshape(len(draws), -1)


def _reference(
    sampler: HMC, problem: Problem, predictor: Predictor, rows: Floats, run: Run, deadline: float
) -> _Chains:
    """Fresh chains with twice the work each round, until they agree or time would run out."""
    for index in range(_MAX_ROUNDS):
        began = time.monotonic()
        posterior = sampler.infer(problem, run)
        prediction, draws = _answers(dataclasses.replace(predictor, posterior=posterior), rows)
        deviations = (draws - draws.mean(axis=0)).reshape(sampler.chains, sampler.draws, -1)
        chains, now = _Chains(prediction, deviations), time.monotonic()
        if chains.r_hat <= _MAX_R_HAT or now + 2 * (now - began) > deadline:
            break
        # A longer trajectory follows a narrow ridge; more iterations adapt the chain better.
        if index % 3 == 2:
            half = 2 * sampler.steps
            sampler = dataclasses.replace(sampler, warmup=half, steps=half, draws=half)
        else:
            sampler = dataclasses.replace(sampler, leapfrog_steps=2 * sampler.leapfrog_steps)
    return chains


def _largest(difference: Floats, alternatives: Floats, wobble: Floats) -> tuple[float, _Interval]:
    """The largest difference from the reference, and its interval.

    `alternatives` and `wobble` are any x quantities: how far the reference may be off for want of
    convergence, and how far resampling moves it.
    """
    # By the triangle inequality, chance changes the largest error by at most the largest wobble.
    slack = float(np.quantile(np.abs(wobble).max(axis=1), 0.9))
    low, high = difference - alternatives.max(axis=0), difference - alternatives.min(axis=0)
    nearest, farthest = np.maximum(low, -high).max(), np.maximum(high, -low).max()
    interval = max(float(nearest) - slack, 0.0), float(farthest) + slack
    return float(np.abs(difference).max()), interval


def _compared(
    prediction: Floats, draws: Floats, chains: _Chains, rng: np.random.Generator
) -> ApproximationError:
    first, second = chains.deviations.mean(axis=1), (chains.deviations**2).mean(axis=1)
    count, spread = len(first), np.sqrt(second.mean(axis=0))
    shares = rng.multinomial(count, np.full(count, 1 / count), _RESAMPLES) / count
    means, stds = shares @ first, np.sqrt(np.maximum(shares @ second - (shares @ first) ** 2, 0))
    can_tell = chains.r_hat <= _MAX_R_HAT
    if can_tell:
        other_means = other_stds = np.zeros((1, 1))
    else:
        # Unmixed chains share a bias that resampling cannot see. Under any weighing of them, the
        # spread lies between the least within a chain and the most about the common mean.
        other_means = first
        other_stds = np.vstack([chains.deviations.std(axis=1), np.sqrt(second)]) - spread
    mean_error, mean_interval = _largest(prediction - chains.prediction, other_means, means)
    std_error, std_interval = _largest(draws.std(axis=0) - spread, other_stds, stds - spread)
    return ApproximationError(
        mean_error, std_error, mean_interval, std_interval, chains.r_hat, can_tell
    )


def approximation_error(
    model: BNN,
    X: Any,
    y: Any,
    at: Any = None,
    *,
    chains: int = 16,
    iterations: int = 100,
    leapfrog_steps: int = 100,
    time_budget: float = 60.0,
    random_state: int | None = None,
) -> ApproximationError:
    """How far `model`'s predictions are from those of the posterior that it approximates.

    The reference is HMC. While its chains disagree, they are run afresh with twice the work, for
    up to seven rounds.

    Args:
        X, y: The training rows.
        at: The rows at which to compare; by default, up to 500 of `X`.
        chains: Each starts at random, owing nothing to `model`.
        iterations: Of each chain in the first round. Half adapt it, and half are compared.
        leapfrog_steps: Of each iteration in the first round.
        time_budget: Seconds. A further round starts only if it should end within them, so a
            slower machine may stop sooner. With 0 there is one round.
    """
    require_count("chains", chains, minimum=4)
    require_count("iterations", iterations, minimum=8)
    if time_budget != 0:
        require_between("time_budget", time_budget)
    deadline = time.monotonic() + time_budget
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
    problem = Problem(*rebuild(model, X, y, run.rng))
    reference = _reference(sampler, problem, predictor, rows, run, deadline)
    result = _compared(*_answers(predictor, rows), reference, run.rng)
    if not result.can_tell:
        warn(
            f"The reference chains disagree (R-hat {result.r_hat:.2f}), so they cannot tell the "
            "error, and its intervals are wide. Raise time_budget, and iterations.",
            ConvergenceWarning,
        )
    return result
