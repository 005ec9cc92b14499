"""Microcanonical Langevin Monte Carlo, the default method."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from blackjax.mcmc.integrators import IntegratorState, isokinetic_velocity_verlet

from handrail.arrays import Floats
from handrail.compiling import Array
from handrail.methods.sampling import Sampler
from handrail.model import Data, Model

_GRADIENT_MEMORY = 250  # steps over which squared gradients are averaged
_DIVERGENT = 200.0  # times the target's squared energy error


class _State(NamedTuple):
    point: IntegratorState
    step_size: Array
    squared_gradient: Array


def _uniform(key: Array, size: int) -> Array:
    """Numbers in [-1, 1) from two rounds of MurmurHash3's mixer.

    On a CPU, `jax.random` took a tenth of a step and a third of its compilation.
    """
    bits = jnp.arange(size, dtype=jnp.uint32)
    for word in jax.random.key_data(key):
        bits ^= word
        bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
        bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
        bits ^= bits >> 16
    return bits.astype(jnp.int32).astype(jnp.float32) / 2.0**31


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

    _suits_varying_noise: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_positive("energy_variance")

    def _start(
        self, position: Floats, model: Model, data: Data, rng: np.random.Generator
    ) -> _State:
        heading = rng.normal(size=model.size).astype(np.float32)
        point = IntegratorState(position, heading / np.linalg.norm(heading), None, None)
        squared_gradient = np.full(model.size, max(data.rows, 1), np.float32)
        state = _State(
            point, np.asarray(0.01 * math.sqrt(model.size), np.float32), squared_gradient
        )
        return self._resume(state, model, data)

    def _resume(self, state: _State, model: Model, data: Data) -> _State:
        # NaN marks a density not yet worked out, which saves compiling a function just for that.
        blank = {
            "logdensity": np.float32("nan"),
            "logdensity_grad": np.zeros(model.size, np.float32),
        }
        return state._replace(point=state.point._replace(**blank))

    def _transition(
        self, state: _State, index: Array, key: Array, model: Model, data: Data
    ) -> tuple[_State, Array, Array]:
        point, size = state.point, model.size
        memory = min(300.0, 8 * math.sqrt(size))  # steps over which the heading is forgotten
        jolt = math.sqrt(3 * math.expm1(2 / memory) / size) * _uniform(key, size)
        heading = point.momentum + jolt
        point = point._replace(momentum=heading / jnp.linalg.norm(heading))

        inverse_mass = 1 / (state.squared_gradient + 1 / model.prior.std**2)
        integrate = isokinetic_velocity_verlet(lambda w: model.log_density(w, data), inverse_mass)
        proposal, kinetic_change = integrate(point, state.step_size)
        error = kinetic_change - proposal.logdensity + point.logdensity
        is_first = jnp.isnan(point.logdensity) & jnp.isfinite(proposal.logdensity)
        ratio = jnp.where(is_first, 1.0, error**2 / (size * self.energy_variance))
        accepted = ratio < _DIVERGENT
        bounced = point._replace(momentum=-point.momentum)
        point = jax.tree.map(lambda new, old: jnp.where(accepted, new, old), proposal, bounced)

        # The step keeps adapting, slowly, because a chain drifts into stiffer and softer places.
        rate = jnp.where(index < self.warmup, 0.01, 0.002)
        step_size = state.step_size * jnp.exp(
            rate * (1 - jnp.where(accepted, jnp.minimum(ratio, 10), 10))
        )
        share = jnp.where(
            index < 0.9 * self.warmup, 1 / jnp.minimum(index + 20, _GRADIENT_MEMORY), 0
        )
        squared_gradient = state.squared_gradient + share * (
            point.logdensity_grad**2 - state.squared_gradient
        )
        # A chain that never finds a finite density must not pass for one that stood still.
        position = jnp.where(jnp.isnan(point.logdensity), jnp.nan, point.position)
        return _State(point, step_size, squared_gradient), position, ~accepted
