"""What every kind of rule provides: a term of the prior, and a measure of its violation."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np

from handrail.families import Family
from handrail.families.tasks import Task, task_of
from handrail.predictive.base import Predictive
from handrail.rules.language.binder import Binder
from handrail.rules.language.logic import holds, leaning
from handrail.rules.language.printer import standard_form
from handrail.rules.language.syntax import TARGET, Cell, Node, Statement
from handrail.tables.encoding import Encoder
from handrail.utils.arrays import Bools, Floats
from handrail.utils.jit import Array, pytree

Predict = Callable[[Floats], Predictive]
Guarantee = Literal["guard", "structure"]

# Of a rule's wall, in standard deviations of the target. A sharper wall needs smaller steps; a
# softer one pushes the function away from a bound that it should be free to touch.
WALL_WIDTH = 0.01


@pytree
class Term:
    """A rule's factor in the conditional prior (thesis, eq. 2.16), at fixed points.

    The factor is a sum over statistics of the function, so that its curvature is a sum of
    squares that Laplace's method can add to the likelihood's.
    """

    inputs: Array  # network inputs x points

    def statistic(self, parameters: Array) -> Array:
        """What the rule looks at, given the family's parameters x points."""
        return parameters[0]

    def log_weights(self, statistic: Array) -> Array:
        """The log factor, element by element."""
        raise NotImplementedError

    def log_weight(self, parameters: Array) -> Array:
        """The log factor, up to a constant."""
        return jnp.sum(self.log_weights(self.statistic(parameters)))


def soft_hinge(excess: Array, width: float | Array) -> Array:
    """max(excess, 0) with its corner rounded. Unlike a sigmoid, it keeps its slope far out."""
    return width * jax.nn.softplus(excess / width)


@dataclass(frozen=True)
class TermContext:
    """What a rule needs to know of the model to build its term."""

    encoder: Encoder
    family: Family
    largest_input: float
    gamma: float
    concentration: float
    as_printed: bool

    def inputs(self, rows: Floats) -> tuple[Floats, Floats]:
        """The network's inputs, and for each point how many times further out than the data it is.

        A network's output grows with its input, so a term divides by the second. Otherwise one
        far point would be the stiffest thing in the posterior, and would set the step size.
        """
        inputs = self.encoder.inputs(rows)
        return inputs, np.maximum(1, np.abs(inputs).max(axis=0) / (2 * self.largest_input))

    def target(self, values: Floats) -> Floats:
        """Values of the target in the network's units, kept within float32's reach."""
        return np.clip(self.family.scaling.apply(values), -1e15, 1e15).astype(np.float32)


class BoundRule(ABC):
    """A rule tied to a table: a region, and a demand on the function there."""

    kind: ClassVar[str]
    # A rule about the population is stated on the training rows instead of on points.
    about_population: ClassVar[bool] = False
    is_partly_audited: ClassVar[bool] = False  # even where the structure keeps the rest

    def __init__(self, statement: Statement, binder: Binder) -> None:
        self.statement = statement
        self.text = statement.text
        self.standard_form = standard_form(statement)
        self.weight = statement.weight
        self.schema = binder.schema
        self.task = task_of(binder.schema)
        condition = binder.without_target(binder.condition(statement.condition), "after 'if'")
        self.condition = leaning(condition, if_near=True)
        self.columns = self.condition.columns - {TARGET}
        self.named_labels = binder.named_labels  # which the subclass goes on to add to
        self.guarantee: Guarantee | None = None
        self.scope: str | None = None  # what the guarantee leaves out, if anything

    @property
    def has_penalty(self) -> bool:
        """Whether it gets a factor in the prior."""
        return self.guarantee != "structure"

    @classmethod
    @abstractmethod
    def accepts(cls, statement: Statement, task: Task) -> bool:
        """Whether the statement is a rule of this kind."""

    @abstractmethod
    def term(self, rows: Floats, context: TermContext) -> Term:
        """The rule's factor in the prior, at `rows` inside its region."""

    @abstractmethod
    def _excess(self, rows: Floats, predict: Predict, each_draw: bool) -> Floats: ...

    def weighted_term(self, rows: Floats, weight: Floats, context: TermContext) -> Term:
        """`term` for a rule about the population, whose rows may have weights."""
        raise NotImplementedError

    def excess(self, rows: Floats, predict: Predict, *, each_draw: bool = False) -> Floats:
        """Draws x rows, or 1 x rows for the prediction: how far the rule is broken.

        Positive means broken. It is -inf where the rule says nothing or cannot be evaluated.
        """
        with np.errstate(invalid="ignore"):
            excess = self._excess(rows, predict, each_draw)
        return np.where(self.applies(rows) & ~np.isnan(excess), excess, -np.inf)

    def covers(self, rows: Floats) -> Bools:
        """The rows that are surely in the region, and for which the demand can be worked out."""
        return holds(self.condition, rows) & self.defined(rows)

    def applies(self, rows: Floats) -> Bools:
        """The rows that it is held to. For a hard rule, a condition that is left open is met."""
        return holds(self.condition, rows, unknown=self.guarantee is not None) & self.defined(rows)

    def defined(self, rows: Floats) -> Bools:
        """The rows for which the demand can be worked out."""
        return np.ones(len(rows), bool)

    def unchecked(self, rows: Floats) -> Bools:
        """The rows in which a blank or an unknown label leaves the rule open."""
        return holds(self.condition, rows, unknown=True) & ~self.covers(rows)

    def doubting(self, labels: Collection[tuple[int, int]]) -> Self:
        """A copy to which these labels are unknown. Each is a position and a code."""

        def marked(node: Node) -> Node:
            if not isinstance(node, Cell) or not node.unknown_codes:
                return node.with_children(marked)
            codes = (float(code) for position, code in labels if position == node.index)
            return Cell(node.index, (*node.unknown_codes, *codes))

        parts = ("condition", "demand") if labels else ()
        return self._copy(
            **{name: marked(getattr(self, name)) for name in parts if hasattr(self, name)}
        )

    def _copy(self, **changes: Any) -> Self:
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed

    def conflicts(self, rows: Floats, y: Floats) -> Bools:
        """The rows whose observed target (a number, or a class's code) breaks the rule."""
        return np.zeros(len(rows), bool)


def answers(predictive: Predictive, each_draw: bool) -> Floats:
    """Draws x rows (x classes); or the prediction alone, as if it were the only draw."""
    return predictive.expectation_draws if each_draw else predictive.expectation[None]
