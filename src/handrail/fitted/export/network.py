"""The network under every draw, by following the operations that JAX itself would run."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core
from scipy import special

from handrail.fitted.export.arithmetic import elementwise
from handrail.fitted.export.tensor import (
    ROWS,
    NotExpressibleError,
    Shape,
    Tensor,
    Value,
    lifted,
    shape_of,
)
from handrail.methods.posterior import Posterior

_TRACED_ROWS = 1_000_003  # a prime that no other axis is as long as


def drawn_parameters(posterior: Posterior, inputs: Tensor) -> Value:
    """Draws x parameters x rows, from inputs x rows: what `Posterior.draws_at` gives."""
    model = posterior.model.without_rules

    def one_draw(weights: Any, inputs: Any) -> Any:
        outputs = model.outputs(weights, inputs)
        return model.family.drawn_parameters(outputs, model.split(weights)[1])

    weights = np.asarray(posterior.weights)
    example = jax.ShapeDtypeStruct((len(inputs), _TRACED_ROWS), np.float32)
    program = jax.make_jaxpr(jax.vmap(one_draw, (0, None)))(weights, example)
    with np.errstate(all="ignore"):
        [drawn] = _run(program, [weights, inputs])
    return _whole(drawn, _shape(program.out_avals[0].shape), inputs)


def _shape(sizes: Sequence[Any]) -> Shape:
    if any(size > _TRACED_ROWS and size % _TRACED_ROWS == 0 for size in sizes):
        raise NotExpressibleError("a reshape that mixes the rows with another axis")
    return tuple(ROWS if size == _TRACED_ROWS else int(size) for size in sizes)


def _whole(value: Value, shape: Shape, beside: Tensor | None) -> Value:
    """Values are kept with axes of 1 where they repeat, until an operation needs them whole."""
    if ROWS in shape and beside is not None:
        value = value if isinstance(value, Tensor) else lifted(beside.graph, value, float)
    elif ROWS in shape:
        raise NotExpressibleError("an operation along the rows")
    return np.broadcast_to(value, shape)


def _run(program: Any, arguments: Sequence[Value]) -> list[Value]:
    """What depends on the weights alone is worked out now, in float32 as in Python."""
    body, constants = getattr(program, "jaxpr", program), getattr(program, "consts", ())
    values = dict(zip(body.constvars, map(np.asarray, constants), strict=True))
    values.update(zip(body.invars, arguments, strict=True))
    beside = next((each for each in arguments if isinstance(each, Tensor)), None)

    def read(variable: Any) -> Value:
        is_literal = isinstance(variable, core.Literal)
        return np.asarray(variable.val, variable.aval.dtype) if is_literal else values[variable]

    for step in body.eqns:
        name, given = step.primitive.name, [*map(read, step.invars)]
        if name in _CALLS:
            results = _run(step.params[_CALLS[name]], given)
        elif name in _ELEMENTWISE:
            results = [_ELEMENTWISE[name](*given, **step.params)]
        else:
            shapes = (_shape(variable.aval.shape) for variable in step.invars)
            whole = [_whole(*pair, beside) for pair in zip(given, shapes, strict=True)]
            if name in _MOVES and (name != "gather" or isinstance(whole[1], Tensor)):
                result = _MOVES[name](*whole, **step.params)
            elif not any(isinstance(each, Tensor) for each in whole):
                result = jax.tree.map(np.asarray, step.primitive.bind(*whole, **step.params))
            else:
                raise NotExpressibleError(name)
            results = result if step.primitive.multiple_results else [result]
        values.update(zip(step.outvars, results, strict=True))
    return [*map(read, body.outvars)]


def _broadcast_in_dim(value: Value, shape: Any, broadcast_dimensions: Any, **_: Any) -> Value:
    sizes = dict(zip(broadcast_dimensions, shape_of(value) or [1] * len(shape), strict=False))
    return np.reshape(value, [sizes.get(axis, 1) for axis in range(len(shape))])


def _select(which: Value, otherwise: Value, chosen: Value) -> Value:
    if isinstance(which, Tensor) or not any(isinstance(v, Tensor) for v in (otherwise, chosen)):
        return np.where(which, chosen, otherwise)
    if which.all() or not which.any():
        return chosen if which.all() else otherwise
    return chosen * which + otherwise * ~which  # as exact for finite values, and far quicker


def _convert(value: Value, new_dtype: Any, **_: Any) -> Value:
    if isinstance(value, Tensor) and np.dtype(new_dtype).kind == "i":
        return np.sign(value) * np.floor(abs(value))
    if isinstance(value, Tensor) and np.dtype(new_dtype).kind != "f":
        raise NotExpressibleError(f"a conversion to {new_dtype}")
    return value.astype(float if isinstance(value, Tensor) else new_dtype)


def _divide(a: Value, b: Value) -> Value:
    is_whole = not isinstance(a, Tensor) and a.dtype.kind in "iu"
    return np.trunc(a / b).astype(a.dtype) if is_whole else a / b


def _tanh(x: Value) -> Value:
    """The runtime's exp of doubles is several times as quick as its tanh."""
    return 1 - 2 / (elementwise("Exp", 2 * x) + 1) if isinstance(x, Tensor) else np.tanh(x)


def _dot(a: Value, b: Value, dimension_numbers: Any, **_: Any) -> Value:
    def as_matrices(value: Value, summed: Any, batch: Any, is_left: bool) -> tuple[Value, Shape]:
        free = [axis for axis in range(value.ndim) if axis not in (*summed, *batch)]
        groups = (batch, free, summed) if is_left else (batch, summed, free)
        sizes = [math.prod(value.shape[axis] for axis in group) for group in groups]
        if min(sizes) < ROWS:
            raise NotExpressibleError("a product that mixes the rows with another axis")
        moved = np.transpose(value, [axis for group in groups for axis in group])
        return np.reshape(moved, sizes), tuple(value.shape[axis] for axis in free)

    summed, batch = dimension_numbers
    (left, of_left), (right, of_right) = (
        as_matrices(value, summed[side], batch[side], not side) for side, value in enumerate((a, b))
    )
    return np.reshape(left @ right, (*(a.shape[axis] for axis in batch[0]), *of_left, *of_right))


def _gather(
    table: Value, indices: Value, dimension_numbers: Any, slice_sizes: Any, **_: Any
) -> Value:
    """Only whole slices along one axis, as `take` makes them."""
    numbers, [axis, *others] = dimension_numbers, dimension_numbers.start_index_map
    is_whole = np.delete(slice_sizes, axis).tolist() == np.delete(table.shape, axis).tolist()
    if others or indices.ndim != 2 or not is_whole or numbers.collapsed_slice_dims != (axis,):
        raise NotExpressibleError("gather")
    positions = np.clip(indices[:, 0], 0, table.shape[axis] - 1)
    table = lifted(positions.graph, table, float)
    order = [each for each in range(table.ndim) if each != axis]
    [place] = set(range(table.ndim)) - set(numbers.offset_dims)
    return np.transpose(np.take(table, positions, axis), [*order[:place], axis, *order[place:]])


def _slice(value: Value, start_indices: Any, limit_indices: Any, strides: Any) -> Value:
    parts = map(slice, start_indices, _shape(limit_indices), strides or [1] * value.ndim)
    return value[tuple(slice(None) if part == slice(0, ROWS, 1) else part for part in parts)]


def _reshape(value: Value, new_sizes: Any, dimensions: Any, **_: Any) -> Value:
    return np.reshape(np.transpose(value, dimensions) if dimensions else value, _shape(new_sizes))


def _without_options(function: Callable[..., Value]) -> Callable[..., Value]:
    return lambda *values, **_: function(*values)


_CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}
_PLAIN: dict[str, Callable[..., Value]] = {
    **{name: getattr(np, name) for name in "add exp expm1 log log1p sqrt square sign".split()},
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "neg": np.negative,
    "abs": abs,
    "max": np.maximum,
    "min": np.minimum,
    "pow": np.power,
    "sin": np.sin,
    "cos": np.cos,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "tanh": _tanh,
    "logistic": special.expit,
    "erf": special.erf,
    "select_n": _select,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "stop_gradient": lambda x: x,
}
_ELEMENTWISE: dict[str, Callable[..., Value]] = {
    **{name: _without_options(function) for name, function in _PLAIN.items()},
    "integer_pow": lambda x, y: np.power(x, y),
    "convert_element_type": _convert,
    "broadcast_in_dim": _broadcast_in_dim,
}
_MOVES: dict[str, Callable[..., Value]] = {
    "dot_general": _dot,
    "gather": _gather,
    "slice": _slice,
    "reshape": _reshape,
    "transpose": lambda x, permutation: np.transpose(x, permutation),
    "concatenate": lambda *parts, dimension: np.concatenate(parts, dimension),
    "stack": lambda *parts, axis: np.stack(parts, axis),
    "split": lambda x, sizes, axis: np.split(x, np.cumsum(sizes[:-1], dtype=int).tolist(), axis),
    "squeeze": lambda x, dimensions: np.squeeze(x, dimensions),
    "reduce_sum": lambda x, axes, **_: x.sum(axis=axes),
    "reduce_max": lambda x, axes, **_: x.max(axis=axes),
}
