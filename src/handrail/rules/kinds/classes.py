"""Class rules: `if pregnant == "yes" then drug not in ["statin", "warfarin"]`."""

from __future__ import annotations

import jax
import numpy as np

from handrail.families.subjects import log_odds
from handrail.families.tasks import CLASSIFICATION, Task
from handrail.predictive.class_sets import ClassSets
from handrail.rules.kinds.base import Predict, Term, TermContext, answers
from handrail.rules.kinds.restriction import GuardRule, RestrictionRule
from handrail.rules.language.logic import Cells
from handrail.rules.language.syntax import TARGET, Node, Restriction, Statement
from handrail.utils.arrays import Bools, Floats
from handrail.utils.jit import Array, pytree


def class_mask(condition: Node, rows: Floats, classes: int, unknown: bool = True) -> Bools:
    """Rows x classes: the classes that meet a condition on the target."""
    codes = np.arange(classes, dtype=float)
    cells = Cells(lambda index: codes if index == TARGET else rows[:, index, None], (1, 1))
    with np.errstate(all="ignore"):
        return cells.holds(condition, unknown) | np.zeros((len(rows), classes), bool)


@pytree
class DirichletTerm(Term):
    """log Dir(p; alpha) without its constant (thesis, eq. 2.14), averaged over points.

    alpha is c for each permitted set of classes and 1 for the forbidden classes.
    """

    chosen: Array  # sets x classes x points
    strength: Array  # sets x points: (c - 1) / points, or 0

    def statistic(self, parameters: Array) -> Array:
        return log_odds(parameters, self.chosen)

    def log_weights(self, statistic: Array) -> Array:
        return self.strength * jax.nn.log_sigmoid(statistic)


class ClassRule(RestrictionRule[ClassSets]):
    """The target is one of some classes."""

    kind = "class"

    @classmethod
    def accepts(cls, statement: Statement, task: Task) -> bool:
        return isinstance(statement.demand, Restriction) and task is CLASSIFICATION

    def sides(self) -> list[GuardRule[ClassSets]]:
        return [self._copy()] if self.demand.columns == {TARGET} else []

    def permitted(self, rows: Floats, unknown: bool) -> ClassSets:
        return ClassSets(class_mask(self.implication, rows, len(self.schema.classes), unknown))

    def term(self, rows: Floats, context: TermContext) -> Term:
        allowed = self.allowed(rows).mask.T
        inputs, extrapolation = context.inputs(rows)
        strength = (context.concentration - 1) * self.weight / len(rows) / extrapolation
        if context.as_printed:
            each_class = np.eye(len(allowed), dtype=bool)[:, :, None]
            return DirichletTerm(inputs, each_class, (strength * allowed).astype(np.float32))
        # One set, because a factor for each permitted class would also push them to be equal.
        strength = strength * allowed.any(axis=0)
        return DirichletTerm(inputs, allowed[None], strength[None].astype(np.float32))

    def _excess(self, rows: Floats, predict: Predict, each_draw: bool) -> Floats:
        allowed = self.allowed(rows).mask
        proba = answers(predict(rows), each_draw)
        return np.where(allowed, -np.inf, proba).max(axis=-1) - (allowed * proba).max(axis=-1)
