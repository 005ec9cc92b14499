"""NumPy's functions of single elements, as operators that ONNX Runtime has for doubles."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from handrail.fitted.export.tensor import (
    ROWS,
    Tensor,
    Value,
    broadcast,
    dtype_of,
    implements,
    shape_of,
    together,
)

_UNDERFLOW = -745.0  # the log of the least double
_OF_NUMBERS = {
    **{name: name.title() for name in "log sqrt tanh sin floor ceil sign".split()},
    "negative": "Neg",
    "absolute": "Abs",
    "maximum": "Max",
    "minimum": "Min",
    "power": "Pow",
}
_TESTS = {
    "less": "Less",
    "less_equal": "LessOrEqual",
    "isnan": "IsNaN",
    "isinf": "IsInf",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
}


def elementwise(
    operator: str, *values: Value, takes: Any = float, gives: Any = float, **attributes: Any
) -> Tensor:
    """One node, whose inputs broadcast."""
    tensors, shape = together(values, takes), broadcast(*map(shape_of, values))
    # With one row on the last axis, ONNX Runtime would take a step of its outer loop for every
    # element, which is twenty times as slow.
    is_flat = shape[-1:] == (ROWS,) and all(each.shape in ((), shape) for each in tensors)
    first, *rest = (
        each.reshape((math.prod(shape),)) if is_flat and each.shape else each for each in tensors
    )
    names = (each.name for each in rest)
    made = broadcast(first.shape, *(each.shape for each in rest))
    result: Tensor = first.then(operator, *names, shape=made, dtype=gives, **attributes).reshape(
        shape
    )
    return result


for _name, _operator in _OF_NUMBERS.items():
    implements(_name)(functools.partial(elementwise, _operator))
for _name, _operator in _TESTS.items():
    implements(_name)(functools.partial(elementwise, _operator, gives=bool))


def _is(number: float, value: Value) -> bool:
    """Whether it is that one number, in single precision.

    ONNX Runtime drops `+ 0` and `* 1` by this test, and would so drop `* 1.00000001` from a rule.
    """
    if isinstance(value, Tensor) or np.size(value) != 1:
        return False
    with np.errstate(over="ignore"):
        return bool(np.asarray(value, np.float32) == number)


@implements("add")
def _add(a: Value, b: Value) -> Tensor:
    return elementwise("Sum" if _is(0, a) or _is(0, b) else "Add", a, b)


@implements("subtract")
def _subtract(a: Value, b: Value) -> Tensor:
    return _add(a, -1.0 * b) if _is(0, b) else elementwise("Sub", a, b)


def _scaled(operator: str, value: Tensor, by: Value) -> Tensor:
    if not _is(1, by):
        return elementwise(operator, value, by)
    if by == 1 and np.ndim(by) <= value.ndim:
        return value.astype(float)
    return elementwise("Neg", elementwise(operator, value, -1.0 * by))


@implements("multiply")
def _multiply(a: Value, b: Value) -> Tensor:
    return _scaled("Mul", a, b) if isinstance(a, Tensor) else _scaled("Mul", b, a)


@implements("divide")
def _divide(a: Value, b: Value) -> Tensor:
    if _is(1, a):  # ONNX Runtime would turn 1 / b * c into c / b, which rounds differently
        return elementwise("Neg", elementwise("Div", -1.0 * a, b))
    return _scaled("Div", a, b) if isinstance(a, Tensor) else elementwise("Div", a, b)


@implements("exp")
def _exp(a: Value) -> Value:
    """The runtime's own need never reach 0, which the probability of a forbidden class must."""
    return elementwise("Exp", a) * (a > _UNDERFLOW)


@implements("remainder")
def _remainder(a: Value, b: Value) -> Value:
    rest = elementwise("Mod", a, b, fmod=1)
    return rest + b * (rest * b < 0)


@implements("equal")
def _equal(a: Value, b: Value) -> Tensor:
    return elementwise("Equal", a, b, takes=None, gives=bool)


@implements("invert")
def _invert(a: Value) -> Tensor:
    return elementwise("Not", a, takes=bool, gives=bool)


def _joined(operator: str, a: Value, b: Value) -> Tensor:
    for kept, other in ((a, b), (b, a)):
        is_neutral = not isinstance(other, Tensor) and np.all(other == (operator == "And"))
        if is_neutral and broadcast(kept.shape, np.shape(other)) == kept.shape:
            return kept
    return elementwise(operator, a, b, takes=bool, gives=bool)


for _name in ("logical_and", "bitwise_and", "logical_or", "bitwise_or"):
    implements(_name)(functools.partial(_joined, _name.split("_")[1].title()))
implements("not_equal")(lambda a, b: ~_equal(a, b))
implements("isfinite")(lambda a: abs(a) < np.inf)
implements("nan_to_num")(lambda a, nan=0.0: np.where(np.isnan(a), nan, a))
implements("isin")(lambda a, values: (a[..., None] == np.array(values, float)).any(axis=-1))
implements("clip")(lambda a, low, high: np.minimum(np.maximum(a, low), high))


@implements("where")
def _where(condition: Value, a: Value, b: Value) -> Value:
    if dtype_of(a).kind == dtype_of(b).kind == "b":  # the runtime's Where has no booleans
        return (condition & a) | (np.invert(condition) & b)
    test = together([condition, a, b], bool)[0]
    a, b = together([test, a, b], float)[1:]
    shape = broadcast(test.shape, a.shape, b.shape)
    return test.then("Where", a.name, b.name, shape=shape, dtype=float)
