"""Stochastic gradient Hamiltonian Monte Carlo."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from handrail.methods.base import Problem
from handrail.methods.posterior import Posterior
from handrail.methods.runtime import Run
from handrail.methods.sampler import Sampler, unit_noise
from handrail.model import Data, Model
from handrail.utils.arrays import Floats
from handrail.utils.jit import Array

_MAX_GRADIENT_RATIO = 3.0  # a gradient is cut to this many times its usual size
_RAMP = 100  # steps over which the first, largest steps are eased in
_MAX_STEPS_BETWEEN_RULES = 8


class _State(NamedTuple):
    position: Array
    velocity: Array
    squared_gradient: Array
    first_row: Array
    steps_taken: Array
    step_size: Array
    temperature: Array  # its sum since warm-up, and the number of terms


@dataclass(frozen=True, kw_only=True)
class SGHMC(Sampler):
    """Langevin dynamics with momentum, on minibatches (Chen, Fox and Guestrin, 2014).

    A step costs the same however long the table is. Warm-up begins with Adam's steps and lowers
    them, along a cosine, to the sampler's (Zhang et al., 2020). There is no rejection test, and
    the minibatches' own noise widens the posterior a little.

    Args:
        batch_size: Rows in each step.
        learning_rate: Adam's, at the start of warm-up.
        step_size: The variance that the minibatches' noise adds to each weight, as a share of
            its posterior variance. Lower means less bias and slower mixing.
        friction: The share of the momentum that each step replaces.
        corrects_noise: Whether to add less noise by as much as the minibatches bring (Chen, Fox
            and Guestrin's B). Theirs partly cancels over a pass through the table, so this errs on
            the narrow side: by up to 30% of the spread, in a linear model.
    """

    name: ClassVar[str] = "sghmc"

    chains: int = 4
    warmup: int = 8000
    steps: int = 2000
    draws: int = 16
    optimizer_steps: int | None = 0
    batch_size: int = 256
    learning_rate: float = 0.004
    step_size: float = 0.5
    friction: float = 0.1
    corrects_noise: bool = False

    explores_prior: ClassVar[bool] = False  # its steps are sized for the noise of minibatches

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_counts("batch_size")
        self._require_positive("learning_rate", "step_size")
        self._require_positive("friction", below=1)

    def _laid_out(self, data: Data) -> Data:
        return (
            data.wrapped(self.batch_size)
            if data.rows > self.batch_size
            else data.padded(self.batch_size)
        )

    def infer(self, problem: Problem, run: Run) -> Posterior:
        # After one shuffle a minibatch is consecutive rows, which memory serves far faster.
        shuffled = problem.data[run.rng.permutation(problem.data.rows)]
        return super().infer(problem._replace(data=shuffled), run)

    def _start(
        self, position: Floats, model: Model, data: Data, rng: np.random.Generator
    ) -> _State:
        zeros, first_row = np.zeros_like(position), rng.integers(max(data.rows, 1))
        counters = np.asarray(first_row, np.int32), np.zeros((), np.int32)
        step_size = np.asarray(self.step_size, np.float32)
        return _State(position, zeros, zeros, *counters, step_size, np.zeros(2, np.float32))

    def _temperature(self, state: _State) -> float:
        total, terms = np.asarray(state.temperature).tolist()
        return float(total / max(terms, 1))

    def _with_finer_step(self, state: _State) -> _State:
        return state._replace(step_size=state.step_size / np.float32(2))

    def _transition(
        self, state: _State, index: Array, key: Array, model: Model, data: Data
    ) -> tuple[_State, Array, Array]:
        gradient = self._gradient(state, model, data)
        # A rare huge gradient would throw the chain out of its basin, and then freeze it there.
        gradient_ratio = jnp.sqrt(
            jnp.mean(gradient**2 / (state.squared_gradient + 1 / model.prior.std**2))
        )
        gradient *= jnp.where(
            state.steps_taken > 0, jnp.minimum(1, _MAX_GRADIENT_RATIO / gradient_ratio), 1
        )
        memory = jnp.minimum(state.steps_taken + 1, jnp.where(index < self.warmup, 200, 1000))
        squared = state.squared_gradient + (gradient**2 - state.squared_gradient) / memory
        scale = jax.lax.rsqrt(squared + 1 / model.prior.std**2)

        adam_step = self.learning_rate * scale * jnp.minimum(1, (state.steps_taken + 1) / _RAMP)
        langevin_step = jnp.minimum(2 * state.step_size * scale * scale, adam_step)
        cosine_factor = 0.5 + 0.5 * jnp.cos(
            jnp.pi * jnp.minimum((index + 1) / max(self.warmup, 1), 1)
        )
        step = langevin_step + cosine_factor * (adam_step - langevin_step)

        # Warm-up is discarded, and gets further with less noise.
        corrects = self.corrects_noise | (index < self.warmup)
        left_out = jnp.maximum(1 - self.batch_size / jnp.maximum(data.real_rows, 1), 0)
        variance = jnp.maximum(2 * step - corrects * left_out * step * step * squared, 0)
        force = step * gradient + jnp.sqrt(variance) * unit_noise(key, model.size)
        velocity = state.velocity + self.friction * (force - state.velocity)
        position = state.position + velocity
        first_row = (state.first_row + self.batch_size) % jnp.maximum(data.real_rows, 1)
        # The velocity's variance, over what the added noise alone would sustain without bias.
        heat = jnp.mean(velocity**2 / step) * (2 - self.friction) / (2 * self.friction)
        temperature = jnp.where(index < self.warmup, 0, state.temperature + jnp.stack([heat, 1.0]))
        counters = first_row, state.steps_taken + 1
        after = _State(position, velocity, squared, *counters, state.step_size, temperature)
        return after, position, jnp.zeros((), bool)

    def _gradient(self, state: _State, model: Model, data: Data) -> Array:
        """An unbiased estimate of the log posterior's gradient."""
        size = min(self.batch_size, data.rows)
        if size < data.rows:
            data = data.window(state.first_row, size).weighted(data.real_rows / size)
        points = sum(term.inputs.shape[1] for term in model.terms)
        every = min(round(2 * points / self.batch_size), _MAX_STEPS_BETWEEN_RULES)
        if every <= 1 or not size:
            return jnp.asarray(jax.grad(model.log_density)(state.position, data))
        # The rules' points would cost several times what the rows do, so they take turns too.
        of_rules = jax.lax.cond(
            state.steps_taken % every == 0,
            lambda weights: every * jax.grad(model.log_fit)(weights, data[:0]),
            jnp.zeros_like,
            state.position,
        )
        return jnp.asarray(
            jax.grad(model.without_rules.log_density)(state.position, data) + of_rules
        )
