"""The warm-up that HMC and NUTS share: the step size by dual averaging, and a diagonal metric."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from handrail.methods.base import require_finite
from handrail.methods.sampler import Sampler
from handrail.model import Data, Model
from handrail.utils.arrays import Floats
from handrail.utils.jit import Array, compiled

if TYPE_CHECKING:
    from blackjax.mcmc.hmc import HMCState

LogDensity = Callable[[Array], Array]

_WINDOW_ENDS = (0.1, 0.25, 0.5, 0.8)  # shares of the warm-up at which the metric is renewed


def blackjax() -> Any:
    """The library, on first use: importing it starts JAX, after which a process cannot fork."""
    with jax.ensure_compile_time_eval():  # it may first be asked for while a program is traced
        return import_module("blackjax")


def _dual_averaging(target: float) -> Any:
    return blackjax().adaptation.step_size.dual_averaging_adaptation(target)


class _State(NamedTuple):
    point: HMCState
    averaging: Any
    inverse_mass: Array
    window: Array  # running count, and sums of the shifted position, its square and gradient^2
    shift: Array


@compiled
def _point_at(position: Array, model: Model, data: Data) -> HMCState:
    return blackjax().mcmc.hmc.init(position, lambda w: model.log_density(w, data))


def _first_averaging(step_size: Array) -> Any:
    first = _dual_averaging(0.8)[0](step_size)
    return first._replace(log_step_size_avg=first.log_step_size)


@dataclass(frozen=True, kw_only=True)
class Hamiltonian(Sampler):
    """Settings shared by HMC and NUTS.

    Args:
        step_size: None adapts it, and a diagonal mass matrix, during warm-up. A number is used
            as given, with unit masses, as in the thesis.
        target_acceptance: The acceptance rate that the step size is adapted to.
    """

    is_reference: ClassVar[bool] = True

    chains: int = 4
    warmup: int = 300
    steps: int = 300
    draws: int = 150
    step_size: float | None = None
    target_acceptance: float = 0.9

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_positive("step_size", optional=True)
        self._require_positive("target_acceptance", below=1)

    @abstractmethod
    def _move(
        self,
        key: Array,
        point: HMCState,
        density: LogDensity,
        step_size: Array,
        inverse_mass: Array,
    ) -> tuple[HMCState, Any]:
        """One of BlackJAX's transitions."""

    def _start(
        self, position: Floats, model: Model, data: Data, rng: np.random.Generator
    ) -> _State:
        point = _point_at(position, model, data.padded())
        require_finite(np.asarray(point.logdensity))
        with jax.enable_x64(False):
            averaging = _first_averaging(np.asarray(0.1 / np.sqrt(max(data.rows, 1)), np.float32))
            averaging = jax.device_get(jax.device_put(averaging))
        return _State(
            point,
            averaging,
            np.ones(model.size, np.float32),
            np.zeros((4, model.size), np.float32),
            position,
        )

    def _resume(self, state: _State, model: Model, data: Data) -> _State:
        return state._replace(point=_point_at(state.point.position, model, data.padded()))

    def _transition(
        self, state: _State, index: Array, key: Array, model: Model, data: Data
    ) -> tuple[_State, Array, Array]:
        warming = index < self.warmup
        log_step = jnp.where(
            warming, state.averaging.log_step_size, state.averaging.log_step_size_avg
        )
        step_size = jnp.exp(log_step) if self.step_size is None else jnp.float32(self.step_size)
        point, info = self._move(
            key, state.point, lambda w: model.log_density(w, data), step_size, state.inverse_mass
        )
        state = state._replace(point=point)
        if self.step_size is None:
            adapted = self._adapt(state, index, jnp.nan_to_num(info.acceptance_rate), model)
            state = jax.tree.map(lambda new, old: jnp.where(warming, new, old), adapted, state)
        return state, point.position, info.is_divergent

    def _adapt(self, state: _State, index: Array, acceptance: Array, model: Model) -> _State:
        averaging = _dual_averaging(self.target_acceptance)[1](state.averaging, acceptance)
        offset, gradient = state.point.position - state.shift, state.point.logdensity_grad
        window = state.window + jnp.stack([jnp.ones_like(offset), offset, offset**2, gradient**2])
        going_on = state._replace(averaging=averaging, window=window)

        # sqrt(var w / var gradient) is exact for a Gaussian, and settles faster than var w alone.
        _, mean, square, squared_gradient = window / window[0]
        precision = squared_gradient + 1 / model.prior.std**2 / window[0]
        variance = jnp.maximum(square - mean**2, 0) + 1 / precision / window[0]
        inverse_mass = jnp.sqrt(variance / precision)
        stiffening = jnp.sqrt(
            jnp.mean(inverse_mass * precision) / jnp.mean(state.inverse_mass * precision)
        )
        restarted = _first_averaging(jnp.exp(averaging.log_step_size_avg) / stiffening)
        renewed = _State(
            state.point, restarted, inverse_mass, jnp.zeros_like(window), state.point.position
        )

        ends = np.array([int(share * self.warmup) for share in _WINDOW_ENDS])
        is_end = jnp.any(index == ends) & (window[0, 0] >= 10)
        chosen: _State = jax.tree.map(lambda a, b: jnp.where(is_end, a, b), renewed, going_on)
        return chosen
