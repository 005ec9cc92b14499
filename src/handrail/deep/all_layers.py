"""The curvature and the predictive variance when every layer is random."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from handrail.deep import heads
from handrail.deep.batches import Batch, batch_size, rows_at_once
from handrail.deep.heads import Head
from handrail.deep.linearised import LinearisedOutputs
from handrail.deep.weights import Weights
from handrail.methods.curvature.blocks import Block, Sums, require_room_for_full
from handrail.methods.curvature.factors import Factorisation, Factors
from handrail.networks.frameworks.base import Adapter
from handrail.networks.frameworks.tracing import Program
from handrail.utils.arrays import Floats
from handrail.utils.jit import Array, compiled, on_padded_rows
from handrail.utils.threads import available_cores, in_order

_NUMBERS_AT_ONCE = 2**22  # larger buffers come fresh from the system at every call


class AllWeights(Weights):
    """Every weight is random. Layers are independent, unless the curvature is full."""

    is_linear = False

    def __init__(self, adapter: Adapter, examples: np.ndarray, curvature: str, head: Head) -> None:
        self._program = program = Program(adapter.function(examples), examples[0])
        self.head = head
        self.trained = np.concatenate([array.ravel() for array in program.function.arrays])
        if curvature == "full":
            require_room_for_full(len(self.trained))
        self._factorisation = Factorisation(program, curvature)
        self.positions = self._factorisation.positions
        self.is_exact = program.outputs <= heads.MAX_EXACT_OUTPUTS
        directions = program.outputs if self.is_exact else heads.PROBES
        fitting = _NUMBERS_AT_ONCE // self._factorisation.numbers_per_row(directions)
        self.max_examples = self.max_rows = min(fitting, rows_at_once(examples[0]))
        self._arrays = jax.device_put(program.function.arrays)
        # Made once, so that trying another prior or mean compiles nothing.
        self._sum = compiled(self._batch_sums)
        self._sample = compiled(self._each_draw)
        self._linearise = compiled(
            self._exact_variances if self.is_exact else self._sampled_variances
        )

    def shifted(self, shift: Floats) -> Self:
        moved = copy.copy(self)
        arrays = jax.device_put(self._program.split(self.trained + shift))
        vars(moved).update(shift=shift, _arrays=arrays)
        return moved

    def inputs(self, examples: np.ndarray) -> np.ndarray:
        return examples

    def forward(self, trained: Array, shift: Array | None, inputs: Array) -> Array:
        arrays = self._program.split(trained if shift is None else trained + shift)
        return jax.vmap(self._program.function.apply, (None, 0))(arrays, inputs)

    def _batch_sums(
        self, arrays: Sequence[Array], examples: Array, sample_weight: Array, seed: Array
    ) -> tuple[Array, list[Sums]]:
        def one(example: Array, key: Array, root: Array) -> tuple[Array, list[Factors]]:
            return self._factorisation.factors(
                arrays, example, lambda outputs: root * self.head.fisher_root(outputs, key)
            )

        keys = jax.random.split(jax.random.key(seed), len(examples))
        outputs, factors = jax.vmap(one)(examples, keys, jnp.sqrt(sample_weight))
        return outputs, self._factorisation.sums(factors, sample_weight)

    def _padded_sums(
        self, examples: np.ndarray, sample_weight: Floats, seed: int
    ) -> tuple[Floats, list[Sums]]:
        """Every batch gets one size, so that a short one compiles nothing."""
        rows, size = len(examples), batch_size(self.max_rows)
        weight = np.pad(sample_weight.astype(np.float32), (0, size - rows))
        padded = examples[np.arange(size) % rows]
        outputs, sums = self._sum(self._arrays, padded, weight, np.uint32(seed))
        return np.asarray(outputs)[:rows], sums

    def sums(self, batches: Iterable[Batch]) -> Iterator[tuple[Floats, Floats, list[Sums]]]:
        def one(numbered: tuple[int, Batch]) -> tuple[Floats, Floats, list[Sums]]:
            seed, (examples, targets) = numbered
            outputs, sums = self._padded_sums(examples, np.ones(len(examples)), seed)
            return outputs, targets, sums

        # XLA leaves a core idle through many small kernels, which a second batch makes up for.
        return in_order(one, enumerate(batches), min(available_cores(), 2))

    def weighted_sums(self, inputs: np.ndarray, sample_weight: Floats) -> list[Sums]:
        return self._padded_sums(inputs, sample_weight, 0)[1]

    def _offsets(self, blocks: Sequence[Block], draws: Sequence[Floats]) -> Array:
        offsets = np.zeros((len(draws[0]), len(self.trained)), np.float32)
        for block, positions, coordinates in zip(blocks, self.positions, draws, strict=True):
            offsets[:, positions] = block.rotation.out_of(coordinates)
        return jax.device_put(offsets)

    def sampler(
        self, blocks: Sequence[Block], draws: Sequence[Floats]
    ) -> Callable[[np.ndarray], Floats]:
        mean, offsets = self.mean, self._offsets(blocks, draws)
        return on_padded_rows(lambda rows: self._sample(mean, offsets, rows))

    def _each_draw(self, mean: Array, offsets: Array, examples: Array) -> Array:
        def one(index: Array) -> Array:
            sign = jnp.where(index < len(offsets), 1, -1)
            return self.forward(mean, sign * offsets[index % len(offsets)], examples)

        return jnp.moveaxis(jax.lax.map(one, jnp.arange(2 * len(offsets))), 0, 2)

    def lineariser(
        self, blocks: Sequence[Block], variances: Sequence[Floats], draws: Sequence[Floats]
    ) -> Callable[[np.ndarray], LinearisedOutputs]:
        if self.is_exact:
            held = jax.device_put((blocks, variances, draws))
        else:
            held = self._offsets(blocks, draws)
        padded = on_padded_rows(
            lambda rows: self._linearise(self._arrays, held, rows), self.max_rows
        )
        return lambda examples: LinearisedOutputs(*padded(examples))

    def _exact_variances(
        self, arrays: Sequence[Array], held: Any, examples: Array
    ) -> tuple[Array, ...]:
        outputs, factors = jax.vmap(
            lambda example: self._factorisation.factors(
                arrays, example, lambda outputs: jnp.eye(len(outputs))
            )
        )(examples)
        parts = [_block_variances(*each) for each in zip(factors, *held, strict=True)]
        return outputs, *jax.tree.map(lambda *each: sum(each), *parts)

    def _sampled_variances(
        self, arrays: Sequence[Array], offsets: Array, examples: Array
    ) -> tuple[Array, ...]:
        flat = jnp.concatenate([array.ravel() for array in arrays])
        outputs, tangent = jax.linearize(lambda at: self.forward(at, None, examples), flat)
        changes = jnp.moveaxis(jax.lax.map(tangent, offsets), 0, 2)
        centred = changes - changes.mean(axis=1, keepdims=True)
        return outputs, (changes**2).mean(axis=2), (centred**2).mean(axis=2), changes


def _block_variances(
    factors: Factors, block: Block, variance: Array, draws: Array
) -> tuple[Array, Array, Array]:
    """One block's share of a `LinearisedOutputs`'s variances and changes."""
    a, g = factors
    if block.rotation.left is not None and block.rotation.right is not None:
        a, g = a @ block.rotation.right, g @ block.rotation.left
    if a.shape[1] == 1:  # the Jacobian need not be formed
        gradient, weight = g[:, :, 0], (a[:, 0] ** 2 @ variance.T)[:, None]
        changes = jnp.einsum("ncu,ndu->ncd", gradient, jnp.einsum("ni,dui->ndu", a[:, 0], draws))
    else:
        gradient = jnp.einsum("ncpu,npi->ncui", g, a).reshape(*g.shape[:2], -1)
        weight, changes = variance.ravel(), gradient @ draws.reshape(len(draws), -1).T
    centred = gradient - gradient.mean(axis=1, keepdims=True)
    return (gradient**2 * weight).sum(axis=2), (centred**2 * weight).sum(axis=2), changes
