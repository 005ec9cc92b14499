"""What trends, `ignores` and proportions share: they compare rows that differ in one column."""

from __future__ import annotations

from abc import abstractmethod

import numpy as np

from handrail.predictive.base import Predictive
from handrail.rules.kinds.base import BoundRule, Predict, TermContext
from handrail.rules.kinds.subjects import feature_position
from handrail.rules.language.binder import Binder
from handrail.rules.language.logic import holds
from handrail.rules.language.syntax import ALWAYS, Ignoring, Proportion, Statement, Trend
from handrail.utils.arrays import Floats


class PairRule(BoundRule):
    """A pair counts only if both of its rows are in the region."""

    def __init__(self, statement: Statement, binder: Binder) -> None:
        super().__init__(statement, binder)
        assert isinstance(statement.demand, Trend | Ignoring | Proportion)
        self.column = feature_position(statement.demand.column, binder)
        self.columns |= {self.column}
        if not statement.prefer and self.condition == ALWAYS:
            self.guarantee = "structure"

    @abstractmethod
    def _other_values(self, values: Floats) -> Floats:
        """Options x rows: what to change the column to."""

    @abstractmethod
    def _watched(self, predictive: Predictive, each_draw: bool) -> Floats:
        """What is compared across a pair."""

    @abstractmethod
    def _pair_excess(self, before: Floats, after: Floats, change: Floats) -> Floats:
        """Draws x rows: how far each pair breaks the rule, given the column's change."""

    def partners(self, rows: Floats) -> Floats:
        """Options x rows x columns. A partner outside the region is replaced by the row itself."""
        options = self._other_values(rows[:, self.column])
        partners = np.repeat(rows[None], len(options), axis=0)
        partners[:, :, self.column] = options
        return np.stack([np.where(holds(self.condition, p)[:, None], p, rows) for p in partners])

    def excess_by_partner(self, rows: Floats, predict: Predict, each_draw: bool) -> Floats:
        """Options x draws x rows; -inf where there is no partner."""
        before, options = self._watched(predict(rows), each_draw), []
        for partner in self.partners(rows):
            change = partner[:, self.column] - rows[:, self.column]
            excess = self._pair_excess(before, self._watched(predict(partner), each_draw), change)
            options.append(np.where(self._differ(rows, partner), excess, -np.inf))
        return np.stack(options)

    def _differ(self, first: Floats, second: Floats) -> np.ndarray:
        return np.abs(first[..., self.column] - second[..., self.column]) > 0

    def _excess(self, rows: Floats, predict: Predict, each_draw: bool) -> Floats:
        return self.excess_by_partner(rows, predict, each_draw).max(axis=0)

    def _paired_inputs(self, rows: Floats, context: TermContext) -> tuple[Floats, Floats, Floats]:
        """The inputs of the rows and then of one partner each, their extrapolation, the change."""
        partners = self.partners(rows)
        usable = self._differ(rows, partners)
        turn = np.arange(len(rows)) % np.maximum(usable.sum(axis=0), 1)
        option = (usable.cumsum(axis=0) > turn).argmax(axis=0)
        second = partners[option, np.arange(len(rows))]
        inputs, extrapolation = context.inputs(np.vstack([rows, second]))
        change = np.nan_to_num(second[:, self.column] - rows[:, self.column])
        return inputs, extrapolation.reshape(2, -1).max(axis=0), change
