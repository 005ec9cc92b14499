"""Spelling out what only the table can settle: `P(bad)`, labels without quotes, `y`."""

from __future__ import annotations

import dataclasses

from handrail.rules.language import syntax
from handrail.rules.language.binder import Binder
from handrail.rules.language.syntax import TARGET, Among, Chance, Compare, Name, Node, Number, Text
from handrail.tables.columns import Column
from handrail.tables.labels import Label, spelling

_YES_AND_NO = ({"yes", "no"}, {"y", "n"}, {"true", "false"})
_MAX_CODES = 10  # two numbers in round brackets are a list only in a column of so few values
_ABOUT_A_CLASS = (syntax.Trend, syntax.Curvature, syntax.Peak, syntax.Parity)


def spelt_out(node: Node, binder: Binder) -> Node:
    """The same rule, with each column and label in full. What is unknown is left to the binder."""
    target = binder.schema.target
    match node:
        case syntax.Outcome():
            return Name(target.name)
        case Name(name) if (index := binder.find(name)) is not None:
            return Name(binder.column(index).name)
        case Chance(Name() | Text() | Number() as event) if target.categories:
            return Chance(_event(event, binder))
        case Among(Name(name), values, is_round) if (index := binder.find(name)) is not None:
            column = binder.column(index)
            if is_round and _may_be_an_interval(values, column):
                raise binder.error(
                    "round brackets could hold two values or the ends of a range. Write "
                    "in [a, b] for values, or 'is between a and b'."
                )
            return Among(Name(column.name), tuple(_label(v, column, binder) for v in values))
        case syntax.Order(Name(name), labels) if (index := binder.find(name)) is not None:
            column = binder.column(index)
            return syntax.Order(Name(column.name), tuple(_label(v, column, binder) for v in labels))
    if (
        isinstance(node, _ABOUT_A_CLASS)
        and set(target.categories) == {0, 1}
        and isinstance(node.subject, Name)
        and binder.find(node.subject.value) == TARGET
    ):
        node = dataclasses.replace(node, subject=Chance(node.subject))
    return node.with_children(lambda child: spelt_out(child, binder))


def affirmative(target: Column) -> Label | None:
    """Of two classes, the one that says yes."""
    spelt = {spelling(label): label for label in target.categories}
    if set(target.categories) == {0, 1}:
        return next(label for label in target.categories if label == 1)
    if set(spelt) in _YES_AND_NO:
        return next(label for word, label in spelt.items() if word[0] in "yt")
    return None


def _literal(label: Label) -> Node:
    if isinstance(label, bool):
        return Name(str(label).lower())
    return Text(label) if isinstance(label, str) else Number(float(label))


def _event(event: Name | Text | Number, binder: Binder) -> Node:
    target = binder.schema.target
    label, code = None, target.codes([event.value])[0]
    if isinstance(event, Name) and binder.find(event.value) == TARGET:
        label = affirmative(target)
    if label is None and code >= 0:
        label = target.categories[int(code)]
    if label is None:
        example = f"P({target.name} == {target.categories[-1]!r})"
        raise binder.error(f"P({event.value}) names no class. Say which is meant, as in {example}.")
    return Compare(Name(target.name), "==", _literal(label))


def _label(value: Node, column: Column, binder: Binder) -> Node:
    if isinstance(value, Name) and (code := column.codes([value.value])[0]) >= 0:
        return _literal(column.categories[int(code)])
    return spelt_out(value, binder)


def _may_be_an_interval(values: tuple[Node, ...], column: Column) -> bool:
    has_few_values = column.whole and column.high - column.low < _MAX_CODES
    return len(values) == 2 and column.kind in ("number", "date") and not has_few_values
