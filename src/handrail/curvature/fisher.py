"""The likelihood's Gauss-Newton (Fisher) matrix: full, diagonal or Kronecker-factored.

Each is returned as an eigenbasis and eigenvalues, in units of the prior's standard deviations.
There the prior's precision is the identity, so changing its strength costs nothing.
"""

from __future__ import annotations

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

from handrail.arrays import Floats
from handrail.compiling import Array, compiled, in_blocks
from handrail.curvature.bases import Basis, DenseBasis, KroneckerBasis, StandardBasis
from handrail.model import Data, Model
from handrail.networks.mlp import MLP

_BLOCK = 128
_ROWS_AT_ONCE = 2048


@compiled
def _fisher_rows(model: Model, weights: Array, inputs: Array) -> Array:
    """(outputs, size, rows): vectors whose outer products sum to the Fisher matrix."""

    def one_row(x: Array) -> Array:
        root = model.likelihood.fisher_root(model.describe(weights, x[:, None]))[:, :, 0]
        return jax.jacrev(lambda w: root @ model.describe(w, x[:, None])[:, 0])(weights)

    return jax.vmap(one_row, in_axes=1, out_axes=2)(inputs)


@compiled
def _layer_inputs(model: Model, weights: Array, inputs: Array) -> Array:
    assert isinstance(model.network, MLP)
    return jnp.concatenate(model.network.layer_values(model.split(weights)[0], inputs)[:-1])


def _chunks(model: Model, weights: Floats, data: Data) -> Iterator[tuple[Floats, Floats]]:
    """The inputs of some rows, and their Fisher vectors as size x (outputs * rows)."""
    step = max(_BLOCK, min(_ROWS_AT_ONCE, 2**24 // model.size // model.likelihood.outputs))
    for start in range(0, data.rows, step):
        inputs = np.asarray(data.inputs[:, start : start + step])
        vectors = in_blocks(lambda x: _fisher_rows(model, weights, x), inputs, _BLOCK)
        yield (
            inputs,
            np.hstack(list(vectors * np.sqrt(data.counts[start : start + step]))).astype(float),
        )


def full(model: Model, weights: Floats, data: Data, part: slice) -> tuple[Basis, Floats]:
    """The exact matrix over `part` of the weights."""
    std = np.asarray(model.prior.std, float)[part]
    matrix = np.zeros((len(std), len(std)))
    for _, vectors in _chunks(model, weights, data):
        scaled = vectors[part] * std[:, None]
        matrix += scaled @ scaled.T
    values, eigenvectors = np.linalg.eigh(matrix)
    return DenseBasis(eigenvectors.astype(np.float32)), np.maximum(values, 0)


def diagonal(model: Model, weights: Floats, data: Data, part: slice) -> tuple[Basis, Floats]:
    """The exact diagonal over `part` of the weights."""
    squares = sum(
        ((vectors**2).sum(axis=1) for _, vectors in _chunks(model, weights, data)),
        np.zeros(model.size),
    )
    return StandardBasis(), (squares * np.asarray(model.prior.std) ** 2)[part]


def kronecker(model: Model, weights: Floats, data: Data, part: slice) -> tuple[Basis, Floats]:
    """KFAC: each layer's block is taken as N E[gg'] x E[aa'], with a 1 appended to its input a."""
    positions, stds = model.split(np.arange(model.size))[0], model.split(model.prior.std)[0]
    matrices, biases = positions[::2], positions[1::2]
    ends = np.cumsum([matrix.shape[1] for matrix in matrices])
    layers = [layer for layer, bias in enumerate(biases) if bias[0] >= part.start]
    g_sums = {layer: np.zeros((len(biases[layer]),) * 2) for layer in layers}
    a_sums = {layer: np.zeros((matrices[layer].shape[1] + 1,) * 2) for layer in layers}
    for inputs, vectors in _chunks(model, weights, data):
        entering = np.split(
            in_blocks(lambda x: _layer_inputs(model, weights, x), inputs, _BLOCK), ends[:-1]
        )
        for layer in layers:
            g = vectors[biases[layer]]  # a bias's gradient is that of its unit
            column_std = np.append(stds[2 * layer][0], stds[2 * layer + 1][0])
            a = np.vstack([entering[layer], np.ones(inputs.shape[1])]) * column_std[:, None]
            g_sums[layer] += g @ g.T
            a_sums[layer] += a @ a.T / data.rows
    g_values, g_vectors = zip(*map(np.linalg.eigh, g_sums.values()), strict=True)
    a_values, a_vectors = zip(*map(np.linalg.eigh, a_sums.values()), strict=True)
    blocks = [np.outer(g, a) for g, a in zip(g_values, a_values, strict=True)]
    values = np.concatenate([np.append(block[:, :-1], block[:, -1]) for block in blocks])
    return KroneckerBasis(g_vectors, a_vectors), np.maximum(values, 0)


STRUCTURES = {"full": full, "diag": diagonal, "kron": kronecker}
