"""Which way an expression moves with each of its columns, and where that is so."""

from __future__ import annotations

from handrail.rules.language.syntax import Call, Cell, Compare, Node, Number

_ZERO = Number(0.0)


def direction(expression: Node, column: int, domain: list[Node]) -> int | None:
    """1 if it never falls as the column rises, -1 if it never rises, 0 if neither moves it.

    None if that cannot be told. `domain` gains the tests that the answer assumes: a factor or a
    base is taken not to be negative, and a divisor to be positive.
    """
    if column not in expression.columns:
        return 0
    if isinstance(expression, Cell):
        return 1
    assert isinstance(expression, Call)
    moving = [column in argument.columns for argument in expression.arguments]
    if (signs := _signs(expression, moving, domain)) is None:
        return None
    each = [direction(argument, column, domain) for argument in expression.arguments]
    found = {
        None if inner is None else sign * inner for sign, inner in zip(signs, each, strict=True)
    }
    found.discard(0)
    return None if len(found) > 1 else next(iter(found), 0)


def _signs(call: Call, moving: list[bool], domain: list[Node]) -> tuple[int, ...] | None:
    """How the result moves with each argument."""

    def sign(part: Node, operator: str = ">=") -> int:
        if isinstance(part, Number):
            return (part.value > 0) - (part.value < 0)
        domain.append(Compare(part, operator, _ZERO))
        return 1

    match call.function, call.arguments:
        case ("+" | "min" | "max", _):
            return 1, 1
        case ("-", _):
            return 1, -1
        case ("*", (left, right)):
            return sign(right) if moving[0] else 0, sign(left) if moving[1] else 0
        case ("/", (left, right)):
            return sign(right, ">"), -sign(left) if moving[1] else 0
        case ("**", (base, Number(power))):
            return sign(base, ">" if power < 0 else ">=") * sign(Number(power)), 0
        case ("**", (Number(base), _)) if base > 0:
            return 0, sign(Number(base - 1))
        case ("exp", _):
            return (1,)
        case ("log" | "sqrt" | "abs", (argument,)):
            return (sign(argument, ">" if call.function == "log" else ">="),)
    return None
