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


class _Point(NamedTuple):
    position: Array
    momentum: Array
    log_density: Array
    gradient: Array


class _State(NamedTuple):
    point: _Point
    step_size: Array
    squared_gradient: Array


def _unknown_density(model: Model) -> tuple[Array, Array]:
    # NaN marks a density not yet worked out, which saves compiling a function just for that.
    return np.asarray(np.nan, np.float32), np.zeros(model.size, np.float32)


def momentum_update(momentum: Array, force: Array, time: Array) -> tuple[Array, Array]:
    """Turn `momentum` toward `force` at unit speed; also return the change in kinetic energy.

    This is the exact solution in Ver Steeg and Galstyan (2021). It is written around one Gram
    matrix because, on a CPU, each separate sum adds kernels to compile and to run.
    """
    pair = jnp.stack([momentum, force])
    (length, along), (_, strength) = jnp.matmul(pair, pair.T, precision="highest")
    length, strength = jnp.sqrt(length), jnp.sqrt(jnp.maximum(strength, 1e-30))
    cosine = jnp.clip(along / (length * strength), -1, 1)
    delta = time * strength / (len(force) - 1)
    decay = -jnp.expm1(-delta)
    growth = (cosine - 1) * decay * (1 - decay / 2)
    toward = decay * (1 + (cosine - 1) * decay / 2) / strength
    turned = ((1 - decay) / length * momentum + toward * force) / (1 + growth)
    return turned, (len(force) - 1) * (delta + jnp.log1p(growth))


@dataclass(frozen=True, kw_only=True)
class MCLMC(Sampler):
    """Microcanonical Langevin Monte Carlo (Robnik, De Luca, Silverstein and Seljak, 2023).

    One gradient a step and no rejection test, so its bias is set by the step size. Warm-up
    learns a diagonal preconditioner from squared gradients, which estimate the curvature.

    Args:
        energy_variance: The variance of the energy error, per weight, that the step size is
            adapted to. Lower means less bias and slower mixing.
    """

    name: ClassVar[str] = "mclmc"

    optimizer_steps: int | None = None
    energy_variance: float = 5e-3

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_positive("energy_variance")

    def _start(
        self, position: Floats, model: Model, data: Data, rng: np.random.Generator
    ) -> _State:
        momentum = rng.normal(size=model.size).astype(np.float32)
        point = _Point(position, momentum / np.linalg.norm(momentum), *_unknown_density(model))
        squared_gradient = np.full(model.size, max(data.rows, 1), np.float32)
        return _State(point, np.asarray(0.01 * math.sqrt(model.size), np.float32), squared_gradient)

    def _resume(self, state: _State, model: Model, data: Data) -> _State:
        position, momentum, *_ = state.point
        return state._replace(point=_Point(position, momentum, *_unknown_density(model)))

    def _transition(
        self, state: _State, index: Array, key: Array, model: Model, data: Data
    ) -> tuple[_State, Array, Array]:
        point, size = state.point, model.size
        memory = min(300.0, 8 * math.sqrt(size))  # steps over which the momentum is forgotten
        refreshed = point.momentum + math.sqrt(math.expm1(2 / memory) / size) * unit_noise(
            key, size
        )

        scale = jax.lax.rsqrt(state.squared_gradient + 1 / model.prior.std**2)
        momentum, first_change = momentum_update(
            refreshed, scale * point.gradient, state.step_size / 2
        )
        position = point.position + state.step_size * scale * momentum
        log_density, gradient = jax.value_and_grad(model.log_density)(position, data)
        momentum, second_change = momentum_update(momentum, scale * gradient, state.step_size / 2)

        error = first_change + second_change - (log_density - point.log_density)
        is_first = jnp.isnan(point.log_density) & jnp.isfinite(log_density)
        ratio = jnp.where(is_first, 1.0, error**2 / (size * self.energy_variance))
        accepted = ratio < _DIVERGENT
        point = jax.tree.map(
            lambda new, old: jnp.where(accepted, new, old),
            _Point(position, momentum, log_density, gradient),
            point._replace(momentum=-refreshed / math.exp(1 / memory)),
        )

        # The step keeps adapting, slowly, because a chain drifts into stiffer and softer places.
        rate = jnp.where(index < self.warmup, 0.01, 0.002)
        step_size = state.step_size * jnp.exp(
            rate * (1 - jnp.where(accepted, jnp.minimum(ratio, 10), 10))
        )
        share = jnp.where(
            index < 0.9 * self.warmup, 1 / jnp.minimum(index + 20, _GRADIENT_MEMORY), 0
        )
        squared_gradient = state.squared_gradient + share * (
            point.gradient**2 - state.squared_gradient
        )
        # A chain that never finds a finite density must not pass for one that stood still.
        position = jnp.where(jnp.isnan(point.log_density), jnp.nan, point.position)
        return _State(point, step_size, squared_gradient), position, ~accepted
