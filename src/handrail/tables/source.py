"""The record of which file some rows came from."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Source:
    """A table that was read.

    Attributes:
        name: The file's name without its folder, which could tell of a person or a machine.
        digest: The SHA-256 of the file; None if it was a stream.
        options: The reading options that were given, as they would be typed.
    """

    name: str
    digest: str | None
    options: str = ""
