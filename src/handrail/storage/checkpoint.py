"""A long fit's progress on disk, from which the same fit resumes to the same result.

A fit is a repeatable sequence of loops. Resuming runs it again from the top, and each loop takes
its states from the file instead of working them out.
"""

from __future__ import annotations

import contextlib
import re
import time
from pathlib import Path

import numpy as np

from handrail.errors import DataWarning, InputError, ModelFileError, warn
from handrail.storage.container import read_file, reading, write_file
from handrail.utils.files import PathLike, require_writable

_MANIFEST_BYTES = 200  # by which the first member of the archive has given its kind
_OUR_MANIFEST = re.compile(rb'PK\x03\x04.*"format": "handrail",.*"kind": "checkpoint"', re.DOTALL)


class Checkpoint:
    """A `Journal` in a file. `fingerprint` stands for everything that decides the fit."""

    def __init__(self, path: PathLike, fingerprint: str, seconds: float) -> None:
        self._path, self._fingerprint, self._seconds = Path(path).resolve(), fingerprint, seconds
        self._loops: list[tuple[int, np.ndarray]] = []
        self._current = -1
        self._written_at, self._has_warned = time.monotonic(), False
        if self._path.is_file() and self._path.stat().st_size:
            self._resume()
        try:
            require_writable(path)
        except InputError as error:
            self._cannot_write(error)

    def _resume(self) -> None:
        if not self._is_ours():
            raise ModelFileError(
                f"{self._path} is not a checkpoint of handrail's, so it will not be overwritten. "
                "Choose another path."
            )
        problem = "is from other data, rules or settings"
        try:
            with reading(self._path):
                content = read_file(self._path)[1]
                if content["fingerprint"] == self._fingerprint:
                    self._loops = list(content["loops"])
                    return
        except ModelFileError:
            problem = "is damaged"
        warn(f"The checkpoint {self._path} {problem}. The fit starts afresh.", DataWarning)

    def _is_ours(self) -> bool:
        """By its first bytes, so that one whose later part is damaged is still known."""
        with contextlib.suppress(OSError), self._path.open("rb") as stream:
            return _OUR_MANIFEST.match(stream.read(_MANIFEST_BYTES)) is not None
        return False

    def _cannot_write(self, error: InputError) -> None:
        if not self._has_warned:
            warn(f"{error} The fit goes on, but could not be resumed if it stopped.", DataWarning)
        self._has_warned = True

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
            content = {"fingerprint": self._fingerprint, "loops": self._loops}
            try:
                write_file(self._path, "checkpoint", content)
            except InputError as error:
                self._cannot_write(error)
            self._written_at = time.monotonic()

    def finish(self) -> None:
        """The model is in its owner's hands, so there is nothing to resume."""
        if self._is_ours():
            with contextlib.suppress(OSError):
                self._path.unlink()
