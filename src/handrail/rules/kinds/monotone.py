"""Trends: `strength increases with age`, with a ratio, or up to a peak and down after it."""

from __future__ import annotations

import math

import jax.numpy as jnp
import numpy as np

from handrail.families.subjects import Subject
from handrail.families.tasks import Task
from handrail.rules.kinds.base import WALL_WIDTH, Term, TermContext, soft_hinge
from handrail.rules.kinds.shapes import ShapeRule, Stretch, require_order
from handrail.rules.kinds.subjects import single_value
from handrail.rules.language.binder import Binder
from handrail.rules.language.directions import direction
from handrail.rules.language.logic import holds
from handrail.rules.language.printer import bound_text
from handrail.rules.language.syntax import (
    TARGET,
    AllOf,
    Contrast,
    Name,
    Node,
    Peak,
    Statement,
    Trend,
)
from handrail.utils.arrays import Bools, Floats
from handrail.utils.jit import Array, pytree

_STEPS = np.array([-0.6, -0.05, 0.02, 0.3])  # as shares of the column's extent


@pytree
class MonotoneTerm(Term):
    """-gamma times the average fall across a pair."""

    subject: Subject
    scale: Array  # signed, so that a fall is positive; 0 where a point has no partner
    strength: Array

    def statistic(self, parameters: Array) -> Array:
        first, second = jnp.split(self.subject.score(parameters), 2, axis=-1)
        return self.scale * (first - second)

    def log_weights(self, statistic: Array) -> Array:
        return -self.strength * soft_hinge(statistic, WALL_WIDTH)


class StretchRule(ShapeRule):
    """Within each of its stretches, the subject moves one way only. Ties are allowed."""

    @property
    def varied(self) -> list[int]:
        return sorted({stretch.column for stretch in self.stretches})

    def defined(self, rows: Floats) -> Bools:
        return holds(self.domain, rows, unknown=True)

    def _other_values(self, column: int, values: Floats) -> Floats:
        if self.schema.columns[column].kind == "boolean":
            return 1 - values[None]
        return self._stepped(column, values, _STEPS)

    def _steps(self, rows: Floats, partner: Floats) -> tuple[Floats, Floats]:
        """Each pair's change, signed as the subject should move; and as a share of the extent.

        Both are 0 for a pair that no stretch holds.
        """
        changes, shares = np.zeros((2, len(rows)))
        for stretch in self.stretches:
            first, second = (stretch.ranks(self.schema, each) for each in (rows, partner))
            change = np.nan_to_num(stretch.sign * (second - first))
            changes += change
            shares += np.abs(change) / (self._extent(stretch.column) or 1)
        return changes, shares

    def _pair_excess(self, before: Floats, after: Floats, rows: Floats, partner: Floats) -> Floats:
        change = self._steps(rows, partner)[0]
        return np.where(change, self._fall(before, after, np.sign(change)), np.nan)

    def _scaled_pairs(self, rows: Floats, context: TermContext) -> tuple[Floats, ...]:
        """The inputs, each pair's scale and change, and the term's strength."""
        inputs, extrapolation, partner = self._paired_inputs(rows, context)
        change, share = self._steps(rows, partner)
        # Short steps are magnified, or the wall's width would hide every fall across them.
        scale = np.sign(change) / (extrapolation * np.sqrt(np.maximum(share, 0.02)))
        strength = np.asarray(context.gamma * self.weight / len(rows), np.float32)
        return inputs, scale.astype(np.float32), change, strength

    def term(self, rows: Floats, context: TermContext) -> Term:
        inputs, scale, _, strength = self._scaled_pairs(rows, context)
        return MonotoneTerm(inputs, self.subject, scale, strength)


class MonotoneRule(StretchRule):
    """Raising a column, or an expression by way of one column, never lowers (or raises) it."""

    kind, can_be_gated = "monotone", True

    def __init__(self, statement: Statement, binder: Binder) -> None:
        demand = statement.demand
        assert isinstance(demand, Trend)
        if isinstance(demand.column, Name):
            super().__init__(statement, binder, demand.subject, demand.column)
            require_order(binder.column(self.column), binder)
            signs = {self.column: 1}
        else:
            signs, self.domain = _directions(demand.column, binder)
            super().__init__(
                statement, binder, demand.subject, Name(binder.column(min(signs)).name)
            )
            self.columns |= set(signs)
        ends = self._own_range() if len(signs) == 1 or not self.condition.columns else None
        self.stretches = tuple(
            Stretch(column, demand.sign * sign, *ends or ()) for column, sign in signs.items()
        )
        self._build_in(has_region=ends is not None)
        if self.domain.columns:
            self.scope = f"wherever {bound_text(self.domain, self.schema)}"

    @classmethod
    def accepts(cls, statement: Statement, task: Task) -> bool:
        return isinstance(statement.demand, Trend) and statement.demand.max_slope is None


def _directions(written: Node, binder: Binder) -> tuple[dict[int, int], AllOf]:
    """Which way an expression moves with each column, and the condition under which it does."""
    expression, signs = binder.expression(written), {}
    tests: list[Node] = []
    if not expression.columns or TARGET in expression.columns:
        raise binder.error("a trend needs a column of X, or an expression of those, after 'with'.")
    for column in sorted(expression.columns):
        if not (sign := direction(expression, column, tests)):
            raise binder.error(
                f"cannot tell which way that expression moves with {binder.column(column).name!r}. "
                "Give each column a trend of its own, or add the expression to X as a column."
            )
        signs[column] = sign
    return signs, AllOf(tuple(dict.fromkeys(tests)))


class PlacedPeakRule(StretchRule):
    """It rises up to a given value and falls after it; or the reverse, for a dip."""

    kind = "peak"

    def __init__(self, statement: Statement, binder: Binder) -> None:
        demand = statement.demand
        assert isinstance(demand, Peak)
        assert demand.at is not None
        super().__init__(statement, binder, demand.subject, demand.column)
        require_order(column := binder.column(self.column), binder)
        place = single_value(demand.column, demand.at, binder)
        if place is None or column.kind == "boolean":
            raise binder.error("'at' needs one value of a column that has more than two.")
        at, ends = float(column.to_ranks(np.array([place]))[0]), self._own_range()
        low, high = ends or (-math.inf, math.inf)
        if not low < at < high:
            raise binder.error("the value after 'at' lies outside the condition.")
        self.stretches = (
            Stretch(self.column, demand.sign, low, at),
            Stretch(self.column, -demand.sign, at, high),
        )
        self._build_in(has_region=ends is not None)

    @classmethod
    def accepts(cls, statement: Statement, task: Task) -> bool:
        return isinstance(statement.demand, Peak) and statement.demand.at is not None


class ContrastRule(StretchRule):
    """It is no lower for one label than for another. The column's other labels stay free."""

    kind, can_be_gated = "contrast", True

    def __init__(self, statement: Statement, binder: Binder) -> None:
        demand = statement.demand
        assert isinstance(demand, Contrast)
        assert demand.column is not None
        assert demand.second is not None
        super().__init__(statement, binder, demand.subject, demand.column)
        low, high = (single_value(demand.column, v, binder) for v in (demand.second, demand.first))
        if low is None or high is None or low == high:
            raise binder.error("it needs two different labels of that column.")
        self.stretches = (Stretch(self.column, demand.sign, labels=(int(low), int(high))),)
        self._build_in()

    @classmethod
    def accepts(cls, statement: Statement, task: Task) -> bool:
        return isinstance(statement.demand, Contrast)

    def _other_values(self, column: int, values: Floats) -> Floats:
        low, high = self.stretches[0].labels
        return np.where(values == low, high, np.where(values == high, low, values))[None]
