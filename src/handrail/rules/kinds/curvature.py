"""Rules about three rows in a line: `is concave in`, `saturates with`, `has one peak in`."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import jax.numpy as jnp
import numpy as np

from handrail.families.subjects import Subject
from handrail.families.tasks import SURVIVAL, Task
from handrail.rules.kinds.base import WALL_WIDTH, Predict, Term, TermContext, soft_hinge
from handrail.rules.kinds.pairs import differ, in_turn
from handrail.rules.kinds.shapes import ROUNDING, ShapeRule, Stretch, require_order
from handrail.rules.language.binder import Binder
from handrail.rules.language.syntax import Curvature, Peak, Statement
from handrail.utils.arrays import Floats, namespace
from handrail.utils.jit import Array, pytree, static

# To the left and the right of a row, in pairs, as shares of the column's extent.
_STEPS = np.array([-0.04, 0.04, -0.4, 0.4, -0.1, 0.3])
_FLOAT32_ROUNDING = 1e-4  # of a network's output, as a share of its size
_LOG_ODDS_RANGE = 4.0


def _against_curvature(left: Any, middle: Any, right: Any, place: Any) -> Any:
    """How far the middle lies above the chord."""
    return middle - left - place * (right - left)


def _against_dip(left: Any, middle: Any, right: Any) -> Any:
    """How far the middle lies above both of its neighbours."""
    return middle - namespace(middle).maximum(left, right)


@pytree
class TripleTerm(Term):
    """-gamma times the average amount by which a triple breaks the shape.

    Attributes:
        scale: Positive for what opens upward. It is 0 where a point has no triple.
        place: Where the middle lies between the others; None for a peak or a dip.
    """

    subject: Subject
    scale: Array
    place: Array | None
    strength: Array
    rises: bool = static()

    def statistic(self, parameters: Array) -> Array:
        scores = jnp.split(self.subject.shape_score(parameters), 3, axis=-1)
        left, middle, right = (self.scale * score for score in scores)
        if self.place is None:
            return jnp.asarray(_against_dip(left, middle, right))
        bend = _against_curvature(left, middle, right, self.place)
        return jnp.stack([bend, right - middle] if self.rises else [bend])

    def log_weights(self, statistic: Array) -> Array:
        return -self.strength * soft_hinge(statistic, WALL_WIDTH)


class TripleRule(ShapeRule):
    """Each row is the middle of some triples. Its partners come in pairs: left, then right."""

    def __init__(self, statement: Statement, binder: Binder) -> None:
        demand = statement.demand
        assert isinstance(demand, Curvature | Peak)
        super().__init__(statement, binder, demand.subject, demand.column)
        self._upward = demand.sign if isinstance(demand, Curvature) else -demand.sign

    def _other_values(self, column: int, values: Floats) -> Floats:
        return self._stepped(column, values, _STEPS)

    def _pair_excess(self, before: Floats, after: Floats, rows: Floats, partner: Floats) -> Floats:
        change = self._ranks(self.column, partner) - self._ranks(self.column, rows)
        return self._fall(before, after, np.sign(change))

    @abstractmethod
    def _triple_excess(self, values: Floats, place: Floats) -> Floats:
        """Draws x rows x subjects, from the same for the left, the middle and the right."""

    def _place(self, left: Floats, middle: Floats, right: Floats) -> Floats:
        """NaN where the three are not apart."""
        low, at, high = (self._ranks(self.column, rows) for rows in (left, middle, right))
        return (at - low) / np.where((low < at) & (at < high), high - low, np.nan)

    def excess_by_option(self, rows: Floats, predict: Predict, each_draw: bool) -> Floats:
        partners, middle, options = self.partners(rows), predict(rows), []
        for left, right in zip(partners[::2], partners[1::2], strict=True):
            three = predict(left), middle, predict(right)
            seen = [self._watched(predictive, each_draw) for predictive in three]
            values = np.stack([np.atleast_3d(self.subject.shape_values(each)) for each in seen])
            excess = np.fmax.reduce(self._triple_excess(values, self._place(left, rows, right)), 2)
            if self.is_built_in:
                excess[:, np.any([predictive.is_held for predictive in three], axis=0)] = np.nan
            for partner, after in (
                zip((left, right), seen[::2], strict=True) if self.stretches else ()
            ):
                fall = self._pair_excess(seen[1], after, rows, partner)
                excess = np.fmax(excess, np.where(differ(rows, partner), fall, np.nan))
            options.append(np.where(np.isnan(excess), -np.inf, excess))
        return np.stack(options)

    def compared(self, row: Floats, option: int) -> list[Floats]:
        return [row, *self.partners(row[None])[2 * option : 2 * option + 2, 0]]

    def term(self, rows: Floats, context: TermContext) -> Term:
        partners, each = self.partners(rows), np.arange(len(rows))
        option = in_turn(~np.isnan(self._place(partners[::2], rows, partners[1::2])))
        left, right = partners[2 * option, each], partners[2 * option + 1, each]
        inputs, extrapolation = context.inputs(np.vstack([left, rows, right]))
        place = self._place(left, rows, right).astype(np.float32)
        scale = self._upward * ~np.isnan(place) / extrapolation.reshape(3, -1).max(axis=0)
        return TripleTerm(
            inputs,
            self.subject,
            scale.astype(np.float32),
            np.nan_to_num(place) if self.curvature else None,
            np.asarray(context.gamma * self.weight / len(rows), np.float32),
            bool(self.stretches),
        )


class CurvatureRule(TripleRule):
    """The mean, or a probability's log odds, is convex or concave in a column's own units."""

    kind = "curvature"

    def __init__(self, statement: Statement, binder: Binder) -> None:
        super().__init__(statement, binder)
        demand = statement.demand
        assert isinstance(demand, Curvature)
        if (column := binder.column(self.column)).kind not in ("number", "date"):
            raise binder.error(
                f"{column.name!r} must be a number for that, not a {column.kind}. It can have a "
                "trend."
            )
        self.curvature = demand.sign
        self.stretches = (Stretch(self.column, 1),) if demand.rises else ()
        self._build_in()
        if self.is_built_in and self.task is SURVIVAL:
            raise binder.error(
                "no model keeps the curvature of a risk at every horizon, so it cannot be hard. "
                "Put 'prefer' before it to have it learnt and audited; a trend can be hard.",
                suggestion=f"prefer {self.standard_form}",
            )

    @classmethod
    def accepts(cls, statement: Statement, task: Task) -> bool:
        return isinstance(statement.demand, Curvature)

    def _triple_excess(self, values: Floats, place: Floats) -> Floats:
        target, is_mean = self.schema.target, np.isinf(self.subject.max_gap)
        centre = (target.low + target.high) / 2 if is_mean else 0.0
        size = np.abs(values - centre).max(axis=0)
        size += target.high - target.low if is_mean else _LOG_ODDS_RANGE
        left, middle, right = self.curvature * values
        bend = _against_curvature(left, middle, right, place[:, None])
        return np.asarray(bend - _FLOAT32_ROUNDING * size - ROUNDING * abs(centre))


class PeakRule(TripleRule):
    """It has no dip between two higher places; or the reverse. It is only audited.

    Draws that each have one peak, at places of their own, can have two on average.
    """

    kind = "peak"

    def __init__(self, statement: Statement, binder: Binder) -> None:
        super().__init__(statement, binder)
        require_order(binder.column(self.column), binder)

    @classmethod
    def accepts(cls, statement: Statement, task: Task) -> bool:
        return isinstance(statement.demand, Peak) and statement.demand.at is None

    def _triple_excess(self, values: Floats, place: Floats) -> Floats:
        excess = _against_dip(*(self._upward * values)) - ROUNDING * np.abs(values[1])
        return np.where(np.isnan(place)[:, None], np.nan, excess)
