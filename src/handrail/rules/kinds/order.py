"""`grade is ordered "C" < "B" < "A"`."""

from __future__ import annotations

import numpy as np

from handrail.families.tasks import Task
from handrail.rules.kinds.base import BoundRule, Predict, Term, TermContext
from handrail.rules.language.binder import Binder
from handrail.rules.language.syntax import ALWAYS, Name, Number, Order, Statement, Text
from handrail.tables.labels import Label
from handrail.utils.arrays import Floats


class OrderRule(BoundRule):
    """It describes a column and demands nothing, so nothing can break it."""

    kind = "order"

    def __init__(self, statement: Statement, binder: Binder) -> None:
        super().__init__(statement, binder)
        demand = statement.demand
        assert isinstance(demand, Order)
        if statement.prefer or self.condition != ALWAYS or not isinstance(demand.column, Name):
            raise binder.error("an order is of one column, and takes no 'if' or 'prefer'.")
        self.position = binder.position(demand.column)
        if (column := binder.column(self.position)).kind != "category":
            raise binder.error(
                f"{column.name!r} is a {column.kind} here, so it has an order already. Ordered "
                "classes are for a classifier, or for a column of labels."
            )
        self.labels: list[Label] = []
        for node in demand.labels:
            label = node if isinstance(node, Text) else binder.expression(node)
            if not isinstance(label, Text | Number):
                raise binder.error(f"write each value of {column.name!r} in quotes.")
            self.labels.append(label.value)
        if len(set(self.labels)) < len(self.labels):
            raise binder.error("it names a value twice.")
        self.guarantee = "structure"

    @classmethod
    def accepts(cls, statement: Statement, task: Task) -> bool:
        return isinstance(statement.demand, Order)

    def term(self, rows: Floats, context: TermContext) -> Term:
        raise NotImplementedError

    def _excess(self, rows: Floats, predict: Predict, each_draw: bool) -> Floats:
        return np.zeros((1, len(rows)))
