"""Uncertainty and rules for a network that is already trained, in PyTorch or JAX.

A `network` is a `torch.nn.Module`; an Equinox or Flax NNX module; or a pair: ``(apply, params)``,
``(Flax Linen module, variables)`` or ``(Equinox module, state)``. It returns logits, or one number
for each example. It is copied, and never changed.

`X` holds one example along each step of its first axis, and `y` their class positions or numbers.
Or `X` is an iterable of ``(inputs, targets)`` batches, such as a `DataLoader`, and `y` is left out.
"""

from handrail.deep.constraints import Constraint
from handrail.deep.constructors import (
    constrain,
    dropout,
    ensemble,
    from_torch,
    laplace,
    load,
    temperature,
)
from handrail.deep.posterior import NetworkPosterior

__all__ = [
    "Constraint",
    "NetworkPosterior",
    "constrain",
    "dropout",
    "ensemble",
    "from_torch",
    "laplace",
    "load",
    "temperature",
]
