"""What range and class rules share: a condition that the target itself must meet."""

from __future__ import annotations

from abc import abstractmethod
from typing import Generic, TypeVar

from handrail.arrays import Bools, Floats
from handrail.rules.base import BoundRule
from handrail.rules.binding import Binder
from handrail.rules.logic import holds, negated
from handrail.rules.syntax import TARGET, AnyOf, Restriction, Statement

Allowed = TypeVar("Allowed")


class RestrictionRule(BoundRule, Generic[Allowed]):
    """The thesis's deterministic output constraint (Definition 2.1.1)."""

    def __init__(self, statement: Statement, binder: Binder) -> None:
        super().__init__(statement, binder)
        assert isinstance(statement.demand, Restriction)
        self.demand = binder.condition(statement.demand.condition)
        if TARGET not in self.demand.columns:
            name = self.schema.target.name
            raise binder.error(f"it allows or forbids no value of the target, {name!r}.")
        self.columns |= self.demand.columns - {TARGET}
        self.implication = AnyOf((negated(self.condition), self.demand))
        self.guarantee = None if statement.prefer else "guard"

    @abstractmethod
    def allowed(self, rows: Floats, *, unknown: bool = True) -> Allowed:
        """The permitted outputs of each row, taking a test on a missing cell as `unknown`."""

    @abstractmethod
    def unchecked(self, rows: Floats) -> Bools:
        """The rows whose permitted outputs depend on a cell that is missing."""

    def conflicts(self, rows: Floats, y: Floats) -> Bools:
        return ~holds(self.implication, rows, {TARGET: y}, unknown=True)
