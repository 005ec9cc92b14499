"""Writing a file so that it is either whole or untouched."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from handrail.errors import InputError

PathLike = str | os.PathLike[str]


def _descriptor(path: PathLike) -> int | None:
    """The open file that a path such as /dev/stdout stands for."""
    name = os.path.abspath(path)
    numbered = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", name)
    return int(numbered[1]) if numbered else {"/dev/stdout": 1, "/dev/stderr": 2}.get(name)


def is_stream(path: PathLike) -> bool:
    """Whether writing to `path` adds to something that is open, and so must not replace it."""
    return _descriptor(path) is not None or Path(path).is_char_device() or Path(path).is_fifo()


def _drafts_beside(path: Path) -> tempfile.TemporaryDirectory[str]:
    # A folder, because a temporary file would keep its owner-only permissions when it is moved.
    return tempfile.TemporaryDirectory(prefix=".handrail-", dir=path.parent)


@contextmanager
def _explaining(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {os.fspath(path)}: {error.strerror or error}.") from error


def require_writable(path: PathLike) -> None:
    """Find out now, rather than after long work, that `path` cannot be written."""
    with _explaining(path):
        if Path(path).resolve().is_dir():
            raise InputError(f"Cannot write {os.fspath(path)}: it is a folder. Name a file.")
        if not is_stream(path):
            _drafts_beside(Path(path).resolve()).cleanup()


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Write elsewhere, and put the result in place once it is whole."""
    with _explaining(path):
        if is_stream(path):
            with tempfile.TemporaryFile() as spool:
                yield spool
                spool.seek(0)
                sys.stdout.flush()
                descriptor = _descriptor(path)
                with open(path if descriptor is None else os.dup(descriptor), "wb") as target:
                    shutil.copyfileobj(spool, target)
            return
        final = Path(path).resolve()
        with _drafts_beside(final) as folder:
            with (draft := Path(folder, "draft")).open("wb") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            if final.is_file():
                shutil.copymode(final, draft)
            draft.replace(final)


def sha256_of(path: PathLike) -> str:
    """A file's digest, in hexadecimal."""
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
