"""Networks that are JAX already: a function with its parameters, Equinox, and both of Flax's."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from handrail.errors import InputError
from handrail.networks.frameworks.base import (
    NO_LAST_LAYER,
    Adapter,
    Function,
    LastLayer,
    one_output,
    running_on,
)
from handrail.networks.frameworks.tracing import Program
from handrail.utils.arrays import Floats
from handrail.utils.jit import Array, compiled, on_padded_rows

# (weights, one example, a key for dropout or None) to the outputs.
Call = Callable[[Any, Array, Array | None], Any]


def _is_array(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray) and jnp.issubdtype(leaf.dtype, jnp.floating)


class JaxAdapter(Adapter):
    """`weights` and `statistics` are pytrees. Only their floating-point arrays count."""

    def __init__(self, call: Call, weights: Any, statistics: Any = None) -> None:
        self._call, self._statistics = call, statistics
        self._leaves, self._structure = jax.tree.flatten(weights)
        self._arrays = [np.array(leaf, np.float32) for leaf in self._leaves if _is_array(leaf)]
        if not self._arrays:
            raise InputError("The network has no weights. In a pair, the parameters come second.")
        self._each = compiled(jax.vmap(self._apply, (None, 0)))
        self._each_with_dropout = compiled(
            jax.vmap(lambda w, x, seed: self._apply(w, x, jax.random.key(seed)), (None, 0, None))
        )

    def _apply(self, arrays: Sequence[Array], example: Array, key: Array | None = None) -> Array:
        given = iter(arrays)
        leaves = [next(given) if _is_array(leaf) else leaf for leaf in self._leaves]
        return jnp.ravel(
            one_output(self._call(jax.tree.unflatten(self._structure, leaves), example, key))
        )

    def state(self) -> Iterator[np.ndarray]:
        yield from self._arrays
        yield from (np.asarray(x) for x in jax.tree.leaves(self._statistics) if _is_array(x))

    def outputs(self, examples: np.ndarray, dropout_seed: int | None = None) -> Floats:
        def each(block: np.ndarray) -> Array:
            if dropout_seed is None:
                return self._each(self._arrays, block)
            return self._each_with_dropout(self._arrays, block, np.uint32(dropout_seed))

        with running_on(examples):
            return np.asarray(on_padded_rows(each)(examples))

    def function(self, examples: np.ndarray) -> Function:
        return Function(self._apply, self._arrays)

    def last_layer(self, examples: np.ndarray) -> LastLayer:
        with running_on(examples):
            program = Program(self.function(examples), examples[0])
        if not program.layers or program.layers[-1].places != 1:
            raise InputError(NO_LAST_LAYER)
        last, layer = len(program.layers) - 1, program.layers[-1]

        def one(arrays: Sequence[Array], example: Array) -> tuple[Array, Array]:
            outputs, entering = program.run(arrays, example, {last: jnp.zeros(())})
            return entering[last][0], outputs

        each = compiled(jax.vmap(one, (None, 0)))
        flat = np.concatenate([array.ravel() for array in self._arrays])
        return LastLayer(
            flat[layer.positions],
            on_padded_rows(lambda rows: each(self._arrays, rows)),
        )


def _arguments(function: Any) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return {}


def _not_training(function: Any) -> dict[str, bool]:
    """The flags by which networks are commonly told that they are not being trained."""
    flags = {"train": False, "training": False, "is_training": False, "deterministic": True}
    return {name: flags[name] for name in _arguments(function) if name in flags}


def from_function(apply: Callable[..., Any], params: Any) -> JaxAdapter:
    """`apply(params, batch)`. Dropout is on when it is given a `key` or an `rng`."""
    keyword = next((name for name in ("key", "rng") if name in _arguments(apply)), None)

    def call(weights: Any, example: Array, key: Array | None) -> Any:
        options = {keyword: key} if keyword else {}
        try:
            return apply(weights, example[None], **options)
        except (TypeError, ValueError):  # it may be written for one example, as in `W @ x`
            return apply(weights, example, **options)

    return JaxAdapter(call, params)


def from_equinox(module: Any, state: Any = None) -> JaxAdapter:
    """A module of one example, with its state if it has any."""
    import equinox as eqx

    def is_dropout(node: Any) -> bool:
        return isinstance(node, eqx.nn.Dropout)

    def with_dropout(node: Any) -> Any:
        return eqx.nn.inference_mode(node, False) if is_dropout(node) else node

    takes_key = "key" in _arguments(module.__call__)

    def call(model: Any, example: Array, key: Array | None) -> Any:
        if key is not None and takes_key:
            model = jax.tree.map(with_dropout, model, is_leaf=is_dropout)
        options = {"key": jax.random.key(0) if key is None else key} if takes_key else {}
        if state is None:
            return model(example, **options)
        # A state can be used only once, so each call gets a copy.
        return model(example, jax.tree.map(lambda leaf: leaf, state), **options)[0]

    return JaxAdapter(call, eqx.nn.inference_mode(module), state)


def from_nnx(module: Any) -> JaxAdapter:
    """A Flax NNX module of a batch."""
    from flax import nnx

    frozen = nnx.clone(module)
    frozen.eval()
    graph, params, rest = nnx.split(frozen, nnx.Param, ...)
    statistics = nnx.state(frozen, nnx.BatchStat)

    def call(weights: Any, example: Array, key: Array | None) -> Any:
        model = nnx.merge(graph, weights, rest, copy=True)
        layers = (node for _, node in nnx.iter_graph(model) if isinstance(node, nnx.Dropout))
        if key is not None:
            for count, layer in enumerate(list(layers)):
                layer.deterministic, layer.rngs = False, nnx.data(jax.random.fold_in(key, count))
        return model(example[None], **_not_training(model.__call__))

    return JaxAdapter(call, params, statistics)


def from_linen(module: Any, variables: Any) -> JaxAdapter:
    """A Flax Linen module of a batch, with what its `init` returned or the "params" of that."""
    from flax import linen

    collections = dict(variables) if "params" in variables else {"params": variables}
    params = collections.pop("params")

    def call(weights: Any, example: Array, key: Array | None) -> Any:
        def intercept(method: Any, args: Any, options: Any, context: Any) -> Any:
            layer = context.module
            if not isinstance(layer, linen.Dropout) or context.method_name != "__call__":
                return method(*args, **options)
            if key is None:
                return args[0]
            # Its own `deterministic` may be fixed either way, so its mask is drawn here.
            shared = {axis % args[0].ndim for axis in layer.broadcast_dims}
            shape = [1 if axis in shared else size for axis, size in enumerate(args[0].shape)]
            kept = jax.random.uniform(layer.make_rng("dropout"), shape) >= layer.rate
            return jnp.where(kept, args[0] / (1 - layer.rate), 0)

        with linen.intercept_methods(intercept):
            return module.apply(
                {"params": weights, **collections},
                example[None],
                rngs=None if key is None else {"dropout": key},
                **_not_training(module.__call__),
            )

    return JaxAdapter(call, params, collections)
