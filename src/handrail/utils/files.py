"""Writing a file so that it is either whole or untouched."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from handrail.errors import InputError

PathLike = str | os.PathLike[str]


def _is_stream(path: Path) -> bool:
    return path.is_char_device() or path.is_fifo()


def _draft_beside(path: Path) -> Path:
    return path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.part")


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
        draft = _draft_beside(final)
        try:
            with draft.open("xb") as stream:
                if final.is_file():
                    shutil.copymode(final, draft)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(final)
        finally:
            draft.unlink(missing_ok=True)
