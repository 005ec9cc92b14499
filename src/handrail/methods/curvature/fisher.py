"""The Gauss-Newton (Fisher) matrix of a model's likelihood.

It is returned as an eigenbasis and eigenvalues, in units of the prior's standard deviations.
There the prior's precision is the identity, so changing its strength costs nothing.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

from handrail.methods.curvature.blocks import Basis, Block, Sums
from handrail.methods.curvature.factors import Factorisation, Factors, total
from handrail.model import Data, Model
from handrail.utils.arrays import Floats
from handrail.utils.jit import Array, compiled

_BLOCK = 128
_MAX_ROWS_AT_ONCE = 2048
_NUMBERS_AT_ONCE = 2**24


def _factorisation(model: Model, structure: str, last_layer_only: bool) -> Factorisation:
    return Factorisation(model.network, structure, last_layer_only, not model.network.keeps_trends)


@functools.partial(compiled, static=2)
def _factors(
    structure: str,
    last_layer_only: bool,
    model: Model,
    weights: Array,
    examples: Array,
    observed: Array,
) -> list[Factors]:
    family, (arrays, shared) = model.family, model.split(weights)
    factorisation = _factorisation(model, structure, last_layer_only)

    def factors(inputs: Array, targets: Array) -> list[Factors]:
        seen, exposure = jnp.split(inputs, [model.network.inputs])

        def parameters(outputs: Array) -> Array:
            return family.parameters(jnp.append(outputs, exposure)[:, None], shared)[:, 0]

        def fisher_root(outputs: Array) -> Array:
            root = family.fisher_root(parameters(outputs)[:, None], targets[:, None])[:, :, 0]
            return jax.jacrev(lambda outputs: root @ parameters(outputs))(outputs)

        return factorisation.factors(arrays, seen, fisher_root)[1]

    return jax.vmap(factors)(examples, observed)


def _in_prior_units(sums: tuple[Floats, ...], std: Floats) -> Sums:
    """For Kronecker factors, `std` must be an outer product: see `factorises`."""
    if len(sums) == 1:
        return (sums[0] * std**2,)
    by_unit, by_input = (std[:, 0], np.ones(1)) if len(sums[1]) == 1 else (np.ones(1), std[0])
    return sums[0] * np.outer(by_unit, by_unit), sums[1] * np.outer(by_input, by_input)


def factorises(model: Model) -> bool:
    """Whether all of a layer's units have the same prior and plain weights, as KFAC needs."""
    if model.network.keeps_trends:
        return False
    std = np.asarray(model.prior.std)
    return not any(np.ptp(std[layer.positions], axis=0).any() for layer in model.network.layers)


def fisher(
    model: Model, weights: Floats, data: Data, structure: str, last_layer_only: bool = False
) -> tuple[Basis, Floats]:
    """The matrix over the network's weights, or over those of its last layer."""
    factorisation = _factorisation(model, structure, last_layer_only)
    per_row = factorisation.numbers_per_row(model.family.outputs)
    step = _BLOCK * int(np.clip(_NUMBERS_AT_ONCE // per_row, _BLOCK, _MAX_ROWS_AT_ONCE) // _BLOCK)

    def batches() -> Iterator[list[Sums]]:
        for start in range(0, max(data.rows, 1), step):
            part = data[start : start + step]
            count = max(-(-part.rows // _BLOCK), 1)
            padded = (
                np.split(np.pad(lines.T, [(0, count * _BLOCK - part.rows), (0, 0)]), count)
                for lines in (part.inputs, part.targets)
            )
            blocks = [
                _factors(structure, last_layer_only, model, weights, *block)
                for block in zip(*padded, strict=True)
            ]
            # Sums of products are taken in float64: small eigenvalues matter beside the prior's.
            factors = jax.tree.map(lambda *each: np.concatenate(each, dtype=float), *blocks)
            root = np.sqrt(np.asarray(part.sample_weight, float))[:, None, None, None]
            yield factorisation.sums([(a[: part.rows], g[: part.rows] * root) for a, g in factors])

    std, first = np.asarray(model.prior.std, float), min(p.min() for p in factorisation.positions)
    values, rotated = np.zeros(model.network.size - first), []
    for sums, positions in zip(total(batches()), factorisation.positions, strict=True):
        block = Block.of(_in_prior_units(sums, std[positions]), data.rows, float)
        values[positions - first] = block.values
        if block.rotation.left is not None:
            rotated.append((positions - first, block.rotation))
    return Basis(*zip(*rotated, strict=True)), values
