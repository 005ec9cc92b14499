"""What the Markov chain methods share: starting at modes, warming up, and keeping draws."""

from __future__ import annotations

import dataclasses
import itertools
import math
import time
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from handrail.methods.base import Extension, Method, Problem, require_finite
from handrail.methods.optimiser import REFINEMENTS, Schedule, find_modes
from handrail.methods.posterior import Posterior, Trace
from handrail.methods.runtime import Run
from handrail.model import Data, Model
from handrail.utils.arrays import Floats
from handrail.utils.jit import Array

_OPTIMIZER_STEPS = 500
_SMALL_TABLE = 3000
_MAX_SHORTENING = 25  # a deadline leaves at least one in this many of the planned steps
_SHARE_FOR_SAMPLING = 0.9  # of the time that is left; the rest is for checking the draws


class _Chain(NamedTuple):
    state: Any
    draws: Array
    divergences: Array


def unit_noise(key: Array, size: int) -> Array:
    """Uniform numbers of mean 0 and variance 1, from two rounds of MurmurHash3's mixer.

    A momentum sums many of them, so their shape does not matter. On a CPU, `jax.random` took a
    tenth of a step and a third of its compilation.
    """
    bits = jnp.arange(size, dtype=jnp.uint32)
    for word in jax.random.key_data(key):
        bits ^= word
        bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
        bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
        bits ^= bits >> 16
    return bits.astype(jnp.int32).astype(jnp.float32) * (math.sqrt(3) / 2.0**31)


@dataclass(frozen=True, kw_only=True)
class Sampler(Method):
    """Settings shared by the samplers.

    Args:
        chains: Independent chains, each from its own start.
        warmup: Steps of each chain that tune it and are then discarded.
        steps: Steps of each chain after warm-up.
        draws: Evenly spaced draws kept from each chain's `steps`.
        optimizer_steps: Adam steps that take each chain near a mode before warm-up. None is 500,
            or none at all for up to 3,000 rows. On so few, a mode fits the noise, and a chain that
            starts there can take longer than its whole run to leave.
    """

    chains: int = 8
    warmup: int = 2500
    steps: int = 2500
    draws: int = 50
    optimizer_steps: int | None = _OPTIMIZER_STEPS

    explores_prior: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._require_counts("chains", "steps", "draws")
        self._require_counts("warmup", minimum=0)
        self._require_counts("optimizer_steps", minimum=0, optional=True)

    @abstractmethod
    def _start(self, position: Floats, model: Model, data: Data, rng: np.random.Generator) -> Any:
        """A chain's first state."""

    @abstractmethod
    def _transition(
        self, state: Any, index: Array, key: Array, model: Model, data: Data
    ) -> tuple[Any, Array, Array]:
        """The next state, its position, and whether the step diverged."""

    def infer(self, problem: Problem, run: Run) -> Posterior:
        model, data, refine, extension = problem
        steps = self.optimizer_steps
        if steps is None:
            steps = _OPTIMIZER_STEPS if data.rows > _SMALL_TABLE else 0
        model, modes, _ = find_modes(problem, run, Schedule(steps), self.chains)
        empty = np.zeros((min(self.draws, self.steps), model.size), np.float32)
        chains = [
            _Chain(self._start(mode, model, data, run.rng), empty, np.zeros((), np.int32))
            for mode in modes
        ]
        length = self._affordable_steps(chains, model, data, run)

        def refined(model: Model, chains: list[_Chain], slot: int) -> tuple[Model, list[_Chain]]:
            """With the rules' points moved to where the chains break them."""
            if not (refine and model.terms):
                return model, chains
            model = refine(model, np.stack([chain.draws[slot] for chain in chains]))
            return model, [c._replace(state=self._resume(c.state, model, data)) for c in chains]

        # Points may move only while draws are still to be discarded. An optimiser has moved them
        # already, but draws stray further than modes do.
        shares = ((0.5,) if steps else REFINEMENTS) if refine and model.terms else ()
        pause = 0
        for stop in (int(share * (self.warmup * length // self._length)) for share in shares):
            if stop > pause:
                stretch, pause = range(pause, stop), stop
                chains = self._advance("Warming up", chains, model, data, run, stretch, length)
                model, chains = refined(model, chains, 0)
        began = time.monotonic()
        chains = self._advance("Sampling", chains, model, data, run, range(pause, length), length)
        seconds_a_step = (time.monotonic() - began) / (length - pause)
        for doublings in itertools.count():
            posterior = self._posterior(chains, model, length)
            length *= 2
            is_late = time.monotonic() + length * seconds_a_step > (run.deadline or math.inf)
            if is_late or not extension or not (how := extension(posterior, doublings)):
                break
            model, chains = refined(model, [self._restarted(chain, how) for chain in chains], -1)
            chains = self._advance(
                "Sampling for longer", chains, model, data, run, range(length), length
            )
        return posterior

    def _restarted(self, chain: _Chain, how: Extension) -> _Chain:
        state = self._with_finer_step(chain.state) if how is Extension.FINER else chain.state
        return _Chain(state, chain.draws, np.zeros((), np.int32))

    def _temperature(self, state: Any) -> float | None:
        """The chain's kinetic temperature since warm-up: 1 if its steps have no bias."""
        return None

    def _with_finer_step(self, state: Any) -> Any:
        """The state from which a chain that ran too hot goes on."""
        return state

    @property
    def _length(self) -> int:
        return self.warmup + self.steps

    def _advance(
        self,
        label: str,
        chains: list[_Chain],
        model: Model,
        data: Data,
        run: Run,
        steps: range,
        length: int,
    ) -> list[_Chain]:
        """Some steps of a run of `length`, over which the whole schedule is stretched."""
        pace = np.float32(self._length / length)
        arguments = model, self._laid_out(data), pace
        settings = dataclasses.replace(self, chains=1)  # any number of chains shares one program
        return run.iterate(label, Sampler._step, settings, chains, arguments, steps)

    def _laid_out(self, data: Data) -> Data:
        """The rows as `_transition` reads them."""
        return data.padded(getattr(self, "batch_size", None))

    def _affordable_steps(self, chains: list[_Chain], model: Model, data: Data, run: Run) -> int:
        """The planned length, or less if a trial shows that it would overrun the deadline."""
        if run.deadline is None:
            return self._length
        trial = dataclasses.replace(run, rng=np.random.default_rng(0), shows_progress=False)
        shortest = max(self._length // _MAX_SHORTENING, self._length * self.draws // self.steps + 1)
        for steps in (1, shortest // 2):  # the first only compiles
            began = time.monotonic()
            self._advance("", chains, model, data, trial, range(steps), self._length)
        now = time.monotonic()
        affordable = _SHARE_FOR_SAMPLING * (run.deadline - now) * steps / (now - began)
        return int(min(max(affordable, shortest), self._length))

    def _posterior(self, chains: list[_Chain], model: Model, length: int) -> Posterior:
        weights = np.concatenate([chain.draws for chain in chains])
        require_finite(weights)
        transitions = self.chains * self.steps * length // self._length
        divergences = sum(int(chain.divergences) for chain in chains)
        each = [self._temperature(chain.state) for chain in chains]
        temperature = None if None in each else float(np.median(np.array(each, float)))
        trace = Trace(self.chains, transitions, divergences, temperature=temperature)
        return Posterior(model, weights, trace)

    def _resume(self, state: Any, model: Model, data: Data) -> Any:
        """Discard whatever the state remembers of a density that has since changed."""
        return state

    def _step(
        self, chain: _Chain, index: Array, key: Array, arguments: tuple[Model, Data, Array]
    ) -> _Chain:
        model, data, pace = arguments
        index = jnp.clip(jnp.round((index + 1) * pace).astype(jnp.int32) - 1, 0, self._length - 1)
        state, position, diverged = self._transition(chain.state, index, key, model, data)
        # Every step overwrites its slot, so a slot ends up with the last of its stretch.
        slot = (jnp.maximum(index - self.warmup, 0) + 0.5) * (len(chain.draws) / self.steps)
        draws = jnp.asarray(chain.draws).at[slot.astype(jnp.int32)].set(position)
        return _Chain(state, draws, chain.divergences + (diverged & (index >= self.warmup)))
