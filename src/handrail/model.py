"""Network, family, prior and rules as one log density over a flat vector."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from handrail.families import Family
from handrail.families.location_scale import LocationScale
from handrail.networks.base import Network
from handrail.priors.gaussian import GaussianPrior
from handrail.rules.kinds.base import Term
from handrail.utils.jit import Array, on_cpu, pytree, static

T = TypeVar("T")

_CACHED_NUMBERS = 2**15  # in one layer, for one block of rows: a few layers then fit a core's cache
_VECTOR = 16  # rows are padded to whole vector registers, which is markedly faster


@pytree
class Data:
    """Training rows in the network's units."""

    inputs: Array  # inputs x rows
    targets: Array  # numbers x rows, as the family encodes them
    sample_weight: Array  # how many rows each counts as in the likelihood
    unpadded_rows: Array | None = None

    @classmethod
    def of(
        cls, inputs: np.ndarray, targets: np.ndarray, sample_weight: np.ndarray | None = None
    ) -> Data:
        """By default, every row counts once."""
        weight = np.ones(inputs.shape[1]) if sample_weight is None else sample_weight
        return cls(*(np.asarray(a, np.float32) for a in (inputs, np.atleast_2d(targets), weight)))

    @property
    def rows(self) -> int:
        """The number of rows."""
        return len(self.sample_weight)

    @property
    def total_weight(self) -> float:
        """The number of rows that they count as."""
        return float(np.sum(np.asarray(self.sample_weight, float)))

    def __getitem__(self, rows: Array | slice) -> Data:
        return Data(self.inputs[:, rows], self.targets[:, rows], self.sample_weight[rows])

    def weighted(self, factor: Array | float) -> Data:
        """A copy whose rows each count for `factor` times as much."""
        return dataclasses.replace(self, sample_weight=self.sample_weight * factor)

    def window(self, start: Array, size: int) -> Data:
        """Consecutive rows, in compiled code."""
        window: Data = jax.tree.map(
            lambda array: jax.lax.dynamic_slice_in_dim(array, start, size, axis=-1), self[:]
        )
        return window

    def padded(self, batch_size: int | None = None) -> Data:
        """With rows that count for nothing, up to one of a few lengths that share compiled code.

        A table that fits in one batch still does.
        """
        length = _padded_length(self.rows)
        if batch_size is not None and self.rows <= batch_size:
            length = min(length, batch_size)
        padding = (0, length - self.rows)
        inputs, targets = (
            np.pad(lines, [(0, 0), padding], mode="edge") for lines in (self.inputs, self.targets)
        )
        weight = np.pad(self.sample_weight, padding)
        return Data(inputs, targets, weight, np.asarray(self.rows, np.int32))

    def wrapped(self, size: int) -> Data:
        """With its first rows again at the end, so that a `window` may start at any real row."""
        rows = np.arange(_padded_length(self.rows + size)) % self.rows
        return dataclasses.replace(self[rows], unpadded_rows=np.asarray(self.rows, np.int32))

    @property
    def real_rows(self) -> Array | int:
        """The number of rows before any padding."""
        return self.rows if self.unpadded_rows is None else self.unpadded_rows

    def batch(self, key: Array, size: int | None) -> Data:
        """A random minibatch, scaled so that its log likelihood estimates the whole table's."""
        if size is None or size >= self.rows:
            return self
        chosen = jax.random.randint(key, (size,), 0, self.real_rows)
        return self[chosen].weighted(self.real_rows / size)


def _padded_length(rows: int) -> int:
    step = max(_VECTOR, 1 << max(rows.bit_length() - 5, 0))  # at most a 16th is padding
    return -(-rows // step) * step


def flatten(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """The network's arrays, and then the family's shared parameters, as one vector."""
    return np.concatenate([np.ravel(array) for array in arrays]).astype(np.float32)


@pytree
class Model:
    """All that a method sees. Arrays are inputs to compiled code, so new values never recompile."""

    network: Network = static()
    family: Family
    prior: GaussianPrior
    terms: tuple[Term, ...] = ()

    @classmethod
    def of(
        cls,
        network: Network,
        family: Family,
        std: Sequence[np.ndarray],
        tunable: bool = False,
    ) -> Model:
        """A model without rules, from the prior of each of the network's arrays."""
        shared = family.shared_prior_std
        mean = flatten([*network.prior_mean, np.zeros_like(shared)])
        return cls(network, family, GaussianPrior(mean, flatten([*std, shared]), tunable))

    @property
    def size(self) -> int:
        """The length of the flat vector."""
        return len(self.prior.std)

    @property
    def without_rules(self) -> Model:
        """A copy with the plain prior."""
        return dataclasses.replace(self, terms=())

    @property
    def free_noise(self) -> LocationScale | None:
        """The family, if the flat vector ends in one noise level for all rows."""
        family = self.family
        return family if isinstance(family, LocationScale) and family.noise == "constant" else None

    def with_family(self, family: Family) -> Model:
        """A copy with a family that has no shared parameters."""
        size = self.network.size
        prior = dataclasses.replace(
            self.prior, mean=self.prior.mean[:size], std=self.prior.std[:size]
        )
        return dataclasses.replace(self, family=family, prior=prior)

    def with_prior_scaled(self, factor: float) -> Model:
        """A copy with the spread of the network's prior chosen after seeing the data."""
        factors = np.where(np.arange(self.size) < self.network.size, factor, 1).astype(np.float32)
        return dataclasses.replace(
            self, prior=dataclasses.replace(self.prior, std=self.prior.std * factors)
        )

    def split(self, weights: Array) -> tuple[list[Array], Array]:
        """The network's arrays, and the family's shared parameters."""
        arrays, start = [], 0
        for shape in self.network.shapes:
            arrays.append(weights[start : start + math.prod(shape)].reshape(shape))
            start += math.prod(shape)
        return arrays, weights[start:]

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        """A random starting point that is plausible under the prior."""
        start = flatten([*self.network.init(rng), np.zeros(self.size - self.network.size)])
        limit = 2 * np.asarray(self.prior.std)
        return np.asarray(self.prior.mean + np.clip(start, -limit, limit))

    def outputs(self, weights: Array, inputs: Array) -> Array:
        """The network's raw outputs x rows, and then the log of any exposure."""
        return self._through(self.network.apply, self.split(weights)[0], inputs)

    def _through(self, apply: Callable[..., Array], arrays: list[Array], inputs: Array) -> Array:
        """Inputs that are not the network's go past it, to the family."""
        if len(inputs) == (width := self.network.inputs):
            return apply(arrays, inputs)
        return jnp.concatenate([apply(arrays, inputs[:width]), inputs[width:]])

    def parameters(self, weights: Array, inputs: Array) -> Array:
        """The family's distribution parameters x rows."""
        return self.family.parameters(self.outputs(weights, inputs), self.split(weights)[1])

    def output_gradients(self, weights: Array, inputs: Array) -> Array:
        """Outputs x rows x size: the g of the thesis's eqs. 2.18 and 2.22."""
        one_row = jax.jacrev(lambda w, x: self.outputs(w, x[:, None])[:, 0])
        return jax.vmap(one_row, in_axes=(None, 1), out_axes=1)(weights, inputs)

    def log_fit(self, weights: Array, data: Data) -> Array:
        """The log likelihood plus the rules' factor (thesis, eq. 2.9)."""
        block = _VECTOR * max(8, _CACHED_NUMBERS // max(self.network.width, 32) // _VECTOR)
        if data.rows <= 2 * block or not on_cpu():
            return self.log_fit_at_once(weights, data)
        rules = self.log_fit_at_once(weights, data[:0]) if self.terms else 0.0
        return rules + _log_likelihood_in_blocks(block, weights, self.without_rules, data)

    def log_fit_at_once(self, weights: Array, data: Data) -> Array:
        """`log_fit`, from one pass through the network."""
        blocks = [*(term.inputs for term in self.terms), data.inputs]
        ends = np.cumsum([block.shape[1] for block in blocks])
        padding = jnp.zeros((len(data.inputs), -ends[-1] % _VECTOR))
        arrays, shared = self.split(weights)
        filled = [block for block in (*blocks, padding) if block.size]
        inputs = filled[0] if len(filled) == 1 else jnp.concatenate([*blocks, padding], 1)
        outputs = self._through(self.network.apply_for_gradient, arrays, inputs)
        *parts, rest, _ = jnp.split(self.family.parameters(outputs, shared), ends, axis=1)
        total = jnp.sum(data.sample_weight * self.family.log_prob(rest, data.targets))
        return sum(
            (term.log_weight(part) for term, part in zip(self.terms, parts, strict=True)), total
        )

    def log_density(self, weights: Array, data: Data) -> Array:
        """The log posterior, up to the evidence."""
        return self.log_fit(weights, data) + self.prior.log_density(weights)


def _summed_over_blocks(function: Callable[[Data], T], data: Data, max_rows: int) -> T:
    count = -(-data.rows // max_rows)
    size = _VECTOR * -(-data.rows // (count * _VECTOR))

    def add(index: Array, total: T) -> T:
        # The last block reaches back over rows that have been counted already.
        start = jnp.minimum(index * size, data.rows - size)
        block = data.window(start, size)
        weight = jnp.where(start + jnp.arange(size) >= index * size, block.sample_weight, 0)
        part = function(dataclasses.replace(block, sample_weight=weight))
        summed: T = jax.tree.map(jnp.add, total, part)
        return summed

    zero = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, data[:size]))
    total: T = jax.lax.fori_loop(0, count, add, zero)
    return total


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _log_likelihood_in_blocks(block: int, weights: Array, model: Model, data: Data) -> Array:
    """Each block's backward pass follows its forward pass at once, while it is in the cache."""
    return _summed_over_blocks(lambda rows: model.log_fit_at_once(weights, rows), data, block)


def _with_gradient(block: int, weights: Array, model: Model, data: Data) -> tuple[Array, Array]:
    both = jax.value_and_grad(model.log_fit_at_once)
    return _summed_over_blocks(lambda rows: both(weights, rows), data, block)


_log_likelihood_in_blocks.defvjp(
    _with_gradient, lambda _, gradient, cotangent: (cotangent * gradient, None, None)
)
