"""The Gauss-Newton matrix of any layered network: Kronecker-factored (KFAC), diagonal or full.

A layer's Jacobian is a sum over places of outer products: of g, the gradient at its units, and a,
its input. Arrays in no layer count together as a layer whose only input is 1.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from handrail.errors import InputError
from handrail.methods.curvature.blocks import Sums
from handrail.networks.frameworks.base import NO_LAST_LAYER
from handrail.networks.layers import Layered, array_positions, arrays_outside
from handrail.utils.arrays import Floats, namespace
from handrail.utils.jit import Array

STRUCTURES = ("full", "diag", "kron")

# (a, g): rows x places x inputs, and rows x directions x places x units.
Factors = tuple[Array, Array]


class Factorisation:
    """How a network's weights are divided into independent blocks.

    Attributes:
        layers: Those that have a block of their own, by depth.
        loose: The arrays that share the last block, if there are any.
        positions: For each block, units x inputs: where its weights are in the flat vector.
    """

    def __init__(
        self, network: Layered, structure: str, last_layer_only: bool = False, by_layer: bool = True
    ) -> None:
        """`by_layer` must be false if a layer's matrix is not its weights themselves."""
        self._network, self._structure = network, structure
        self.layers = dict(enumerate(network.layers))
        self.loose = arrays_outside(network.layers, len(network.shapes))
        if last_layer_only:
            if not self.layers:
                raise InputError(NO_LAST_LAYER)
            self.layers, self.loose = dict([self.layers.popitem()]), []
        if structure == "full" or not by_layer:
            in_layers = (index for layer in self.layers.values() for index in layer.arrays)
            self.layers, self.loose = {}, sorted([*self.loose, *in_layers])
        self.positions = [layer.positions for layer in self.layers.values()]
        if self.loose:
            each = array_positions(network.shapes)
            self.positions.append(np.concatenate([each[i].ravel() for i in self.loose])[:, None])

    def numbers_per_row(self, directions: int) -> int:
        """About how many numbers one row's factors take."""
        numbers = directions * self.positions[-1].size * bool(self.loose)
        for layer in self.layers.values():
            units, inputs = layer.positions.shape
            numbers += layer.places * (inputs + directions * units)
            numbers += directions * units * inputs * (layer.places > 1)
        return numbers

    def factors(
        self, arrays: Sequence[Array], example: Array, cotangents: Callable[[Array], Array]
    ) -> tuple[Array, list[Factors]]:
        """One example's outputs, and the factors of their gradient along some directions.

        `cotangents` takes the outputs to directions x outputs.
        """

        def run(
            perturbations: dict[int, Array], loose: dict[int, Array]
        ) -> tuple[Array, dict[int, Array]]:
            every = [loose.get(index, array) for index, array in enumerate(arrays)]
            return self._network.run(every, example, perturbations)

        zeros = {depth: jnp.zeros(layer.output_shape) for depth, layer in self.layers.items()}
        loose = {index: arrays[index] for index in self.loose}
        outputs, backward, entering = jax.vjp(run, zeros, loose, has_aux=True)
        at_units, at_loose = jax.vmap(backward)(cotangents(outputs))
        factors = [
            (entering[depth], jax.vmap(layer.by_unit)(at_units[depth]))
            for depth, layer in self.layers.items()
        ]
        if loose:
            joined = jnp.hstack([at_loose[i].reshape(len(at_loose[i]), -1) for i in self.loose])
            factors.append((jnp.ones((1, 1)), joined[:, None]))
        return outputs, factors

    def sums(self, factors: Sequence[Factors], sample_weight: Array | None = None) -> list[Sums]:
        """Some rows' part of each block, in NumPy or in JAX as the factors are.

        `sample_weight` is for the second factor, an average over rows. `g` holds its own.
        """
        sums: list[Sums] = []
        for index, (a, g) in enumerate(factors):
            is_loose = index == len(self.layers)
            if self._structure == "diag" or (self._structure == "kron" and is_loose):
                sums.append((_diagonal(a, g),))
            else:  # KFAC for convolutions (Grosse and Martens, 2016) takes places as independent
                a = a if sample_weight is None else a * sample_weight[:, None, None] ** 0.5
                sums.append((_gram(g), _gram(a) / a.shape[1]))
        return sums


def total(batches: Iterable[Sequence[Sums]]) -> list[tuple[Floats, ...]]:
    """Each block's sums over all batches, in float64."""
    totals: list[tuple[Floats, ...]] = []
    for sums in batches:
        totals = totals or [tuple(np.zeros(part.shape) for part in block) for block in sums]
        for so_far, block in zip(totals, sums, strict=True):
            for running, part in zip(so_far, block, strict=True):
                running += np.asarray(part)
    return totals


def _gram(vectors: Array) -> Array:
    flat = vectors.reshape(-1, vectors.shape[-1])
    return flat.T @ flat


def _diagonal(a: Array, g: Array) -> Array:
    if a.shape[1] == 1:
        return (g**2).sum(axis=(1, 2)).T @ a[:, 0] ** 2
    squares: Array = namespace(g).einsum("ncpu,npi->ncui", g, a) ** 2
    return squares.sum(axis=(0, 1))
