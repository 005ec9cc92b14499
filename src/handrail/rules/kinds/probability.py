"""Probabilistic rules: `P(hired == 1) is about skill`, `P(strength < 20) is about 0.05`."""

from __future__ import annotations

from abc import abstractmethod
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from handrail.errors import RuleError
from handrail.families import NumberFamily
from handrail.families.subjects import ClassProbability, Subject
from handrail.families.tasks import CLASSIFICATION, REGRESSION, Task
from handrail.predictive.base import Predictive
from handrail.rules.kinds.base import BoundRule, Predict, Term, TermContext, answers
from handrail.rules.kinds.subjects import chosen_classes, require_target
from handrail.rules.language.binder import Binder
from handrail.rules.language.logic import value
from handrail.rules.language.solver import NotSolvableError, solve
from handrail.rules.language.syntax import TARGET, About, Chance, Node, Number, Statement
from handrail.utils.arrays import Bools, Floats
from handrail.utils.jit import Array, pytree

DEFAULT_TOLERANCE = 0.1
_MIN_PROBABILITY = 1e-6


@pytree
class ProbabilityTerm(Term):
    """Minus the average KL divergence from the stated probability (thesis, Definition 2.1.3)."""

    wanted: Array  # (points,); or a floor and a ceiling, 2 x points, between which all is alike
    strength: Array

    def log_weights(self, statistic: Array) -> Array:
        """`statistic` is the event's log odds."""
        yes = self.wanted
        if yes.ndim == 2:  # the divergence is least at the nearest value, so that has no gradient
            yes = jnp.clip(jax.nn.sigmoid(jax.lax.stop_gradient(statistic)), yes[0], yes[1])
        entropy = jax.scipy.special.entr(yes) + jax.scipy.special.entr(1 - yes)
        fit = yes * jax.nn.log_sigmoid(statistic) + (1 - yes) * jax.nn.log_sigmoid(-statistic)
        return self.strength * (fit + entropy)


@pytree
class ClassProbabilityTerm(ProbabilityTerm):
    """The event is a set of classes."""

    subject: Subject

    def statistic(self, parameters: Array) -> Array:
        return self.subject.score(parameters)


@pytree
class RangeProbabilityTerm(ProbabilityTerm):
    """The event is a union of intervals, and its probability includes the noise."""

    lower: Array  # pieces x 1
    upper: Array
    family: NumberFamily

    def statistic(self, parameters: Array) -> Array:
        chance = self.family.interval_probability(parameters, self.lower, self.upper)
        return jnp.log(chance + _MIN_PROBABILITY) - jnp.log(1 - chance + _MIN_PROBABILITY)


@pytree
class DistributionTerm(Term):
    """`ProbabilityTerm` for every class at once: eq. 2.14, with alpha = 1 + (c - 1) `wanted`."""

    wanted: Array  # classes x 1
    strength: Array

    def statistic(self, parameters: Array) -> Array:
        return parameters

    def log_weights(self, statistic: Array) -> Array:
        return self.strength * self.wanted * statistic


class ProbabilityRule(BoundRule):
    """An event's probability is near an expression, or between some. Each is cut to [0, 1]."""

    kind = "probability"
    for_task: ClassVar[Task]

    def __init__(self, statement: Statement, binder: Binder) -> None:
        super().__init__(statement, binder)
        subject, values, self.tolerance = self._read(statement.demand, binder)
        self.wanted = [
            binder.without_target(binder.expression(each), "in a probability") for each in values
        ]
        if any(isinstance(each, Number) and not 0 <= each.value <= 1 for each in self.wanted):
            raise binder.error("a probability lies between 0 and 1. Write 30% as 0.3.")
        self.columns = self.columns.union(*(each.columns for each in self.wanted))
        require_target(subject, binder)
        self._bind_event(subject, binder)

    def _read(self, demand: Node, binder: Binder) -> tuple[Chance, tuple[Node, ...], float]:
        """The probability; its value, or its floor and ceiling; and how far it may be from them."""
        assert isinstance(demand, About)
        assert isinstance(demand.subject, Chance)
        if len(demand.values) != 1:
            raise binder.error("a probability can be about one value only.")
        tolerance = binder.tolerance(demand.tolerance or Number(DEFAULT_TOLERANCE), below=1.0)
        return demand.subject, demand.values, tolerance

    def _wanted(self, rows: Floats) -> Floats:
        """1 or 2 x rows."""
        return np.clip(np.stack([value(each, rows) for each in self.wanted]), 0, 1)

    @abstractmethod
    def _bind_event(self, subject: Chance, binder: Binder) -> None: ...

    @abstractmethod
    def _term(
        self, inputs: Floats, wanted: Floats, strength: Floats, context: TermContext
    ) -> Term: ...

    @abstractmethod
    def _probability(self, predictive: Predictive, each_draw: bool) -> Floats:
        """Draws x rows, or 1 x rows."""

    @classmethod
    def accepts(cls, statement: Statement, task: Task) -> bool:
        demand = statement.demand
        return (
            task is cls.for_task
            and isinstance(demand, About)
            and isinstance(demand.subject, Chance)
        )

    def defined(self, rows: Floats) -> Bools:
        return np.asarray(~np.isnan(self._wanted(rows)).any(axis=0))

    def term(self, rows: Floats, context: TermContext) -> Term:
        inputs, extrapolation = context.inputs(rows)
        wanted = self._wanted(rows).astype(np.float32)
        # n observations pin a probability to about 1 / sqrt(n), so a tighter rule counts for more.
        tightness = DEFAULT_TOLERANCE / self.tolerance if self.tolerance else 1.0
        observations = (context.concentration - 1) * tightness**2
        strength = (observations * self.weight / len(rows) / extrapolation).astype(np.float32)
        return self._term(inputs, wanted if len(wanted) > 1 else wanted[0], strength, context)

    def _excess(self, rows: Floats, predict: Predict, each_draw: bool) -> Floats:
        wanted, found = (
            self._wanted(rows),
            np.minimum(self._probability(predict(rows), each_draw), 1),
        )
        return np.asarray(np.maximum(wanted[0] - found, found - wanted[-1]) - self.tolerance)


class ClassProbabilityRule(ProbabilityRule):
    """The event is a set of classes."""

    for_task = CLASSIFICATION

    def _bind_event(self, subject: Chance, binder: Binder) -> None:
        self.subject = ClassProbability(chosen_classes(subject, binder))

    def _term(self, inputs: Floats, wanted: Floats, strength: Floats, context: TermContext) -> Term:
        return ClassProbabilityTerm(inputs, wanted, strength, self.subject)

    def _probability(self, predictive: Predictive, each_draw: bool) -> Floats:
        return self.subject.values(answers(predictive, each_draw))


class RangeProbabilityRule(ProbabilityRule):
    """The event is a union of intervals."""

    for_task = REGRESSION

    def _bind_event(self, subject: Chance, binder: Binder) -> None:
        try:
            self.event = event = solve(binder.condition(subject.event), TARGET, np.zeros((1, 0)))
        except NotSolvableError as error:
            raise binder.error(f"cannot solve what is inside P(...). {error.advice}") from None
        could_be_counted = (event.lower >= 0) & (event.lower == np.round(event.upper))
        if event.is_everything[0] or not np.any((event.lower < event.upper) | could_be_counted):
            raise binder.error("that probability is always 0 or always 1.")

    def _term(self, inputs: Floats, wanted: Floats, strength: Floats, context: TermContext) -> Term:
        assert isinstance(context.family, NumberFamily)
        try:
            bounds = context.family.encode_event(self.event)
        except RuleError as error:
            raise RuleError(f"In the rule {self.text!r}: it is always 0. {error}") from None
        return RangeProbabilityTerm(inputs, wanted, strength, *bounds, context.family)

    def _probability(self, predictive: Predictive, each_draw: bool) -> Floats:
        return predictive.probability(self.event)[None]
