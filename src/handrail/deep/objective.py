"""The log density that a constrained Gaussian's mean maximises.

Laplace's method takes the trained weights for the mode, and expands the log posterior about them.
Here the data's part is not cut off at its second order: it is the divergence of the predictions
from the trained network's (Bae et al., NeurIPS 2022). So nothing moves unless a rule asks for it.
Each rule's factor (thesis, eq. 2.16) allows for the Gaussian's spread at its points.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from handrail.deep.heads import logits_of
from handrail.deep.weights import Weights
from handrail.families import Categorical, Family, Normal
from handrail.methods.curvature.rules import expected_log_weight
from handrail.predictive.probit import probit
from handrail.rules.kinds.base import Term
from handrail.tables.encoding import Scaling
from handrail.utils.jit import Array


class Likelihood(ABC):
    """It reads outputs, as rows x outputs, in the way that the rules' terms expect."""

    family: Family

    @abstractmethod
    def divergence(self, trained: Array, outputs: Array) -> Array:
        """KL(the trained network's prediction, the new one), summed over rows."""

    @abstractmethod
    def log_factor(self, term: Term, outputs: Array, variance: Array) -> Array:
        """The term's, if each row's outputs have that variance."""


class ClassLikelihood(Likelihood):
    """A rule is put to the probabilities that will be predicted (thesis, eq. 2.21)."""

    def __init__(self, classes: int) -> None:
        self.family = Categorical(classes)

    def divergence(self, trained: Array, outputs: Array) -> Array:
        before, after = (jax.nn.log_softmax(logits_of(each)) for each in (trained, outputs))
        return jnp.sum(jnp.exp(before) * (before - after))

    def log_factor(self, term: Term, outputs: Array, variance: Array) -> Array:
        return term.log_weight(jax.nn.log_softmax(probit(logits_of(outputs), variance[:, None])).T)


class NumberLikelihood(Likelihood):
    """A rule's log factor is averaged over the Gaussian, in standard deviations of the target."""

    def __init__(self, noise: float, scaling: Scaling) -> None:
        self._noise = noise
        self.family = Normal(np.asarray(noise / scaling.scale), "fixed", scaling=scaling)

    def divergence(self, trained: Array, outputs: Array) -> Array:
        return jnp.sum(((outputs - trained) / self._noise) ** 2) / 2

    def standardised(self, outputs: Array, variance: Array) -> tuple[Array, Array]:
        """Each row's mean and standard deviation, in the terms' units."""
        scaling = self.family.scaling
        return (outputs[:, 0] - scaling.centre) / scaling.scale, variance**0.5 / scaling.scale

    def log_factor(self, term: Term, outputs: Array, variance: Array) -> Array:
        return expected_log_weight(term, *self.standardised(outputs, variance))


class Minibatch(NamedTuple):
    """Inputs of the training rows and of each region, and the variance at each of the latter."""

    rows: Array
    points: list[Array]
    variances: list[Array]


class Objective(NamedTuple):
    """It is fixed at compile time. `rows` is the number of training rows."""

    weights: Weights
    likelihood: Likelihood
    rows: int
    prior_precision: float

    def log_density(self, shift: Array, held: tuple[Array, list[Term]], batch: Minibatch) -> Array:
        """An unbiased estimate, up to a constant. `held` is the trained weights, and the terms."""
        (trained, terms), blocks = held, [batch.rows, *batch.points]
        at_rows, *at_points = (self.weights.forward(trained, shift, each) for each in blocks)
        before = self.weights.forward(trained, None, batch.rows)
        divergence = self.likelihood.divergence(before, at_rows) * self.rows / len(batch.rows)
        factors = map(self.likelihood.log_factor, terms, at_points, batch.variances)
        return sum(factors, -divergence - self.prior_precision * jnp.sum(shift**2) / 2)
