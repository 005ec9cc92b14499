"""Whether the guard can undo what the model's structure promises. "No" is always a proof."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from handrail.families.subjects import ClassProbability
from handrail.rules.kinds.base import BoundRule
from handrail.rules.kinds.classes import class_mask
from handrail.rules.kinds.invariance import InvarianceRule
from handrail.rules.kinds.probability_bounds import ClassBoundRule
from handrail.rules.kinds.proportion import ProportionRule
from handrail.rules.kinds.ranges import RangeRule
from handrail.rules.kinds.restriction import GuardRule, RestrictionRule
from handrail.rules.kinds.shapes import ShapeRule, Stretch
from handrail.rules.language.directions import direction
from handrail.rules.language.logic import holds, negated
from handrail.rules.language.solver import NotSolvableError, solve
from handrail.rules.language.syntax import TARGET, AllOf, AnyOf, Call, Compare, Node, Number
from handrail.tables.schema import Schema


def keeps_proportions(guard: GuardRule[Any], exposure: int) -> bool:
    """Whether the guard allows every number from 0, or 0 alone, whatever the exposure."""
    bounds = guard.fixed_bounds() if isinstance(guard, RangeRule) else None
    if bounds is None:
        return False
    ends = bounds.lower[0, 0], bounds.upper[0, 0]
    is_zero = ends == (0, 0) and bounds.present.sum() == 1 and exposure not in guard.columns
    return bool(is_zero or (ends[0] <= 0 and ends[1] == np.inf))


def can_undo(guard: GuardRule[Any], rule: BoundRule) -> bool:
    """Whether it may break a proportion, a trend or a gated `ignores` rule."""
    if isinstance(rule, ProportionRule):
        return not keeps_proportions(guard, rule.column)
    if isinstance(rule, InvarianceRule):
        return rule.is_built_in and rule.column in guard.columns
    if not (isinstance(rule, ShapeRule) and rule.is_built_in):
        return False
    return not all(keeps_trend(guard, rule, stretch) for stretch in rule.stretches)


def keeps_trend(guard: GuardRule[Any], rule: ShapeRule, stretch: Stretch) -> bool:
    """A trend is kept by a guard that does not depend on its column.

    It is also kept by a ceiling that lifts, or a floor that rises, as the subject should rise.
    """
    keeps = _bound_keeps if isinstance(guard, ClassBoundRule) else _restriction_keeps
    return keeps(guard, rule, stretch)


def push_of(guard: Any, rule: ShapeRule) -> int:
    """1 if the guard is a floor for the rule's subject, -1 if a ceiling, and otherwise 0."""
    if isinstance(guard, ClassBoundRule):
        floor, ceiling = (each != Number(float(end)) for end, each in enumerate(guard.wanted))
        return _alignment(guard, rule) * (floor - ceiling)
    pushes = _pushes(guard, rule)
    return pushes.pop() if len(pushes) == 1 else 0


def can_bend(guard: GuardRule[Any], rule: ShapeRule) -> bool:
    """A ceiling keeps a concave function concave. A floor puts a corner in it."""
    if rule.column in guard.columns or not isinstance(guard, RestrictionRule):
        return True
    return isinstance(guard, RangeRule) and _pushes(guard, rule) != {rule.curvature}


def _restriction_keeps(guard: Any, rule: ShapeRule, stretch: Stretch) -> bool:
    loosens = set(_truth_directions(guard.implication, rule, stretch))
    return not loosens or (push_of(guard, rule), loosens) in (
        (-1, {stretch.sign}),
        (1, {-stretch.sign}),
    )


def _alignment(guard: ClassBoundRule, rule: ShapeRule) -> int:
    """1 if the two probabilities rise together, -1 if one falls as the other rises, or else 0."""
    assert isinstance(rule.subject, ClassProbability)
    order, ours, theirs = rule.schema.target.ranking, rule.subject.chosen, guard.subject.chosen
    along = int(np.array_equal(ours, theirs)) - int(np.array_equal(ours, ~theirs))
    if not along and order:
        return rule.subject.direction(order) * guard.subject.direction(order)
    return along


def _bound_keeps(guard: Any, rule: ShapeRule, stretch: Stretch) -> bool:
    along = _alignment(guard, rule)
    lapses = set(_truth_directions(negated(guard.condition), rule, stretch))
    for side, bound in zip((1, -1), guard.wanted, strict=True):
        if bound != Number(float(side < 0)):
            moves = {-side * each for each in lapses} | _slope(bound, stretch.column, rule)
            if moves - {along * stretch.sign}:
                return False
    return bool(along)


def _slope(expression: Node, column: int, rule: ShapeRule) -> set[int]:
    """Empty if it does not depend on the column; {0} if its direction is not known.

    It need be known only where the rule holds, as a ratio's does for positive divisors.
    """
    assumed: list[Node] = []
    found = direction(expression, column, assumed)
    is_known = found is not None and set(assumed) <= set(rule.domain.parts)
    return set() if found == 0 else {found if found and is_known else 0}


def _comparison_directions(test: Compare, column: int, rule: ShapeRule) -> set[int]:
    sign = {">": 1, "<": -1}.get(test.operator[0], 0)
    return {sign * each for each in _slope(Call("-", (test.left, test.right)), column, rule)}


def _truth_directions(condition: Node, rule: ShapeRule, stretch: Stretch) -> Iterator[int]:
    """For each part: 1 if raising the column can only make it true, -1 if false, 0 if unknown."""
    if stretch.column not in condition.columns:
        return
    is_alone = len(condition.columns) == 1
    if is_alone and (truths := _truths(condition, stretch, rule.schema)) is not None:
        yield from np.sign(steps := np.diff(truths.astype(int)))[steps != 0].tolist()
    elif isinstance(condition, AllOf | AnyOf):
        for part in condition.parts:
            yield from _truth_directions(part, rule, stretch)
    elif isinstance(condition, Compare):
        yield from _comparison_directions(condition, stretch.column, rule)


def _truths(condition: Node, stretch: Stretch, schema: Schema) -> np.ndarray | None:
    """Whether a test of this column alone holds, at enough of its values to show every change."""
    column = schema.columns[stretch.column]
    if column.kind in ("category", "boolean"):
        values = np.array(stretch.codes(schema) or (0, 1), float)
        return holds(
            condition, np.zeros((len(values), len(schema.columns))), {stretch.column: values}
        )
    blank = np.zeros((1, len(schema.columns)))
    try:
        found, undefined = (
            solve(condition, stretch.column, blank, unknown=unknown) for unknown in (True, False)
        )
    except NotSolvableError:
        return None
    ends = np.append([found.lower, found.upper], [stretch.low, stretch.high, 0])
    ends = np.unique(ends[np.isfinite(ends)])
    places = np.sort([*ends, *np.nextafter(ends, np.inf), *np.nextafter(ends, -np.inf)])
    places = places[(places >= stretch.low) & (places <= stretch.high)]
    return None if found.differs_from(undefined)[0] else found.contains(places[None])[0]


def _pushes(guard: RestrictionRule[Any], rule: ShapeRule) -> set[int]:
    """For each test of the target: 1 if it is a floor for the subject, -1 a ceiling, 0 neither."""
    tests = [n for n, _ in guard.demand.walk() if isinstance(n, Compare) and TARGET in n.columns]
    if not isinstance(rule.subject, ClassProbability):
        return set[int]().union(*(_comparison_directions(test, TARGET, rule) for test in tests))
    tails = np.atleast_2d(rule.subject.chosen)
    whole = [guard.demand] if guard.demand.columns == {TARGET} else tests
    masks = (class_mask(test, np.zeros((1, 0)), tails.shape[1], False)[0] for test in whole)
    return {
        int((m == tails).all(axis=1).any()) - int((m != tails).all(axis=1).any()) for m in masks
    }
