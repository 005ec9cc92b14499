"""Monotone rules: `strength increases with age`."""

from __future__ import annotations

from functools import cached_property

import jax.numpy as jnp
import numpy as np

from handrail.families.subjects import Subject
from handrail.families.tasks import Task
from handrail.predictive.base import Predictive
from handrail.rules.kinds.base import WALL_WIDTH, Term, TermContext, answers, soft_hinge
from handrail.rules.kinds.pairs import PairRule
from handrail.rules.kinds.subjects import bind_trend_subject
from handrail.rules.language.binder import Binder
from handrail.rules.language.syntax import Statement, Trend
from handrail.rules.region import Region
from handrail.utils.arrays import Floats
from handrail.utils.jit import Array, pytree

_STEPS = np.array([0.02, 0.3, -0.05, -0.6])  # as shares of the column's extent
# Summing probabilities from their logs, in float64, can move a tie by some of its last bits.
_ROUNDING = 1e-12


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


class MonotoneRule(PairRule):
    """Raising one column never lowers (or never raises) the subject. Ties are allowed."""

    kind = "monotone"

    def __init__(self, statement: Statement, binder: Binder) -> None:
        super().__init__(statement, binder)
        assert isinstance(statement.demand, Trend)
        self.sign = statement.demand.sign
        self.subject = bind_trend_subject(statement.demand.subject, binder)
        column = binder.column(self.column)
        if column.kind not in ("number", "boolean"):
            raise binder.error(f"{column.name!r} must be a number for that, not a {column.kind}.")

    @classmethod
    def accepts(cls, statement: Statement, task: Task) -> bool:
        return isinstance(statement.demand, Trend)

    @cached_property
    def _extent(self) -> float:
        span = Region(self.condition, self.schema, margin=0.1).extent(self.column)
        return float(span.upper.max() - span.lower.min())

    def _other_values(self, values: Floats) -> Floats:
        column = self.schema.columns[self.column]
        if column.kind == "boolean":
            return 1 - values[None]
        steps = _STEPS * self._extent
        if column.whole and self._extent >= 1:
            steps = np.unique(np.sign(steps) * np.ceil(np.abs(steps)))
        # Stay within the data, or as near to it as the row itself is.
        low, high = np.minimum(column.low, values), np.maximum(column.high, values)
        return np.clip(values + steps[:, None], low, high)

    def _watched(self, predictive: Predictive, each_draw: bool) -> Floats:
        return self.subject.values(answers(predictive, each_draw))

    def _pair_excess(self, before: Floats, after: Floats, change: Floats) -> Floats:
        before, after = np.atleast_3d(before, after)  # an order has several probabilities
        fall = self.sign * np.sign(change)[:, None] * (before - after) - _ROUNDING * np.abs(before)
        return np.asarray(fall.max(axis=2))

    def term(self, rows: Floats, context: TermContext) -> Term:
        inputs, extrapolation, change = self._paired_inputs(rows, context)
        # Short steps are magnified, or the wall's width would hide every fall across them.
        length = np.maximum(np.abs(change) / (self._extent or 1.0), 0.02)
        scale = self.sign * np.sign(change) / (extrapolation * np.sqrt(length))
        strength = np.float32(context.gamma * self.weight / len(rows))
        return MonotoneTerm(inputs, self.subject, scale.astype(np.float32), np.asarray(strength))
