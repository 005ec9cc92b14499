"""Whether the guard can undo what the model's structure promises. "No" is always a proof."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from handrail.families.subjects import ClassProbability
from handrail.rules.kinds.base import BoundRule
from handrail.rules.kinds.classes import class_mask
from handrail.rules.kinds.probability_bounds import ClassBoundRule
from handrail.rules.kinds.proportion import ProportionRule
from handrail.rules.kinds.ranges import RangeRule
from handrail.rules.kinds.restriction import GuardRule, RestrictionRule
from handrail.rules.kinds.shapes import ShapeRule, Stretch
from handrail.rules.language.directions import direction
from handrail.rules.language.logic import holds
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
    """For a proportion, or a trend.

    A trend is kept by a guard that does not depend on its column, and by a ceiling that lifts (or a
    floor that rises) as the column moves the way that raises the subject.
    """
    if isinstance(rule, ProportionRule):
        return not keeps_proportions(guard, rule.column)
    if not (isinstance(rule, ShapeRule) and rule.is_built_in):
        return False
    keeps = _bound_keeps if isinstance(guard, ClassBoundRule) else _restriction_keeps
    return not all(keeps(guard, rule, stretch) for stretch in rule.stretches)


def can_bend(guard: GuardRule[Any], rule: ShapeRule) -> bool:
    """A ceiling keeps a concave function concave. A floor puts a corner in it."""
    if rule.column in guard.columns or not isinstance(guard, RestrictionRule):
        return True
    return isinstance(guard, RangeRule) and _pushes(guard, rule) != {rule.curvature}


def _restriction_keeps(guard: Any, rule: ShapeRule, stretch: Stretch) -> bool:
    loosens = set(_truth_directions(guard.implication, stretch, rule.schema))
    return not loosens or (_pushes(guard, rule), loosens) in (
        ({-1}, {stretch.sign}),
        ({1}, {-stretch.sign}),
    )


def _bound_keeps(guard: Any, rule: ShapeRule, stretch: Stretch) -> bool:
    assert isinstance(rule.subject, ClassProbability)
    order, ours, theirs = rule.schema.target.ranking, rule.subject.chosen, guard.subject.chosen
    along = int(np.array_equal(ours, theirs)) - int(np.array_equal(ours, ~theirs))
    if not along and order:
        along = rule.subject.direction(order) * guard.subject.direction(order)
    applies = set(_truth_directions(guard.condition, stretch, rule.schema))
    for side, bound in zip((1, -1), guard.wanted, strict=True):
        if bound != Number(float(side < 0)):
            moves = {side * each for each in applies} | _slope(bound, stretch.column)
            if moves - {along * stretch.sign}:
                return False
    return bool(along)


def _slope(expression: Node, column: int) -> set[int]:
    """Empty if it does not depend on the column; {0} if its direction is not known everywhere."""
    assumed: list[Node] = []
    found = direction(expression, column, assumed)
    return set() if found == 0 else {0 if found is None or assumed else found}


def _comparison_directions(test: Compare, column: int) -> set[int]:
    sign = {">": 1, "<": -1}.get(test.operator[0], 0)
    return {sign * each for each in _slope(Call("-", (test.left, test.right)), column)}


def _truth_directions(condition: Node, stretch: Stretch, schema: Schema) -> Iterator[int]:
    """For each part: 1 if raising the column can only make it true, -1 if false, 0 if unknown."""
    if stretch.column not in condition.columns:
        return
    if len(condition.columns) == 1 and (truths := _truths(condition, stretch, schema)) is not None:
        yield from np.sign(steps := np.diff(truths.astype(int)))[steps != 0].tolist()
    elif isinstance(condition, AllOf | AnyOf):
        for part in condition.parts:
            yield from _truth_directions(part, stretch, schema)
    elif isinstance(condition, Compare):
        yield from _comparison_directions(condition, stretch.column)


def _truths(condition: Node, stretch: Stretch, schema: Schema) -> np.ndarray | None:
    """Whether a test of this column alone holds, at enough of its values to show every change."""
    column = schema.columns[stretch.column]
    if column.kind in ("category", "boolean"):
        places = np.arange(max(len(column.categories), 2 * (not column.categories)), dtype=float)
    else:
        blank = np.zeros((1, len(schema.columns)))
        try:
            found, undefined = (
                solve(condition, stretch.column, blank, unknown=unknown)
                for unknown in (True, False)
            )
        except NotSolvableError:
            return None
        ends = np.append([found.lower, found.upper], [stretch.low, stretch.high, 0])
        ends = np.unique(ends[np.isfinite(ends)])
        places = np.sort([*ends, *np.nextafter(ends, np.inf), *np.nextafter(ends, -np.inf)])
        places = places[(places >= stretch.low) & (places <= stretch.high)]
        return None if found.differs_from(undefined)[0] else found.contains(places[None])[0]
    places = places[(places >= stretch.low) & (places <= stretch.high)]
    blank = np.zeros((len(places), len(schema.columns)))
    return holds(condition, blank, {stretch.column: column.from_ranks(places)})


def _pushes(guard: RestrictionRule[Any], rule: ShapeRule) -> set[int]:
    """For each test of the target: 1 if it is a floor for the subject, -1 a ceiling, 0 neither."""
    tests = [n for n, _ in guard.demand.walk() if isinstance(n, Compare) and TARGET in n.columns]
    if not isinstance(rule.subject, ClassProbability):
        return set[int]().union(*(_comparison_directions(test, TARGET) for test in tests))
    tails = np.atleast_2d(rule.subject.chosen)
    whole = [guard.demand] if guard.demand.columns == {TARGET} else tests
    masks = (class_mask(test, np.zeros((1, 0)), tails.shape[1])[0] for test in whole)
    return {
        int((m == tails).all(axis=1).any()) - int((m != tails).all(axis=1).any()) for m in masks
    }
