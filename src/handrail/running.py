"""Running compiled loops on all cores, in slices short enough for a progress bar and Ctrl-C."""

from __future__ import annotations

import contextlib
import io
import os
import sys
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from handrail.compiling import Array, compiled
from handrail.model import Model

State = TypeVar("State")
# (settings, state, index, key, arguments) to the next state. It must be a module-level function.
Step = Callable[[Any, State, Array, Array, Any], State]
Refine = Callable[[Model, np.ndarray], Model]

_SLICE_SECONDS = 0.3


def _loop(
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


_advance = compiled(_loop, static=2)


def available_cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Journal(Protocol):
    """Where loops leave their progress, and find it again."""

    @property
    def is_due(self) -> bool:
        """Whether progress within a loop is wanted now."""

    def open_loop(self) -> tuple[int, bytes] | None:
        """Begin the next loop; return how far it had got, and its states."""

    def record(self, step: int, states: bytes) -> None:
        """Note the current loop's progress."""


def _to_bytes(states: Any) -> bytes:
    return b"".join(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(states))


def _from_bytes(content: bytes, like: Any) -> Any:
    stream = io.BytesIO(content)
    return jax.tree.map(
        lambda leaf: np.frombuffer(stream.read(leaf.nbytes), leaf.dtype).reshape(leaf.shape), like
    )


@dataclass(frozen=True)
class Run:
    """What a method needs beside the model and the data.

    Attributes:
        rng: The only source of randomness.
        refine: Moves the rules' points to where given weights break the rules. It changes the
            density, so methods call it during warm-up only.
        groups: Each row's group, which must be held out whole wherever rows are held out.
    """

    rng: np.random.Generator
    workers: int = 1
    shows_progress: bool = False
    refine: Refine | None = None
    groups: np.ndarray | None = None
    journal: Journal | None = None

    def iterate(
        self,
        label: str,
        step: Step[State],
        settings: Hashable,
        states: Sequence[State],
        arguments: Any,
        steps: range,
    ) -> list[State]:
        """Take every state through `steps`, side by side.

        A step's key depends on its state's position and its index alone, so neither the number
        of workers nor the length of the slices can change the result.
        """
        if not steps:
            return list(states)
        seeds = self.rng.integers(2**32, size=(len(states), 2), dtype=np.uint32)
        with jax.enable_x64(False):
            states, arguments = jax.device_put((list(states), arguments))
        if self.journal and (earlier := self.journal.open_loop()):
            steps, states = (
                range(earlier[0], steps.stop),
                jax.device_put(_from_bytes(earlier[1], states)),
            )
        pool = ThreadPoolExecutor(min(self.workers, len(states)))
        try:
            with self._progress(label, len(steps)) as advance_bar:
                start, length = steps.start, 1
                while start < steps.stop:
                    stop, began = min(start + length, steps.stop), time.perf_counter()
                    span = np.int32(start), np.int32(stop)
                    jobs = [
                        pool.submit(_finish, step, settings, state, seed, *span, arguments)
                        for state, seed in zip(states, seeds, strict=True)
                    ]
                    states = [job.result() for job in jobs]
                    advance_bar(stop - start)
                    if self.journal and (stop == steps.stop or self.journal.is_due):
                        self.journal.record(stop, _to_bytes(states))
                    fitting = _SLICE_SECONDS / max(time.perf_counter() - began, 1e-6)
                    start, length = stop, max(1, int(length * min(fitting, 8)))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        finished: list[State] = jax.device_get(states)
        return finished

    @contextlib.contextmanager
    def _progress(self, label: str, total: int) -> Iterator[Callable[[int], None]]:
        if not self.shows_progress:
            yield lambda _: None
            return
        from rich.console import Console
        from rich.progress import Progress

        console = Console(file=sys.stderr)
        with Progress(console=console, transient=console.is_terminal, redirect_stdout=False) as bar:
            task = bar.add_task(label, total=total)
            yield lambda steps: bar.advance(task, steps)


def _finish(*arguments: Any) -> Any:
    # Waiting here keeps each chain on its own worker's core.
    return jax.block_until_ready(_advance(*arguments))
