"""Spelling out what only the table can settle: `P(bad)`, labels without quotes, `y`, `5%`.

A name is a column if the table has one of that name. What is unknown is left to the binder.
"""

from __future__ import annotations

import dataclasses

from handrail.rules.language import syntax
from handrail.rules.language.binder import Binder
from handrail.rules.language.clauses import denied
from handrail.rules.language.syntax import (
    TARGET,
    AllOf,
    Among,
    AnyOf,
    Chance,
    Compare,
    Contrast,
    Name,
    Node,
    Not,
    Number,
    Statement,
    Text,
    Trend,
)
from handrail.tables.columns import Column
from handrail.tables.labels import Label, truth_of

_MAX_CODES = 10  # two numbers in round brackets are a list only in a column of so few values
_ABOUT_A_CLASS = (Trend, syntax.Curvature, syntax.Peak, syntax.Parity, Contrast)
_SIGN_WORDS = {"positive": ">", "negative": "<"}
_BLANK_WORDS = ("blank", "empty", "null", "na", "nan")


def spelt_out(statement: Statement, binder: Binder) -> Statement:
    """The statement with each column and label in full."""

    def named(node: Node) -> Node:
        if isinstance(node, Among) and node.subject == syntax.Outcome():
            for column in filter(None, (_column(each, binder) for each in node.values)):
                raise binder.error(f"{column.name!r} is a column, where an answer is needed.")
        is_outcome = isinstance(node, syntax.Outcome)
        return Name(binder.schema.target.name) if is_outcome else node.with_children(named)

    statement = statement.with_children(named)
    condition = _spelt(
        _test(statement.condition, binder, range(len(binder.schema.columns))), binder
    )
    demand = _spelt(_demand(statement.demand, binder), binder)
    return dataclasses.replace(statement, condition=condition, demand=demand)


def affirmative(column: Column) -> Label | None:
    """Of two labels, the one that says yes."""
    truths = {truth_of(label): label for label in column.categories}
    return truths[True] if len(column.categories) == 2 and set(truths) == {True, False} else None


def _column(node: Node | None, binder: Binder) -> Column | None:
    index = binder.find(node.value) if isinstance(node, Name) else None
    return None if index is None else binder.column(index)


def _literal(label: Label) -> Node:
    if isinstance(label, bool):
        return Name(str(label).lower())
    return Text(label) if isinstance(label, str) else Number(float(label))


def _own_label(node: Node | None, column: Column) -> Node | None:
    """The column's label that a word stands for. Yes and true are one answer."""
    if not isinstance(node, Name | Text):
        return None
    if (code := column.codes([node.value])[0]) >= 0:
        return _literal(column.categories[int(code)])
    if (truth := truth_of(node.value)) is not None and affirmative(column) is not None:
        return next(_literal(each) for each in column.categories if truth_of(each) is truth)
    return _literal(truth) if truth is not None and column.kind == "boolean" else None


def _owner(labels: list[Node], binder: Binder, among: range | list[int]) -> Name | None:
    """The only one of some columns that has these labels, of which none is a column's name."""
    words = [each.value for each in labels if isinstance(each, Name | Text)]
    if len(words) < len(labels) or any(_column(each, binder) for each in labels):
        return None
    owners = [c for c in map(binder.column, among) if (c.codes(words) >= 0).all()]
    return Name(owners[0].name) if len(owners) == 1 else None


def _test(node: Node, binder: Binder, labelled: range | list[int]) -> Node:
    """A yes/no column is a test by itself. So is a label, if it is all of the test."""
    if isinstance(node, Not | AllOf | AnyOf):
        return node.with_children(
            lambda part: _test(part, binder, labelled if isinstance(node, Not) else [])
        )
    if (column := _column(node, binder)) and isinstance(label := affirmative(column), str):
        return Among(node, (Text(label),))
    return Among(owner, (node,)) if (owner := _owner([node], binder, labelled)) else node


def _as_chance(subject: Node, binder: Binder, of_target: bool) -> Node:
    """A class's label stands for its probability, and so may a yes/no target."""
    target = binder.schema.target
    if not isinstance(subject, Name) or not target.categories:
        return subject
    if binder.find(subject.value) == TARGET:
        is_plain = set(target.categories) == {0, 1} or not target.order
        is_chance = of_target and is_plain and affirmative(target) is not None
    else:
        is_chance = _owner([subject], binder, [TARGET]) is not None
    return Chance(subject) if is_chance else subject


def _is_risk(node: Node, binder: Binder) -> bool:
    is_target = isinstance(node, Name) and binder.find(node.value) == TARGET
    return is_target and not binder.schema.outcome.is_observed


def _share(node: Node) -> Node:
    return Number(node.share) if isinstance(node, syntax.Percent) else node


def _demand(node: Node, binder: Binder) -> Node:
    """With its probabilities written out. Only beside one of those is 80% surely 0.8."""
    match node:
        case syntax.Restriction(test):
            return syntax.Restriction(_demand(_test(test, binder, [TARGET]), binder))
        case AllOf():
            return node.with_children(lambda part: _demand(part, binder))
        case Compare(left, operator, right):
            if operator[0] in "<>" and not (isinstance(left, Name) and isinstance(right, Name)):
                has_percent = syntax.Percent in (type(left), type(right))
                left, right = (_as_chance(side, binder, has_percent) for side in (left, right))
            if (
                Chance in (type(left), type(right))
                or _is_risk(left, binder)
                or _is_risk(right, binder)
            ):
                return Compare(_share(left), operator, _share(right))
        case Trend(subject, sign, Name() as name, None) if (column := _column(name, binder)) and (
            not column.ranking and affirmative(column) is not None
        ):
            return _demand(Contrast(subject, sign, None, name, None), binder)
        case syntax.Demand() if hasattr(node, "subject"):
            subject = _as_chance(node.subject, binder, isinstance(node, _ABOUT_A_CLASS))
            node = dataclasses.replace(node, subject=subject)  # type: ignore[call-arg]
            if isinstance(subject, Chance) and isinstance(node, syntax.About | syntax.Parity):
                return node.with_children(_share)
            return _contrast(node, binder) if isinstance(node, Contrast) else node
    return node


def _contrast(node: Contrast, binder: Binder) -> Node:
    """With its column and both labels; or, for a column of two numbers, as the trend that it is."""
    name, first, second = node.column, node.first, node.second
    if name is None and isinstance(first, Name) and _column(first, binder) and second is None:
        name, first = first, Text("yes")
    labels = [first] if second is None else [first, second]
    name = name or _owner(labels, binder, range(len(binder.schema.columns)))
    if name is None:
        raise binder.error("say which column has those labels, as in 'higher for column == label'.")
    column = binder.column(binder.position(name))
    first, *rest = (_own_label(each, column) or each for each in labels)
    if column.categories:
        others = [each for each in map(_literal, column.categories) if each != first]
        if not rest and len(others) > 1 and len(column.categories) > 2:
            raise binder.error(f"say which other label of {column.name!r} follows 'than for'.")
        return Contrast(node.subject, node.sign, name, first, (rest or others)[0])
    values, ends = [binder.expression(each) for each in (first, *rest)], [column.low, column.high]
    is_pair = column.kind == "boolean" or (column.whole and column.high - column.low == 1)
    if not is_pair or len(set(values)) < len(values) or set(values) - set(map(Number, ends)):
        raise binder.error(f"{column.name!r} is a number, so say 'increases with' or the opposite.")
    return Trend(node.subject, node.sign * (1 if values[0] == Number(column.high) else -1), name)


def _spelt(node: Node, binder: Binder) -> Node:
    def value(node: Node, column: Column) -> Node:
        return _own_label(node, column) or _spelt(node, binder)

    match node:
        case Name(name):
            if column := _column(node, binder):
                return Name(column.name)
            return Number(0.0) if name.lower() == "zero" else node
        case Chance(Name() | Text() | Number() as event) if binder.schema.classes:
            return Chance(_event(event, binder))
        case Not(Among(_, (_,)) as part):
            return denied(_spelt(part, binder))
        case Among(subject, values, is_round) if column := _column(subject, binder):
            if is_round and _may_be_an_interval(values, column):
                raise binder.error(
                    "round brackets could hold two values or the ends of a range. Write "
                    "in [a, b] for values, or 'is between a and b'."
                )
            return _among(Name(column.name), tuple(value(each, column) for each in values), binder)
        case Compare(left, operator, Name() | Text() as right) if (
            column := _column(left, binder)
        ) and not _column(right, binder):
            return Compare(Name(column.name), operator, value(right, column))
        case syntax.Order(name, labels) if column := _column(name, binder):
            return syntax.Order(Name(column.name), tuple(value(each, column) for each in labels))
        case syntax.Imputation(name, label) if column := _column(name, binder):
            return syntax.Imputation(Name(column.name), value(label, column))
    return node.with_children(lambda child: _spelt(child, binder))


def _among(name: Name, values: tuple[Node, ...], binder: Binder) -> Node:
    """`x is positive` and `x is blank` are tests, unless the table has such a label or column."""
    match values:
        case (Name(word),) if binder.find(word) is None and word.lower() in _SIGN_WORDS:
            column = binder.column(binder.position(name))
            if column.whole and (column.low, column.high) == (0, 1):
                raise binder.error(f"{word!r} could be a sign or a test's result. Write 1 or 0.")
            return Compare(name, _SIGN_WORDS[word.lower()], Number(0.0))
        case (Name(word),) if binder.find(word) is None and word.lower() in _BLANK_WORDS:
            return syntax.Missing(name, True)
        case (only,):
            return Compare(name, "==", only)
    return Among(name, values)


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


def _may_be_an_interval(values: tuple[Node, ...], column: Column) -> bool:
    has_few_values = column.whole and column.high - column.low < _MAX_CODES
    return len(values) == 2 and column.kind in ("number", "date") and not has_few_values
