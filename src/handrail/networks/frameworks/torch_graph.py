"""A PyTorch module as a JAX function, by way of `torch.export`."""

from __future__ import annotations

import functools
import operator
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch

from handrail.errors import HandrailError, InputError, listing
from handrail.networks.frameworks.base import Function, one_output
from handrail.networks.frameworks.torch_operators import OPERATORS
from handrail.utils.arrays import Floats
from handrail.utils.jit import Array, compiled

TOLERANCE = 1e-3  # times the largest output, or 1 if that is more
_WAY_OUT = "handrail.deep.laplace with weights='last_layer' works whatever the network does."


class _OneTensor(torch.nn.Module):
    def __init__(self, module: Any) -> None:
        super().__init__()
        self.module = module

    def forward(self, batch: Any) -> Any:
        return one_output(self.module(batch))


def _name(target: Any) -> str:
    """An operator's name. In-place ones are taken for the plain ones; `imported` checks that."""
    packet = getattr(target, "overloadpacket", target)
    return str(packet.__name__).removesuffix("_")


def _in_schema_order(node: Any) -> list[Any]:
    if node.target is operator.getitem:
        return list(node.args)
    rest = node.target._schema.arguments[len(node.args) :]  # noqa: SLF001
    return [*node.args, *(node.kwargs.get(each.name, each.default_value) for each in rest)]


def _array(tensor: Any) -> np.ndarray:
    tensor = tensor.detach().cpu()
    return np.array((tensor.float() if tensor.is_floating_point() else tensor).numpy())


def _with_fixed_padding(
    embedding: Callable[..., Array],
    row: np.ndarray,
    table: Array,
    ids: Array,
    padding: int,
    *_: Any,
) -> Array:
    """PyTorch never trains the padding's row, so it is a constant, and has no variance."""
    return jnp.where((ids == padding)[..., None], row, embedding(table, ids))


def _translated(program: Any) -> Function:
    calls = [node for node in program.graph.nodes if node.op == "call_function"]
    if unknown := sorted(
        {str(node.target) for node in calls if _name(node.target) not in OPERATORS}
    ):
        raise InputError(f"The network uses {listing(unknown)}, which JAX is not given. {_WAY_OUT}")
    signature, held = program.graph_signature, {**program.state_dict, **program.constants}
    nodes = {node.name: node for node in program.graph.nodes}
    weights: dict[int, int] = {}  # tied weights are one array under two names
    arrays: list[np.ndarray] = []
    weight_of, fixed = {}, {}
    for spec in signature.input_specs:
        if spec.arg.name in signature.inputs_to_parameters:
            tensor = held[spec.target]
            if tensor.data_ptr() not in weights:
                weights[tensor.data_ptr()] = len(arrays)
                arrays.append(_array(tensor))
            weight_of[nodes[spec.arg.name]] = weights[tensor.data_ptr()]
        elif spec.target is not None:
            fixed[nodes[spec.arg.name]] = _array(held[spec.target])
    steps: list[tuple[Any, Callable[..., Any], list[Any]]] = [
        (node, OPERATORS[_name(node.target)], _in_schema_order(node)) for node in calls
    ]
    lookups = [node for node in calls if _name(node.target) == "embedding"]
    for position, (node, function, arguments) in enumerate(steps):
        if node in lookups and arguments[2] >= 0 and arguments[0] in weight_of:
            row = arrays[weight_of[arguments[0]]][arguments[2]]
            steps[position] = node, functools.partial(_with_fixed_padding, function, row), arguments
    source, result = nodes[signature.user_inputs[0]], nodes[signature.user_outputs[0]]

    def apply(arrays: Sequence[Array], example: Array) -> Array:
        values = {node: jnp.asarray(arrays[index]) for node, index in weight_of.items()}
        values |= {**fixed, source: jnp.asarray(example)[None]}
        for node, function, arguments in steps:
            values[node] = function(*torch.fx.node.map_arg(arguments, values.__getitem__))
        outputs = jnp.ravel(values[result])
        for node in lookups:  # a later maximum could drop the NaN of an id outside the table
            outputs = outputs + jnp.where(jnp.isnan(values[node]).any(), jnp.nan, 0)
        return outputs

    return Function(apply, arrays)


def imported(module: Any, one: Any, examples: np.ndarray, expected: Floats) -> Function:
    """`one` is a batch of one example. The result must give `expected` at `examples`."""
    try:
        with warnings.catch_warnings():  # those of PyTorch's tracer are about its own insides
            warnings.simplefilter("ignore")
            program = torch.export.export(_OneTensor(module), (one,), strict=False)
        function = _translated(program)
        found = compiled(jax.vmap(function.apply, (None, 0)))(function.arrays, examples)
        error = float(np.abs(np.asarray(found) - expected).max())
    except HandrailError:
        raise
    except Exception as cause:
        reason = f"{type(cause).__name__}: {str(cause).partition(chr(10))[0][:200]}"
        raise InputError(f"The network cannot be carried to JAX ({reason}). {_WAY_OUT}") from cause
    if not error <= TOLERANCE * max(1, np.abs(expected).max()):
        raise InputError(
            f"In JAX the network's outputs differ from PyTorch's by {error:.2g}. Its answer for a "
            f"row may depend on other rows, or on chance. {_WAY_OUT}"
        )
    return function
