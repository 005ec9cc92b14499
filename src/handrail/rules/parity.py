"""Parity rules: `P(high_risk == 1) has parity across race within 0.02`."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np

from handrail.arrays import Floats
from handrail.compiling import Array, pytree
from handrail.predictive import ClassPredictive
from handrail.rules.base import BoundRule, Predict, Predictive, Term, TermContext, soft_hinge
from handrail.rules.binding import Binder
from handrail.rules.subjects import chosen_classes, feature_position, subject_values
from handrail.rules.syntax import Parity, Statement

MOST_GROUPS = 20
_DECISION_WIDTH = 0.25  # in log odds: a decision is a step, and gradients need a ramp


@pytree
class ParityTerm(Term):
    """A wall on the gap between each two groups' mean, and between their decision rates."""

    chosen: Array | None
    contrasts: Array  # points x pairs of groups: one group's mean minus the other's
    slack: Array
    width: Array
    strength: Array

    def statistic(self, outputs: Array) -> Array:
        if self.chosen is None:
            return outputs[:1] @ self.contrasts
        inside = self.chosen[:, None]
        lead = jnp.where(inside, outputs, -1e30).max(axis=0) - jnp.where(
            inside, -1e30, outputs
        ).max(axis=0)
        chance = jnp.sum(inside * jnp.exp(outputs), axis=0)
        return jnp.stack([chance, jax.nn.sigmoid(lead / _DECISION_WIDTH)]) @ self.contrasts

    def log_weights(self, statistic: Array) -> Array:
        beyond = soft_hinge(statistic - self.slack, self.width) + soft_hinge(
            -statistic - self.slack, self.width
        )
        return -self.strength * beyond


class ParityRule(BoundRule):
    """Groups agree in mean prediction and, for classes, in how often the class is predicted."""

    kind = "parity"
    about_population = True

    def __init__(self, statement: Statement, binder: Binder) -> None:
        super().__init__(statement, binder)
        demand = statement.demand
        assert isinstance(demand, Parity)
        self.chosen = chosen_classes(demand.subject, binder)
        self.column = feature_position(demand.column, binder)
        self.columns |= {self.column}
        if demand.tolerance is None:
            raise binder.error("say how far groups may differ, as in 'within 0.02'.")
        self.tolerance = binder.tolerance(
            demand.tolerance, below=1.0 if self.schema.classes else np.inf
        )
        self._error = binder.error

    @classmethod
    def accepts(cls, statement: Statement, classifies: bool) -> bool:
        return isinstance(statement.demand, Parity)

    def defined(self, rows: Floats) -> np.ndarray:
        return ~np.isnan(rows[:, self.column])

    def groups(self, rows: Floats) -> tuple[Floats, np.ndarray]:
        """The groups' values, and rows x groups membership, within the region."""
        counted = self.covers(rows)
        values = np.unique(rows[counted, self.column])
        if len(values) > MOST_GROUPS:
            name = self.schema.columns[self.column].name
            raise self._error(
                f"{name!r} has {len(values)} groups. Band it into {MOST_GROUPS} or fewer."
            )
        return values, counted[:, None] & (rows[:, self.column, None] == values)

    def measures(self, predictive: Predictive) -> dict[str, Floats]:
        """For each row, the quantities whose group means must agree."""
        mean = subject_values(predictive, self.chosen, each_draw=False)[0]
        if self.chosen is None:
            return {"mean_prediction": mean}
        assert isinstance(predictive, ClassPredictive)
        decided = self.chosen[predictive.proba.argmax(axis=1)]
        return {"mean_probability": mean, "decision_rate": decided.astype(float)}

    def term(self, rows: Floats, context: TermContext) -> Term:
        members = self.groups(rows)[1]
        sizes = members.sum(axis=0)
        if len(sizes) < 2:
            raise self._error("the training rows that it covers hold fewer than two groups.")
        first, second = np.triu_indices(len(sizes), k=1)
        means = members / sizes
        tolerance = self.tolerance / context.encoder.target.scale
        # Gaps on new rows scatter about those on the training rows: leave two standard errors.
        pair_size = 1 / (1 / sizes[first] + 1 / sizes[second])
        error = (1.0 if self.chosen is None else 0.5) / np.sqrt(pair_size)
        slack = np.maximum(tolerance - 2 * error, 0)
        # The likelihood's pull on a gap grows with the rows behind it, so the wall's must too.
        strength = self.weight * (8.0 if self.chosen is not None else 80.0) * pair_size
        parts = means[:, first] - means[:, second], slack, tolerance / 4, strength
        return ParityTerm(
            context.inputs(rows)[0], self.chosen, *(np.asarray(p, np.float32) for p in parts)
        )

    def _excess(self, rows: Floats, predict: Predict, each_draw: bool) -> Floats:
        """The largest gap's excess, which every counted row shares."""
        members = self.groups(rows)[1]
        means = [
            values @ members / members.sum(axis=0)
            for values in self.measures(predict(rows)).values()
        ]
        gap = max(np.ptp(mean) for mean in means) if members.shape[1] > 1 else np.nan
        return np.where(members.any(axis=1), gap - self.tolerance, np.nan)[None]
