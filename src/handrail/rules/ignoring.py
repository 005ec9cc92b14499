"""`high_risk ignores race`: changing only that column changes nothing."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np

from handrail.arrays import Floats
from handrail.compiling import Array, pytree, static
from handrail.rules.base import Predictive, Term, TermContext, answers
from handrail.rules.binding import Binder
from handrail.rules.pairs import PairRule
from handrail.rules.region import Region
from handrail.rules.subjects import require_target
from handrail.rules.syntax import Chance, Ignoring, Statement

_MOST_OPTIONS = 8
# A prior cannot make a difference exactly zero. This much, in probability or as a share of the
# target's range, is what a rule that goes through the prior is held to.
_SOFT_TOLERANCE = 0.02


@pytree
class IgnoringTerm(Term):
    """A Gaussian factor on the difference across a pair."""

    precision: Array
    classifies: bool = static()

    def statistic(self, outputs: Array) -> Array:
        first, second = jnp.split(outputs if self.classifies else outputs[:1], 2, axis=1)
        return first - second

    def log_weights(self, statistic: Array) -> Array:
        return -0.5 * self.precision * statistic**2


class IgnoringRule(PairRule):
    """As a hard rule, the network is never shown the column."""

    kind = "ignores"

    def __init__(self, statement: Statement, binder: Binder) -> None:
        super().__init__(statement, binder)
        assert isinstance(statement.demand, Ignoring)
        require_target(statement.demand.subject, binder)
        if isinstance(statement.demand.subject, Chance) and len(self.schema.classes) != 2:
            raise binder.error(
                f"'ignores' covers the whole prediction: start with {self.schema.target.name!r}."
            )

    @classmethod
    def accepts(cls, statement: Statement, classifies: bool) -> bool:
        return isinstance(statement.demand, Ignoring)

    def _other_values(self, values: Floats) -> Floats:
        span = Region(self.condition, self.schema).extent(self.column)
        options = np.unique(span.at(np.linspace(0, 1 - 1e-9, _MOST_OPTIONS)))
        return np.repeat(options[:, None], len(values), axis=1)

    def _watched(self, predictive: Predictive, each_draw: bool) -> Floats:
        return answers(predictive, each_draw)

    def _pair_excess(self, before: Floats, after: Floats, change: Floats) -> Floats:
        gap = np.abs(before - after)
        target = self.schema.target
        unit = 1.0 if self.schema.classes else target.high - target.low
        tolerance = 0.0 if self.guarantee else _SOFT_TOLERANCE * unit
        return (gap.max(axis=-1) if self.schema.classes else gap) - tolerance

    def term(self, rows: Floats, context: TermContext) -> Term:
        inputs, reach, _ = self._paired_inputs(rows, context)
        precision = context.gamma * self.weight / len(rows) / reach**2
        return IgnoringTerm(inputs, precision.astype(np.float32), bool(self.schema.classes))
