"""Writing a file so that it is either whole or untouched."""

from __future__ import annotations

import glob
import hashlib
import os
import secrets
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from handrail.errors import InputError

PathLike = str | os.PathLike[str]


def _is_stream(path: Path) -> bool:
    return path.is_char_device() or path.is_fifo()


def _draft_beside(path: Path) -> Path:
    return path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.part")


def _lock(descriptor: int) -> None:
    """Raises `OSError` if another process holds the file. The lock goes with the process."""
    if sys.platform != "win32":  # which refuses to remove an open file anyway
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def remove_abandoned_drafts(path: PathLike) -> None:
    """Those that a process left beside `path` when it was killed while writing."""
    final = Path(path).resolve()
    pattern = f".{glob.escape(final.name[:50])}.{'[0-9a-f]' * 8}.part"
    for draft in final.parent.glob(pattern):
        with suppress(OSError):
            with draft.open("rb") as stream:
                _lock(stream.fileno())
            # A writer takes its lock a moment after it makes the file.
            if (status := draft.stat()).st_size or time.time() - status.st_mtime > 1:
                draft.unlink()


@contextmanager
def _explaining(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {os.fspath(path)}: {error.strerror or error}.") from error


def require_writable(path: PathLike) -> None:
    """Find out now, rather than after long work, that `path` cannot be written."""
    with _explaining(path):
        if Path(path).is_dir():
            raise InputError(f"Cannot write {os.fspath(path)}: it is a folder. Name a file.")
        if not _is_stream(Path(path)):
            draft = _draft_beside(Path(path).resolve())
            draft.touch(exist_ok=False)
            draft.unlink()


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Write beside `path`, and move the result into place once it is on disk."""
    with _explaining(path):
        if _is_stream(Path(path)):
            with Path(path).open("wb") as stream:
                yield stream
            return
        final = Path(path).resolve()
        remove_abandoned_drafts(final)
        draft = _draft_beside(final)
        try:
            with draft.open("xb") as stream:
                with suppress(OSError):  # some file systems have no locks
                    _lock(stream.fileno())
                if final.is_file():
                    shutil.copymode(final, draft)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
                if sys.platform == "win32":  # elsewhere the lock is held until it has moved
                    stream.close()
                draft.replace(final)
        finally:
            draft.unlink(missing_ok=True)


def sha256_of(path: PathLike) -> str:
    """A file's digest, in hexadecimal."""
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
