"""A goal, a limit and a cost, written in the rule language and bound to a model's columns."""

from __future__ import annotations

from typing import Any

import numpy as np

from handrail.errors import InputError, RuleError, require_between
from handrail.families.tasks import SURVIVAL
from handrail.fitted.model import FittedModel
from handrail.predictive.base import Predictive
from handrail.predictive.class_sets import ClassSets
from handrail.rules.kinds.classes import class_mask
from handrail.rules.kinds.subjects import require_risks
from handrail.rules.language import logic
from handrail.rules.language.binder import Binder
from handrail.rules.language.shorthand import spelt_out
from handrail.rules.language.solver import NotSolvableError, solve
from handrail.rules.language.source import read_part
from handrail.rules.language.syntax import (
    ALWAYS,
    TARGET,
    Cell,
    Chance,
    Compare,
    Node,
    Number,
    Restriction,
    Statement,
)
from handrail.tables.schema import Schema
from handrail.utils.arrays import Floats


class _ArgumentBinder(Binder):
    """Binds the text of one argument, which its errors name."""

    def __init__(self, argument: str, text: Any, schema: Schema) -> None:
        if not isinstance(text, str):
            raise InputError(f"{argument} must be text in the rule language, not {text!r}.")
        super().__init__(text, schema)
        self._argument = argument

    def error(self, problem: str, suggestion: str | None = None) -> RuleError:
        return RuleError(f"In {self._argument}={self.text!r}: {problem}", suggestion=suggestion)

    def in_full(self, condition: Node, demand: Node) -> Statement:
        """The two parts of a rule, with their shorthand spelt out."""
        return spelt_out(Statement(self.text, False, condition, demand, 1.0), self)


def bind_where(text: Any, schema: Schema) -> Node:
    """A condition on the columns of `X`. Two sides that must be equal may differ by rounding."""
    if text is None:
        return ALWAYS
    binder = _ArgumentBinder("where", text, schema)
    condition = binder.in_full(read_part(text, "condition"), ALWAYS).condition

    def lenient(node: Node) -> Node:
        is_equation = isinstance(node, Compare) and node.operator == "=="
        return logic.leaning(node, True) if is_equation else node.with_children(lenient)

    return lenient(binder.without_target(binder.condition(condition), "here"))


def bind_cost(text: Any, schema: Schema) -> Node:
    """An expression in the columns of `X`."""
    binder = _ArgumentBinder("cost", text, schema)
    cost = binder.without_target(binder.expression(read_part(text, "sum")), "in a cost")
    if not cost.columns:
        raise binder.error("it names no column, so every row would cost the same.")
    return cost


class _GoalBinder(_ArgumentBinder):
    """Each P(...) becomes a further column, after those of `X`, and its event is kept."""

    def __init__(self, text: Any, schema: Schema) -> None:
        super().__init__("goal", text, schema)
        self.events: list[Node] = []

    def expression(self, node: Node) -> Node:
        if not isinstance(node, Chance):
            return super().expression(node)
        if not self.schema.outcome.is_observed:
            raise self.error("a risk is a probability already. Write it as in 'risk <= 0.3'.")
        return self.chance_of(Binder.condition(self, node.event))

    def chance_of(self, event: Node) -> Node:
        """The column that will hold the probability of a bound event."""
        if TARGET not in event.columns or max(event.columns) >= len(self.schema.columns):
            raise self.error("a probability must be that of a condition on the target.")
        if not self.schema.classes:
            try:
                solve(event, TARGET, np.zeros((1, len(self.schema.columns))))
            except NotSolvableError as error:
                raise self.error(f"its probability cannot be found. {error.advice}") from None
        self.events.append(event)
        return Cell(len(self.schema.columns) + len(self.events) - 1)


class Goal:
    """A condition on the prediction, or on probabilities.

    Attributes:
        columns: Those of `X` that it reads.
    """

    def __init__(self, model: FittedModel, text: Any, confidence: float | None) -> None:
        schema, binder = model.schema, _GoalBinder(text, model.schema)
        demand = binder.in_full(ALWAYS, Restriction(read_part(text, "condition"))).demand
        assert isinstance(demand, Restriction)
        condition, width = binder.condition(demand.condition), len(schema.columns)
        if TARGET not in condition.columns and not binder.events:
            raise binder.error(
                f"it must be about the target, {schema.target.name!r}. A limit on other columns "
                "goes in where."
            )
        _require_shares(condition, binder, model.task is SURVIVAL)
        if confidence is not None:
            require_between("confidence", confidence, 0, 1)
            if binder.events or schema.classes:
                raise InputError(
                    "confidence is for a goal about a number. Put a probability in the goal "
                    "itself, as in 'P(...) >= 0.9'."
                )
            condition = Compare(binder.chance_of(condition), ">=", Number(float(confidence)))
        self._is_about_the_class = bool(schema.classes) and not binder.events
        if self._is_about_the_class:
            binder.chance_of(condition)
        self._condition, self._events, self._classes = condition, binder.events, schema.classes
        read = condition.columns.union(*(event.columns for event in self._events))
        self.columns = frozenset(index for index in read if 0 <= index < width)

    def _chance(self, event: Node, rows: Floats, predictive: Predictive) -> Floats:
        if self._classes:
            mask = class_mask(event, rows, len(self._classes), unknown=False)
            return predictive.probability(ClassSets(mask))
        return predictive.probability(solve(event, TARGET, rows))

    def assess(self, rows: Floats, predictive: Predictive) -> tuple[Floats, Floats]:
        """Each (rows,): the shortfall, which is 0 where the goal is met; and the figure to show."""
        chances = [self._chance(event, rows, predictive) for event in self._events]
        known = np.column_stack([rows, *chances, predictive.encoded_prediction])
        shortfall = logic.shortfall(self._condition, known)
        if self._is_about_the_class:  # a wrong class alone does not show the way to the right one
            shortfall = np.where(shortfall > 0, 2 - chances[0], 0)
        return shortfall, chances[0] if self._classes else known[:, TARGET]


def _require_shares(condition: Node, binder: _GoalBinder, is_risk: bool) -> None:
    """`P(bad) <= 20` would be met by every row."""
    for node, _ in condition.walk():
        if not isinstance(node, Compare):
            continue
        for side, other in (node.left, node.right), (node.right, node.left):
            if isinstance(side, Cell) and isinstance(other, Number):
                if side.index == TARGET and is_risk:
                    require_risks([other.value], binder)
                if side.index >= len(binder.schema.columns) and not 0 <= other.value <= 1:
                    raise binder.error("a probability lies between 0 and 1. Write 30% as 0.3.")
