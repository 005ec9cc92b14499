"""`price is additive in age`: on the scale of the link, its effect is the same in every row."""

from __future__ import annotations

from handrail.families.tasks import Task
from handrail.rules.kinds.declarations import Declaration
from handrail.rules.kinds.subjects import feature_position, require_target
from handrail.rules.language.binder import Binder
from handrail.rules.language.syntax import Additive, Statement


class AdditiveRule(Declaration):
    """The hidden layers do not see its columns, which reach the outputs by the linear path."""

    kind = "additive"

    def __init__(self, statement: Statement, binder: Binder) -> None:
        super().__init__(statement, binder)
        demand = statement.demand
        assert isinstance(demand, Additive)
        require_target(demand.subject, binder)
        self.additive = frozenset(range(len(self.schema.columns)))
        if demand.column is not None:
            self.columns = self.additive = frozenset([feature_position(demand.column, binder)])

    @classmethod
    def accepts(cls, statement: Statement, task: Task) -> bool:
        return isinstance(statement.demand, Additive)
