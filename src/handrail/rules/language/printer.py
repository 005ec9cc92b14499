"""A syntax tree as text in the standard form, which parses back to the same meaning."""

from __future__ import annotations

import re

from handrail.rules.language import syntax
from handrail.rules.language.syntax import AllOf, AnyOf, Call, Compare, Node, Not, Number, Statement
from handrail.tables.schema import Schema

# Words that the grammar might take for its own where a name stands.
_RESERVED = """additive and are at by decreases do has if ignores in increases is matter missing
must not or prefer saturates should than the then unless used when with within""".split()
# How tightly each part binds, as in the grammar.
_OR, _AND, _NOT, _TEST, _SUM, _PRODUCT, _SIGN, _POWER, _ATOM = range(9)
_OPERATORS = {"+": _SUM, "-": _SUM, "*": _PRODUCT, "/": _PRODUCT, "**": _POWER}


def name_text(name: str) -> str:
    """A column's name, in backticks if it needs them. A space matches a line break too."""
    is_plain = re.fullmatch(r"[^\W\d][\w.]*(?<!\.)", name) and name.lower() not in _RESERVED
    return name if is_plain else "`" + re.sub(r"[\r\n]+", " ", name).replace("`", "``") + "`"


def label_text(label: object) -> str:
    """A number, a truth value, or text in quotes."""
    if isinstance(label, str):
        return '"' + label.replace('"', '""') + '"'
    return str(label).lower().removesuffix(".0")


def standard_form(statement: Statement) -> str:
    """The whole rule. One that is a Python function has only its name."""
    if isinstance(statement.demand, syntax.Custom):
        return statement.text
    has_condition = statement.condition != syntax.ALWAYS
    return "".join(
        [
            "prefer " * statement.prefer,
            f"if {_text(statement.condition)} then " if has_condition else "",
            _demand(statement.demand),
            f" with weight {label_text(statement.weight)}" * (statement.weight != 1),
        ]
    )


def bound_text(condition: Node, schema: Schema) -> str:
    """A condition whose names and labels have been bound to positions and codes."""
    columns = [*schema.columns, schema.target]

    def named(node: Node) -> Node:
        match node:
            case syntax.Cell(index):
                return syntax.Name(columns[index].name)
            case Compare(syntax.Cell(index) as cell, operator, Number(value)):
                shown = columns[index].cell(value) if columns[index].kind != "number" else value
                if isinstance(shown, str):
                    return Compare(named(cell), operator, syntax.Text(shown))
                return Compare(named(cell), operator, Number(float(shown or 0)))
        return node.with_children(named)

    return _text(named(condition))


def _after(words: str, part: Node | None) -> str:
    return "" if part is None else f" {words} {_text(part, _SUM)}"


def _listed(values: tuple[Node, ...]) -> str:
    return ", ".join(_text(value, _SUM) for value in values)


def _demand(demand: Node) -> str:
    match demand:
        case syntax.Trend(subject, sign, column, slope):
            words = "increases with" if sign > 0 else "decreases with"
            return _text(subject) + _after(words, column) + _after("by at most", slope)
        case syntax.Curvature(subject, sign, column, rises):
            words = "saturates with" if rises else f"is {'convex' if sign > 0 else 'concave'} in"
            return _text(subject) + _after(words, column)
        case syntax.Peak(subject, sign, column, at):
            words = f"has one {'peak' if sign > 0 else 'dip'} in"
            return _text(subject) + _after(words, column) + _after("at", at)
        case syntax.Contrast(subject, sign, column, first, second):
            side = first if column is None else Compare(column, "==", first)
            words = f"is {'higher' if sign > 0 else 'lower'} for"
            return f"{_text(subject)} {words} {_text(side)}" + _after("than for", second)
        case syntax.Additive(subject, column):
            return f"{_text(subject)} is additive" + _after("in", column)
        case syntax.Imputation(column, value):
            return f"missing {_text(column)}" + _after("counts as", value)
        case syntax.Ignoring(syntax.Outcome(), column):
            return f"do not use {_text(column)}"
        case syntax.Ignoring(subject, column):
            return _text(subject) + _after("ignores", column)
        case syntax.About(subject, values, tolerance):
            listed = f"[{_listed(values)}]" if len(values) > 1 else _listed(values)
            return f"{_text(subject)} is about {listed}" + _after("within", tolerance)
        case syntax.Parity(subject, column, tolerance):
            return (
                _text(subject) + _after("has parity across", column) + _after("within", tolerance)
            )
        case syntax.Order(column, labels):
            return f"{_text(column)} is ordered {' < '.join(_text(each, _SUM) for each in labels)}"
        case syntax.Proportion(subject, column):
            return _text(subject) + _after("is proportional to", column)
    assert isinstance(demand, syntax.Restriction)
    return _text(demand.condition)


def _text(node: Node, place: int = _OR) -> str:
    text, binding = _with_binding(node)
    return text if binding >= place else f"({text})"


def _with_binding(node: Node) -> tuple[str, int]:
    match node:
        case Number(value):
            return label_text(value), _ATOM if value >= 0 else _SIGN
        case syntax.Percent(value):
            return f"{label_text(value)}%", _ATOM
        case syntax.Text(value):
            return label_text(value), _ATOM
        case syntax.Name(value):
            return name_text(value), _ATOM
        case syntax.Outcome():
            return "the prediction", _ATOM
        case syntax.Chance(event):
            return f"P({_text(event)})", _ATOM
        case Call("*", (Number(-1.0), operand)):
            return f"-{_text(operand, _SIGN)}", _SIGN
        case Call("**", (left, right)):
            return f"{_text(left, _ATOM)} ** {_text(right, _SIGN)}", _POWER
        case Call(operator, (left, right)) if operator in _OPERATORS:
            binding = _OPERATORS[operator]
            return f"{_text(left, binding)} {operator} {_text(right, binding + 1)}", binding
        case Call(function, arguments):
            return f"{function}({_listed(arguments)})", _ATOM
        case Compare(left, operator, right):
            return _text(left, _SUM) + _after(operator, right), _TEST
        case AllOf((Compare(_, _, middle) as first, Compare(left, operator, right))) if (
            middle == left
        ):
            return _text(first) + _after(operator, right), _TEST
        case syntax.Among(subject, values):
            return f"{_text(subject, _SUM)} in [{_listed(values)}]", _TEST
        case Not(syntax.Among(subject, values)):
            return f"{_text(subject, _SUM)} not in [{_listed(values)}]", _TEST
        case syntax.Missing(column, is_missing):
            return f"{_text(column, _SUM)} is {'not ' * (not is_missing)}missing", _TEST
        case Not(part):
            return f"not {_text(part, _NOT)}", _NOT
        case AllOf(parts):
            return " and ".join(_text(part, _NOT) for part in parts), _AND
    assert isinstance(node, AnyOf)
    return " or ".join(_text(part, _NOT) for part in node.parts), _OR
