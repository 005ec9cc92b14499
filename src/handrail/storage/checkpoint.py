"""A long fit's progress on disk, from which the same fit resumes to the same result.

A fit is a repeatable sequence of loops. Resuming runs it again from the top, and each loop takes
its states from the file instead of working them out.
"""

from __future__ import annotations

import time
from pathlib import Path

import numpy as np

from handrail.errors import DataWarning, ModelFileError, warn
from handrail.storage.container import read_file, reading, write_file
from handrail.utils.files import PathLike, require_writable


class Checkpoint:
    """A `Journal` in a file. `fingerprint` stands for everything that decides the fit."""

    def __init__(self, path: PathLike, fingerprint: str, seconds: float) -> None:
        require_writable(path)
        self._path, self._fingerprint, self._seconds = Path(path), fingerprint, seconds
        self._loops: list[tuple[int, np.ndarray]] = []
        self._current = -1
        self._written_at = time.monotonic()
        if self._path.exists():
            self._resume()

    def _resume(self) -> None:
        with reading(self._path):
            kind, content = read_file(self._path)
            if kind != "checkpoint":
                raise ModelFileError(
                    "it is not a checkpoint, so it will not be overwritten. Choose another path."
                )
            if content["fingerprint"] == self._fingerprint:
                self._loops = list(content["loops"])
                return
        warn(
            f"The checkpoint {self._path} is from other data, rules or settings. The fit starts "
            "afresh.",
            DataWarning,
        )

    def open_loop(self) -> tuple[int, bytes] | None:
        """Begin the next loop; return how far it had got, and its states."""
        self._current += 1
        if self._current >= len(self._loops):
            return None
        step, states = self._loops[self._current]
        return step, states.tobytes()

    @property
    def is_due(self) -> bool:
        """Whether it is time to write."""
        return time.monotonic() - self._written_at >= self._seconds

    def record(self, step: int, states: bytes) -> None:
        """Note the current loop's progress, and write everything if that is due."""
        self._loops[self._current : self._current + 1] = [(step, np.frombuffer(states, np.uint8))]
        if self.is_due:
            write_file(
                self._path, "checkpoint", {"fingerprint": self._fingerprint, "loops": self._loops}
            )
            self._written_at = time.monotonic()

    def finish(self) -> None:
        """The fit is done, so there is nothing to resume."""
        self._path.unlink(missing_ok=True)
