"""An array whose values come later: NumPy's functions on it add nodes to a graph.

The package's own formulas therefore run on it as they are, and whatever does not depend on the
rows is worked out at once, by NumPy. Every number is a double.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from onnx import helper

from handrail.fitted.export.graph import Body, Graph, Node, described
from handrail.utils.symbolic import Step, Symbolic

ROWS = -1  # the length of an axis of rows
Value = Any  # a `Tensor`, or one of NumPy's arrays
Shape = tuple[int, ...]
F = TypeVar("F", bound=Callable[..., Any])

_FUNCTIONS: dict[str, Callable[..., Any]] = {}


class NotExpressibleError(Exception):
    """Its message names an operation that no standard operator stands for."""


def implements(name: str) -> Callable[[F], F]:
    """Make this the function of that name in NumPy or SciPy, where an argument is a `Tensor`."""

    def register(function: F) -> F:
        _FUNCTIONS[name] = function
        return function

    return register


def _call(name: str, *arguments: Any, **options: Any) -> Any:
    if name not in _FUNCTIONS:
        raise NotExpressibleError(name)
    return _FUNCTIONS[name](*arguments, **options)


class Tensor(NDArrayOperatorsMixin, Symbolic):
    """A value in a graph. At most one of its axes is `ROWS`."""

    reshaped_from: Tensor | None = None  # so that reshapes in a row become one, or none

    def __init__(self, graph: Graph, name: str, shape: Sequence[int], dtype: Any) -> None:
        self.graph, self.name, self.shape, self.dtype = graph, name, tuple(shape), np.dtype(dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        options.pop("out", None)  # `a += b` gives `a` a new value
        if method == "__call__":
            return _call(ufunc.__name__, *inputs, **options)
        return _call(method, ufunc, *inputs, **options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return _call(function.__name__, *arguments, **options)

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        raise NotExpressibleError("asarray")

    def __bool__(self) -> bool:
        raise NotExpressibleError("a choice that depends on the rows")

    def __len__(self) -> int:
        return 1 if self.shape[0] == ROWS else self.shape[0]

    def __iter__(self) -> Iterator[Value]:
        if self.shape[0] == ROWS:
            raise NotExpressibleError("a loop over the rows")
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: Any) -> Value:
        return _call("getitem", self, index if isinstance(index, tuple) else (index,))

    def __getattr__(self, name: str) -> Any:
        """Methods such as `sum` are the functions of the same name."""
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *arguments, **options: _call(name, self, *arguments, **options)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def T(self) -> Value:
        return _call("transpose", self)

    def transpose(self, *axes: Any) -> Value:
        return _call("transpose", self, np.ravel(axes) if axes else None)

    def looked_up_in(self, table: np.ndarray) -> Value:
        return _call("take", lifted(self.graph, table), self, 0)

    def loop(self, step: Step, state: Sequence[Value], limit: int, starts: Value) -> list[Tensor]:
        graph = self.graph
        start = [lifted(graph, value) for value in state]
        given = [lifted(graph, limit, np.int64), lifted(graph, starts).any(), *start]
        graph.scopes.append([])
        inputs = [described(graph.new_name(), dtype, ()) for dtype in (np.int64, bool)]
        current = [Tensor(graph, graph.new_name(), each.shape, each.dtype) for each in start]
        inputs += [described(each.name, each.dtype) for each in current]
        goes_on, following = step(*current)
        outputs = []
        for result in (lifted(graph, value) for value in (goes_on.any(), *following)):
            outputs.append(described(name := graph.new_name(), result.dtype))
            graph.scopes[-1].append(Node("Identity", (result.name,), (name,), {}))
        body = Body(graph.scopes.pop(), inputs, outputs)
        final = [Tensor(graph, graph.new_name(), each.shape, each.dtype) for each in start]
        names = (tuple(each.name for each in tensors) for tensors in (given, final))
        graph.scopes[-1].append(Node("Loop", next(names), next(names), {"body": body}))
        return final

    def astype(self, dtype: Any) -> Tensor:
        if self.dtype == dtype:
            return self
        to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.then("Cast", dtype=dtype, to=to)

    def then(
        self,
        operator: str,
        *others: str,
        shape: Sequence[int] | None = None,
        dtype: Any = None,
        **attributes: Any,
    ) -> Tensor:
        """A node whose first input is this. By default it keeps the shape and the type."""
        name = self.graph.add(operator, self.name, *others, **attributes)
        shape, dtype = self.shape if shape is None else shape, dtype or self.dtype.type
        return Tensor(self.graph, name, shape, dtype)


def shape_of(value: Value) -> Shape:
    return value.shape if isinstance(value, Tensor) else np.shape(value)


def dtype_of(value: Value) -> np.dtype:
    return value.dtype if isinstance(value, Tensor) else np.asarray(value).dtype


def broadcast(*shapes: Shape) -> Shape:
    """The shape of an operation's result."""
    rank = max(map(len, shapes))
    result = []
    for sizes in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True):
        [size] = set(sizes) - {1} or {1}
        result.append(size)
    return tuple(result)


def lifted(graph: Graph, value: Value, dtype: Any = None) -> Tensor:
    """The value as a `Tensor`."""
    if isinstance(value, Tensor):
        return value.astype(dtype or value.dtype.type)
    array = np.asarray(value, dtype)
    return Tensor(graph, graph.constant(array), array.shape, array.dtype)


def together(values: Sequence[Value], dtype: Any = None) -> list[Tensor]:
    """As tensors of one type. By default it is the one that they share, or else double."""
    graph = next(value.graph for value in values if isinstance(value, Tensor))
    if dtype is None:
        kinds = {dtype_of(value).kind for value in values}
        dtype = bool if kinds == {"b"} else object if kinds == {"O"} else float
    return [lifted(graph, value, dtype) for value in values]
