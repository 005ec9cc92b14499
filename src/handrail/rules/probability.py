"""Probabilistic rules: `P(hired == 1) is about skill`, `P(strength < 20) is about 0.05`."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np

from handrail.arrays import Bools, Floats
from handrail.compiling import Array, pytree, static
from handrail.predictive import RegressionPredictive
from handrail.predictive.intervals import Intervals
from handrail.rules.base import BoundRule, Predict, Term, TermContext
from handrail.rules.binding import Binder
from handrail.rules.logic import value
from handrail.rules.solving import NotSolvableError, solve
from handrail.rules.subjects import chosen_classes, require_target, subject_score, subject_values
from handrail.rules.syntax import TARGET, About, Chance, Number, Statement

DEFAULT_TOLERANCE = 0.1
_LEAST_PROBABILITY = 1e-6


@pytree
class ChanceTerm(Term):
    """Minus the average KL divergence from the stated probability (thesis, Definition 2.1.3)."""

    wanted: Array
    strength: Array

    def log_weights(self, statistic: Array) -> Array:
        """`statistic` is the event's log odds."""
        yes, no = self.wanted, 1 - self.wanted
        entropy = jax.scipy.special.entr(yes) + jax.scipy.special.entr(no)
        fit = yes * jax.nn.log_sigmoid(statistic) + no * jax.nn.log_sigmoid(-statistic)
        return self.strength * (fit + entropy)


@pytree
class ClassChanceTerm(ChanceTerm):
    """The event is a set of classes."""

    chosen: Array

    def statistic(self, outputs: Array) -> Array:
        return subject_score(outputs, self.chosen)


@pytree
class RangeChanceTerm(ChanceTerm):
    """The event is a union of intervals, and its probability includes the noise."""

    lower: Array  # pieces x 1
    upper: Array
    heavy_tails: bool = static()

    def statistic(self, outputs: Array) -> Array:
        def mass(bound: Array) -> Array:
            z = jnp.clip((bound - outputs[0]), -1e6 * outputs[1], 1e6 * outputs[1]) / outputs[1]
            sine = z / jnp.sqrt(2 + z * z)
            heavy = sine * (3 - sine * sine) / 4
            # A trace of the heavy tail keeps a gradient where the normal one has underflowed.
            return heavy if self.heavy_tails else 0.99 * jax.lax.erf(z / 2**0.5) / 2 + 0.01 * heavy

        chance = jnp.sum(mass(self.upper) - mass(self.lower), axis=0)
        return jnp.log(chance + _LEAST_PROBABILITY) - jnp.log(1 - chance + _LEAST_PROBABILITY)


class ProbabilityRule(BoundRule):
    """An event's probability follows an expression, which is cut to [0, 1]."""

    kind = "probability"

    def __init__(self, statement: Statement, binder: Binder) -> None:
        super().__init__(statement, binder)
        demand = statement.demand
        assert isinstance(demand, About)
        assert isinstance(demand.subject, Chance)
        if len(demand.values) != 1:
            raise binder.error("a probability can be about one value only.")
        self.wanted = binder.without_target(binder.expression(demand.values[0]), "after 'about'")
        if isinstance(self.wanted, Number) and not 0 <= self.wanted.value <= 1:
            raise binder.error("a probability lies between 0 and 1. Write 30% as 0.3.")
        self.tolerance = binder.tolerance(demand.tolerance or Number(DEFAULT_TOLERANCE), below=1.0)
        self.columns |= self.wanted.columns
        self.event: Bools | Intervals = self._event(demand.subject, binder)

    def _event(self, subject: Chance, binder: Binder) -> Bools | Intervals:
        if self.schema.classes:
            chosen = chosen_classes(subject, binder)
            assert chosen is not None
            return chosen
        require_target(subject, binder)
        try:
            event = solve(binder.condition(subject.event), TARGET, np.zeros((1, 0)))
        except NotSolvableError:
            raise binder.error("inside P(...), put the target alone on one side.") from None
        if event.is_everything[0] or not np.any(event.lower < event.upper):
            raise binder.error("that probability is always 0 or always 1.")
        return event

    @classmethod
    def accepts(cls, statement: Statement, classifies: bool) -> bool:
        return isinstance(statement.demand, About) and isinstance(statement.demand.subject, Chance)

    def defined(self, rows: Floats) -> Bools:
        return ~np.isnan(value(self.wanted, rows))

    def term(self, rows: Floats, context: TermContext) -> Term:
        inputs, reach = context.inputs(rows)
        wanted = np.clip(value(self.wanted, rows), 0, 1).astype(np.float32)
        # n observations pin a probability to about 1 / sqrt(n), so a tighter rule counts for more.
        observations = (context.concentration - 1) * (DEFAULT_TOLERANCE / self.tolerance) ** 2
        strength = (observations * self.weight / len(rows) / reach).astype(np.float32)
        if isinstance(self.event, Intervals):
            bounds = context.target(self.event.lower.T), context.target(self.event.upper.T)
            return RangeChanceTerm(inputs, wanted, strength, *bounds, context.heavy_tails)
        return ClassChanceTerm(inputs, wanted, strength, self.event)

    def _excess(self, rows: Floats, predict: Predict, each_draw: bool) -> Floats:
        predictive = predict(rows)
        if isinstance(self.event, Intervals):
            assert isinstance(predictive, RegressionPredictive)
            chance = predictive._mass_in(self.event)
        else:
            chance = subject_values(predictive, self.event, each_draw)
        return (
            np.atleast_2d(np.abs(chance - np.clip(value(self.wanted, rows), 0, 1))) - self.tolerance
        )
