"""The least change to a row that meets a goal (Wachter, Mittelstadt and Russell, 2017)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from handrail.decisions.cells import with_answers, with_changes
from handrail.decisions.dimensions import Dimension, dimensions_of
from handrail.decisions.sentences import Goal, bind_cost, bind_where
from handrail.decisions.space import Space
from handrail.errors import InputError
from handrail.fitted.model import FittedModel
from handrail.rules.language import logic
from handrail.rules.language.syntax import Node
from handrail.tables.schema import match_names
from handrail.utils.arrays import Floats
from handrail.utils.progress import long_work
from handrail.utils.threads import in_order

_ROWS_A_ROUND = 128  # a block of the network's, so fewer would take as long
_SUGGESTED = 512  # most are dropped unpredicted, since they cost more than the best so far
_PARENTS = 24
_PATIENCE, _MAX_ROUNDS = 5, 200
_MIN_GAIN = 1e-3  # a round that gains a smaller share uses up patience


@dataclass(frozen=True, eq=False)
class Question:
    """What is asked of every row, checked against the model. See `BNN.counterfactuals`."""

    goal: Goal
    dimensions: list[Dimension]
    where: Node
    cost: Node | None

    @classmethod
    def of(
        cls,
        model: FittedModel,
        goal: str,
        vary: Any,
        where: str | None,
        cost: str | None,
        confidence: float | None,
    ) -> Question:
        """From the user's arguments."""
        price = None if cost is None else bind_cost(cost, model.schema)
        limits = bind_where(where, model.schema)
        return cls(Goal(model, goal, confidence), dimensions_of(model, vary), limits, price)

    @property
    def columns(self) -> frozenset[int]:
        """Those that it reads or changes."""
        priced = self.cost.columns if self.cost else ()
        return self.goal.columns.union(
            self.where.columns, priced, (d.index for d in self.dimensions)
        )


class _Search:
    """An evolutionary search from one row. It needs no gradient, so labels and the guard suit it.

    Rows are ranked by four scores in turn: being refused, the goal's shortfall, cost and distance.
    """

    def __init__(self, space: Space, goal: Goal, cost: Node | None) -> None:
        self._space, self._goal, self._cost = space, goal, cost
        self._rng = np.random.default_rng(0)  # so that a row's answer ignores the other rows
        self._rows, self._scores = np.zeros((0, len(space.origin))), np.zeros((0, 4))
        self._tried: set[bytes] = set()

    def best(self) -> Floats | None:
        """The row that ranks first; or None if no row was found that meets `where`."""
        space, rng = self._space, self._rng
        self._try(space.origin[None])
        if self._is_met and self._cost is None and not self._scores[0, 3]:
            return space.origin
        far = space.spread(_SUGGESTED, rng)
        idle = 0
        for _ in range(_MAX_ROUNDS):
            before = self._scores[:1]
            parents = self._rows if len(self._rows) else space.origin[None]
            self._try(
                space.near(parents, _SUGGESTED, rng),
                self._drawn_back(parents),
                self._drawn_back(far),
            )
            idle = 0 if _has_gained(before, self._scores[:1]) else idle + 1
            if idle == _PATIENCE:
                break
        return self._rows[0] if len(self._rows) else None

    @property
    def _is_met(self) -> bool:
        return bool(len(self._scores)) and not self._scores[0, :2].any()

    def _drawn_back(self, rows: Floats) -> Floats:
        """Some of the rows, with some changes undone and others made smaller."""
        space, rng = self._space, self._rng
        rows = rows[rng.integers(len(rows), size=_SUGGESTED)]
        kept = np.where(rng.random(_SUGGESTED) < 0.5, 1, rng.random(_SUGGESTED))
        undone = rng.random(_SUGGESTED) * (len(space.dimensions) > 1) * 0.75
        for each in space.dimensions:
            values, own = rows[:, each.index], space.origin[each.index]
            if not each.is_label and not np.isnan(own):
                values = np.where(values == own, own, each.snapped(own + kept * (values - own)))
            rows[:, each.index] = np.where(rng.random(_SUGGESTED) < undone, own, values)
        return rows

    def _prices(self, rows: Floats) -> Floats:
        """Rows x 2: the cost, and the distance from the origin."""
        origin = self._space.origin
        gaps = (
            d.distance(rows[:, d.index], origin[d.index], d.scale) for d in self._space.dimensions
        )
        distance = sum(gaps, np.zeros(len(rows)))
        cost = distance if self._cost is None else logic.value(self._cost, rows)
        return np.column_stack([cost, distance])

    def _promising(self, rows: Floats, limit: int) -> Floats:
        """Up to `limit` of the rows that are new, and would be the best if they met the goal."""
        rows = self._space.inside(rows, self._rng)
        cost, distance = self._prices(rows).T
        is_better = np.isfinite(cost)
        if self._is_met:
            least, nearest = self._scores[0, 2:]
            is_better &= (cost < least) | ((cost == least) & (distance < nearest))
        new: list[Floats] = []
        for row in rows[is_better]:
            if len(new) < limit and (key := row.tobytes()) not in self._tried:
                self._tried.add(key)
                new.append(row)
        return np.reshape(new, (-1, rows.shape[1]))

    def _try(self, *sources: Floats) -> None:
        """Score a round's worth of rows, shared among the sources, and keep the best."""
        rows = np.zeros((0, len(self._space.origin)))
        for left, source in zip(range(len(sources), 0, -1), reversed(sources), strict=True):
            rows = np.vstack([rows, self._promising(source, (_ROWS_A_ROUND - len(rows)) // left)])
        if not len(rows):
            return
        predictive = self._space.model.predictive(rows)
        failings = self._space.is_refused(rows, predictive), self._goal.assess(rows, predictive)[0]
        scores = np.vstack([self._scores, np.column_stack([*failings, self._prices(rows)])])
        order = np.lexsort(scores.T[::-1])[:_PARENTS]
        self._rows, self._scores = np.vstack([self._rows, rows])[order], scores[order]


def _has_gained(before: Floats, after: Floats) -> bool:
    """Whether the best scores, each (0 or 1, 4), are markedly better in the first that differs."""
    if len(before) != len(after):
        return True
    old, new = before[before != after], after[before != after]
    return bool(len(old)) and bool(old[0] - new[0] > _MIN_GAIN * abs(old[0]))


def counterfactuals(model: FittedModel, X: Any, question: Question) -> pd.DataFrame:
    """See `BNN.counterfactuals`."""
    if not len(rows := model.rows(X, question.columns)):
        raise InputError("X holds no rows.")
    frame, goal = model.frame(X), question.goal

    def answer(row: Floats) -> Floats | None:
        return _Search(
            Space(model, row, question.dimensions, question.where), goal, question.cost
        ).best()

    best = []
    with long_work("Searching", len(rows)) as advance:
        for row in in_order(answer, rows, model.threads):
            best.append(row)
            advance(1)
    if all(row is None for row in best):
        model.predictive(rows[:1])  # which names the hard rules, if they leave it no answer
        raise InputError(
            "No row can meet where, or has a cost, by changing only the columns in vary within "
            "their ranges."
        )
    changed = np.array([own if row is None else row for own, row in zip(rows, best, strict=True)])
    # What counts is the table that the user gets, so it is read and predicted again.
    table = _written(model, frame, question, changed)
    changed = model.schema.rows(table, model.needed_columns | question.columns)
    is_found = np.array(
        [
            row is not None and _is_answer(model, question, own, read)
            for own, row, read in zip(rows, best, changed, strict=True)
        ]
    )
    final = np.where(is_found[:, None], changed, rows)
    shown = np.concatenate(
        [goal.assess(final[block], each)[1] for block, each in model.blocks(final)]
    )
    return with_answers(
        _written(model, frame, question, final), {"found": is_found, "prediction": shown}
    )


def _is_answer(model: FittedModel, question: Question, origin: Floats, row: Floats) -> bool:
    space, rows = Space(model, origin, question.dimensions, question.where), row[None]
    predictive = model.predictive(rows)
    is_met = logic.holds(question.where, rows) & (question.goal.assess(rows, predictive)[0] == 0)
    return bool((is_met & ~space.is_refused(rows, predictive))[0])


def _written(
    model: FittedModel, frame: pd.DataFrame, question: Question, rows: Floats
) -> pd.DataFrame:
    """The user's table, with the values of `rows` in the columns that may change."""
    table, names = frame.copy(), match_names(model.schema.names, frame.columns)
    for each in question.dimensions:
        name = names[each.column.name]
        table[name] = with_changes(each.column, frame[name], rows[:, each.index])
    return table
