"""Microcanonical Langevin Monte Carlo."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from handrail.methods.sampler import Sampler, unit_noise
from handrail.model import Data, Model
from handrail.utils.arrays import Floats
from handrail.utils.jit import Array

_GRADIENT_MEMORY = 250  # steps over which squared gradients are averaged
_DIVERGENT = 200.0  # times the target's squared energy error
# Classes that a column separates give either no error or a huge one. The step then grows until one
# in this many diverges.
_STEPS_A_DIVERGENCE = 30.0
# Only the directions that the data determine take any of the energy error, and a table determines
# no more of them than it has rows. So the error's variance is limited by both counts.
_ENERGY_VARIANCE_A_WEIGHT, _ENERGY_VARIANCE_A_ROW = 3e-3, 7e-3
_MIN_ROWS = 10  # rules determine some directions too
_REFINEMENT = 4.0  # of the energy variance, which shortens the step by a fifth
_PRIOR_WIDTHS_A_RUN = 2.5  # how far the chain travels before it forgets its direction
_MIN_MEMORY, _MAX_MEMORY = 4.0, 2000.0  # steps


class _Point(NamedTuple):
    position: Array
    log_density: Array
    gradient: Array


class _State(NamedTuple):
    point: _Point
    momentum: Array
    step_size: Array
    last_step_size: Array
    squared_gradient: Array
    energy_variance: Array  # in total
    temperature: Array  # its sum since warm-up, and the number of terms


def _unevaluated(position: Array) -> _Point:
    # NaN marks a density not yet worked out, which saves compiling a function just for that.
    return _Point(position, np.asarray(np.nan, np.float32), np.zeros(len(position), np.float32))


def _gram(*vectors: Array) -> Array:
    """All inner products at once: on a CPU, each separate sum adds kernels to compile and run."""
    stacked = jnp.stack(vectors)
    return jnp.matmul(stacked, stacked.T, precision="highest")


def momentum_update(momentum: Array, force: Array, time: Array) -> Array:
    """Turn `momentum` toward `force` at unit speed (Ver Steeg and Galstyan, 2021)."""
    (length, along), (_, strength) = _gram(momentum, force)
    length, strength = jnp.sqrt(length), jnp.sqrt(jnp.maximum(strength, 1e-30))
    cosine = jnp.clip(along / (length * strength), -1, 1)
    decay = -jnp.expm1(-time * strength / (len(force) - 1))
    growth = (cosine - 1) * decay * (1 - decay / 2)
    toward = decay * (1 + (cosine - 1) * decay / 2) / strength
    return ((1 - decay) / length * momentum + toward * force) / (1 + growth)


@dataclass(frozen=True, kw_only=True)
class MCLMC(Sampler):
    """Microcanonical Langevin Monte Carlo (Robnik, De Luca, Silverstein and Seljak, 2023).

    One gradient a step and no rejection test, so its bias is set by the step size. A step turns
    the momentum, refreshes it, and moves: an order that leaves a Gaussian's positions unbiased
    (Leimkuhler and Matthews, 2013). Warm-up learns a diagonal preconditioner from squared
    gradients, which estimate the curvature.

    Args:
        energy_variance: The variance of the energy error, per weight, that the step size is
            adapted to. Lower means less bias and slower mixing. None is 0.003, but in total
            at most 0.007 for each row.
    """

    name: ClassVar[str] = "mclmc"

    optimizer_steps: int | None = None
    energy_variance: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_positive("energy_variance", optional=True)

    def _start(
        self, position: Floats, model: Model, data: Data, rng: np.random.Generator
    ) -> _State:
        if self.energy_variance is None:
            rows = max(data.total_weight, _MIN_ROWS)
            total = min(_ENERGY_VARIANCE_A_WEIGHT * model.size, _ENERGY_VARIANCE_A_ROW * rows)
        else:
            total = self.energy_variance * model.size
        momentum = rng.normal(size=model.size).astype(np.float32)
        step_size = np.asarray(0.01 * math.sqrt(model.size), np.float32)
        return _State(
            _unevaluated(position),
            momentum / np.linalg.norm(momentum),
            step_size,
            step_size,
            squared_gradient=np.full(model.size, max(data.rows, 1), np.float32),
            energy_variance=np.asarray(total, np.float32),
            temperature=np.zeros(2, np.float32),
        )

    def _resume(self, state: _State, model: Model, data: Data) -> _State:
        return state._replace(point=_unevaluated(state.point.position))

    def _temperature(self, state: _State) -> float:
        total, terms = np.asarray(state.temperature).tolist()
        return float(total / max(terms, 1))

    def _with_finer_step(self, state: _State) -> _State:
        return state._replace(energy_variance=state.energy_variance / np.float32(_REFINEMENT))

    def _transition(
        self, state: _State, index: Array, key: Array, model: Model, data: Data
    ) -> tuple[_State, Array, Array]:
        point, size, step = state.point, model.size, state.step_size
        scale = jax.lax.rsqrt(state.squared_gradient + 1 / model.prior.std**2)
        prior_widths_a_step = step / math.sqrt(size) * jnp.mean(scale / model.prior.std)
        memory = jnp.clip(_PRIOR_WIDTHS_A_RUN / prior_widths_a_step, _MIN_MEMORY, _MAX_MEMORY)

        time = (step + state.last_step_size) / 2
        turned = momentum_update(state.momentum, scale * point.gradient, time)
        noise = jnp.sqrt(jnp.expm1(2 / memory) / size) * unit_noise(key, size)
        momentum = (turned + noise) * jnp.exp(-1 / memory)
        position = point.position + step * scale * momentum
        moved = _Point(position, *jax.value_and_grad(model.log_density)(position, data))

        force = scale * (moved.gradient + point.gradient) / 2
        change = scale * (moved.gradient - point.gradient)
        along, strength, growth = _gram(momentum, force, change)[1]
        work = step * along + step**2 / (4 * (size - 1)) * growth
        error = moved.log_density - point.log_density - work
        is_first = jnp.isnan(point.log_density) & jnp.isfinite(moved.log_density)
        ratio = jnp.where(is_first, 1.0, error**2 / state.energy_variance)
        accepted = ratio < _DIVERGENT
        point = jax.tree.map(lambda new, old: jnp.where(accepted, new, old), moved, point)

        # In equilibrium the momentum has no preferred direction. Too long a step heats the stiff
        # directions, along which the force lies.
        seen = jnp.stack([size * along**2 / jnp.maximum(strength, 1e-30), 1.0])
        is_warming = index < self.warmup
        temperature = jnp.where(is_warming, 0, state.temperature + jnp.where(accepted, seen, 0))

        # The step keeps adapting, slowly, because a chain drifts into stiffer and softer places.
        rate = jnp.where(is_warming, 0.01, 0.002)
        excess = jnp.where(accepted, jnp.minimum(ratio, 10), _STEPS_A_DIVERGENCE) - 1
        next_step = step * jnp.exp(-rate * excess)
        share = jnp.where(
            index < 0.9 * self.warmup, 1 / jnp.minimum(index + 20, _GRADIENT_MEMORY), 0
        )
        squared = state.squared_gradient + share * (point.gradient**2 - state.squared_gradient)
        momentum = jnp.where(accepted, momentum, -momentum)
        after = _State(
            point, momentum, next_step, step, squared, state.energy_variance, temperature
        )
        # A chain that never finds a finite density must not pass for one that stood still.
        return after, jnp.where(jnp.isnan(point.log_density), jnp.nan, point.position), ~accepted
