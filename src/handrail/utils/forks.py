"""JAX's threads do not survive a fork, so a child that computed would wait for ever."""

from __future__ import annotations

import os
import sys

from handrail.errors import HandrailError

_state = {"parent_has_started": False, "is_unusable": False}


def _before_fork() -> None:
    # JAX has no public way to ask whether it has started.
    bridge = sys.modules.get("jax._src.xla_bridge")
    _state["parent_has_started"] = getattr(bridge, "backends_are_initialized", bool)()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_child=lambda: _state.update(is_unusable=_state["parent_has_started"]),
    )


def require_usable_process() -> None:
    """Refuse to compute in a child whose parent had started JAX."""
    if _state["is_unusable"]:
        raise HandrailError(
            "This process was forked after its parent had used JAX, so it cannot fit, load or "
            "predict. Start workers with multiprocessing.get_context('spawn'), or fork before the "
            "first fit or load."
        )
