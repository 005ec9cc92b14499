"""Rules that say how a column is read: its labels' order, and what a blank counts as."""

from __future__ import annotations

import dataclasses
import difflib

from handrail.errors import listing, suggestion
from handrail.families.tasks import Task
from handrail.rules.kinds.base import BoundRule, Predict, Term, TermContext
from handrail.rules.kinds.subjects import feature_position, single_value
from handrail.rules.language.binder import Binder
from handrail.rules.language.syntax import (
    ALWAYS,
    TARGET,
    Imputation,
    Name,
    Number,
    Order,
    Statement,
    Text,
)
from handrail.tables.columns import Column
from handrail.tables.labels import Label
from handrail.utils.arrays import Floats


class Declaration(BoundRule):
    """It settles how the model is built, so it has no penalty and no region."""

    def __init__(self, statement: Statement, binder: Binder) -> None:
        super().__init__(statement, binder)
        if statement.prefer or self.condition != ALWAYS:
            raise binder.error("it is built into the model, so it takes no 'if' or 'prefer'.")
        self.guarantee = "structure"

    def term(self, rows: Floats, context: TermContext) -> Term:
        raise NotImplementedError

    def _excess(self, rows: Floats, predict: Predict, each_draw: bool) -> Floats:
        raise NotImplementedError


class ColumnRule(Declaration):
    """`column` is the one at `position`, as the rule would have it."""

    position: int
    column: Column


class OrderRule(ColumnRule):
    """`grade is ordered "C" < "B" < "A"`. A label of an input that it leaves out stays free."""

    kind = "order"

    def __init__(self, statement: Statement, binder: Binder) -> None:
        super().__init__(statement, binder)
        demand = statement.demand
        assert isinstance(demand, Order)
        if not isinstance(demand.column, Name) or len(demand.labels) < 2:
            raise binder.error("an order is of one column, and has two or more of its labels.")
        self.position = binder.position(demand.column)
        if (column := binder.column(self.position)).kind != "category":
            raise binder.error(
                f"{column.name!r} is a {column.kind} here, so it has an order already. Ordered "
                "classes are for a classifier, or for a column of labels."
            )
        labels: list[Label] = []
        for node in demand.labels:
            literal = node if isinstance(node, Text) else binder.expression(node)
            if not isinstance(literal, Text | Number):
                raise binder.error(f"write each value of {column.name!r} in quotes.")
            labels.append(literal.value)
        if len(set(labels)) < len(labels):
            raise binder.error("it names a value twice.")
        self.column = column.ordered_as(labels)
        left_out = [str(label) for label in self.column.unordered]
        if left_out and self.position == TARGET:
            raise binder.error(f"the order of {column.name!r} leaves out {listing(left_out)}.")
        for label, code in zip(labels, column.codes(labels), strict=True):
            is_misspelt = code < 0 and difflib.get_close_matches(str(label), left_out)
            if is_misspelt or not self.column.order:
                raise binder.error(f"there is no label {label!r}. {suggestion(label, left_out)}")

    @classmethod
    def accepts(cls, statement: Statement, task: Task) -> bool:
        return isinstance(statement.demand, Order)


class ImputationRule(ColumnRule):
    """`missing assets counts as 0`: the value is filled in as the table is read."""

    kind = "missing"

    def __init__(self, statement: Statement, binder: Binder) -> None:
        super().__init__(statement, binder)
        demand = statement.demand
        assert isinstance(demand, Imputation)
        self.position = feature_position(demand.column, binder)
        self.columns = frozenset([self.position])
        if (value := single_value(demand.column, demand.value, binder)) is None:
            raise binder.error("a blank can count as one plain value of its column.")
        self.column = dataclasses.replace(binder.column(self.position), missing_as=value)

    @classmethod
    def accepts(cls, statement: Statement, task: Task) -> bool:
        return isinstance(statement.demand, Imputation)
