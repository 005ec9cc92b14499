"""Hamiltonian Monte Carlo with trajectories of fixed length."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import jax

from handrail.methods.hamiltonian import Hamiltonian, LogDensity, blackjax
from handrail.utils.jit import Array


@dataclass(frozen=True, kw_only=True)
class HMC(Hamiltonian):
    """The thesis's Algorithm 2, with U = -log posterior. A rejected move repeats its state.

    Args:
        leapfrog_steps: The length of each trajectory (the thesis's L).
    """

    name: ClassVar[str] = "hmc"

    leapfrog_steps: int = 100

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_counts("leapfrog_steps")

    def _move(
        self,
        key: Array,
        point: Any,
        density: LogDensity,
        step_size: Array,
        inverse_mass: Array,
    ) -> tuple[Any, Any]:
        key, jitter = jax.random.split(key)
        if self.step_size is None:  # or a trajectory may happen to end where it began, every time
            step_size *= jax.random.uniform(jitter, minval=0.7, maxval=1.1)
        point, info = blackjax().mcmc.hmc.build_kernel()(
            key, point, density, step_size, inverse_mass, self.leapfrog_steps
        )
        return point, info
