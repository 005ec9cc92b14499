"""Reading a trained network's outputs as logits or as a number."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from handrail.errors import InputError
from handrail.families import Categorical, Normal
from handrail.families.base import Draws
from handrail.families.tasks import CLASSIFICATION, REGRESSION, Task
from handrail.predictive.base import Predictive
from handrail.predictive.class_sets import ClassSets
from handrail.predictive.intervals import Intervals
from handrail.predictive.probit import probit
from handrail.tables.targets import Targets
from handrail.utils.arrays import Floats, namespace
from handrail.utils.jit import Array

# With more outputs, a backward pass for each costs too much, and random directions stand in.
MAX_EXACT_OUTPUTS = 32
PROBES = 8


class OutputDraws(NamedTuple):
    """Rows x outputs x draws; and, where they have a closed form, their mean and variance."""

    draws: Floats
    mean: Floats | None = None
    variance: Floats | None = None

    def closed_form(self, parameters: Callable[[Floats], Floats]) -> tuple[Floats, Floats] | None:
        """`Draws.closed_form`, given the function from outputs to a family's parameters."""
        if self.mean is None or self.variance is None:
            return None
        return parameters(self.mean).T.astype(float), self.variance.T.astype(float)


def require_finite(outputs: Floats) -> None:
    """Stop before a NaN spreads."""
    if not np.isfinite(outputs).all():
        raise InputError(
            "The network's outputs are not finite for some examples. Check its weights, that X is "
            "scaled as it was in training, and that no id lies outside an embedding's table."
        )


class Head(ABC):
    """The likelihood on top of a network. Outputs are rows x outputs."""

    task: ClassVar[Task]
    has_noise: ClassVar[bool]

    @abstractmethod
    def expectation_shape(self, outputs: Floats) -> tuple[int, ...]:
        """See `Task.expectation_shape`. It refuses outputs that do not suit the task."""

    @abstractmethod
    def targets(self, values: Floats, outputs: Floats) -> Targets:
        """The values, checked."""

    @abstractmethod
    def loss(self, outputs: Floats, targets: Targets) -> float:
        """The sum of negative log probabilities, or of squared errors."""

    @abstractmethod
    def log_likelihood(self, loss: float, rows: int, noise: float) -> float:
        """From the summed `loss`."""

    @abstractmethod
    def hessian_terms(self, outputs: Floats) -> tuple[Floats, Floats]:
        """(d, v), where a row's Hessian in its outputs is diag(d) - vv', for unit noise."""

    @abstractmethod
    def fisher_root(self, outputs: Array, key: Array) -> Array:
        """For one row, directions x outputs: R, with R'R that Hessian, or so on average."""

    @abstractmethod
    def predictive(self, outputs: OutputDraws, noise: float, seed: int) -> Predictive:
        """The distribution over the target."""


class NumberHead(Head):
    """One output, with normal noise."""

    task, has_noise = REGRESSION, True

    def expectation_shape(self, outputs: Floats) -> tuple[int, ...]:
        if outputs.shape[1] != 1:
            raise InputError(
                f"For regression the network must return one number an example, not "
                f"{outputs.shape[1]}. Wrap it so that it returns one target's."
            )
        return ()

    def targets(self, values: Floats, outputs: Floats) -> Targets:
        self.expectation_shape(outputs)
        if not (fine := np.isfinite(values)).all():
            raise InputError(f"y must hold finite numbers, not {values[~fine][0]:g}.")
        return Targets(values)

    def loss(self, outputs: Floats, targets: Targets) -> float:
        return float(np.sum((outputs[:, 0] - targets.values) ** 2))

    def log_likelihood(self, loss: float, rows: int, noise: float) -> float:
        return -0.5 * (loss / noise**2 + rows * math.log(2 * math.pi * noise**2))

    def hessian_terms(self, outputs: Floats) -> tuple[Floats, Floats]:
        return np.ones(outputs.shape), np.zeros(outputs.shape)

    def fisher_root(self, outputs: Array, key: Array) -> Array:
        return jnp.ones((1, 1))

    def predictive(self, outputs: OutputDraws, noise: float, seed: int) -> Predictive:
        means, rows = outputs.draws[:, 0].T.astype(float), np.ones(len(outputs.draws), bool)
        parameters = np.stack([means, np.full(means.shape, noise)], axis=1)
        draws = Draws(parameters, outputs.closed_form(lambda mean: mean))
        return Normal(np.asarray(noise)).predictive(draws, Intervals.everything(rows), ~rows, seed)


def logits_of(outputs: Any) -> Any:
    """Classes along the second axis. A single output is the log odds of class 1."""
    if outputs.shape[1] > 1:
        return outputs
    return namespace(outputs).concatenate([0 * outputs, outputs], axis=1)


def pooled_logits(outputs: Floats, variance: Floats) -> Floats:
    """The probit approximation, from one variance for all of a row's logits."""
    logits = logits_of(outputs).astype(float)
    return np.asarray(probit(logits - logits.mean(axis=1, keepdims=True), variance.astype(float)))


class ClassHead(Head):
    """A logit for each class, or one for two classes."""

    task, has_noise = CLASSIFICATION, False

    def expectation_shape(self, outputs: Floats) -> tuple[int, ...]:
        if outputs.shape[1] > 1 and outputs.min() >= 0 and np.allclose(outputs.sum(axis=1), 1):
            raise InputError("The network returns probabilities. Have it return logits instead.")
        return (max(outputs.shape[1], 2),)

    def targets(self, values: Floats, outputs: Floats) -> Targets:
        (classes,) = self.expectation_shape(outputs)
        if not (fine := np.isin(values, np.arange(classes))).all():
            raise InputError(
                f"y must hold class positions from 0 to {classes - 1}, not {values[~fine][0]:g}. "
                "For a number, pass task='regression'."
            )
        return Targets(values)

    def loss(self, outputs: Floats, targets: Targets) -> float:
        log_proba = special.log_softmax(logits_of(outputs).astype(float), axis=1)
        return -float(log_proba[np.arange(len(targets)), targets.codes].sum())

    def log_likelihood(self, loss: float, rows: int, noise: float) -> float:
        return -loss

    def hessian_terms(self, outputs: Floats) -> tuple[Floats, Floats]:
        proba = special.softmax(logits_of(outputs).astype(float), axis=1)[:, -outputs.shape[1] :]
        return proba, proba

    def fisher_root(self, outputs: Array, key: Array) -> Array:
        if len(outputs) == 1:
            return jnp.sqrt(jax.nn.sigmoid(outputs) * jax.nn.sigmoid(-outputs))[None]
        proba = jax.nn.softmax(outputs)
        if len(outputs) <= MAX_EXACT_OUTPUTS:
            return _multinomial_root(proba)
        probes = jax.random.rademacher(key, (PROBES, len(outputs))) * jnp.sqrt(proba / PROBES)
        return probes - probes.sum(axis=1, keepdims=True) * proba

    def predictive(self, outputs: OutputDraws, noise: float, seed: int) -> Predictive:
        logits = logits_of(outputs.draws)
        draws, allowed = (
            Draws(logits.T, outputs.closed_form(logits_of)),
            np.ones(logits.shape[:2], bool),
        )
        family = Categorical(logits.shape[1])
        return family.predictive(draws, ClassSets(allowed), ~allowed[:, 0], seed)


def _multinomial_root(proba: Array) -> Array:
    """The Cholesky factor of diag(p) - pp' (Tanabe and Sagae, 1992), without its row of zeros."""
    later = jnp.triu(jnp.broadcast_to(proba, (len(proba) - 1, len(proba))), 1)
    rest = later.sum(axis=1, keepdims=True) + 1e-30
    own = proba[:-1, None]
    return jnp.sqrt(own * (rest / (own + rest))) * (jnp.eye(len(proba))[:-1] - later / rest)


HEADS = {head.task.name: head for head in (ClassHead(), NumberHead())}
