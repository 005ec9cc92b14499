"""Network, likelihood, prior and rules as one log density over a flat vector."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from handrail.compiling import Array, on_cpu, pytree, static
from handrail.likelihoods import Continuous, Likelihood
from handrail.networks.base import Network
from handrail.priors.gaussian import GaussianPrior
from handrail.rules.base import Term

T = TypeVar("T")

_CACHED_NUMBERS = 2**15  # in one layer, for one block of rows: a few layers then fit a core's cache
_VECTOR = 16  # rows are padded to whole vector registers, which is markedly faster


@pytree
class Data:
    """Training rows in the network's units. `counts` is each row's weight in the likelihood."""

    inputs: Array  # inputs x rows
    targets: Array
    counts: Array

    @classmethod
    def of(cls, inputs: np.ndarray, targets: np.ndarray) -> Data:
        """Every row once."""
        return cls(
            inputs.astype(np.float32), targets.astype(np.float32), np.ones(len(targets), np.float32)
        )

    @property
    def rows(self) -> int:
        """The number of rows."""
        return len(self.targets)

    def __getitem__(self, rows: Array | slice) -> Data:
        return Data(self.inputs[:, rows], self.targets[rows], self.counts[rows])

    def window(self, start: Array, size: int) -> Data:
        """Consecutive rows, in compiled code."""
        window: Data = jax.tree.map(
            lambda array: jax.lax.dynamic_slice_in_dim(array, start, size, axis=-1), self
        )
        return window

    def batch(self, key: Array, size: int | None) -> Data:
        """A random minibatch, scaled so that its log likelihood estimates the whole table's."""
        if size is None or size >= self.rows:
            return self
        batch = self[jax.random.randint(key, (size,), 0, self.rows)]
        return dataclasses.replace(batch, counts=batch.counts * (self.rows / size))


def flatten(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """The network's arrays, and then the likelihood's own parameters, as one vector."""
    return np.concatenate([np.ravel(array) for array in arrays]).astype(np.float32)


@pytree
class Model:
    """All that a method sees. Arrays are inputs to compiled code, so new values never recompile."""

    network: Network = static()
    likelihood: Likelihood
    prior: GaussianPrior
    terms: tuple[Term, ...] = ()

    @classmethod
    def of(
        cls,
        network: Network,
        likelihood: Likelihood,
        std: Sequence[np.ndarray],
        tunable: bool = False,
    ) -> Model:
        """A model without rules, from the prior of each of the network's arrays."""
        own = likelihood.own_prior_std
        centre = flatten([*network.prior_mean, np.zeros_like(own)])
        return cls(network, likelihood, GaussianPrior(centre, flatten([*std, own]), tunable))

    @property
    def size(self) -> int:
        """The length of the flat vector."""
        return len(self.prior.std)

    @property
    def network_size(self) -> int:
        """How much of the flat vector belongs to the network."""
        return sum(map(math.prod, self.network.shapes))

    @property
    def learns_one_noise_level(self) -> bool:
        """Whether the flat vector ends in a constant noise level."""
        return self.size > self.network_size

    def with_noise(self, std: float) -> Model:
        """The same regression model, with its noise fixed."""
        assert isinstance(self.likelihood, Continuous)
        likelihood = Continuous(np.asarray(std, np.float32), "fixed", self.likelihood.shape)
        size = self.network_size
        prior = dataclasses.replace(
            self.prior, mean=self.prior.mean[:size], std=self.prior.std[:size]
        )
        return dataclasses.replace(self, likelihood=likelihood, prior=prior)

    def with_prior_scaled(self, factor: float) -> Model:
        """The same model, with the spread of the network's prior chosen after seeing the data."""
        factors = np.where(np.arange(self.size) < self.network_size, factor, 1).astype(np.float32)
        return dataclasses.replace(
            self, prior=dataclasses.replace(self.prior, std=self.prior.std * factors)
        )

    def split(self, weights: Array) -> tuple[list[Array], Array]:
        """The network's arrays, and the likelihood's own parameters."""
        arrays, start = [], 0
        for shape in self.network.shapes:
            arrays.append(weights[start : start + math.prod(shape)].reshape(shape))
            start += math.prod(shape)
        return arrays, weights[start:]

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        """A random starting point that is plausible under the prior."""
        start = flatten([*self.network.init(rng), np.zeros(self.size - self.network_size)])
        reach = 2 * np.asarray(self.prior.std)
        return np.asarray(self.prior.mean + np.clip(start, -reach, reach))

    def outputs(self, weights: Array, inputs: Array) -> Array:
        """The network's raw outputs x rows."""
        return self.network.apply(self.split(weights)[0], inputs)

    def describe(self, weights: Array, inputs: Array) -> Array:
        """The likelihood's description of each row."""
        return self.likelihood.describe(self.outputs(weights, inputs), self.split(weights)[1])

    def log_fit(self, weights: Array, data: Data) -> Array:
        """The log likelihood plus the rules' factor (thesis, eq. 2.9)."""
        block = _VECTOR * max(8, _CACHED_NUMBERS // max(self.network.width, 32) // _VECTOR)
        if data.rows <= 2 * block or not on_cpu():
            return self._log_fit_at_once(weights, data)
        bare = dataclasses.replace(self, terms=())
        rules = self._log_fit_at_once(weights, data[:0]) if self.terms else 0.0
        return rules + _log_likelihood_in_blocks(block, weights, bare, data)

    def _log_fit_at_once(self, weights: Array, data: Data) -> Array:
        blocks = [*(term.inputs for term in self.terms), data.inputs]
        ends = np.cumsum([block.shape[1] for block in blocks])
        padding = jnp.zeros((self.network.inputs, -ends[-1] % _VECTOR))
        arrays, own = self.split(weights)
        outputs = self.network.apply_for_gradient(arrays, jnp.concatenate([*blocks, padding], 1))
        *parts, rest, _ = jnp.split(self.likelihood.describe(outputs, own), ends, axis=1)
        total = jnp.sum(data.counts * self.likelihood.log_prob(rest, data.targets))
        return sum(
            (term.log_weight(part) for term, part in zip(self.terms, parts, strict=True)), total
        )

    def log_density(self, weights: Array, data: Data) -> Array:
        """The log posterior, up to the evidence."""
        return self.log_fit(weights, data) + self.prior.log_density(weights)


def _summed_over_blocks(function: Callable[[Data], T], data: Data, most_rows: int) -> T:
    count = -(-data.rows // most_rows)
    size = _VECTOR * -(-data.rows // (count * _VECTOR))

    def add(index: Array, total: T) -> T:
        # The last block reaches back over rows that have been counted already.
        start = jnp.minimum(index * size, data.rows - size)
        block = data.window(start, size)
        counts = jnp.where(start + jnp.arange(size) >= index * size, block.counts, 0)
        part = function(dataclasses.replace(block, counts=counts))
        summed: T = jax.tree.map(jnp.add, total, part)
        return summed

    zero = jax.tree.map(jnp.zeros_like, jax.eval_shape(function, data[:size]))
    total: T = jax.lax.fori_loop(0, count, add, zero)
    return total


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _log_likelihood_in_blocks(block: int, weights: Array, model: Model, data: Data) -> Array:
    """Each block's backward pass follows its forward pass at once, while it is in the cache."""
    return _summed_over_blocks(lambda rows: model._log_fit_at_once(weights, rows), data, block)


def _with_gradient(block: int, weights: Array, model: Model, data: Data) -> tuple[Array, Array]:
    both = jax.value_and_grad(model._log_fit_at_once)
    return _summed_over_blocks(lambda rows: both(weights, rows), data, block)


_log_likelihood_in_blocks.defvjp(
    _with_gradient, lambda _, gradient, pull: (pull * gradient, None, None)
)
