"""Tying a rule's names and labels to a table, and checking that they make sense there."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from handrail.errors import InputError, RuleError, listing, suggestion
from handrail.rules.language import logic
from handrail.rules.language.printer import name_text
from handrail.rules.language.syntax import (
    TARGET,
    AllOf,
    Among,
    AnyOf,
    Call,
    Cell,
    Chance,
    Compare,
    Missing,
    Name,
    Node,
    Not,
    Number,
    Percent,
    Text,
)
from handrail.tables.columns import UNSEEN, Column
from handrail.tables.schema import Schema, find_name
from handrail.tables.times import period_end

_TRUTH = {"true": 1.0, "false": 0.0}


class Binder:
    """Binds the parts of one rule. Bound trees hold only cells, numbers and no `not`."""

    def __init__(self, text: str, schema: Schema) -> None:
        self.text = text
        self.schema = schema
        self.named_labels: set[tuple[int, int]] = set()  # each a position and a category's code
        self._positions = {name: index for index, name in enumerate(schema.names)}

    def error(self, problem: str, suggestion: str | None = None) -> RuleError:
        """An error that quotes the rule."""
        return RuleError(f"In the rule {self.text!r}: {problem}", suggestion=suggestion)

    def column(self, index: int) -> Column:
        """The column at a bound position."""
        return self.schema.column(index)

    def find(self, name: str) -> int | None:
        """`position`, or None for a name that the table lacks."""
        target = self.schema.target.name
        if name == target and name in self._positions:
            raise self.error(f"{name!r} is both a column of X and the target. Rename one of them.")
        # Of a time until an event, `y` could mean either the time or the risk.
        alias = {"y": TARGET} if self.schema.outcome.is_observed else {}
        positions = {**alias, **self._positions, target: TARGET}
        found = find_name(name, positions)
        return None if found is None else positions[found]

    def position(self, name: Name) -> int:
        """Where the named column is, or TARGET."""
        index = self.find(name.value)
        if index is not None:
            return index
        hint = suggestion(name.value, [self.schema.target.name, *self._positions])
        for column in (self.schema.target, *self.schema.columns):
            if name.value in column.categories:
                hint = f'It is a label: write {name_text(column.name)} == "{name.value}".'
        if (
            name.value in ("y", *self.schema.outcome.columns)
            and not self.schema.outcome.is_observed
        ):
            hint = "Rules call the target risk: the more risk, the shorter the time."
        if self.schema.target.name == "y":
            hint += " The target has no other name here, so rules call it y."
        raise self.error(f"there is no column {name.value!r}. {hint}")

    def without_target(self, node: Node, place: str) -> Node:
        """Refuse a part that must be known before the prediction is."""
        if TARGET in node.columns:
            raise self.error(f"the target {self.schema.target.name!r} cannot appear {place}.")
        return node

    def tolerance(self, node: Node, below: float) -> float:
        """Bind the number after 'within'."""
        number = self.expression(node)
        if not (isinstance(number, Number) and 0 < number.value < below):
            wanted = "above 0" if math.isinf(below) else f"between 0 and {below:g}"
            raise self.error(f"'within' needs a plain number {wanted}.")
        return number.value

    def expression(self, node: Node) -> Node:
        """Bind something that must be a number."""
        match node:
            case Number():
                return node
            case Name(name) if name.lower() in _TRUTH and self.find(name) is None:
                return Number(_TRUTH[name.lower()])
            case Name(name):
                cell = Cell(self.position(node))
                if self.column(cell.index).kind == "category":
                    raise self.error(
                        f"{name!r} holds categories, so it can only be tested with ==, != or in."
                    )
                return cell
            case Call(function, arguments):
                return self._call(function, [self.expression(argument) for argument in arguments])
            case Text(text):
                raise self.error(
                    f'"{text}" is text, where a number is needed. Column names go in `backticks`.'
                )
            case Percent(value):
                raise self.error(
                    f"{value:g}% could mean {value:g} or {node.share:g} here. Write the number as "
                    "the table has it."
                )
            case Chance():
                raise self.error(
                    "P(...) can only be bounded on its own, as in P(...) >= 0.1. Write each bound "
                    "as a rule."
                )
        raise self.error("a condition stands where a number is needed.")

    def _call(self, function: str, arguments: list[Node]) -> Node:
        if function not in logic.OPERATORS and function not in logic.FUNCTIONS:
            raise self.error(
                f"there is no function {function!r}. {suggestion(function, logic.FUNCTIONS)} "
                "A column name with brackets goes in `backticks`."
            )
        takes_several = function in ("min", "max", *logic.OPERATORS)
        if takes_several != (len(arguments) > 1) or len(arguments) > 50:
            raise self.error(
                f"{function} takes {'2 to 50 values' if takes_several else 'one value'}."
            )
        call = Call(function, tuple(arguments[:2]))
        call = functools.reduce(
            lambda so_far, more: Call(function, (so_far, more)), arguments[2:], call
        )
        if not all(isinstance(argument, Number) for argument in arguments):
            return call
        constant = float(logic.value(call, np.empty((1, 0)))[0])
        if not math.isfinite(constant):
            raise self.error(f"{function!r} gives no finite number for the values written.")
        return Number(constant)

    def condition(self, node: Node) -> Node:
        """Bind something that must be true or false."""
        match node:
            case AllOf(parts) | AnyOf(parts):
                return type(node)(tuple(map(self.condition, parts)))
            case Not(part):
                return logic.negated(self.condition(part))
            case Compare(left, operator, right):
                return self._comparison(left, operator, right)
            case Among(subject, values):
                return AnyOf(tuple(self._comparison(subject, "==", value) for value in values))
            case Missing(Name() as name, is_missing) if self.position(name) != TARGET:
                if self.column(self.position(name)).missing_as is not None:
                    raise self.error(f"{name.value!r} is never missing: a rule fills it in.")
                return Missing(Cell(self.position(name)), is_missing)
            case Missing():
                raise self.error("only a column of X can be missing.")
            case Name():
                column = self.column(self.position(node))
                binary = (
                    column.kind == "number" and {column.low, column.high} <= {0, 1} and column.whole
                )
                if binary or column.kind == "boolean" or set(column.categories) == {0, 1}:
                    return self._comparison(node, "==", Number(1.0))
        raise self.error("a condition needs a comparison, such as `x > 0`.")

    def _comparison(self, left: Node, operator: str, right: Node) -> Node:
        sides = (left, operator, right), (right, logic.MIRRORED[operator], left)
        for side, sign, other in sides:
            index = self.find(side.value) if isinstance(side, Name) else None
            if index is None:
                continue
            if self.column(index).kind == "category":
                return self._category_test(index, sign, other)
            if isinstance(other, Text):
                return self._text_test(index, sign, other.value)
        return Compare(self.expression(left), operator, self.expression(right))

    def _text_test(self, index: int, operator: str, text: str) -> Node:
        column, cell = self.column(index), Cell(index)
        if column.kind == "date" and not column.zone:  # an offset in the rule counts from UTC
            column = dataclasses.replace(column, zone="UTC")
        try:
            start = float(column.values(pd.Series([text], dtype=object))[0])
        except InputError:
            start = math.nan
        if math.isnan(start):
            wanted = 'a date such as "2024-01-31"' if column.kind == "date" else "a number"
            raise self.error(f'{column.name!r} must be compared with {wanted}, not "{text}".')
        if column.kind != "date" or (end := period_end(text)) is None:
            return Compare(cell, operator, Number(start))
        # A date is the whole of its day.
        has_begun, has_not_ended = (
            Compare(cell, ">=", Number(start)),
            Compare(cell, "<", Number(end)),
        )
        tests = {">=": has_begun, "<=": has_not_ended, "==": AllOf((has_begun, has_not_ended))}
        return tests.get(operator) or logic.negated(tests[logic.OPPOSITE[operator]])

    def _category_test(self, index: int, operator: str, other: Node) -> Node:
        column = self.column(index)
        literal = other if isinstance(other, Text) else self.expression(other)
        if not isinstance(literal, Text | Number):
            raise self.error(f"{column.name!r} can only be compared with one of its own values.")
        if isinstance(literal, Number) and _are_padded_codes(column):
            return self._among(
                index, [int(label) for label in column.categories], operator, literal
            )
        if operator in ("==", "!=") or (column.order and isinstance(literal, Text)):
            code = float(column.codes([literal.value])[0])
            if not code >= 0:
                noun = "class" if index == TARGET else "category"
                shown = repr(literal.value).removesuffix(".0")
                hint = suggestion(shown.strip("'"), column.categories)
                raise self.error(
                    f"{column.name!r} has no {noun} {shown} in the training rows. {hint}"
                )
            self.named_labels.add((index, int(code)))
            if operator in ("==", "!="):
                return Compare(Cell(index, (UNSEEN,)), operator, Number(code))
            ranks = column.to_ranks(np.arange(len(column.categories), dtype=float)).tolist()
            if math.isnan(ranks[int(code)]):
                raise self.error(f"the order of {column.name!r} leaves out {literal.value!r}.")
            self.named_labels.update((index, each) for each in column.order)
            return self._among(index, ranks, operator, Number(ranks[int(code)]))
        if isinstance(literal, Text) or any(isinstance(label, str) for label in column.categories):
            raise self.error(
                f"the values of {column.name!r} ({listing(column.categories)}) have no order. "
                "Use ==, != or in [...], or give them one with 'is ordered'."
            )
        if index != TARGET:
            raise self.error(
                f"{column.name!r} is held as categories. Use in [...], or make it numeric."
            )
        return self._among(index, column.categories, operator, literal)

    def _among(self, index: int, values: Sequence[Any], operator: str, literal: Number) -> Node:
        """The categories whose `values` meet a comparison."""
        meets = logic.COMPARISONS[operator](np.array(values), literal.value)
        # A label that an order leaves out might lie on either side.
        cell = Cell(index, (UNSEEN, *map(float, np.flatnonzero(np.isnan(np.array(values, float))))))
        return AnyOf(tuple(Compare(cell, "==", Number(float(c))) for c in np.flatnonzero(meets)))


def _are_padded_codes(column: Column) -> bool:
    """Whether the labels are like "0870", which a rule may then write as 870."""
    texts = [label for label in column.categories if isinstance(label, str)]
    are_digits = len(texts) == len(column.categories) and all(map(str.isdecimal, texts))
    return are_digits and any(text[0] == "0" and len(text) > 1 for text in texts)
