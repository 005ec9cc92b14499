"""The curvature and the predictive spread of every layer, from two factors a layer.

A layer's Jacobian is a sum over places of outer products: of g, the gradient at its units, and a,
its input. Arrays in no layer count as a layer whose only input is 1.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from handrail.arrays import Floats
from handrail.compiling import Array, compiled, on_padded_rows
from handrail.deep.batches import Batch, rows_at_once
from handrail.deep.blocks import Block, Spread, Sums, require_room_for_full
from handrail.frameworks.base import Adapter
from handrail.frameworks.layers import Program
from handrail.threads import available_cores, in_order

# With more outputs, a backward pass for each costs too much, and random directions stand in.
MOST_EXACT_OUTPUTS = 32
_PROBES = 8
_NUMBERS_AT_ONCE = 2**22  # larger buffers come fresh from the system at every call

# Rows x places x inputs, and rows x directions x places x units.
Factors = tuple[Array, Array]


class AllWeights:
    """Every weight is random. Layers are independent, unless the curvature is full."""

    def __init__(
        self, adapter: Adapter, examples: np.ndarray, curvature: str, classifies: bool
    ) -> None:
        self._program = program = Program(adapter.function(examples), examples[0])
        self._curvature, self._classifies, self._example = curvature, classifies, examples[0]
        self._flat = np.concatenate([array.ravel() for array in program.function.arrays])
        self._layers, self._loose = program.layers, program.loose
        if curvature == "full":
            require_room_for_full(len(self._flat))
            self._layers, self._loose = [], list(range(len(program.function.arrays)))
        self._positions = [layer.positions for layer in self._layers]
        if self._loose:
            parts = [program.positions(index).ravel() for index in self._loose]
            self._positions.append(np.concatenate(parts)[:, None])
        self.means = [self._flat[positions] for positions in self._positions]
        self._is_exact = program.outputs <= MOST_EXACT_OUTPUTS
        self._arrays = jax.device_put(program.function.arrays)

    @property
    def most_rows(self) -> int:
        """How many rows' factors fit comfortably in memory."""
        directions = self._program.outputs if self._is_exact else _PROBES
        numbers = directions * sum(self._program.function.arrays[i].size for i in self._loose)
        for layer in self._layers:
            units, inputs = layer.positions.shape
            numbers += layer.places * (inputs + directions * units)
            numbers += directions * units * inputs * (layer.places > 1)
        return min(_NUMBERS_AT_ONCE // numbers, rows_at_once(self._example))

    def _factors(
        self, arrays: Sequence[Array], example: Array, directions: Callable[[Array], Array]
    ) -> tuple[Array, list[Factors]]:
        """For one example: its outputs, and the factors of their gradient along some directions."""

        def run(
            nudges: dict[int, Array], loose: dict[int, Array]
        ) -> tuple[Array, dict[int, Array]]:
            return self._program.run(
                [loose.get(i, a) for i, a in enumerate(arrays)], example, nudges
            )

        nudges = {i: jnp.zeros(layer.output_shape) for i, layer in enumerate(self._layers)}
        loose = {index: arrays[index] for index in self._loose}
        outputs, pull, entering = jax.vjp(run, nudges, loose, has_aux=True)
        at_units, at_loose = jax.vmap(pull)(directions(outputs))
        factors = [
            (entering[i], jax.vmap(layer.by_unit)(at_units[i]))
            for i, layer in enumerate(self._layers)
        ]
        if loose:
            joined = jnp.hstack([at_loose[i].reshape(len(at_loose[i]), -1) for i in self._loose])
            factors.append((jnp.ones((1, 1)), joined[:, None]))
        return outputs, factors

    def _fisher_root(self, outputs: Array, key: Array) -> Array:
        """Directions x outputs: R, with R'R the loss's Hessian in the outputs, or so on average."""
        if len(outputs) == 1:
            spread = jnp.sqrt(jax.nn.sigmoid(outputs) * jax.nn.sigmoid(-outputs))
            return spread[None] if self._classifies else jnp.ones((1, 1))
        proba = jax.nn.softmax(outputs)
        if self._is_exact:
            return _multinomial_root(proba)
        probes = jax.random.rademacher(key, (_PROBES, len(outputs))) * jnp.sqrt(proba / _PROBES)
        return probes - probes.sum(axis=1, keepdims=True) * proba

    def _batch_sums(
        self, arrays: Sequence[Array], examples: Array, rows: Array, seed: Array
    ) -> tuple[Array, list[Sums]]:
        def one(example: Array, key: Array, counts: Array) -> tuple[Array, list[Factors]]:
            outputs, factors = self._factors(
                arrays, example, lambda outputs: counts * self._fisher_root(outputs, key)
            )
            return outputs, [(counts * a, g) for a, g in factors]

        keys = jax.random.split(jax.random.key(seed), len(examples))
        outputs, factors = jax.vmap(one)(examples, keys, jnp.arange(len(examples)) < rows)
        sums: list[Sums] = []
        for index, (a, g) in enumerate(factors):
            if self._curvature == "diag" or (self._curvature, index) == ("kron", len(self._layers)):
                sums.append((_diagonal(a, g),))
            else:  # KFAC for convolutions (Grosse and Martens, 2016) takes places as independent
                sums.append((_gram(g), _gram(a) / a.shape[1]))
        return outputs, sums

    def sums(self, batches: Iterable[Batch]) -> Iterator[tuple[Floats, Floats, list[Sums]]]:
        """Each batch's outputs and targets, and its part of the Gauss-Newton matrix's blocks."""
        function, sizes = compiled(self._batch_sums), []

        def one(numbered: tuple[int, Batch]) -> tuple[Floats, Floats, list[Sums]]:
            seed, (examples, targets) = numbered
            sizes.append(rows := len(examples))
            padded = examples[np.arange(sizes[0]) % rows]  # so that the last compiles nothing
            outputs, sums = function(self._arrays, padded, np.int32(rows), np.uint32(seed))
            return np.asarray(outputs)[:rows], targets, sums

        # XLA leaves a core idle through many small kernels, which a second batch makes up for.
        return in_order(one, enumerate(batches), min(available_cores(), 2))

    def _offsets(self, blocks: Sequence[Block], draws: Sequence[Floats]) -> Array:
        offsets = np.zeros((len(draws[0]), len(self._flat)), np.float32)
        for block, positions, coordinates in zip(blocks, self._positions, draws, strict=True):
            offsets[:, positions] = block.out_of(coordinates)
        return jax.device_put(offsets)

    def _forward(self, flat: Array, examples: Array) -> Array:
        return jax.vmap(self._program.function.apply, (None, 0))(
            self._program.split(flat), examples
        )

    def sampler(
        self, blocks: Sequence[Block], draws: Sequence[Floats]
    ) -> Callable[[np.ndarray], Floats]:
        """Rows x outputs x draws, in mirrored pairs, from the network itself."""

        @compiled
        def each(mean: Array, offsets: Array, examples: Array) -> Array:
            def one(index: Array) -> Array:
                sign = jnp.where(index < len(offsets), 1, -1)
                return self._forward(mean + sign * offsets[index % len(offsets)], examples)

            return jnp.moveaxis(jax.lax.map(one, jnp.arange(2 * len(offsets))), 0, 2)

        offsets = self._offsets(blocks, draws)
        return on_padded_rows(lambda rows: each(self._flat, offsets, rows))

    def spreader(
        self, blocks: Sequence[Block], variances: Sequence[Floats], draws: Sequence[Floats]
    ) -> Callable[[np.ndarray], Spread]:
        """`variances` and `draws` are in each block's eigenbasis."""
        if self._is_exact:
            held, function = (
                jax.device_put((blocks, variances, draws)),
                compiled(self._exact_spread),
            )
        else:
            held, function = self._offsets(blocks, draws), compiled(self._sampled_spread)
        padded = on_padded_rows(lambda rows: function(self._arrays, held, rows), self.most_rows)
        return lambda examples: Spread(*padded(examples))

    def _exact_spread(
        self, arrays: Sequence[Array], held: Any, examples: Array
    ) -> tuple[Array, ...]:
        outputs, factors = jax.vmap(
            lambda example: self._factors(arrays, example, lambda outputs: jnp.eye(len(outputs)))
        )(examples)
        parts = [_block_spread(*each) for each in zip(factors, *held, strict=True)]
        return outputs, *jax.tree.map(lambda *each: sum(each), *parts)

    def _sampled_spread(
        self, arrays: Sequence[Array], offsets: Array, examples: Array
    ) -> tuple[Array, ...]:
        flat = jnp.concatenate([array.ravel() for array in arrays])
        outputs, tangent = jax.linearize(lambda weights: self._forward(weights, examples), flat)
        changes = jnp.moveaxis(jax.lax.map(tangent, offsets), 0, 2)
        centred = changes - changes.mean(axis=1, keepdims=True)
        return outputs, (changes**2).mean(axis=2), (centred**2).mean(axis=2), changes


def _multinomial_root(proba: Array) -> Array:
    """The Cholesky factor of diag(p) - pp' (Tanabe and Sagae, 1992), without its row of zeros."""
    later = jnp.triu(jnp.broadcast_to(proba, (len(proba) - 1, len(proba))), 1)
    rest = later.sum(axis=1, keepdims=True) + 1e-30
    own = proba[:-1, None]
    return jnp.sqrt(own * (rest / (own + rest))) * (jnp.eye(len(proba))[:-1] - later / rest)


def _gram(vectors: Array) -> Array:
    flat = vectors.reshape(-1, vectors.shape[-1])
    return flat.T @ flat


def _diagonal(a: Array, g: Array) -> Array:
    if a.shape[1] == 1:
        return (g**2).sum(axis=(1, 2)).T @ a[:, 0] ** 2
    return (jnp.einsum("ncpu,npi->ncui", g, a) ** 2).sum(axis=(0, 1))


def _block_spread(
    factors: Factors, block: Block, variance: Array, draws: Array
) -> tuple[Array, Array, Array]:
    """One block's share of a `Spread`'s variances and changes."""
    a, g = factors
    if block.left is not None and block.right is not None:
        a, g = a @ block.right, g @ block.left
    if a.shape[1] == 1:  # the Jacobian need not be formed
        gradient, weight = g[:, :, 0], (a[:, 0] ** 2 @ variance.T)[:, None]
        changes = jnp.einsum("ncu,ndu->ncd", gradient, jnp.einsum("ni,dui->ndu", a[:, 0], draws))
    else:
        gradient = jnp.einsum("ncpu,npi->ncui", g, a).reshape(*g.shape[:2], -1)
        weight, changes = variance.ravel(), gradient @ draws.reshape(len(draws), -1).T
    centred = gradient - gradient.mean(axis=1, keepdims=True)
    return (gradient**2 * weight).sum(axis=2), (centred**2 * weight).sum(axis=2), changes
