"""From each version of the file format to the next, on plain data.

A migration is frozen once released, so it imports nothing from the rest of the package.
"""

from __future__ import annotations

from typing import Any

from handrail.storage.migrations import to_version_2, to_version_3, to_version_4

_STEPS = (to_version_2.migrate, to_version_3.migrate, to_version_4.migrate)
FORMAT_VERSION = len(_STEPS) + 1


def migrate(kind: str, content: dict[str, Any], version: int) -> dict[str, Any]:
    """The content of a file of that kind and version, as the current version would hold it."""
    for step in _STEPS[version - 1 :]:
        content = step(kind, content)
    return content
