"""Parity rules: `P(high_risk == 1) has parity across race within 0.02`."""

from __future__ import annotations

import numpy as np

from handrail.families.subjects import Subject
from handrail.families.tasks import Task
from handrail.rules.kinds.base import BoundRule, Predict, Term, TermContext, soft_hinge
from handrail.rules.kinds.subjects import bind_subject, feature_position
from handrail.rules.language.binder import Binder
from handrail.rules.language.syntax import Parity, Statement
from handrail.utils.arrays import Floats
from handrail.utils.jit import Array, pytree

MAX_GROUPS = 20


@pytree
class ParityTerm(Term):
    """A wall on the gap between each two groups' mean, and between their decision rates."""

    subject: Subject
    contrasts: Array  # points x pairs of groups: one group's mean minus the other's
    slack: Array
    width: Array
    strength: Array
    lead_needed: Array

    def statistic(self, parameters: Array) -> Array:
        return self.subject.smooth_parity_measures(parameters, self.lead_needed) @ self.contrasts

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
        self.subject = bind_subject(demand.subject, binder)
        self.column = feature_position(demand.column, binder)
        self.columns |= {self.column}
        if demand.tolerance is None:
            raise binder.error("say how far groups may differ, as in 'within 0.02'.")
        self.tolerance = binder.tolerance(demand.tolerance, below=self.subject.max_gap)
        self._error = binder.error

    @classmethod
    def accepts(cls, statement: Statement, task: Task) -> bool:
        return isinstance(statement.demand, Parity)

    def defined(self, rows: Floats) -> np.ndarray:
        return ~np.isnan(rows[:, self.column])

    def groups(self, rows: Floats) -> tuple[Floats, np.ndarray]:
        """The groups' values, and rows x groups membership, within the region."""
        counted = self.covers(rows)
        values = np.unique(rows[counted, self.column])
        if len(values) > MAX_GROUPS:
            name = self.schema.columns[self.column].name
            raise self._error(
                f"{name!r} has {len(values)} groups. Band it into {MAX_GROUPS} or fewer."
            )
        return values, counted[:, None] & (rows[:, self.column, None] == values)

    def term(self, rows: Floats, context: TermContext) -> Term:
        return self.weighted_term(rows, np.ones(len(rows)), context)

    def weighted_term(self, rows: Floats, weight: Floats, context: TermContext) -> Term:
        members = self.groups(rows)[1] * weight[:, None]
        sizes = members.sum(axis=0)
        if len(sizes) < 2:
            raise self._error("the training rows that it covers hold fewer than two groups.")
        first, second = np.triu_indices(len(sizes), k=1)
        means = members / sizes
        tolerance = self.tolerance / context.family.scaling.scale
        # Gaps on new rows scatter about those on the training rows: leave two standard errors.
        pair_size = 1 / (1 / sizes[first] + 1 / sizes[second])
        error = self.subject.typical_std / np.sqrt(pair_size)
        slack = np.maximum(tolerance - 2 * error, 0)
        # The likelihood's pull on a gap grows with the rows behind it, so the wall's must too.
        strength = self.weight * self.subject.parity_strength * pair_size
        lead = self.subject.lead_needed(self.schema.outcome.threshold)
        parts = means[:, first] - means[:, second], slack, tolerance / 4, strength, lead
        return ParityTerm(
            context.inputs(rows)[0], self.subject, *(np.asarray(p, np.float32) for p in parts)
        )

    def _excess(self, rows: Floats, predict: Predict, each_draw: bool) -> Floats:
        """The largest gap's excess, which every counted row shares."""
        members = self.groups(rows)[1]
        means = [
            values @ members / members.sum(axis=0)
            for values in self.subject.parity_measures(predict(rows)).values()
        ]
        gap = max(np.ptp(mean) for mean in means) if members.shape[1] > 1 else np.nan
        return np.where(members.any(axis=1), gap - self.tolerance, np.nan)[None]
