"""Stein variational gradient descent."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from handrail.methods.base import Problem
from handrail.methods.optimiser import Optimiser, ascend
from handrail.methods.posterior import Posterior, Trace
from handrail.methods.runtime import Run
from handrail.model import Data, Model
from handrail.utils.jit import Array


@dataclass(frozen=True, kw_only=True)
class SVGD(Optimiser):
    """Particles that climb the log posterior together and repel each other (thesis, B.3).

    Args:
        particles: The number of networks.
    """

    name: ClassVar[str] = "svgd"

    steps: int = 2000
    learning_rate: float = 0.02
    batch_size: int | None = 256
    particles: int = 30

    explores_prior: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_counts("particles")

    def infer(self, problem: Problem, run: Run) -> Posterior:
        model = problem.model
        start = [np.stack([model.initial(run.rng) for _ in range(self.particles)])]
        model, particles, objective = ascend(
            problem, run, self._schedule, start, _direction, None, lambda p: p[0]
        )
        return Posterior(model, particles[0], Trace(objective=objective))


def median_bandwidth(squared_distances: Array) -> Array:
    """h = median distance^2 / log n (thesis, eq. B.21); 1 where that is undefined or zero."""
    count = len(squared_distances)
    if count == 1:
        return jnp.ones(())
    median = jnp.median(jnp.sqrt(squared_distances[np.triu_indices(count, k=1)]))
    return jnp.where(median > 0, median**2 / math.log(count), 1.0)


def stein_direction(particles: Array, gradients: Array) -> Array:
    """phi at each particle for the kernel exp(-|a - b|^2 / h), from two matrix products."""
    centred = particles - particles.mean(axis=0)  # or distances cancel away in float32
    gram = centred @ centred.T
    lengths = jnp.diag(gram)
    squared_distances = jnp.maximum(lengths[:, None] + lengths - 2 * gram, 0)
    bandwidth = median_bandwidth(squared_distances)
    kernel = jnp.exp(-squared_distances / bandwidth) / len(particles)
    push = centred * (2 / bandwidth)
    return kernel @ (gradients - push) + kernel.sum(axis=1, keepdims=True) * push


def _direction(
    settings: None, particles: Array, key: Array, model: Model, data: Data
) -> tuple[Array, Array]:
    values, gradients = jax.lax.map(
        lambda w: jax.value_and_grad(model.log_density)(w, data), particles
    )
    return values.mean(), stein_direction(particles, gradients)
