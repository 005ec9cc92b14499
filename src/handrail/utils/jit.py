"""Compiling functions without touching JAX's global settings."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar, dataclass_transform

import jax
import numpy as np

from handrail.utils.forks import require_usable_process

T = TypeVar("T")

MAX_PROGRAMS = 64

# Code that JAX traces is also run on NumPy arrays, which costs no compilation.
Array = jax.Array | np.ndarray


_CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,  # XLA stops at 256 bits unless asked
    # Chains and blocks of rows already fill the cores. Splitting kernels slows the compiler too.
    "xla_cpu_enable_concurrency_optimized_scheduler": False,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_parallel_codegen_split_count": 1,
}


def on_cpu() -> bool:
    """Whether JAX computes on the CPU, rather than on an accelerator."""
    require_usable_process()
    return jax.default_backend() == "cpu"


@functools.cache
def _compiler_options() -> dict[str, Any]:
    """Options that only affect speed, so a JAX that no longer knows them can do without."""
    if not on_cpu():
        return {}
    try:
        jax.jit(lambda: None, compiler_options=_CPU_OPTIONS)()
    except jax.errors.JaxRuntimeError:
        return {}
    return _CPU_OPTIONS


class _Programs:
    """One function's compiled programs, by fixed arguments and shapes.

    JAX's own cache has no bound, and each program keeps megabytes and scores of memory maps. So
    among all functions, only the `MAX_PROGRAMS` that were used last are kept.
    """

    _recent: ClassVar[dict[tuple[weakref.ref[_Programs], Any], None]] = {}
    _lock = threading.Lock()

    def __init__(self, function: Callable[..., Any], static: int) -> None:
        self._function, self._static = function, static
        self.by_key: dict[Any, Callable[..., Any]] = {}

    def get(self, args: tuple[Any, ...]) -> Callable[..., Any]:
        leaves, structure = jax.tree.flatten(args[self._static :])
        key = args[: self._static], structure, tuple(map(np.shape, leaves))
        with self._lock:
            program = self.by_key[key] = self.by_key.get(key) or self._new()
            entry = weakref.ref(self), key
            self._recent[entry] = self._recent.pop(entry, None)  # which moves it to the end
            if len(self._recent) > MAX_PROGRAMS:
                del self._recent[oldest := next(iter(self._recent))]
                if (owner := oldest[0]()) is not None:
                    del owner.by_key[oldest[1]]
        return program

    def _new(self) -> Callable[..., Any]:
        function, options = self._function, _compiler_options()

        # JAX's caches hold a function weakly, so they forget this copy's program along with it.
        @functools.wraps(function)
        def copy(*args: Any) -> Any:
            return function(*args)

        return jax.jit(copy, static_argnums=range(self._static), compiler_options=options)


def compiled(function: Callable[..., T], static: int = 0) -> Callable[..., T]:
    """`jax.jit` in single precision, with the first `static` arguments fixed at compile time."""
    programs = _Programs(function, static)

    @functools.wraps(function)
    def call(*args: Any) -> T:
        # Left alone, a GPU would round the factors of every product to ten bits.
        precision = (
            contextlib.nullcontext() if on_cpu() else jax.default_matmul_precision("highest")
        )
        with jax.enable_x64(False), precision:
            result: T = programs.get(args)(*args)
        return result

    return call


def static(**options: Any) -> Any:
    """A field of a `pytree` that is part of the compiled program rather than its input."""
    return dataclasses.field(metadata={"static": True}, **options)


def host_only(*, default: Any, kw_only: bool = False) -> Any:
    """A field of a `pytree` that compiled code never sees: there it has its default."""
    return dataclasses.field(metadata={"host_only": True}, default=default, kw_only=kw_only)


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field, static, host_only))
def pytree(cls: type[T]) -> type[T]:
    """A frozen dataclass that can be passed to compiled functions."""
    made: Any = dataclasses.dataclass(frozen=True, eq=False)(cls)
    fields = dataclasses.fields(made)
    traced = [field.name for field in fields if not field.metadata]
    fixed, dropped = (
        [field.name for field in fields if role in field.metadata]
        for role in ("static", "host_only")
    )
    jax.tree_util.register_dataclass(made, traced, fixed, dropped)
    return cls


def in_blocks(function: Callable[[np.ndarray], Any], inputs: np.ndarray, block: int) -> np.ndarray:
    """Apply `function` to zero-padded blocks of `inputs` (features x rows); rows come last.

    One block size means one compilation, and a row's result that ignores its neighbours.
    """
    rows = inputs.shape[-1]
    results = []
    for start in range(0, max(rows, 1), block):
        padded = np.zeros((len(inputs), block), np.float32)
        padded[:, : min(block, rows - start)] = inputs[:, start : start + block]
        results.append(np.asarray(function(padded)))
    return np.concatenate(results, axis=-1)[..., :rows]


def on_padded_rows(
    function: Callable[[np.ndarray], Any], size: int = 1
) -> Callable[[np.ndarray], Any]:
    """`function` of examples along the first axis, with few shapes to compile and NumPy results.

    Examples are repeated up to a power of two: the last one up to `size`, if they fit in that.
    """

    def call(examples: np.ndarray) -> Any:
        rows = len(examples)
        padded = 1 << max((rows - 1).bit_length(), size.bit_length() - 1)
        results = function(examples[np.arange(padded) % rows])
        return jax.tree.map(lambda leaf: np.asarray(leaf)[:rows], results)

    return call
