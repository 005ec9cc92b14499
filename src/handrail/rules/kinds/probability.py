"""Probabilistic rules: `P(hired == 1) is about skill`, `P(strength < 20) is about 0.05`."""

from __future__ import annotations

from abc import abstractmethod
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from handrail.errors import RuleError
from handrail.families import Family
from handrail.families.subjects import ClassProbability, Subject
from handrail.families.tasks import CLASSIFICATION, REGRESSION, Task
from handrail.predictive.base import Predictive
from handrail.rules.kinds.base import BoundRule, Predict, Term, TermContext, answers
from handrail.rules.kinds.subjects import chosen_classes, require_target
from handrail.rules.language.binder import Binder
from handrail.rules.language.logic import value
from handrail.rules.language.solver import NotSolvableError, solve
from handrail.rules.language.syntax import TARGET, About, Chance, Number, Statement
from handrail.utils.arrays import Bools, Floats
from handrail.utils.jit import Array, pytree

DEFAULT_TOLERANCE = 0.1
_MIN_PROBABILITY = 1e-6


@pytree
class ProbabilityTerm(Term):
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
    family: Family

    def statistic(self, parameters: Array) -> Array:
        chance = self.family.interval_probability(parameters, self.lower, self.upper)
        return jnp.log(chance + _MIN_PROBABILITY) - jnp.log(1 - chance + _MIN_PROBABILITY)


class ProbabilityRule(BoundRule):
    """An event's probability follows an expression, which is cut to [0, 1]."""

    kind = "probability"
    for_task: ClassVar[Task]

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
        require_target(demand.subject, binder)
        self._bind_event(demand.subject, binder)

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
        return ~np.isnan(value(self.wanted, rows))

    def term(self, rows: Floats, context: TermContext) -> Term:
        inputs, extrapolation = context.inputs(rows)
        wanted = np.clip(value(self.wanted, rows), 0, 1).astype(np.float32)
        # n observations pin a probability to about 1 / sqrt(n), so a tighter rule counts for more.
        observations = (context.concentration - 1) * (DEFAULT_TOLERANCE / self.tolerance) ** 2
        strength = (observations * self.weight / len(rows) / extrapolation).astype(np.float32)
        return self._term(inputs, wanted, strength, context)

    def _excess(self, rows: Floats, predict: Predict, each_draw: bool) -> Floats:
        wanted = np.clip(value(self.wanted, rows), 0, 1)
        return np.abs(self._probability(predict(rows), each_draw) - wanted) - self.tolerance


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
        try:
            bounds = context.family.encode_event(self.event)
        except RuleError as error:
            raise RuleError(f"In the rule {self.text!r}: it is always 0. {error}") from None
        return RangeProbabilityTerm(inputs, wanted, strength, *bounds, context.family)

    def _probability(self, predictive: Predictive, each_draw: bool) -> Floats:
        return predictive.probability(self.event)[None]
