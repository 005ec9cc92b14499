"""What range and class rules share: a condition that the target itself must meet."""

from __future__ import annotations

from abc import abstractmethod
from typing import Generic, TypeVar

from handrail.predictive.class_sets import ClassSets
from handrail.predictive.intervals import Intervals
from handrail.rules.kinds.base import BoundRule
from handrail.rules.language.binder import Binder
from handrail.rules.language.logic import holds, leaning, negated
from handrail.rules.language.syntax import TARGET, AnyOf, Compare, Node, Restriction, Statement
from handrail.utils.arrays import Bools, Floats

Allowed = TypeVar("Allowed", Intervals, ClassSets)


class GuardRule(BoundRule, Generic[Allowed]):
    """A rule that the guard can enforce, row by row."""

    @abstractmethod
    def permitted(self, rows: Floats, unknown: bool) -> Allowed:
        """The outputs that keep the rule for some values of the unknown cells; or else for all."""

    @property
    @abstractmethod
    def has_fixed_bounds(self) -> bool:
        """Whether its bounds are plain numbers, rather than taken from the row."""

    @abstractmethod
    def sides(self) -> list[GuardRule[Allowed]]:
        """Copies that are each one fixed floor or ceiling, and together the rule; or none."""

    def allowed(self, rows: Floats) -> Allowed:
        """The permitted outputs. Those of a hard rule are safe whatever an unknown cell holds."""
        return self.permitted(rows, unknown=self.guarantee is None)

    def unchecked(self, rows: Floats) -> Bools:
        """The rows whose permitted outputs depend on a cell that is blank or unknown."""
        return self.permitted(rows, True).differs_from(self.permitted(rows, False))


class RestrictionRule(GuardRule[Allowed]):
    """The thesis's deterministic output constraint (Definition 2.1.1)."""

    def __init__(self, statement: Statement, binder: Binder) -> None:
        super().__init__(statement, binder)
        assert isinstance(statement.demand, Restriction)
        self.demand = leaning(binder.condition(statement.demand.condition), if_near=False)
        if TARGET not in self.demand.columns:
            name = self.schema.target.name
            raise binder.error(f"it allows or forbids no value of the target, {name!r}.")
        self.columns |= self.demand.columns - {TARGET}
        self.guarantee = None if statement.prefer else "guard"

    @property
    def implication(self) -> Node:
        """The whole rule as one condition."""
        return AnyOf((negated(self.condition), self.demand))

    @property
    def has_fixed_bounds(self) -> bool:
        tests = (node for node, _ in self.demand.walk() if isinstance(node, Compare))
        return all(test.columns == {TARGET} for test in tests if TARGET in test.columns)

    def conflicts(self, rows: Floats, y: Floats) -> Bools:
        is_broken = ~holds(self.implication, rows, {TARGET: y}, unknown=True)
        return is_broken & self.schema.outcome.is_observed  # no one row can contradict a risk
