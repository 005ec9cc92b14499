"""Bayes by Backprop: mean-field variational inference."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import jax
import numpy as np

from handrail.errors import require_between
from handrail.methods.base import Problem
from handrail.methods.curvature.gaussian import Gaussian
from handrail.methods.optimiser import Optimiser, ascend
from handrail.methods.posterior import Posterior, Trace
from handrail.methods.runtime import Run
from handrail.model import Data, Model
from handrail.utils.arrays import Floats
from handrail.utils.jit import Array


@dataclass(frozen=True, kw_only=True)
class BBB(Optimiser):
    """Independent Gaussians with std = log(1 + exp(rho)), fitted to the ELBO (thesis, Algorithm 3).

    Args:
        samples: Noise samples averaged in each step.
        draws: Draws kept for prediction.
        initial_mean: Where every mean starts; None is a network's usual random start.
        initial_std: Where every standard deviation starts.
    """

    name: ClassVar[str] = "bbb"

    steps: int = 5000
    batch_size: int | None = 256
    samples: int = 4
    draws: int = 400
    initial_mean: float | None = None
    initial_std: float = 0.01

    explores_prior: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_counts("samples", "draws")
        self._require_positive("initial_std")
        if self.initial_mean is not None:
            require_between("initial_mean", self.initial_mean, -1e6, 1e6)

    def infer(self, problem: Problem, run: Run) -> Posterior:
        model = problem.model
        mean = (
            model.initial(run.rng)
            if self.initial_mean is None
            else np.full(model.size, self.initial_mean)
        )
        rho = np.full(model.size, self.initial_std + np.log(-np.expm1(-self.initial_std)))
        start = [np.stack([mean, rho]).astype(np.float32)]
        model, fitted, objective = ascend(
            problem,
            run,
            self._schedule,
            start,
            _direction,
            self,
            lambda q: _gaussian(q[0]).sample(8, run.rng),
        )
        gaussian = _gaussian(fitted[0])
        return Posterior(
            model, gaussian.sample(self.draws, run.rng), Trace(objective=objective), gaussian
        )


def _gaussian(parameters: Floats) -> Gaussian:
    return Gaussian.independent(parameters[0], np.logaddexp(0, parameters[1]))


def elbo(parameters: Array, noise: Array, model: Model, data: Data) -> Array:
    """E log-likelihood - KL(q, prior), from samples x size standard normal `noise`.

    The thesis's eq. 1.20 prints the KL term with the wrong sign.
    """
    mean, std = parameters[0], jax.nn.softplus(parameters[1])
    fit = jax.vmap(model.log_fit, (0, None))(mean + std * noise, data).mean()
    return fit - model.prior.kl_from(mean, std)


def _direction(
    settings: BBB, parameters: Array, key: Array, model: Model, data: Data
) -> tuple[Array, Array]:
    noise = jax.random.normal(key, (settings.samples, model.size))
    value, gradient = jax.value_and_grad(elbo)(parameters, noise, model, data)
    return value, gradient
