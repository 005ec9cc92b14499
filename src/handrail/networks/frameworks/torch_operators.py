"""PyTorch's operators in JAX. Each takes all of its ATen schema's arguments, in order."""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from handrail.networks.frameworks.windows import windows
from handrail.utils.jit import Array


def _each(setting: int | Sequence[int], axes: int) -> tuple[int, ...]:
    return tuple(np.broadcast_to(setting, axes).tolist())


def _per_channel(vector: Any, like: Array) -> Any:
    return vector.reshape(-1, *[1] * (like.ndim - 2))


def _linear(x: Array, weight: Array, bias: Array | None) -> Array:
    return x @ weight.T if bias is None else x @ weight.T + bias


def _convolution(
    x: Any, weight: Any, bias: Any, stride: Any, padding: Any, dilation: Any, groups: int
) -> Array:
    axes = weight.ndim - 2
    sides = padding.upper() if isinstance(padding, str) else [(p, p) for p in _each(padding, axes)]
    strides, gaps = _each(stride, axes), _each(dilation, axes)
    y = jax.lax.conv_general_dilated(x, weight, strides, sides, None, gaps, None, groups)
    return y if bias is None else y + _per_channel(bias, y)


def _affine(x: Array, weight: Any, bias: Any) -> Array:
    x = x if weight is None else x * _per_channel(weight, x)
    return x if bias is None else x + _per_channel(bias, x)


def _batch_norm(
    x: Any, weight: Any, bias: Any, mean: Any, variance: Any, training: bool, *settings: Any
) -> Array:
    if training:
        raise NotImplementedError("batch normalisation without running statistics")
    scale = _per_channel((variance + settings[1]) ** -0.5, x)
    return _affine((x - _per_channel(mean, x)) * scale, weight, bias)


def _standardised(x: Any, axes: tuple[int, ...], epsilon: float) -> Any:
    return (x - x.mean(axes, keepdims=True)) * jax.lax.rsqrt(x.var(axes, keepdims=True) + epsilon)


def _layer_norm(x: Any, shape: Any, weight: Any, bias: Any, epsilon: float, _: bool) -> Any:
    y = _standardised(x, tuple(range(-len(shape), 0)), epsilon)
    return y * (1 if weight is None else weight) + (0 if bias is None else bias)


def _group_norm(x: Any, groups: int, weight: Any, bias: Any, epsilon: float, _: bool) -> Array:
    y = _standardised(x.reshape(len(x), groups, -1), (2,), epsilon)
    return _affine(y.reshape(x.shape), weight, bias)


def _pool_windows(
    x: Any, axes: int, settings: Sequence[Any], rounds_up: bool, fill: float, overhang: float
) -> list[Array]:
    """`fill` is the padding's value; `overhang` is that of what a last window meets beyond it."""
    kernel, stride, padding, dilation = settings
    kernel, stride, padding, dilation = (
        _each(setting, axes) for setting in (kernel, stride or kernel, padding, dilation)
    )
    lead, extra = [(0, 0)] * (x.ndim - axes), []
    for size, k, s, p, d in zip(x.shape[-axes:], kernel, stride, padding, dilation, strict=True):
        room = size + 2 * p - d * (k - 1) - 1
        extra.append((0, -room % s if rounds_up and room + -room % s < size + p else 0))
    x = jnp.pad(x, [*lead, *((p, p) for p in padding)], constant_values=fill)
    x = jnp.pad(x, [*lead, *extra], constant_values=overhang)
    return windows(x, len(lead), kernel, stride, dilation)


def _max_pool(axes: int, x: Array, *settings: Any) -> Array:
    views = _pool_windows(x, axes, settings[:4], settings[4], -np.inf, -np.inf)
    # In a tie PyTorch gives the whole gradient to the first.
    return functools.reduce(lambda best, view: jnp.where(view > best, view, best), views)


def _average_pool(axes: int, x: Array, *settings: Any) -> Any:
    rounds_up, counts_padding, *divisor = settings[3:]
    geometry = *settings[:3], 1
    counts = _pool_windows(jnp.ones(x.shape[-axes:]), axes, geometry, rounds_up, counts_padding, 0)
    total = sum(_pool_windows(x, axes, geometry, rounds_up, 0, 0))
    return total / (divisor[0] if any(divisor) else sum(counts))


def _adaptive_pool(reduce: Callable[..., Array], x: Array, sizes: Sequence[int]) -> Array:
    for axis, count in enumerate(sizes, x.ndim - len(sizes)):
        length = x.shape[axis]
        ends = [(i * length // count, -(-(i + 1) * length // count)) for i in range(count)]
        parts = [reduce(jax.lax.slice_in_dim(x, *end, axis=axis), axis) for end in ends]
        x = jnp.stack(parts, axis)
    return x


def _reduction(reduce: Callable[..., Array]) -> Callable[..., Array]:
    return lambda x, axes=None, keep=False, *_: reduce(x, axes or None, keepdims=keep)


def _flatten(x: Array, first: int, last: int) -> Array:
    return x.reshape(*x.shape[:first], -1, *x.shape[last % x.ndim + 1 :])


def _squeeze(x: Array, axes: Any = None) -> Array:
    axes = range(x.ndim) if axes is None else np.atleast_1d(axes).tolist()
    return jnp.squeeze(x, [axis for axis in axes if x.shape[axis] == 1])


def _index(x: Array, axis: int, index: Any) -> Array:
    return x[*[slice(None)] * (axis % x.ndim), index]


def _pad(x: Array, amounts: Sequence[int], mode: str, value: float | None) -> Array:
    pairs = list(zip(amounts[::2], amounts[1::2], strict=True))[::-1]
    widths = [(0, 0)] * (x.ndim - len(pairs)) + pairs
    if mode == "constant":
        return jnp.pad(x, widths, constant_values=value or 0)
    return jnp.pad(x, widths, {"replicate": "edge", "circular": "wrap"}.get(mode, mode))


def _dropout(x: Array, rate: float, training: bool) -> Array:
    if training and rate:
        raise NotImplementedError("dropout that stays on in eval mode")
    return x


def _embedding(table: Array, ids: Array, *_: Any) -> Array:
    """An id outside the table gives NaN, where indexing would take the nearest row."""
    return jnp.take(table, jnp.where(ids < 0, len(table), ids), axis=0, mode="fill")


def _softplus(x: Array, beta: float, threshold: float) -> Array:
    return jnp.where(beta * x > threshold, x, jax.nn.softplus(beta * x) / beta)


def _converted(x: Any, *target: Any) -> Any:
    """Every float is float32 here, and every integer int32."""
    named = re.search(r"torch\.(b?float|u?int|bool)", str(target))
    if named is None:
        return x
    return x.astype(bool if named[1] == "bool" else np.int32 if "int" in named[1] else np.float32)


def _unchanged(x: Array, *_: Any) -> Array:
    return x


OPERATORS: dict[str, Callable[..., Any]] = {
    "linear": _linear,
    "addmm": lambda bias, a, b, beta, alpha: alpha * (a @ b) + beta * bias,
    **dict.fromkeys(["matmul", "mm", "bmm"], jnp.matmul),
    **dict.fromkeys(["conv1d", "conv2d", "conv3d"], _convolution),
    "embedding": _embedding,
    "batch_norm": _batch_norm,
    "layer_norm": _layer_norm,
    "group_norm": _group_norm,
    **{f"max_pool{n}d": functools.partial(_max_pool, n) for n in (1, 2, 3)},
    **{f"avg_pool{n}d": functools.partial(_average_pool, n) for n in (1, 2, 3)},
    **{f"adaptive_avg_pool{n}d": functools.partial(_adaptive_pool, jnp.mean) for n in (1, 2, 3)},
    **{f"adaptive_max_pool{n}d": lambda *a: [_adaptive_pool(jnp.max, *a), None] for n in (1, 2, 3)},
    "relu": jax.nn.relu,
    "relu6": jax.nn.relu6,
    "leaky_relu": jax.nn.leaky_relu,
    "prelu": lambda x, slope: jnp.where(x > 0, x, x * _per_channel(slope, x)),
    "elu": lambda x, alpha, scale, gain: scale * jnp.where(x > 0, x, jax.nn.elu(gain * x, alpha)),
    "selu": jax.nn.selu,
    "gelu": lambda x, approximate: jax.nn.gelu(x, approximate == "tanh"),
    "silu": jax.nn.silu,
    "mish": jax.nn.mish,
    "hardswish": jax.nn.hard_swish,
    "hardsigmoid": jax.nn.hard_sigmoid,
    **dict.fromkeys(["hardtanh", "clamp"], jnp.clip),
    "softplus": _softplus,
    "sigmoid": jax.nn.sigmoid,
    "softmax": lambda x, axis, _: jax.nn.softmax(x, axis),
    "log_softmax": lambda x, axis, _: jax.nn.log_softmax(x, axis),
    **{name: getattr(jnp, name) for name in "abs cos exp log pow sin sqrt square tanh".split()},
    "neg": operator.neg,
    "add": lambda a, b, alpha: a + b if alpha == 1 else a + alpha * b,
    "sub": lambda a, b, alpha: a - alpha * b,
    "rsub": lambda a, b, alpha: b - alpha * a,
    "mul": operator.mul,
    "div": operator.truediv,
    "mean": _reduction(jnp.mean),
    "sum": _reduction(jnp.sum),
    "amax": _reduction(jnp.max),
    **dict.fromkeys(["view", "reshape"], jnp.reshape),
    "flatten": _flatten,
    "unflatten": lambda x, i, sizes: x.reshape(*x.shape[:i], *sizes, *x.shape[i % x.ndim + 1 :]),
    "squeeze": _squeeze,
    "unsqueeze": jnp.expand_dims,
    **dict.fromkeys(["t", "numpy_T", "permute"], jnp.transpose),
    "transpose": jnp.swapaxes,
    "cat": jnp.concatenate,
    "stack": jnp.stack,
    "slice": lambda x, axis, *span: _index(x, axis, slice(*span)),
    "select": _index,
    "getitem": operator.getitem,
    "pad": _pad,
    **dict.fromkeys(["dropout", "feature_dropout", "alpha_dropout"], _dropout),
    **dict.fromkeys(["alias", "clone", "contiguous", "_assert_tensor_metadata"], _unchanged),
    "to": _converted,
}
