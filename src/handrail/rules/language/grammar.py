"""Rule text to syntax trees. The text is parsed, never executed, and no word of it is skipped."""

from __future__ import annotations

import dataclasses
import functools
import math
import unicodedata
from typing import Any, Literal

from lark import Lark, Token, Transformer, v_args
from lark.exceptions import UnexpectedInput

from handrail.errors import RuleError
from handrail.rules.language import clauses, syntax
from handrail.rules.language.clauses import SUBJECT, Clause, Demand, UnclearError
from handrail.rules.language.printer import standard_form
from handrail.rules.language.syntax import AllOf, Call, Compare, Name, Node, Not, Number, Statement
from handrail.rules.language.words import terminals

MAX_DEPTH = 100

_GRAMMAR = r"""
line: [PREFER] sentence [_WEIGHT NUMBER] _STOP?
sentence: demands                                                  -> always
        | _IF condition then [PREFER] demands [_UNLESS condition]  -> if_then
        | _UNLESS condition then demands                           -> unless_then
        | demands _IMPLIES demands                                 -> implies
        | demands _WHEN condition [_UNLESS condition]              -> when
        | demands _UNLESS condition                                -> unless
        | demands _ONLY_IF condition                               -> only_if
demands: clause (joint later_clause)*
condition: clause (and_or later_clause)*
?later_clause: clause | elided

clause: sum                                                        -> bare
      | NOT clause                                                 -> negated
      | sum (COMPARATOR sum)+                                      -> chain
      | sum claim                                                  -> about_subject
      | sum NOT (predicate | complement)                           -> not_about_subject
      | _DO_NOT_USE name                                           -> unused
      | _TREAT? _A_MISSING name _counts_as sum                     -> counts_as
      | (FORBID | REQUIRE) sum                                     -> answer
      | _AS sum moves COMMA sum [manner] moves                     -> as_it_moves
      | more sum COMMA? more sum                                   -> the_more
      | more sum [manner] effect sum                               -> more_means
elided: claim | symbolic
?claim: predicate
      | mood (predicate | complement | symbolic | value)           -> in_mood
symbolic: COMPARATOR sum                                           -> compared
value: sum [OR_MORE | OR_LESS]

predicate: worded sum                                              -> compared
         | range sum (AND | _TO) sum                               -> between
         | _IN "[" items "]"                                       -> among
         | _IN _ROUND_LIST? "(" items ")"                          -> among_or_between
         | moves_with sum [_BY_AT_MOST sum]                        -> trend
         | moves_steadily sum                                      -> steady_trend
         | moves_with more sum                                     -> trend_with_more
         | moves_as sum moves                                      -> trend_as
         | moves_with sum limit sum [THEN_RISES | THEN_FALLS]      -> trend_until
         | moves_with sum THEN_LEVELS_OFF                          -> levelling_trend
         | pushes sum                                              -> raises
         | _SATURATES_WITH name                                    -> saturation
         | turns_in name [_AT sum]                                 -> peak
         | turns_at name (COMPARATOR | _OF) sum                    -> peak_at
         | _IGNORES name                                           -> ignores
         | _DEPENDS_ON name                                        -> depends
         | (_NO_EFFECT_ON sum | _NO_EFFECT)                        -> no_effect
         | _AFFECTS sum                                            -> affects
         | _HAS_PARITY_ACROSS name [_WITHIN sum]                   -> parity
complement: _MISSING                                               -> missing
          | _FORBIDDEN                                             -> forbidden
          | NON_NEGATIVE                                           -> non_negative
          | _WITHIN sum _OF sum                                    -> near
          | _MATTERS                                               -> affects
          | (CONVEX_IN | CONCAVE_IN) name                          -> curvature
          | _ABOUT centres [_WITHIN sum]                           -> about
          | _ORDERED sum (COMPARATOR sum)*                         -> order
          | _PROPORTIONAL_TO name                                  -> proportion
          | differs_for more sum                                   -> trend_with_more
          | differs_for side [_THAN side]                          -> contrast
          | (_ADDITIVE | _ADDITIVE_IN name)                        -> additive
side: sum [(COMPARATOR | SURELY) sum]
items: sum (COMMA sum)*
?centres: "[" items "]" | sum

?then: _THEN | _IMPLIES | COMMA
?joint: AND | OR | COMMA
?and_or: AND | OR
?manner: SURELY | NEVER | USUALLY
?mood: manner | ONLY
?limit: AT_MOST | ABOVE | BELOW
?worded: limit | AT_LEAST | EQUALS
?range: BETWEEN | STRICTLY_BETWEEN
?more: MORE | LESS
?moves: RISES | FALLS
?moves_with: RISES_WITH | FALLS_WITH
?moves_steadily: RISES_STEADILY | FALLS_STEADILY
?moves_as: RISES_AS | FALLS_AS
?pushes: RAISES | LOWERS
?effect: pushes | _MEANS more
?turns_in: PEAK_IN | DIP_IN
?turns_at: PEAKS_AT | DIPS_AT
?differs_for: HIGHER_FOR | LOWER_FOR
_counts_as: _COUNTS_AS | _MEANS | _AS

?sum: product | sum PLUS product                                   -> arithmetic
?product: signed | product TIMES signed                            -> arithmetic
?signed: power | PLUS signed                                       -> sign
       | _HALF signed                                              -> half
?power: atom | atom POWER signed                                   -> arithmetic
?atom: NUMBER                                                      -> number
     | NUMBER _PERCENT                                             -> percent
     | GROUPED                                                     -> grouped
     | (STRING | DATE)                                             -> text
     | name
     | _THE_PREDICTION                                             -> outcome
     | (_CHANCE condition ")" | _CHANCE_OF name)                   -> chance
     | NAME "(" items ")"                                          -> call
     | "(" condition ")"
name: _THE? (NAME | QUOTED_NAME)

%ignore /\s+/
%ignore /#[^\n]*/
"""

_SIGNS = {
    "=": "==",
    "≤": "<=",
    "≥": ">=",
    "≠": "!=",
    "<>": "!=",
    "−": "-",
    "^": "**",
    "×": "*",  # noqa: RUF001
    "AT_LEAST": ">=",
    "AT_MOST": "<=",
    "ABOVE": ">",
    "BELOW": "<",
    "EQUALS": "==",
    "OR_MORE": ">=",
    "OR_LESS": "<=",
}
_DOWNWARD = ("FALL", "LESS", "LOWER", "CONCAVE", "DIP", "THEN_FALL")


def _operator(token: Token) -> str:
    return _SIGNS.get(token.type) or _SIGNS.get(token, str(token))


def _sign(*tokens: Token) -> int:
    return math.prod(-1 if token.type.startswith(_DOWNWARD) else 1 for token in tokens)


def _unquoted(token: str) -> str:
    return token[1:-1].replace(token[0] * 2, token[0])


def _named(column: Node) -> Name:
    if not isinstance(column, Name):
        raise UnclearError("that needs a column, not an expression")
    return column


Sentence = tuple[list[Node], list[Demand]]  # the conditions, which must all be met


@v_args(inline=True)
class _Builder(Transformer[Token, Any]):
    """One method for each alternative of the grammar."""

    def line(self, *parts: Any) -> tuple[Any, ...]:
        return parts

    def always(self, said: list[Clause]) -> Sentence:
        return [], clauses.demands(said)

    def if_then(self, condition: Node, *rest: Any) -> Sentence:
        prefer, said, exception = rest[-3:]
        found = clauses.demands(said)
        found = [each._replace(prefer=each.prefer or bool(prefer)) for each in found]
        return [condition, *([clauses.denied(exception)] if exception else [])], found

    def implies(self, condition: list[Clause], said: list[Clause]) -> Sentence:
        return [clauses.condition(condition)], clauses.demands(said)

    def when(self, said: list[Clause], condition: Node, exception: Node | None = None) -> Sentence:
        if any(clause.mood == "ONLY" for clause in said):
            raise UnclearError("'only' could belong to the answer or to the condition")
        found = clauses.demands(said)
        if len(found) > 1 and sum(not clause.is_bare for clause in said) > 1:
            raise UnclearError("it is not clear which parts the condition covers. Put it first")
        return [condition, *([clauses.denied(exception)] if exception else [])], found

    def unless(self, said: list[Clause], exception: Node) -> Sentence:
        return self.when(said, clauses.denied(exception))

    def unless_then(self, exception: Node, *rest: Any) -> Sentence:
        return [clauses.denied(exception)], clauses.demands(rest[-1])

    def only_if(self, said: list[Clause], condition: Node) -> Sentence:
        match self.when(said, condition)[1]:
            case [Demand(syntax.Restriction(test), False)]:
                forbidden = syntax.Restriction(clauses.denied(test))
                return [clauses.denied(condition)], [Demand(forbidden)]
        raise UnclearError("'only if' can follow one comparison, and nothing else")

    def demands(self, first: Clause, *rest: Any) -> list[Clause]:
        pairs = zip(rest[::2], rest[1::2], strict=True)
        return [first, *(clause._replace(joint=joint.type) for joint, clause in pairs)]

    def condition(self, *parts: Any) -> Node:
        return clauses.condition(self.demands(*parts))

    def bare(self, item: Node) -> Clause:
        return Clause(item, is_bare=True)

    def negated(self, _: Token, clause: Clause) -> Clause:
        return Clause(Not(clauses.as_test(clause)))

    def chain(self, *chain: Any) -> Clause:
        if len(chain) == 3:
            return self.about_subject(chain[0], self.compared(*chain[1:]))
        links = zip(chain[:-1:2], map(_operator, chain[1::2]), chain[2::2], strict=True)
        return Clause(AllOf(tuple(Compare(*link) for link in links)))

    def about_subject(self, subject: Node, claim: Clause) -> Clause:
        return claim._replace(subject=subject)

    def not_about_subject(self, subject: Node, _: Token, claim: Clause) -> Clause:
        return claim._replace(subject=subject, mood="NEVER")

    def elided(self, claim: Clause) -> Clause:
        return claim._replace(is_elided=True)

    def in_mood(self, mood: Token, claim: Clause) -> Clause:
        return claim._replace(mood=mood.type)

    def unused(self, column: Name) -> Clause:
        return Clause(syntax.Ignoring(syntax.Outcome(), column), lists="columns")

    def answer(self, verb: Token, value: Node) -> Clause:
        mood = "NEVER" if verb.type == "FORBID" else ""
        return self.value(value, None)._replace(subject=syntax.Outcome(), mood=mood)

    def forbidden(self) -> Clause:
        return Clause(Not(syntax.Among(syntax.Outcome(), (SUBJECT,))), has_opposite=False)

    def half(self, whole: Node) -> Node:
        return Call("/", (whole, Number(2.0)))

    def counts_as(self, column: Name, value: Node) -> Clause:
        return Clause(syntax.Imputation(column, value))

    def the_more(self, more: Token, column: Node, *rest: Any) -> Clause:
        return Clause(syntax.Trend(rest[-1], _sign(more, rest[-2]), column))

    def as_it_moves(self, column: Node, way: Token, *rest: Any) -> Clause:
        subject, mood, its_way = rest[-3:]
        return self.more_means(way, column, mood, its_way, subject)

    def more_means(self, more: Token, column: Node, mood: Token | None, *rest: Any) -> Clause:
        if mood and mood.type == "NEVER" and rest[0].type in ("MORE", "LESS"):
            raise UnclearError("that says only what is not so, or allows any answer")
        return self.the_more(more, column, *rest)._replace(mood=mood.type if mood else "")

    def value(self, value: Node, onward: Token | None) -> Clause:
        if isinstance(value, Name) and not onward:
            return Clause(syntax.Among(SUBJECT, (value,)), lists="labels")
        return self.compared(onward or Token("EQUALS", ""), value)

    def compared(self, sign: Token, other: Node) -> Clause:
        lists = "values" if _operator(sign) in ("==", "!=") else ""
        return Clause(Compare(SUBJECT, _operator(sign), other), lists=lists)

    def between(self, words: Token, low: Node, *rest: Any) -> Clause:
        high, sign = rest[-1], "<=" if words.type == "BETWEEN" else "<"
        if isinstance(high, syntax.Percent) and isinstance(low, Number) and low.value:
            raise UnclearError("only one end of the range is a percentage")
        return Clause(AllOf((Compare(low, sign, SUBJECT), Compare(SUBJECT, sign, high))))

    def near(self, room: Node, centre: Node) -> Clause:
        if isinstance(room, syntax.Percent):
            room = Call("*", (Number(room.share), Call("abs", (centre,))))
        return Clause(Compare(Call("abs", (Call("-", (SUBJECT, centre)),)), "<=", room))

    def among(self, values: tuple[Node, ...]) -> Clause:
        return Clause(syntax.Among(SUBJECT, values))

    def among_or_between(self, values: tuple[Node, ...]) -> Clause:
        return Clause(syntax.Among(SUBJECT, values, is_round=True))

    def missing(self) -> Clause:
        return Clause(syntax.Missing(SUBJECT, True))

    def non_negative(self, _: Token) -> Clause:
        return Clause(Compare(SUBJECT, ">=", Number(0.0)))

    def trend(self, way: Token, column: Node, slope: Node | None) -> Clause:
        trend = syntax.Trend(SUBJECT, _sign(way), column, slope)
        return Clause(trend, lists="" if slope else "columns")

    def steady_trend(self, way: Token, column: Node) -> Clause:
        return self.trend(way, column, None)._replace(has_opposite=False)

    def trend_with_more(self, way: Token, more: Token, column: Node) -> Clause:
        return Clause(syntax.Trend(SUBJECT, _sign(way, more), column))

    def trend_as(self, way: Token, column: Node, its_way: Token) -> Clause:
        return self.trend_with_more(way, its_way, column)

    def trend_until(self, way: Token, column: Node, side: Token, end: Node, then: Any) -> Clause:
        if then is None:
            limit = Compare(column, _operator(side), end)
            return Clause(syntax.Trend(SUBJECT, _sign(way), column), limit=limit)
        if side.type == "ABOVE" or _sign(way, then) > 0:
            raise UnclearError("it has no peak and no dip")
        return self.peak(way, _named(column), end)

    def levelling_trend(self, way: Token, column: Node, _: Token) -> Clause:
        if _sign(way) < 0:
            raise UnclearError("only what increases can saturate. Add 'is convex in'")
        return self.saturation(_named(column))._replace(lists="")

    def raises(self, way: Token, subject: Node) -> Clause:
        return Clause(syntax.Trend(subject, _sign(way), SUBJECT))

    def curvature(self, shape: Token, column: Name) -> Clause:
        return Clause(syntax.Curvature(SUBJECT, _sign(shape), column), lists="columns")

    def saturation(self, column: Name) -> Clause:
        return Clause(syntax.Curvature(SUBJECT, -1, column, rises=True), lists="columns")

    def peak(self, shape: Token, column: Name, at: Node | None) -> Clause:
        return Clause(syntax.Peak(SUBJECT, _sign(shape), column, at))

    def peak_at(self, shape: Token, column: Name, *rest: Any) -> Clause:
        if rest[:-1] and _operator(rest[0]) != "==":
            raise UnclearError("a peak or a dip lies at one value")
        return self.peak(shape, column, rest[-1])

    def ignores(self, column: Name) -> Clause:
        return Clause(syntax.Ignoring(SUBJECT, column), lists="columns")

    def depends(self, column: Name) -> Clause:
        return Clause(Not(syntax.Ignoring(SUBJECT, column)), lists="columns")

    def no_effect(self, subject: Node | None = None) -> Clause:
        return Clause(syntax.Ignoring(subject or syntax.Outcome(), SUBJECT))

    def affects(self, subject: Node | None = None) -> Clause:
        return Clause(Not(self.no_effect(subject).claim))

    def about(self, values: Any, tolerance: Node | None) -> Clause:
        listed = values if isinstance(values, tuple) else (values,)
        return Clause(syntax.About(SUBJECT, listed, tolerance))

    def parity(self, column: Name, tolerance: Node | None) -> Clause:
        return Clause(syntax.Parity(SUBJECT, column, tolerance))

    def order(self, *chain: Any) -> Clause:
        if (signs := set(chain[1::2])) not in ({"<"}, {">"}, set()):
            raise UnclearError('write an order with < alone, as in is ordered "C" < "B" < "A"')
        return Clause(syntax.Order(SUBJECT, chain[:: -2 if ">" in signs else 2]))

    def proportion(self, column: Name) -> Clause:
        return Clause(syntax.Proportion(SUBJECT, column))

    def contrast(self, way: Token, first: tuple[Any, Node], second: Any) -> Clause:
        (column, label), (other_column, other) = first, second or (None, None)
        if other_column not in (None, column):
            raise UnclearError("it compares labels of two columns")
        return Clause(syntax.Contrast(SUBJECT, _sign(way), column, label, other))

    def side(self, first: Node, sign: Token | None, label: Node | None) -> tuple[Any, Any]:
        if sign and sign.type != "SURELY" and _operator(sign) != "==":
            raise UnclearError("'higher' and 'lower' compare two labels, not ranges")
        return (_named(first), label) if sign else (None, first)

    def additive(self, column: Name | None = None) -> Clause:
        return Clause(syntax.Additive(SUBJECT, column), lists="columns" if column else "")

    def items(self, *parts: Any) -> tuple[Node, ...]:
        return parts[::2]

    def outcome(self) -> Node:
        return syntax.Outcome()

    def chance(self, event: Node) -> Node:
        return syntax.Chance(event)

    def arithmetic(self, left: Node, operator: Token, right: Node) -> Node:
        return Call(_operator(operator), (left, right))

    def sign(self, sign: Token, operand: Node) -> Node:
        return operand if sign == "+" else Call("*", (Number(-1.0), operand))

    def number(self, token: Token) -> Node:
        if math.isinf(float(token)):
            raise UnclearError("a number is too large to hold")
        return Number(float(token))

    def percent(self, token: Token) -> Node:
        self.number(token)
        return syntax.Percent(float(token))

    def grouped(self, token: Token) -> Node:
        raise UnclearError(
            f"'{token.strip(', ')}' could be one number or several. Write a number without commas, "
            "and a space after each comma of a list"
        )

    def text(self, token: Token) -> Node:
        return syntax.Text(str(token) if token.type == "DATE" else _unquoted(token))

    def call(self, function: Token, arguments: tuple[Node, ...]) -> Node:
        name = function.lower()
        if name in ("is.na", "isna", "isnull", "isnan", "isblank") and len(arguments) == 1:
            return syntax.Missing(arguments[0], True)
        return Call("log" if name == "ln" else name, arguments)

    def name(self, token: Token) -> Node:
        return Name(str(token) if token.type == "NAME" else _unquoted(token))


@functools.cache
def _parser(start: str) -> Lark:
    return Lark(_GRAMMAR + terminals(), start=start, parser="lalr", transformer=_Builder())


def _pointing_at(text: str, error: UnexpectedInput) -> RuleError:
    has_ended = getattr(getattr(error, "token", None), "type", None) == "$END"
    position = len(text) if has_ended else error.pos_in_stream or 0
    start = max(0, position - 60)
    excerpt = "".join(c if c.isprintable() else " " for c in text[start : position + 40])
    problem = "it ends too soon" if has_ended else "no rule goes on like this"
    return RuleError(
        f"Cannot read the rule: {problem}.\n  {excerpt}\n  {' ' * (position - start)}^"
    )


def _too_deep(text: str) -> RuleError:
    return RuleError(f"The rule {text[:60]!r}... nests more than {MAX_DEPTH} deep. Split it.")


def _parsed(text: str, start: str) -> Any:
    try:
        return _parser(start).parse(text)
    except UnexpectedInput as error:
        raise _pointing_at(text, error) from None
    except UnclearError as error:
        raise RuleError(f"Cannot read the rule {text!r}: {error}.") from None
    except RecursionError:
        raise _too_deep(text) from None


def _require_shallow(node: Node, text: str) -> None:
    if any(depth > MAX_DEPTH for _, depth in node.walk()):
        raise _too_deep(text)


def parse_part(text: str, part: Literal["condition", "sum"]) -> Node:
    """A condition or an expression that stands by itself."""
    node: Node = _parsed(unicodedata.normalize("NFC", text.strip()), part)
    _require_shallow(node, text)
    return node


def parse_line(text: str) -> list[Statement]:
    """The rules of one sentence, without yet knowing the table."""
    text = unicodedata.normalize("NFC", text.strip())
    prefer, (conditions, demands), weight = _parsed(text, "line")
    if not 1e-6 <= (weight := float(weight or 1)) <= 1e6:
        raise RuleError(f"In the rule {text!r}: the weight must lie between 1e-6 and 1e6.")
    statements = []
    for demand, is_hedged, limit in demands:
        tests = (*conditions, limit) if limit else tuple(conditions)
        condition = tests[0] if len(tests) == 1 else AllOf(tests)
        statement = Statement(text, bool(prefer) or is_hedged, condition, demand, weight)
        _require_shallow(statement, text)
        source = standard_form(statement)
        shown = text if len(demands) == 1 else source
        statements.append(dataclasses.replace(statement, text=shown, source=source))
    return statements


def parse(text: str) -> Statement:
    """A sentence that holds one rule, as a standard form does."""
    first, *others = parse_line(text)
    if others:
        raise RuleError(f"{text!r} holds several rules, where one is needed.")
    return first
