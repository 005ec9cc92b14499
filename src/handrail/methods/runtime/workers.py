"""What takes several states through a slice of a loop, on this machine."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from handrail.utils.jit import Array, compiled

State = TypeVar("State")
# (settings, state, index, key, arguments) to the next state. It must be a module-level function.
Step = Callable[[Any, State, Array, Array, Any], State]
# (states, start, stop) to the states after those steps.
Advance = Callable[[list[Any], int, int], list[Any]]


class Loop(NamedTuple):
    """All that stays the same from step to step. Each state has its own seed."""

    step: Step[Any]
    settings: Hashable
    seeds: np.ndarray
    arguments: Any

    def advance(self, position: int, state: Any, start: int, stop: int) -> Any:
        """Take one state through some steps."""
        span = np.int32(start), np.int32(stop)
        after = _one(self.step, self.settings, state, self.seeds[position], *span, self.arguments)
        return jax.block_until_ready(after)  # waiting keeps each chain on its own worker's core

    def on_device(self) -> Loop:
        """A loop whose arguments are on the device, so that no call copies them."""
        with jax.enable_x64(False):
            return self._replace(arguments=jax.device_put(self.arguments))


class Workers(Protocol):
    """Somewhere to run loops. A slice should last about `slice_seconds`."""

    slice_seconds: float

    def running(self, loop: Loop) -> contextlib.AbstractContextManager[Advance]:
        """Get ready for a loop, and clear up after it."""


def _steps(
    step: Step[State],
    settings: Hashable,
    state: State,
    seed: Array,
    start: Array,
    stop: Array,
    arguments: Any,
) -> State:
    def body(index: Array, state: State) -> State:
        # Threefry's streams are independent for any two keys, so counting is enough.
        key = jax.random.wrap_key_data(jnp.add(seed, index.astype(np.uint32)), impl="threefry2x32")
        return step(settings, state, index, key, arguments)

    final: State = jax.lax.fori_loop(start, stop, body, state)
    return final


def _stacked_steps(
    step: Step[State], settings: Hashable, states: list[State], seeds: Array, *shared: Any
) -> list[State]:
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *states)
    after = jax.vmap(lambda state, seed: _steps(step, settings, state, seed, *shared))(
        stacked, seeds
    )
    return [jax.tree.map(operator.itemgetter(i), after) for i in range(len(states))]


_one = compiled(_steps, static=2)
_all = compiled(_stacked_steps, static=2)


class Threads:
    """One state to a thread, since one compiled loop keeps about one core busy."""

    slice_seconds = 0.3

    def __init__(self, count: int = 1) -> None:
        self._count = count

    @contextlib.contextmanager
    def running(self, loop: Loop) -> Iterator[Advance]:
        """Get ready for a loop, and clear up after it."""
        loop, pool = loop.on_device(), ThreadPoolExecutor(min(self._count, len(loop.seeds)))

        def advance(states: list[Any], start: int, stop: int) -> list[Any]:
            jobs = [pool.submit(loop.advance, *each, start, stop) for each in enumerate(states)]
            return [job.result() for job in jobs]

        try:
            yield advance
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


class Vectorised:
    """All states in one compiled program, for an accelerator."""

    slice_seconds = 0.3

    @contextlib.contextmanager
    def running(self, loop: Loop) -> Iterator[Advance]:
        """Get ready for a loop."""
        step, settings, seeds, arguments = loop.on_device()
        yield lambda states, start, stop: jax.block_until_ready(
            _all(step, settings, states, seeds, np.int32(start), np.int32(stop), arguments)
        )
