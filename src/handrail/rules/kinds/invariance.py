"""`high_risk ignores race`: changing only that column changes nothing."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np

from handrail.families import Family
from handrail.families.tasks import Task
from handrail.predictive.base import Predictive
from handrail.rules.kinds.base import Term, TermContext, answers
from handrail.rules.kinds.pairs import PairRule
from handrail.rules.kinds.subjects import require_target
from handrail.rules.language.binder import Binder
from handrail.rules.language.syntax import Chance, Ignoring, Statement
from handrail.rules.region import Region
from handrail.utils.arrays import Floats
from handrail.utils.jit import Array, pytree

_MAX_OPTIONS = 8
# A prior cannot make a difference exactly zero. This much, in probability or as a share of the
# target's range, is what a rule that goes through the prior is held to.
_SOFT_TOLERANCE = 0.02


@pytree
class InvarianceTerm(Term):
    """A Gaussian factor on the difference across a pair."""

    precision: Array
    family: Family

    def statistic(self, parameters: Array) -> Array:
        first, second = jnp.split(self.family.location(parameters), 2, axis=1)
        return first - second

    def log_weights(self, statistic: Array) -> Array:
        return -0.5 * self.precision * statistic**2


class InvarianceRule(PairRule):
    """As a hard rule, the network is not shown the column wherever the condition is met."""

    kind, can_be_gated = "ignores", True

    def __init__(self, statement: Statement, binder: Binder) -> None:
        assert isinstance(statement.demand, Ignoring)
        super().__init__(statement, binder, statement.demand.column)
        require_target(statement.demand.subject, binder)
        self._build_in()
        if isinstance(statement.demand.subject, Chance) and len(self.schema.classes) != 2:
            raise binder.error(
                f"'ignores' covers the whole prediction: start with {self.schema.target.name!r}."
            )

    @classmethod
    def accepts(cls, statement: Statement, task: Task) -> bool:
        return isinstance(statement.demand, Ignoring)

    def _other_values(self, column: int, values: Floats) -> Floats:
        span = Region(self.condition, self.schema).extent(self.column)
        options = np.unique(span.at(np.linspace(0, 1 - 1e-9, _MAX_OPTIONS)))
        return np.repeat(options[:, None], len(values), axis=1)

    def _watched(self, predictive: Predictive, each_draw: bool) -> Floats:
        return answers(predictive, each_draw)

    def _pair_excess(self, before: Floats, after: Floats, rows: Floats, partner: Floats) -> Floats:
        gap = np.abs(before - after).max(axis=tuple(range(2, before.ndim)))  # over any classes
        unit = self.task.expectation_range(self.schema.target)
        return np.asarray(gap - (0.0 if self.guarantee else _SOFT_TOLERANCE * unit))

    def term(self, rows: Floats, context: TermContext) -> Term:
        inputs, extrapolation, _ = self._paired_inputs(rows, context)
        precision = context.gamma * self.weight / len(rows) / extrapolation**2
        return InvarianceTerm(inputs, precision.astype(np.float32), context.family)
