"""A fit's loops, in slices short enough for a progress bar, a checkpoint and Ctrl-C."""

from __future__ import annotations

import io
import time
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import jax
import numpy as np

from handrail.methods.runtime.workers import Loop, State, Step, Threads, Workers
from handrail.utils.progress import progress_bar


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
    """Where and how a fit runs. Nothing here changes what is inferred.

    Attributes:
        rng: The only source of randomness.
        deadline: The `time.monotonic()` by which a sampler should finish.
        threads: How many of this machine's cores may be used, wherever the workers are.
    """

    rng: np.random.Generator
    workers: Workers = field(default_factory=Threads)
    shows_progress: bool = False
    journal: Journal | None = None
    deadline: float | None = None
    threads: int = 1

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
            states = jax.device_put(list(states))
        start, length = steps.start, 1
        if self.journal and (earlier := self.journal.open_loop()):
            start, states = earlier[0], jax.device_put(_from_bytes(earlier[1], states))
        with (
            self.workers.running(Loop(step, settings, seeds, arguments)) as advance,
            progress_bar(label, steps.stop - start, self.shows_progress) as advance_bar,
        ):
            while start < steps.stop:
                stop, began = min(start + length, steps.stop), time.perf_counter()
                states = advance(list(states), start, stop)
                advance_bar(stop - start)
                if self.journal and (stop == steps.stop or self.journal.is_due):
                    self.journal.record(stop, _to_bytes(states))
                fitting = self.workers.slice_seconds / max(time.perf_counter() - began, 1e-6)
                start, length = stop, max(1, int(length * min(fitting, 8)))
        finished: list[State] = jax.device_get(states)
        return finished
