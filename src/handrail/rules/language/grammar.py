"""Rule text to a syntax tree. The text is parsed, never executed."""

from __future__ import annotations

import functools
import math
import unicodedata
from typing import Any

from lark import Lark, Token, Transformer, v_args
from lark.exceptions import UnexpectedInput

from handrail.errors import RuleError
from handrail.rules.language import syntax
from handrail.rules.language.syntax import (
    AllOf,
    AnyOf,
    Call,
    Compare,
    Name,
    Node,
    Not,
    Number,
    Statement,
)

MAX_CHARACTERS = 10_000
MAX_DEPTH = 100

_GRAMMAR = r"""
statement: [PREFER] [_IF either _THEN] demand [_WITH _WEIGHT NUMBER]

demand: either                                                   -> restriction
      | subject (INCREASES | DECREASES) _WITH sum [_BY_AT_MOST sum] -> trend
      | subject _IS (CONVEX | CONCAVE) _IN name                  -> curvature
      | subject _SATURATES _WITH name                            -> saturation
      | subject _HAS _ONE (PEAK | DIP) _IN name [_AT sum]        -> peak
      | subject _IGNORES name                                    -> ignoring
      | _DO_NOT_USE name                                         -> unused
      | subject _IS _ABOUT (values | one_value) [_WITHIN sum]    -> about
      | subject _HAS _PARITY _ACROSS name [_WITHIN sum]          -> parity
      | subject _IS _ORDERED sum (COMPARATOR sum)+               -> order
      | subject _IS _PROPORTIONAL _TO name                       -> proportion
?subject: name | chance
chance: _CHANCE either ")"

?either: both (_OR both)*
?both: negation (_AND negation)*
?negation: comparison
         | _NOT negation                                         -> negate
?comparison: sum (COMPARATOR sum)*
           | sum _IN listed                                      -> among
           | sum _NOT _IN listed                                 -> not_among
           | sum IS_MISSING                                      -> missing
listed: values
      | "(" sum ("," sum)* ")"                                   -> round_list
values: "[" sum ("," sum)* "]"
one_value: sum

?sum: product | sum (PLUS | MINUS) product                       -> arithmetic
?product: signed | product (TIMES | DIVIDE) signed               -> arithmetic
?signed: power | (PLUS | MINUS) signed                           -> sign
?power: atom | atom POWER signed                                 -> arithmetic
?atom: NUMBER                                                    -> number
     | STRING                                                    -> text
     | name
     | chance
     | NAME "(" sum ("," sum)* ")"                               -> call
     | "(" either ")"
name: NAME | QUOTED_NAME

COMPARATOR: /<=|>=|==|!=|<|>|=|≤|≥|≠/
PLUS: "+"
MINUS: /[-−]/
POWER.2: "**"
TIMES: "*"
DIVIDE: "/"
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?(?![\w.])/
STRING: /"([^"\n]|"")*"/ | /'([^'\n]|'')*'/ | /“[^”\n]*”/ | /‘[^’\n]*’/
NAME: /[^\W\d][\w.]*/
QUOTED_NAME: /`([^`\n]|``)+`/
_CHANCE.3: /P\s*\(/
IS_MISSING.3: /is\s+(not\s+)?missing(?![\w.])/i
_BY_AT_MOST.3: /by\s+at\s+most(?![\w.])/i
_DO_NOT_USE.3: /do\s+not\s+use(?![\w.])/i
%ignore /\s+/
%ignore /#[^\n]*/
"""
# Whole words only, and only where the grammar expects them: a column may be called `weight`.
KEYWORDS = (
    "PREFER _IF _THEN _OR _AND _NOT _IN INCREASES DECREASES _WITH _WEIGHT _IGNORES _IS _ABOUT "
    "_WITHIN _HAS _PARITY _ACROSS _ORDERED _PROPORTIONAL _TO CONVEX CONCAVE _SATURATES _ONE PEAK "
    "DIP _AT"
).split()
_SPELLINGS = {"=": "==", "≤": "<=", "≥": ">=", "≠": "!=", "−": "-"}
_EXPECTED = {
    "COMPARATOR": "a comparison",
    "NUMBER": "a number",
    "NAME": "a column name",
    "STRING": '"text"',
    "LSQB": "'['",
    "RSQB": "']'",
    "RPAR": "')'",
    **{keyword: repr(keyword.lstrip("_").lower()) for keyword in KEYWORDS},
}
_FORMS = (
    "A rule is a bound ('y >= 0'), a shape ('y increases with x', 'saturates with', 'is convex "
    "in', 'has one peak in'), 'y is about 5 within 1' or 'do not use x', with or without 'if ... "
    "then'."
)


def _unquoted(token: str) -> str:
    return token[1:-1].replace(token[0] * 2, token[0])


@v_args(inline=True)
class _Builder(Transformer[Token, Any]):
    """One method for each alternative of the grammar."""

    def statement(self, *parts: Any) -> tuple[Any, ...]:
        return parts

    def restriction(self, condition: Node) -> Node:
        return syntax.Restriction(condition)

    def trend(self, subject: Node, direction: Token, column: Node, slope: Node | None) -> Node:
        return syntax.Trend(subject, 1 if direction.type == "INCREASES" else -1, column, slope)

    def curvature(self, subject: Node, shape: Token, column: Name) -> Node:
        return syntax.Curvature(subject, 1 if shape.type == "CONVEX" else -1, column)

    def saturation(self, subject: Node, column: Name) -> Node:
        return syntax.Curvature(subject, -1, column, rises=True)

    def peak(self, subject: Node, shape: Token, column: Name, at: Node | None) -> Node:
        return syntax.Peak(subject, 1 if shape.type == "PEAK" else -1, column, at)

    def unused(self, column: Name) -> Node:
        return syntax.Ignoring(syntax.Outcome(), column)

    def ignoring(self, subject: Node, column: Name) -> Node:
        return syntax.Ignoring(subject, column)

    def about(self, subject: Node, values: tuple[Node, ...], tolerance: Node | None) -> Node:
        return syntax.About(subject, values, tolerance)

    def parity(self, subject: Node, column: Name, tolerance: Node | None) -> Node:
        return syntax.Parity(subject, column, tolerance)

    def order(self, subject: Node, *chain: Any) -> Node:
        if (signs := set(chain[1::2])) not in ({"<"}, {">"}):
            raise RuleError('Write an order with < alone, as in grade is ordered "C" < "B" < "A".')
        return syntax.Order(subject, chain[:: 2 if signs == {"<"} else -2])

    def proportion(self, subject: Node, column: Name) -> Node:
        return syntax.Proportion(subject, column)

    def chance(self, event: Node) -> Node:
        return syntax.Chance(event)

    def either(self, *parts: Node) -> Node:
        return AnyOf(parts)

    def both(self, *parts: Node) -> Node:
        return AllOf(parts)

    def negate(self, part: Node) -> Node:
        return Not(part)

    def comparison(self, *chain: Any) -> Node:
        links = zip(chain[:-1:2], chain[1::2], chain[2::2], strict=True)
        parts = [
            Compare(left, _SPELLINGS.get(sign, str(sign)), right) for left, sign, right in links
        ]
        return parts[0] if len(parts) == 1 else AllOf(tuple(parts))

    def among(self, subject: Node, listed: tuple[tuple[Node, ...], bool]) -> Node:
        return syntax.Among(subject, *listed)

    def not_among(self, subject: Node, listed: tuple[tuple[Node, ...], bool]) -> Node:
        return Not(self.among(subject, listed))

    def missing(self, column: Node, words: Token) -> Node:
        return syntax.Missing(column, len(words.split()) == 2)

    def listed(self, values: tuple[Node, ...]) -> tuple[tuple[Node, ...], bool]:
        return values, False

    def round_list(self, *values: Node) -> tuple[tuple[Node, ...], bool]:
        return values, True

    def values(self, *values: Node) -> tuple[Node, ...]:
        return values

    def one_value(self, value: Node) -> tuple[Node, ...]:
        return (value,)

    def arithmetic(self, left: Node, operator: Token, right: Node) -> Node:
        return Call(_SPELLINGS.get(operator, str(operator)), (left, right))

    def sign(self, sign: Token, operand: Node) -> Node:
        return operand if sign.type == "PLUS" else Call("*", (Number(-1.0), operand))

    def number(self, token: Token) -> Node:
        return Number(float(token))

    def text(self, token: Token) -> Node:
        return syntax.Text(_unquoted(token))

    def call(self, function: Token, *arguments: Node) -> Node:
        return Call(function.lower(), arguments)

    def name(self, token: Token) -> Node:
        return Name(str(token) if token.type == "NAME" else _unquoted(token))


@functools.cache
def _parser() -> Lark:
    keywords = "\n".join(rf"{name}.2: /{name.lstrip('_')}(?![\w.])/i" for name in KEYWORDS)
    return Lark(_GRAMMAR + keywords, start="statement", parser="lalr", transformer=_Builder())


def _syntax_error(text: str, error: UnexpectedInput) -> RuleError:
    token = getattr(error, "token", None)
    ended = token is not None and token.type == "$END"
    position = len(text) if ended else error.pos_in_stream or 0
    accepted = getattr(error, "accepts", None) or getattr(error, "allowed", None) or ()
    options = [words for terminal, words in _EXPECTED.items() if terminal in accepted]
    start = max(0, position - 60)
    excerpt = "".join(c if c.isprintable() else " " for c in text[start : position + 40])
    is_plain = 0 < len(options) <= 3 and "_ABOUT" not in accepted
    hint = f"Expected {' or '.join(options)}." if is_plain else _FORMS
    if not ended and text[position].isalnum() and "COMPARATOR" in accepted:
        hint += " If that is part of a column's name, the name goes in `backticks`."
    problem = "it ends too soon" if ended else f"syntax error at character {position + 1}"
    return RuleError(
        f"Cannot read the rule: {problem}.\n  {excerpt}\n  {' ' * (position - start)}^\n{hint}"
    )


def parse(text: str) -> Statement:
    """Read one sentence of the grammar, without yet knowing the table."""
    text = unicodedata.normalize("NFC", text.strip())
    if len(text) > MAX_CHARACTERS:
        raise RuleError(f"A rule may have {MAX_CHARACTERS:,} characters, not {len(text):,}.")
    try:
        parts: Any = _parser().parse(text)
    except UnexpectedInput as error:
        raise _syntax_error(text, error) from None
    prefer, condition, demand, weight = parts
    statement = Statement(
        text, bool(prefer), condition or syntax.ALWAYS, demand, float(weight or 1), text
    )
    if not 1e-6 <= statement.weight <= 1e6:
        raise RuleError(f"In the rule {text!r}: the weight must lie between 1e-6 and 1e6.")
    for node, depth in statement.walk():
        if depth > MAX_DEPTH:
            raise RuleError(
                f"The rule {text[:60]!r}... nests more than {MAX_DEPTH} deep. Split it."
            )
        if isinstance(node, Number) and math.isinf(node.value):
            raise RuleError(f"In the rule {text!r}: a number is too large to hold.")
    return statement
