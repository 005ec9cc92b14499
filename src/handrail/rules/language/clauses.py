"""Joining a sentence's clauses: what a negation or a hedge covers, and what a list goes on with.

Where a person could read a sentence in two ways, it is refused.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from handrail.errors import RuleError
from handrail.rules.language import syntax
from handrail.rules.language.logic import OPPOSITE
from handrail.rules.language.syntax import AllOf, Among, AnyOf, Call, Compare, Name, Node, Not

SUBJECT = Node()  # in a claim, the place of what it is said of
_LISTS_COLUMNS = (syntax.Trend, syntax.Curvature, syntax.Ignoring, syntax.Additive)


class UnclearError(RuleError):
    """The words are in the grammar, but do not make one clear rule."""


class Clause(NamedTuple):
    """One claim, with the word that joins it to the one before.

    Attributes:
        subject: None if it is left out, as in `x > 1 and < 5`, or if the claim has no place for it.
        mood: The terminal that stood before the claim: SURELY, NEVER, USUALLY, ONLY or none.
        lists: What a bare item after it adds: "values", "labels", "columns" or nothing.
        limit: The condition in `increases with dose up to 12`.
        has_opposite: False for `increases monotonically`: what does not may still rise somewhere.
    """

    claim: Node
    subject: Node | None = None
    mood: str = ""
    lists: str = ""
    limit: Node | None = None
    joint: str = "AND"
    has_opposite: bool = True
    is_bare: bool = False
    is_elided: bool = False

    @property
    def node(self) -> Node:
        """The claim about its subject."""

        def filled(node: Node) -> Node:
            return (self.subject or node) if node is SUBJECT else node.with_children(filled)

        if self.mood != "NEVER":
            return filled(self.claim)
        if not self.has_opposite:
            raise UnclearError("that says only what is not so, or allows any answer")
        return filled(denied(self.claim))


class Demand(NamedTuple):
    """What one rule demands; whether it is hedged; and any condition of its own."""

    node: Node
    prefer: bool = False
    limit: Node | None = None


def denied(claim: Node) -> Node:
    """The opposite. What does not increase decreases, since a trend allows ties."""
    match claim:
        case Compare(left, operator, right):
            return Compare(left, OPPOSITE[operator], right)
        case syntax.Missing(column, is_missing):
            return syntax.Missing(column, not is_missing)
        case syntax.Trend(max_slope=None) | syntax.Contrast():
            return dataclasses.replace(claim, sign=-claim.sign)
        case Not(part):
            return part
    return Not(claim)


def as_test(clause: Clause) -> Node:
    """A clause that is part of a condition."""
    if clause.mood in ("USUALLY", "ONLY"):
        raise UnclearError("a word such as 'usually' or 'only' cannot be part of a condition")
    if any(isinstance(node, syntax.Demand) for node, _ in clause.node.walk()):
        raise UnclearError("only a comparison can be part of a condition, or follow 'or' or 'not'")
    return clause.node


def condition(clauses: Sequence[Clause]) -> Node:
    """The clauses as one test, in which `and` binds before `or`."""
    groups: list[list[Node]] = []
    for clause in _completed(clauses):
        if clause.joint == "OR" or not groups:
            groups.append([])
        groups[-1].append(as_test(clause))
    parts = [each[0] if len(each) == 1 else AllOf(tuple(each)) for each in groups]
    return parts[0] if len(parts) == 1 else AnyOf(tuple(parts))


def demands(clauses: Sequence[Clause]) -> list[Demand]:
    """A rule for each shape, and one for all the comparisons."""
    clauses = _completed(clauses)
    joints = {clause.joint for clause in clauses}
    if {"OR", "COMMA"} <= joints:
        raise UnclearError("it has both a comma and 'or'. Use brackets")
    if len(clauses) > 1 and all(clause.mood != "USUALLY" for clause in clauses):
        is_all_tests = not any(isinstance(each.node, syntax.Demand) for each in clauses)
        if is_all_tests or "OR" in joints:
            return [Demand(syntax.Restriction(condition(clauses)))]
    if "OR" in joints:
        raise UnclearError("it is not clear what the hedge covers. Put 'prefer' at the start")
    found = []
    for clause in clauses:
        node = clause.node
        if isinstance(node, Not) and isinstance(node.part, syntax.Demand):
            raise UnclearError("that says only what is not so, or allows any answer")
        if not isinstance(node, syntax.Demand):
            node = syntax.Restriction(as_test(Clause(node)))
        found.append(Demand(node, clause.mood == "USUALLY", clause.limit))
    return found


def _completed(clauses: Sequence[Clause]) -> list[Clause]:
    """With each list joined up, and each subject that was left out put back."""
    done: list[Clause] = []
    for clause in clauses:
        if done and clause.is_bare and _goes_on(done[-1], clause):
            done[-1:] = _extended(done[-1], clause.claim)
        elif clause.is_elided:
            done.append(_with_subject(clause, done[-1]))
        elif _is_about_a_column(clause) and all(e.is_bare and e.joint != "OR" for e in done):
            done = [*(clause._replace(subject=each.claim) for each in done), clause]
        else:
            done.append(clause)
    return done


def _is_about_a_column(clause: Clause) -> bool:
    """Whether it ends a list such as `sex and age have no effect on price`."""
    claim = clause.claim.part if isinstance(clause.claim, Not) else clause.claim
    is_effect = isinstance(claim, syntax.Trend | syntax.Ignoring) and claim.column is SUBJECT
    return is_effect and clause.joint != "OR"


def _with_subject(clause: Clause, before: Clause) -> Clause:
    if not isinstance(before.subject, Name | syntax.Chance):
        raise UnclearError("a part of it has no subject. Name the column again")
    if before.lists == "columns" and clause.lists == "labels":
        raise UnclearError("a word stands inside its list of columns")
    if before.mood == "USUALLY" != clause.mood or (before.mood == "NEVER" and not clause.mood):
        raise UnclearError("it is not clear how far the negation or the hedge reaches")
    return clause._replace(subject=before.subject, is_elided=False)


def _goes_on(before: Clause, item: Clause) -> bool:
    """Whether a bare item belongs to a list. If not, it is a true/false column."""
    is_number = isinstance(item.claim, syntax.Number) or (
        isinstance(item.claim, Call) and item.claim.arguments[0] == syntax.Number(-1.0)
    )
    if before.lists == "columns":
        is_denial = before.mood == "NEVER" or isinstance(before.claim, syntax.Ignoring)
        return isinstance(item.claim, Name | Call) and (item.joint != "OR" or is_denial)
    if isinstance(before.claim, syntax.Order):
        return item.joint == "COMMA"
    if not before.lists or item.joint == "AND":
        return False
    is_label = isinstance(item.claim, Name) and before.lists == "labels"
    return is_label or isinstance(item.claim, syntax.Text) or (is_number and item.joint == "OR")


def _extended(before: Clause, item: Node) -> list[Clause]:
    def longer(claim: Node) -> Node:
        match claim:
            case Not(part):
                return Not(longer(part))
            case Compare(left, operator, right):
                among = Among(left, (right, item))
                return among if operator == "==" else Not(among)
            case Among(subject, values):
                return Among(subject, (*values, item))
            case syntax.Order(column, labels):
                return syntax.Order(column, (*labels, item))
        assert isinstance(claim, _LISTS_COLUMNS)
        if not isinstance(item, Name) and not isinstance(claim, syntax.Trend):
            raise UnclearError("that needs a column, not an expression")
        return dataclasses.replace(claim, column=item)  # type: ignore[arg-type]

    after = before._replace(claim=longer(before.claim))
    return [before, after] if before.lists == "columns" else [after]
