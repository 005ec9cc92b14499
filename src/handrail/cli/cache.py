"""Keeping compiled code between commands."""

from __future__ import annotations

import contextlib
import os
import re
import stat
import sys
from pathlib import Path

_MAX_BYTES = 100 * 2**20
_OTHERS_WRITE = stat.S_IWGRP | stat.S_IWOTH


def _folder() -> Path | None:
    if (chosen := os.environ.get("HANDRAIL_CACHE")) is not None:
        return None if chosen in ("", "off") else Path(chosen)
    base = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
    return Path(base or Path.home() / ".cache") / "handrail"


def use_cache() -> None:
    """Point JAX at the cache before it is imported. It only saves time, so it is never an error."""
    if "jax" in sys.modules or "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return  # a program that calls `main` keeps its own settings
    try:
        if (folder := _folder()) is None:
            return
        folder = folder / "compiled"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        own, *above = (each.stat() for each in (folder.resolve(), *folder.resolve().parents))
    except (OSError, RuntimeError):
        return
    # What is in the folder gets run, so nobody else may write there, or move it and put another.
    is_private = sys.platform == "win32" or (
        own.st_uid == os.getuid()
        and not own.st_mode & _OTHERS_WRITE
        and all(
            each.st_uid in (0, os.getuid())
            and (each.st_mode & stat.S_ISVTX or not each.st_mode & _OTHERS_WRITE)
            for each in above
        )
    )
    if is_private and os.access(folder, os.W_OK):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_MAX_BYTES))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def cleared_if_damaged(warning: str) -> str | None:
    """If JAX warns that it cannot use our cache, empty that, and say what to show instead.

    JAX never replaces a damaged entry, so it would warn again in every later command.
    """
    if not re.match(r"Error (reading|writing) persistent compilation cache", warning):
        return None
    folder = _folder()
    if folder is None or os.environ.get("JAX_COMPILATION_CACHE_DIR") != str(folder / "compiled"):
        return None
    for entry in (folder / "compiled").glob("*-*"):
        with contextlib.suppress(OSError):
            entry.unlink()
    return f"The cache of compiled code in {folder} was damaged or full, so it was emptied."
