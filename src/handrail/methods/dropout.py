"""Monte Carlo dropout."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from handrail.errors import InputError
from handrail.methods.base import Problem
from handrail.methods.optimiser import Optimiser, ascend
from handrail.methods.posterior import Posterior, Trace
from handrail.methods.runtime import Run
from handrail.model import Data, Model
from handrail.utils.jit import Array


@dataclass(frozen=True, kw_only=True)
class Dropout(Optimiser):
    """Hidden units are dropped at random in training and in prediction (Gal and Ghahramani, 2016).

    A mask is shared by all rows, so each draw is one function and can be held to the rules.

    Args:
        rate: The probability that a unit is dropped.
        masks: Masks averaged in each training step.
        draws: Masks kept for prediction.
    """

    name: ClassVar[str] = "dropout"

    steps: int = 5000
    batch_size: int | None = 128
    rate: float = 0.02
    masks: int = 4
    draws: int = 400

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_counts("masks", "draws")
        self._require_positive("rate", below=1)

    def require_suitable(self, model: Model) -> None:
        if not model.network.width:
            raise InputError(
                "Dropout needs a hidden layer. For a linear model, use method='laplace'."
            )

    def infer(self, problem: Problem, run: Run) -> Posterior:
        model = problem.model
        kept = run.rng.random((self.draws, _source_units(model).max())) >= self.rate
        masks = np.column_stack([np.ones(self.draws), kept / (1 - self.rate)])[
            :, _source_units(model)
        ]
        start = [model.initial(run.rng)]
        model, weights, objective = ascend(
            problem,
            run,
            self._schedule,
            start,
            _direction,
            self,
            lambda w: w * masks[:8].astype(np.float32),
        )
        return Posterior(model, (weights * masks).astype(np.float32), Trace(objective=objective))


def _source_units(model: Model) -> np.ndarray:
    """For each weight, the hidden unit that it leaves, counted from 1; or 0 if there is none."""
    return np.pad(model.network.source_units(), (0, model.size - model.network.size))


def _direction(
    settings: Dropout, weights: Array, key: Array, model: Model, data: Data
) -> tuple[Array, Array]:
    kept = jax.random.uniform(key, (settings.masks, _source_units(model).max())) >= settings.rate
    masks = jnp.column_stack([jnp.ones(settings.masks), kept / (1 - settings.rate)])[
        :, _source_units(model)
    ]

    def objective(w: Array) -> Array:
        return jax.vmap(model.log_fit, (0, None))(w * masks, data).mean() + model.prior.log_density(
            w
        )

    value, gradient = jax.value_and_grad(objective)(weights)
    return value, gradient
