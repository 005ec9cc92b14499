"""What the Markov chain methods share: starting at modes, warming up, and keeping draws."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np

from handrail.arrays import Floats
from handrail.compiling import Array
from handrail.methods.base import Method, require_finite
from handrail.methods.optimising import Schedule, find_modes
from handrail.model import Data, Model
from handrail.posterior import Posterior, Trace
from handrail.running import Run

_OPTIMIZER_STEPS = 500
_SMALL_TABLE = 2000


class _Chain(NamedTuple):
    state: Any
    draws: Array
    divergences: Array


@dataclass(frozen=True, kw_only=True)
class Sampler(Method):
    """Settings shared by the samplers.

    Args:
        chains: Independent chains, each from its own start.
        warmup: Steps of each chain that tune it and are then discarded.
        steps: Steps of each chain after warm-up.
        draws: Evenly spaced draws kept from each chain's `steps`.
        optimizer_steps: Adam steps that take each chain near a mode before warm-up. None is 500,
            or none at all for up to 2,000 rows without rules: there, warm-up gets as far in less
            time than the optimiser takes to compile.
    """

    chains: int = 8
    warmup: int = 2500
    steps: int = 2500
    draws: int = 50
    optimizer_steps: int | None = _OPTIMIZER_STEPS

    _prior_gain: ClassVar[float] = 2.5
    _samples_prior: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._require_counts("chains", "steps", "draws")
        self._require_counts("warmup", least=0)
        self._require_counts("optimizer_steps", least=0, optional=True)

    @abstractmethod
    def _start(self, position: Floats, model: Model, data: Data, rng: np.random.Generator) -> Any:
        """A chain's first state."""

    @abstractmethod
    def _transition(
        self, state: Any, index: Array, key: Array, model: Model, data: Data
    ) -> tuple[Any, Array, Array]:
        """The next state, its position, and whether the step diverged."""

    def _fit(self, model: Model, data: Data, run: Run) -> Posterior:
        steps = self.optimizer_steps
        if steps is None:
            steps = _OPTIMIZER_STEPS if model.terms or data.rows > _SMALL_TABLE else 0
        model, modes, _ = find_modes(model, data, run, Schedule(steps), self.chains)
        empty = np.zeros((min(self.draws, self.steps), model.size), np.float32)
        chains = [
            _Chain(self._start(mode, model, data, run.rng), empty, np.zeros((), np.int32))
            for mode in modes
        ]
        # Draws stray further than modes do, so the rules' points get one more move, mid warm-up.
        pause = self.warmup // 2 if run.refine and model.terms else 0
        if run.refine and pause:
            chains = run.iterate("Warming up", _step, self, chains, (model, data), range(pause))
            model = run.refine(model, np.stack([chain.draws[0] for chain in chains]))
            chains = [
                chain._replace(state=self._resume(chain.state, model, data)) for chain in chains
            ]
        chains = run.iterate(
            "Sampling", _step, self, chains, (model, data), range(pause, self.warmup + self.steps)
        )
        weights = np.concatenate([chain.draws for chain in chains])
        require_finite(weights)
        divergences = sum(int(chain.divergences) for chain in chains)
        return Posterior(model, weights, Trace(self.chains, self.chains * self.steps, divergences))

    def _resume(self, state: Any, model: Model, data: Data) -> Any:
        """Discard whatever the state remembers of a density that has since changed."""
        return state


def _step(
    sampler: Sampler, chain: _Chain, index: Array, key: Array, arguments: tuple[Model, Data]
) -> _Chain:
    state, position, diverged = sampler._transition(chain.state, index, key, *arguments)
    # Every step overwrites its slot, so a slot ends up with the last of its stretch.
    slot = (jnp.maximum(index - sampler.warmup, 0) + 0.5) * (len(chain.draws) / sampler.steps)
    draws = jnp.asarray(chain.draws).at[slot.astype(jnp.int32)].set(position)
    return _Chain(state, draws, chain.divergences + (diverged & (index >= sampler.warmup)))
