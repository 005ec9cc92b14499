"""Users' own networks, from PyTorch, Equinox, Flax or plain JAX, behind one interface."""

from __future__ import annotations

import sys
from typing import Any

from handrail.errors import InputError
from handrail.networks.frameworks import jax_networks
from handrail.networks.frameworks.base import Adapter
from handrail.utils.forks import require_usable_process


def _is(value: Any, module: str, *classes: str) -> bool:
    # Whoever has one of a library's networks has imported the library, so we need not.
    library = sys.modules.get(module)
    return any(isinstance(value, getattr(library, name)) for name in classes if library)


def adapt(network: Any) -> Adapter:
    """The adapter for a network. It works on a copy, so neither side can change the other."""
    require_usable_process()
    if _is(network, "torch.nn", "Module"):
        from handrail.networks.frameworks.pytorch import TorchAdapter

        return TorchAdapter(network)
    if _is(network, "flax.nnx", "Module"):
        return jax_networks.from_nnx(network)
    if _is(network, "equinox", "Module"):
        return jax_networks.from_equinox(network)
    if isinstance(network, tuple | list) and len(network) == 2:
        first, second = network
        if _is(first, "flax.linen", "Module"):
            return jax_networks.from_linen(first, second)
        if _is(first, "equinox", "Module") and _is(second, "equinox.nn", "State"):
            return jax_networks.from_equinox(first, second)
        if callable(first) and not _is(first, "torch.nn", "Module"):
            return jax_networks.from_function(first, second)
    raise InputError(
        f"The network cannot be a {type(network).__name__}. Give a torch.nn.Module, an Equinox or "
        "Flax NNX module, or a pair: (apply, params), (Flax Linen module, variables) or (Equinox "
        "module, state)."
    )
