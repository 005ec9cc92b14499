"""What shapes, `ignores` and proportions share: they compare rows that differ in one column."""

from __future__ import annotations

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from handrail.predictive.base import Predictive
from handrail.rules.kinds.base import BoundRule, Predict, TermContext
from handrail.rules.kinds.subjects import feature_position
from handrail.rules.language.binder import Binder
from handrail.rules.language.logic import holds
from handrail.rules.language.syntax import ALWAYS, Node, Statement
from handrail.utils.arrays import Bools, Floats


class PairRule(BoundRule):
    """A pair counts only if both of its rows are in the region.

    Attributes:
        is_built_in: Whether the network's structure keeps it.
        can_be_gated: Whether it can be built in under a condition on other columns.
    """

    can_be_gated: ClassVar[bool] = False

    def __init__(self, statement: Statement, binder: Binder, name: Node) -> None:
        super().__init__(statement, binder)
        self.column = feature_position(name, binder)
        self.columns |= {self.column}
        self.is_built_in = False

    def _build_in(self, has_region: bool = False) -> None:
        """Make it hard, if it is gated, or has no condition but one that the structure holds."""
        statement = self.statement
        can_hold = has_region or statement.is_gated or self.condition == ALWAYS
        if can_hold and not statement.prefer and not statement.is_audited:
            self.is_built_in, self.guarantee = True, "structure"

    def applies(self, rows: Floats) -> Bools:
        return (
            self.gate(rows) & self.defined(rows) if self.statement.is_gated else self.covers(rows)
        )

    def gate(self, rows: Floats) -> Bools:
        """The rows that meet its condition, or leave it open."""
        return holds(self.condition, rows, unknown=True)

    @abstractmethod
    def _other_values(self, column: int, values: Floats) -> Floats:
        """Options x rows: what to change the column to."""

    @abstractmethod
    def _watched(self, predictive: Predictive, each_draw: bool) -> Floats:
        """What is compared across a pair."""

    @abstractmethod
    def _pair_excess(self, before: Floats, after: Floats, rows: Floats, partner: Floats) -> Floats:
        """Draws x rows: how far each pair breaks the rule."""

    @property
    def varied(self) -> list[int]:
        """The columns that differ across some pair."""
        return [self.column]

    def partners(self, rows: Floats) -> Floats:
        """Options x rows x columns. A partner outside the region is replaced by the row itself."""
        partners = []
        for column in self.varied:
            for values in self._other_values(column, rows[:, column]):
                partner = rows.copy()
                partner[:, column] = values
                partners.append(np.where(self.applies(partner)[:, None], partner, rows))
        return np.stack(partners)

    def excess_by_option(self, rows: Floats, predict: Predict, each_draw: bool) -> Floats:
        """Options x draws x rows; -inf where there is no partner."""
        before, options = self._watched(predict(rows), each_draw), []
        for partner in self.partners(rows):
            after = self._watched(predict(partner), each_draw)
            excess = self._pair_excess(before, after, rows, partner)
            options.append(np.where(differ(rows, partner) & ~np.isnan(excess), excess, -np.inf))
        return np.stack(options)

    def compared(self, row: Floats, option: int) -> list[Floats]:
        """The rows that one of the options compares."""
        return [row, self.partners(row[None])[option, 0]]

    def _excess(self, rows: Floats, predict: Predict, each_draw: bool) -> Floats:
        return self.excess_by_option(rows, predict, each_draw).max(axis=0)

    def _paired_inputs(self, rows: Floats, context: TermContext) -> tuple[Floats, Floats, Floats]:
        """The inputs of the rows and of one partner each; their extrapolation; the partners."""
        partners = self.partners(rows)
        second = partners[in_turn(differ(rows, partners)), np.arange(len(rows))]
        inputs, extrapolation = context.inputs(np.vstack([rows, second]))
        return inputs, extrapolation.reshape(2, -1).max(axis=0), second


def differ(first: Floats, second: Floats) -> np.ndarray:
    """Which rows differ in a cell that both have."""
    return np.asarray((np.abs(first - second) > 0).any(axis=-1))


def in_turn(usable: np.ndarray) -> np.ndarray:
    """For each row, one of its usable options, so that all get their share."""
    turn = np.arange(usable.shape[1]) % np.maximum(usable.sum(axis=0), 1)
    return np.asarray((usable.cumsum(axis=0) > turn).argmax(axis=0))
