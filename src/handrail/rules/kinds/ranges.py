"""Range rules: `if -0.3 <= x <= 0.3 then 2.5 < y < 3`."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from handrail.families import NumberFamily
from handrail.families.tasks import CLASSIFICATION, Task
from handrail.predictive.intervals import Intervals
from handrail.rules.kinds.base import WALL_WIDTH, Predict, Term, TermContext, answers, soft_hinge
from handrail.rules.kinds.restriction import GuardRule, RestrictionRule
from handrail.rules.kinds.subjects import require_risks
from handrail.rules.language.binder import Binder
from handrail.rules.language.solver import NotSolvableError, solve
from handrail.rules.language.syntax import (
    TARGET,
    Cell,
    Chance,
    Compare,
    Number,
    Restriction,
    Statement,
)
from handrail.utils.arrays import Floats
from handrail.utils.jit import Array, pytree


@pytree
class RangeTerm(Term):
    """-gamma times the average distance from the permitted outputs."""

    lower: Array  # pieces x points
    upper: Array
    extrapolation: Array
    strength: Array

    def log_weights(self, statistic: Array) -> Array:
        below, above = (
            (self.lower - statistic) / self.extrapolation,
            (statistic - self.upper) / self.extrapolation,
        )
        distance = soft_hinge(below, WALL_WIDTH) + soft_hinge(above, WALL_WIDTH)
        return -self.strength * distance.min(axis=0)


def with_ranges_joined(terms: Iterable[Term]) -> tuple[Term, ...]:
    """Like terms as one, so that the compiled program does not grow with the number of rules."""
    alike: dict[object, list[Any]] = {}
    for position, term in enumerate(terms):
        key = (type(term), len(term.lower)) if isinstance(term, RangeTerm) else position
        alike.setdefault(key, []).append(term)

    def joined(parts: list[Any]) -> Term:
        spread = [
            dataclasses.replace(t, strength=np.full(t.inputs.shape[1], t.strength)) for t in parts
        ]
        term: Term = jax.tree.map(lambda *arrays: np.concatenate(arrays, axis=-1), *spread)
        return term

    return tuple(parts[0] if len(parts) == 1 else joined(parts) for parts in alike.values())


def constraint_classifier(z: Array, tau: tuple[float, float] = (15.0, 2.0)) -> Array:
    """A soft indicator of z <= 0 (thesis, eq. 2.13)."""
    return 0.25 * (jnp.tanh(-tau[0] * z) + 1) * (jnp.tanh(-tau[1] * z) + 1)


@pytree
class ExponentialTerm(RangeTerm):
    """The thesis's eq. 2.12: each forbidden interval is a product, and their union is a sum."""

    def log_weights(self, statistic: Array) -> Array:
        beyond = jnp.full_like(self.lower[:1], 1e15)
        gap_start = jnp.concatenate([-beyond, jnp.where(self.lower > self.upper, 1e15, self.upper)])
        gap_stop = jnp.concatenate([self.lower, beyond])
        inside = constraint_classifier(gap_start - statistic) * constraint_classifier(
            statistic - gap_stop
        )
        return -self.strength * jnp.sum(inside * (gap_start < gap_stop), axis=0)


class RangeRule(RestrictionRule[Intervals]):
    """The target lies in a union of intervals, whose ends may depend on the row."""

    kind = "range"

    def __init__(self, statement: Statement, binder: Binder) -> None:
        super().__init__(statement, binder)
        try:
            self.allowed(np.zeros((1, len(self.schema.columns))))
        except NotSolvableError as error:
            raise binder.error(
                f"cannot solve it for {self.schema.target.name!r}. {error.advice}"
            ) from None
        bounds = self.fixed_bounds()
        if bounds is not None:
            require_risks([*bounds.lower[bounds.present], *bounds.upper[bounds.present]], binder)
        self._fixes_value = bounds is not None and np.array_equal(bounds.lower, bounds.upper[:, :1])

    @property
    def has_penalty(self) -> bool:
        """Where the guard sets the answer outright, the network's own is never seen.

        To hit one value whatever the other columns are, it would have to bend out of shape.
        """
        return not (self.guarantee and self._fixes_value)

    @classmethod
    def accepts(cls, statement: Statement, task: Task) -> bool:
        demand = statement.demand
        has_chance = any(isinstance(node, Chance) for node, _ in demand.walk())
        return isinstance(demand, Restriction) and task is not CLASSIFICATION and not has_chance

    def sides(self) -> list[GuardRule[Intervals]]:
        if (bounds := self.fixed_bounds()) is None or bounds.present.sum() != 1:
            return []
        ends = (">=", float(bounds.lower[0, 0])), ("<=", float(bounds.upper[0, 0]))
        tests = (Compare(Cell(TARGET), sign, Number(end)) for sign, end in ends if np.isfinite(end))
        return [self._copy(demand=test) for test in tests]

    def permitted(self, rows: Floats, unknown: bool) -> Intervals:
        return solve(self.implication, TARGET, rows, unknown=unknown)

    def fixed_bounds(self) -> Intervals | None:
        """What it allows inside its region, as one row, if that is the same for every row."""
        blank = np.zeros((1, len(self.schema.columns)))
        return solve(self.demand, TARGET, blank) if self.demand.columns == {TARGET} else None

    def term(self, rows: Floats, context: TermContext) -> Term:
        allowed = self.allowed(rows)
        allowed = allowed | Intervals.everything(allowed.is_empty)  # no output to pull toward
        if isinstance(context.family, NumberFamily):
            allowed = context.family.range_of_mean(allowed)
        inputs, extrapolation = context.inputs(rows)
        strength = np.float32(context.gamma * self.weight / len(rows))
        bounds = context.target(allowed.lower.T), context.target(allowed.upper.T)
        form = ExponentialTerm if context.as_printed else RangeTerm
        return form(inputs, *bounds, extrapolation, np.asarray(strength))

    def _excess(self, rows: Floats, predict: Predict, each_draw: bool) -> Floats:
        allowed = self.allowed(rows)
        values = answers(predict(rows), each_draw)[:, :, None]
        excess = np.maximum(allowed.lower - values, values - allowed.upper).min(axis=-1)
        return np.where(allowed.is_empty, np.nan, excess)
