"""Gaussian rules: `y is about 5 * cos(x / 1.7) within 1.25`, and mixtures of them."""

from __future__ import annotations

import jax
import numpy as np

from handrail.families.tasks import CLASSIFICATION, Task
from handrail.predictive.intervals import Intervals
from handrail.rules.kinds.base import BoundRule, Predict, Term, TermContext, answers
from handrail.rules.kinds.subjects import require_risks, require_target
from handrail.rules.language.binder import Binder
from handrail.rules.language.logic import value
from handrail.rules.language.syntax import About, Chance, Number, Statement
from handrail.utils.arrays import Floats
from handrail.utils.jit import Array, pytree

# The rule counts as this many observations, spread over its region. With a single one, a third
# of the draws would miss the stated tolerance even where no data disagrees.
OBSERVATIONS = 30.0


@pytree
class GaussianTerm(Term):
    """The average log density of an equal Gaussian mixture (thesis, eqs. 2.10 and 2.11)."""

    centres: Array  # components x points
    std: Array
    strength: Array

    def log_weights(self, statistic: Array) -> Array:
        each = jax.scipy.stats.norm.logpdf(statistic, self.centres, self.std)
        return self.strength * (jax.nn.logsumexp(each, axis=0) - float(np.log(len(self.centres))))


class AboutRule(BoundRule):
    """The function is near one of some values. `within` is the standard deviation."""

    kind = "about"

    def __init__(self, statement: Statement, binder: Binder) -> None:
        super().__init__(statement, binder)
        demand = statement.demand
        assert isinstance(demand, About)
        require_target(demand.subject, binder)
        if self.task is CLASSIFICATION:
            example = f"P({self.schema.target.name} == {self.schema.classes[-1]!r}) is about 0.3"
            raise binder.error(f"a class has no 'about'. Give a probability, as in {example}.")
        if demand.tolerance is None:
            raise binder.error("say how near, in the target's units: add 'within' and a number.")
        *self.centres, self.tolerance = (
            binder.without_target(binder.expression(part), "after 'about'")
            for part in (*demand.values, demand.tolerance)
        )
        require_risks([each.value for each in self.centres if isinstance(each, Number)], binder)
        if isinstance(self.tolerance, Number) and self.tolerance.value <= 0:
            raise binder.error("'within' must be above 0. For an exact value, use ==.")
        self.columns = self.columns.union(
            *(part.columns for part in (*self.centres, self.tolerance))
        )

    @classmethod
    def accepts(cls, statement: Statement, task: Task) -> bool:
        demand = statement.demand
        return isinstance(demand, About) and not isinstance(demand.subject, Chance)

    def _targets(self, rows: Floats) -> tuple[Floats, Floats]:
        """The centres (components x rows) and the tolerance, which is NaN where undefined."""
        centres, tolerance = (
            np.stack([value(c, rows) for c in self.centres]),
            value(self.tolerance, rows),
        )
        defined = np.isfinite(centres).all(axis=0) & (tolerance > 0) & np.isfinite(tolerance)
        return np.where(defined, centres, 0.0), np.where(defined, tolerance, np.nan)

    def defined(self, rows: Floats) -> np.ndarray:
        return ~np.isnan(self._targets(rows)[1])

    def allowed(self, rows: Floats) -> Intervals:
        """The values that are near enough."""
        centres, tolerance = self._targets(rows)
        return Intervals.of((centres - tolerance).T, (centres + tolerance).T)

    def term(self, rows: Floats, context: TermContext) -> Term:
        centres, tolerance = self._targets(rows)
        std = (tolerance / context.family.scaling.scale).astype(np.float32)
        strength = np.asarray(OBSERVATIONS * self.weight / len(rows), np.float32)
        return GaussianTerm(context.inputs(rows)[0], context.target(centres), std, strength)

    def _excess(self, rows: Floats, predict: Predict, each_draw: bool) -> Floats:
        centres, tolerance = self._targets(rows)
        # The mean of a mixture can fall between its values, so there the middle draw is judged.
        values = answers(predict(rows), each_draw or len(centres) > 1)
        excess = np.abs(values[:, None] - centres).min(axis=1) - tolerance
        return excess if each_draw else np.median(excess, axis=0, keepdims=True)
