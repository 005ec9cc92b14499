"""NumPy's functions that move an array's elements, or combine those along an axis."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from handrail.fitted.export.tensor import (
    ROWS,
    NotExpressibleError,
    Tensor,
    Value,
    broadcast,
    implements,
    lifted,
    shape_of,
    together,
)

Axes = int | Sequence[int] | None


@implements("reshape")
def _reshape(a: Tensor, shape: Sequence[int]) -> Tensor:
    """-1 is the number of rows, and -n is n times that."""
    if tuple(shape) == a.shape:
        return a
    if (source := a.reshaped_from) is not None:
        return _reshape(source, shape)
    if math.prod(shape) != math.prod(a.shape):
        raise NotExpressibleError("a reshape that mixes the rows with another axis")
    result = a.then("Reshape", a.graph.integers(*(max(size, ROWS) for size in shape)), shape=shape)
    result.reshaped_from = a
    return result


@implements("transpose")
def _transpose(a: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    order = [int(axis) for axis in (range(a.ndim)[::-1] if axes is None else axes)]
    shape, moved = [a.shape[axis] for axis in order], [n for n in order if a.shape[n] != 1]
    if moved == sorted(moved):
        return _reshape(a, shape)
    return a.then("Transpose", shape=shape, perm=order)


@implements("broadcast_to")
def _broadcast_to(a: Tensor, shape: Sequence[int]) -> Tensor:
    if tuple(shape) == a.shape:
        return a
    sizes = (a.graph.rows if size == ROWS else a.graph.integers(size) for size in shape)
    return a.then("Expand", a.graph.add("Concat", *sizes, axis=0), shape=shape)


@implements("broadcast_arrays")
def _broadcast_arrays(*values: Value) -> list[Tensor]:
    graph = next(value.graph for value in values if isinstance(value, Tensor))
    shape = broadcast(*map(shape_of, values))
    return [_broadcast_to(lifted(graph, value), shape) for value in values]


implements("zeros_like")(lambda a: _broadcast_to(lifted(a.graph, 0.0), a.shape))
implements("copy")(lambda a: a)
implements("ndim")(lambda a: a.ndim)
implements("squeeze")(lambda a, axis: _reshape(a, np.delete(a.shape, axis).tolist()))


@implements("take")
def _take(a: Tensor, indices: Value, axis: int) -> Tensor:
    axis, indices = axis % a.ndim, lifted(a.graph, indices, np.int64)
    shape = (*a.shape[:axis], *indices.shape, *a.shape[axis + 1 :])
    return a.then("Gather", indices.name, shape=shape, axis=axis)


@implements("getitem")
def _getitem(a: Tensor, index: tuple[Any, ...]) -> Tensor:
    """Numbers, slices, None and `...`, and one list of positions."""
    axis, spare = 0, a.ndim - sum(each is not None and each is not ... for each in index)
    for each in index:
        if each is ...:
            axis += spare
        elif each is None:
            a, axis = _reshape(a, (*a.shape[:axis], 1, *a.shape[axis:])), axis + 1
        elif isinstance(each, slice):
            a, axis = _sliced(a, each, axis), axis + 1
        elif np.ndim(each):
            a, axis = _take(a, each, axis), axis + np.ndim(each)
        else:  # Slice is much quicker than Gather
            a = _sliced(a, slice(each, each + 1 or None), axis)
            a = _reshape(a, (*a.shape[:axis], *a.shape[axis + 1 :]))
    return a


def _sliced(a: Tensor, part: slice, axis: int) -> Tensor:
    if part == slice(None):
        return a
    if a.shape[axis] == ROWS:
        raise NotExpressibleError("a choice of some of the rows")
    kept = range(a.shape[axis])[part]
    if kept.step != 1:
        return _take(a, list(kept), axis)
    shape = (*a.shape[:axis], len(kept), *a.shape[axis + 1 :])
    ends = map(a.graph.integers, (kept.start, kept.stop, axis))
    return a if shape == a.shape else a.then("Slice", *ends, shape=shape)


@implements("split")
def _split(a: Tensor, indices: Sequence[int], axis: int = 0) -> list[Tensor]:
    return [_sliced(a, part, axis) for part in map(slice, [0, *indices], [*indices, None])]


@implements("concatenate")
def _concatenate(values: Sequence[Value], axis: int = 0) -> Tensor:
    """The other axes broadcast, so that one row of constants may stand for all."""
    parts = [part for part in together(values) if part.shape[axis]]
    axis %= parts[0].ndim
    before = broadcast(*(part.shape[:axis] for part in parts))
    after = broadcast(*(part.shape[axis + 1 :] for part in parts))
    first, *rest = (_broadcast_to(part, (*before, part.shape[axis], *after)) for part in parts)
    shape = (*before, sum(part.shape[axis] for part in parts), *after)
    return first.then("Concat", *(p.name for p in rest), shape=shape, axis=axis) if rest else first


@implements("stack")
def _stack(values: Sequence[Value], axis: int = 0) -> Tensor:
    return _concatenate([value[(slice(None),) * axis + (None,)] for value in values], axis)


@implements("accumulate")
def _accumulate(function: Any, a: Tensor) -> Tensor:
    return _stack([*itertools.accumulate(a, function)])


implements("cumsum")(lambda a, axis: a.astype(float).then("CumSum", a.graph.integers(axis)))


@implements("matmul")
def _matmul(a: Value, b: Value) -> Tensor:
    a, b = together([a, b], float)
    shape = (*broadcast(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    return a.then("MatMul", b.name, shape=shape)


def _reduced(operator: str, a: Tensor, axis: Axes = None, keepdims: bool = False) -> Tensor:
    axes = range(a.ndim) if axis is None else [int(n) % a.ndim for n in np.atleast_1d(axis)]
    shape = [
        1 if n in axes else size for n, size in enumerate(a.shape) if keepdims or n not in axes
    ]
    if all(a.shape[n] == 1 for n in axes):
        return _reshape(a.astype(float), shape)
    return a.astype(float).then(operator, a.graph.integers(*axes), shape=shape, keepdims=+keepdims)


for _name in ("sum", "mean", "max", "min"):
    implements(_name)(functools.partial(_reduced, f"Reduce{_name.title()}"))
implements("any")(lambda a, **options: a.sum(**options) > 0)
implements("all")(lambda a, **options: (~a).sum(**options) == 0)


@implements("std")
def _std(a: Value, axis: int) -> Value:
    centred = a - a.mean(axis=axis, keepdims=True)
    return np.sqrt((centred * centred).mean(axis=axis))


@implements("argmax")
def _argmax(a: Tensor, axis: int) -> Tensor:
    """The first, in a tie."""
    shape = np.delete(a.shape, axis).tolist()
    return a.astype(float).then("ArgMax", shape=shape, dtype=np.int64, axis=axis, keepdims=0)


@implements("sort")
def _sort(a: Tensor) -> Tensor:
    """Along the last axis."""
    return a.then("TopK", a.graph.integers(a.shape[-1]), largest=0)
