"""PyTorch modules, run by PyTorch itself wherever no derivative is needed."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from handrail.errors import InputError
from handrail.networks.frameworks.base import (
    NO_LAST_LAYER,
    Adapter,
    Function,
    LastLayer,
    one_output,
    running_on,
)
from handrail.networks.frameworks.torch_graph import imported
from handrail.utils.arrays import Floats

# How many trailing axes share one entry of the mask.
_DROPOUTS = {
    functional.dropout: 0,
    functional.dropout1d: 1,
    functional.dropout2d: 2,
    functional.dropout3d: 3,
}


def _numpy(tensor: Any) -> np.ndarray:
    tensor = tensor.detach().cpu()
    return np.asarray((tensor if tensor.dtype == torch.float64 else tensor.float()).numpy())


class _SharedDropout(TorchFunctionMode):
    """Turns dropout on in a module that is in eval mode, without touching PyTorch's generator."""

    def __init__(self, seed: int, rows: int) -> None:
        super().__init__()
        self._rng, self._rows = np.random.default_rng(seed), rows

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in (functional.alpha_dropout, functional.feature_alpha_dropout):
            raise InputError("Alpha dropout is not supported. Use laplace or an ensemble.")
        if func not in _DROPOUTS:
            return func(*args, **kwargs)
        values, rate, shared = args[0], kwargs["p"], _DROPOUTS[func]
        shape = [*values.shape[: max(values.ndim - shared, 2)], *[1] * shared][: values.ndim]
        if self._rows in shape:
            shape[shape.index(self._rows)] = 1
        kept = self._rng.random(shape) >= rate
        return values * torch.as_tensor(kept / max(1 - rate, 1e-12)).to(values)


class TorchAdapter(Adapter):
    """A module of one tensor, whose first axis is the batch."""

    def __init__(self, module: Any) -> None:
        # PyTorch cannot copy a tensor that a module kept from its last forward pass.
        held = (value for part in module.modules() for value in vars(part).values())
        copies = {id(value): value.detach().clone() for value in held if torch.is_tensor(value)}
        self._module = copy.deepcopy(module, copies).eval()
        first = next(self._module.parameters(), None)
        if first is None:
            raise InputError("The network has no weights.")
        self._device, self._dtype = first.device, first.dtype

    def state(self) -> Iterator[np.ndarray]:
        tensors = filter(torch.is_tensor, self._module.state_dict().values())
        return (_numpy(tensor) for tensor in tensors if tensor.is_floating_point())

    def _tensor(self, examples: np.ndarray) -> Any:
        dtype = self._dtype if examples.dtype.kind == "f" else torch.int64
        return torch.tensor(examples, dtype=dtype, device=self._device)

    def outputs(self, examples: np.ndarray, dropout_seed: int | None = None) -> Floats:
        rows = len(examples)
        masks = None if dropout_seed is None else _SharedDropout(dropout_seed, rows)
        with running_on(examples), torch.no_grad(), masks or contextlib.nullcontext():
            return _numpy(one_output(self._module(self._tensor(examples)))).reshape(rows, -1)

    def function(self, examples: np.ndarray) -> Function:
        expected = self.outputs(examples)
        return imported(self._module, self._tensor(examples[:1]), examples, expected)

    def _watched(self, layers: list[Any], examples: np.ndarray) -> tuple[Any, Floats, Floats]:
        """The last of `layers` to run, what entered it, and the network's outputs."""
        last: list[Any] = []

        def note(layer: Any, args: Any, kwargs: Any) -> None:
            last[:] = layer, (*args, *kwargs.values())[0]

        with contextlib.ExitStack() as hooks:
            for layer in layers:
                hooks.enter_context(layer.register_forward_pre_hook(note, with_kwargs=True))
            outputs = self.outputs(examples)
        if not last or last[1].numel() != len(examples) * last[0].in_features:
            raise InputError(NO_LAST_LAYER)
        return last[0], _numpy(last[1]).reshape(len(examples), -1), outputs

    def last_layer(self, examples: np.ndarray) -> LastLayer:
        linear = [part for part in self._module.modules() if isinstance(part, torch.nn.Linear)]
        layer = self._watched(linear, examples)[0]
        columns = [_numpy(array) for array in (layer.weight, layer.bias) if array is not None]

        def run(rows: np.ndarray) -> tuple[Floats, Floats]:
            _, features, outputs = self._watched([layer], rows)
            return np.pad(features, [(0, 0), (0, len(columns) - 1)], constant_values=1), outputs

        return LastLayer(np.column_stack(columns), run)
