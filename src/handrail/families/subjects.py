"""What a rule speaks about: the predicted number, or the probability of some classes."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from handrail.predictive.base import Predictive
from handrail.tables.outcome import Threshold
from handrail.utils.arrays import Floats
from handrail.utils.jit import Array, pytree

_DECISION_WIDTH = 0.25  # in log odds: a decision is a step, and gradients need a ramp


def log_odds(log_proba: Array, chosen: Array) -> Array:
    """The log odds of a set of classes; classes run along the second-last axis."""
    inside = jax.nn.logsumexp(jnp.where(chosen, log_proba, -1e30), axis=-2)
    return inside - jax.nn.logsumexp(jnp.where(chosen, -1e30, log_proba), axis=-2)


def _log_ratio(yes: Floats, no: Floats) -> Floats:
    """NaN where either has lost its digits."""
    logs = np.log(np.where(np.minimum(yes, no) > 1e-290, [yes, no], np.nan))
    return np.asarray(logs[0] - logs[1])


class Subject(ABC):
    """It reads a family's distribution parameters in training, and expectations afterwards."""

    max_gap: ClassVar[float]  # between two of its values
    typical_std: ClassVar[float]  # of its values over rows, in the network's units
    parity_strength: ClassVar[float]  # log density lost for each row and each unit of a gap

    @abstractmethod
    def score(self, parameters: Array) -> Array:
        """(points,): the subject on an unbounded scale, in the network's units."""

    @abstractmethod
    def values(self, expectations: Floats) -> Floats:
        """The subject in the user's units, from `Predictive.draws` or `Predictive.expectation`."""

    def shape_score(self, parameters: Array) -> Array:
        """(points,): `shape_values` in the network's units."""
        return self.score(parameters)

    def shape_values(self, expectations: Floats) -> Floats:
        """What curvature and slopes speak of: the mean itself, or a probability's log odds."""
        return self.values(expectations)

    @abstractmethod
    def parity_measures(self, predictive: Predictive) -> dict[str, Floats]:
        """For each row, the quantities whose group means a parity rule compares."""

    @abstractmethod
    def smooth_parity_measures(self, parameters: Array, lead_needed: Array) -> Array:
        """Measures x points: the `parity_measures` in a form that has gradients."""

    def lead_needed(self, threshold: Threshold | None) -> float:
        """How far its classes must lead the others to be predicted, in log odds."""
        return 0.0


@pytree
class Mean(Subject):
    """The predicted number. A regression family's first parameter is its mean."""

    max_gap, typical_std, parity_strength = np.inf, 1.0, 80.0

    def score(self, parameters: Array) -> Array:
        return parameters[0]

    def values(self, expectations: Floats) -> Floats:
        return expectations

    def parity_measures(self, predictive: Predictive) -> dict[str, Floats]:
        return {"mean_prediction": predictive.expectation}

    def smooth_parity_measures(self, parameters: Array, lead_needed: Array) -> Array:
        return parameters[:1]


@pytree
class Risk(Mean):
    """The chance of an event by the model's horizon, which is its family's first parameter."""

    max_gap, typical_std, parity_strength = 1.0, 0.25, 16.0

    def shape_score(self, parameters: Array) -> Array:
        return jax.scipy.special.logit(jnp.clip(parameters[0], 1e-6, 1 - 1e-6))

    def shape_values(self, expectations: Floats) -> Floats:
        return _log_ratio(expectations, np.where(expectations < 1 - 1e-9, 1 - expectations, 0))


@pytree
class ClassProbability(Subject):
    """The probability of the `chosen` classes, from parameters that are log probabilities."""

    chosen: Array  # (classes,) bool

    max_gap, typical_std, parity_strength = 1.0, 0.5, 8.0

    def direction(self, order: tuple[int, ...]) -> int:
        """1 if its classes are the highest in this order, -1 if the lowest, and otherwise 0."""
        steps = np.diff(np.asarray(self.chosen, int)[..., list(order)])
        return int(steps.min() >= 0) - int(steps.max() <= 0)

    def score(self, parameters: Array) -> Array:
        return log_odds(parameters, self.chosen[..., None])

    def values(self, expectations: Floats) -> Floats:
        return np.asarray(expectations[..., self.chosen].sum(axis=-1))

    def shape_values(self, expectations: Floats) -> Floats:
        others = dataclasses.replace(self, chosen=~self.chosen)
        return _log_ratio(self.values(expectations), others.values(expectations))

    def parity_measures(self, predictive: Predictive) -> dict[str, Floats]:
        proba = predictive.expectation
        decided = np.asarray(self.chosen[predictive.encoded_prediction], float)
        return {"mean_probability": self.values(proba), "decision_rate": decided}

    def smooth_parity_measures(self, parameters: Array, lead_needed: Array) -> Array:
        inside = self.chosen[:, None]
        best_inside = jnp.where(inside, parameters, -1e30).max(axis=0)
        lead = best_inside - jnp.where(inside, -1e30, parameters).max(axis=0)
        probability = jnp.sum(inside * jnp.exp(parameters), axis=0)
        return jnp.stack([probability, jax.nn.sigmoid((lead - lead_needed) / _DECISION_WIDTH)])

    def lead_needed(self, threshold: Threshold | None) -> float:
        if threshold is None:
            return 0.0
        lead = float(np.log(threshold.probability / (1 - threshold.probability)))
        return lead if self.chosen[threshold.positive] else -lead


@pytree
class UpperTails(ClassProbability):
    """Every P(class >= k) of ordered classes at once. `chosen` has a line for each k."""

    @classmethod
    def of(cls, order: tuple[int, ...]) -> ClassProbability:
        """Two classes have only one."""
        chosen = np.argsort(order) >= np.arange(1, len(order))[:, None]
        return cls(chosen) if len(chosen) > 1 else ClassProbability(chosen[0])

    def values(self, expectations: Floats) -> Floats:
        return np.stack([expectations[..., each].sum(axis=-1) for each in self.chosen], axis=-1)
