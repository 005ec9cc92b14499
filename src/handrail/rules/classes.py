"""Class rules: `if pregnant == "yes" then drug not in ["statin", "warfarin"]`."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np

from handrail.arrays import Bools, Floats
from handrail.compiling import Array, pytree
from handrail.rules.base import Predict, Term, TermContext, answers
from handrail.rules.logic import holds
from handrail.rules.restriction import RestrictionRule
from handrail.rules.syntax import TARGET, Node, Restriction, Statement


def class_mask(condition: Node, rows: Floats, classes: int, unknown: bool = True) -> Bools:
    """Rows x classes: the classes that meet a condition on the target."""
    each = [
        holds(condition, rows, {TARGET: float(code)}, unknown=unknown) for code in range(classes)
    ]
    return np.column_stack(each)


def log_odds(log_proba: Array, chosen: Array) -> Array:
    """The log odds of a set of classes; classes run along the second-last axis."""
    inside = jax.nn.logsumexp(jnp.where(chosen, log_proba, -1e30), axis=-2)
    return inside - jax.nn.logsumexp(jnp.where(chosen, -1e30, log_proba), axis=-2)


@pytree
class DirichletTerm(Term):
    """log Dir(p; alpha) without its constant (thesis, eq. 2.14), averaged over points.

    alpha is c for each permitted set of classes and 1 for the forbidden classes.
    """

    chosen: Array  # sets x classes x points
    strength: Array  # sets x points: (c - 1) / points, or 0

    def statistic(self, outputs: Array) -> Array:
        return log_odds(outputs, self.chosen)

    def log_weights(self, statistic: Array) -> Array:
        return self.strength * jax.nn.log_sigmoid(statistic)


class ClassRule(RestrictionRule[Bools]):
    """The target is one of some classes."""

    kind = "class"

    @classmethod
    def accepts(cls, statement: Statement, classifies: bool) -> bool:
        return isinstance(statement.demand, Restriction) and classifies

    def allowed(self, rows: Floats, *, unknown: bool = True) -> Bools:
        return class_mask(self.implication, rows, len(self.schema.classes), unknown)

    def unchecked(self, rows: Floats) -> Bools:
        return np.asarray((self.allowed(rows) != self.allowed(rows, unknown=False)).any(axis=1))

    def term(self, rows: Floats, context: TermContext) -> Term:
        allowed = self.allowed(rows).T
        inputs, reach = context.inputs(rows)
        strength = (context.concentration - 1) * self.weight / len(rows) / reach
        if context.as_printed:
            each_class = np.eye(len(allowed), dtype=bool)[:, :, None]
            return DirichletTerm(inputs, each_class, (strength * allowed).astype(np.float32))
        # One set, because a factor for each permitted class would also push them to be equal.
        strength = strength * allowed.any(axis=0)
        return DirichletTerm(inputs, allowed[None], strength[None].astype(np.float32))

    def _excess(self, rows: Floats, predict: Predict, each_draw: bool) -> Floats:
        allowed = self.allowed(rows)
        proba = answers(predict(rows), each_draw)
        return np.where(allowed, -np.inf, proba).max(axis=-1) - (allowed * proba).max(axis=-1)
