"""Stochastic gradient Langevin dynamics."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from handrail.methods.sampler import Sampler
from handrail.model import Data, Model
from handrail.utils.arrays import Floats
from handrail.utils.jit import Array


class _State(NamedTuple):
    position: Array
    squared_gradient: Array


@dataclass(frozen=True, kw_only=True)
class SGLD(Sampler):
    """w += (e / 2) gradient + N(0, e) on minibatches (Welling and Teh, 2011).

    Args:
        batch_size: Rows in each step; None uses them all.
        step_size: With the preconditioner, each weight's e is this over its mean squared
            gradient. That keeps the minibatch's noise near step_size / 4 of the injected noise.
            Without it, this is e itself and has to be far smaller.
        precondition: Whether to use the preconditioner.
    """

    name: ClassVar[str] = "sgld"

    warmup: int = 6000
    steps: int = 10_000
    batch_size: int | None = 256
    step_size: float = 0.1
    precondition: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_counts("batch_size", optional=True)
        self._require_positive("step_size")

    def _start(
        self, position: Floats, model: Model, data: Data, rng: np.random.Generator
    ) -> _State:
        return _State(position, np.full(model.size, 100.0 * max(data.rows, 1), np.float32))

    def _transition(
        self, state: _State, index: Array, key: Array, model: Model, data: Data
    ) -> tuple[_State, Array, Array]:
        batch_key, noise_key = jax.random.split(key)
        gradient = jax.grad(model.log_density)(
            state.position, data.batch(batch_key, self.batch_size)
        )
        # A long memory makes the preconditioner all but constant, which the dynamics assume.
        share = 1 / jnp.minimum(index + 2, jnp.where(index < self.warmup, 200, 2000))
        squared_gradient = state.squared_gradient + share * (gradient**2 - state.squared_gradient)
        step = self.step_size / (
            squared_gradient + 1 / model.prior.std**2 if self.precondition else 1.0
        )
        position = (
            state.position
            + step / 2 * gradient
            + jnp.sqrt(step) * jax.random.normal(noise_key, gradient.shape)
        )
        return _State(position, squared_gradient), position, jnp.zeros((), bool)
