"""A trend with a limit on its slope: `strength increases with cement by at most 0.2`."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np

from handrail.families.tasks import Task
from handrail.rules.kinds.base import WALL_WIDTH, Term, TermContext, soft_hinge
from handrail.rules.kinds.monotone import MonotoneRule, MonotoneTerm
from handrail.rules.language.binder import Binder
from handrail.rules.language.syntax import Name, Number, Statement, Trend
from handrail.utils.arrays import Floats
from handrail.utils.jit import Array, pytree, static


@pytree
class SlopeTerm(MonotoneTerm):
    """A wall on the rise across a pair; and on its fall, unless the network cannot fall."""

    limit: Array
    may_fall: bool = static()

    def statistic(self, parameters: Array) -> Array:
        first, second = jnp.split(self.subject.shape_score(parameters), 2, axis=-1)
        return self.scale * (first - second)

    def log_weights(self, statistic: Array) -> Array:
        too_steep = -self.strength * soft_hinge(-statistic - self.limit, WALL_WIDTH)
        return too_steep + self.may_fall * MonotoneTerm.log_weights(self, statistic)


class SlopeRule(MonotoneRule):
    """The trend is built in where it can be. The slope is only ever audited."""

    is_partly_audited = True
    kind = "slope"

    def __init__(self, statement: Statement, binder: Binder) -> None:
        super().__init__(statement, binder)
        demand = statement.demand
        assert isinstance(demand, Trend)
        assert demand.max_slope is not None
        limit = binder.expression(demand.max_slope)
        if not (isinstance(limit, Number) and limit.value > 0 and isinstance(demand.column, Name)):
            raise binder.error("'by at most' needs one column, and a plain number above 0.")
        self.max_slope, self.guarantee = limit.value, None
        if self.is_built_in:
            self.scope = "in its direction, but not in its slope"

    @classmethod
    def accepts(cls, statement: Statement, task: Task) -> bool:
        return isinstance(statement.demand, Trend) and statement.demand.max_slope is not None

    def _pair_excess(self, before: Floats, after: Floats, rows: Floats, partner: Floats) -> Floats:
        change = self._steps(rows, partner)[0]
        rise = np.atleast_3d(self.subject.shape_values(after) - self.subject.shape_values(before))
        too_steep = np.abs(rise).max(axis=2) - self.max_slope * np.abs(change)
        return np.fmax(super()._pair_excess(before, after, rows, partner), too_steep)

    def term(self, rows: Floats, context: TermContext) -> Term:
        inputs, scale, change, strength = self._scaled_pairs(rows, context)
        limit = self.max_slope * np.abs(change * scale) / context.family.scaling.scale
        limit = np.minimum(limit, 1e15).astype(np.float32)
        return SlopeTerm(inputs, self.subject, scale, strength, limit, not self.is_built_in)
