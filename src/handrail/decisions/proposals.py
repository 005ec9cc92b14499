"""The rows to try next: batch Bayesian optimisation, or active learning."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from handrail.calibration.background import Background, guessed_background
from handrail.decisions.acquisition import Acquisition, Doubt, Improvement
from handrail.decisions.cells import values_as_cells, with_answers
from handrail.decisions.dimensions import Dimension, dimensions_of
from handrail.decisions.intervals import central_interval
from handrail.decisions.sentences import bind_where
from handrail.decisions.space import Space, conjuncts, referred
from handrail.errors import DataWarning, InputError, counted, require_choice, require_count, warn
from handrail.families.tasks import REGRESSION
from handrail.fitted.model import FittedModel
from handrail.rules.language.logic import holds
from handrail.rules.language.syntax import AllOf, Node
from handrail.utils.arrays import Bools, Floats, Ints, weighted_quantile
from handrail.utils.progress import long_work

GOALS = ("maximize", "minimize", "explore")
LEVEL = 0.9
MAX_PROPOSALS = 1000
_SPREAD, _STEPS, _ROUNDS, _PARENTS = 4096, 256, 6, 24
_MIN_GAP = 0.05  # of a range: two rows that are closer in every column are one experiment


class _Pool:
    """The rows that may be picked, with their draws. In a `Space` it grows where that pays."""

    def __init__(self, model: FittedModel, dimensions: list[Dimension], acquisition: Acquisition):
        self._model, self._dimensions, self._acquisition = model, dimensions, acquisition
        self.rows = np.zeros((0, len(model.schema.columns)))
        self._draws: Floats = np.zeros((len(model.posterior.weights), 0))
        self.picked: list[int] = []

    def extend(self, rows: Floats, space: Space | None) -> Bools:
        """Add those that are not refused, and say which. Without a space, they are the user's."""
        model, kept, draws = self._model, np.zeros(len(rows), bool), [self._draws]
        for block, predictive in model.blocks(rows):
            if space is None:
                kept[block] = ~referred(model, rows[block], predictive, if_unfamiliar=False)
            else:
                kept[block] = ~space.is_refused(rows[block], predictive)
            draws.append(model.expected_draws(predictive)[:, kept[block]])
        self.rows, self._draws = np.vstack([self.rows, rows[kept]]), np.hstack(draws)
        return kept

    def _gaps(self) -> Floats:
        """(rows,): from the nearest picked row, in the column where they differ most."""
        gaps = np.full(len(self.rows), np.inf)
        for row in self.rows[self.picked]:
            each = (
                d.distance(self.rows[:, d.index], row[d.index], d.width or 1)
                for d in self._dimensions
            )
            gaps = np.minimum(gaps, np.max([*each], axis=0))
        return gaps

    def ranked(self) -> Ints:
        """The rows that differ from those picked, the best first. Near twins come last."""
        gaps, scores = self._gaps(), self._acquisition.scores(self._draws)
        order = np.lexsort([*-scores[::-1], gaps < _MIN_GAP])
        return order[gaps[order] > 0]

    def pick(self, count: int, space: Space | None, rng: np.random.Generator) -> None:
        """Choose up to `count` rows, each after a local search if there is a space."""
        with long_work("Choosing", count) as advance:
            while len(self.picked) < count and len(ranked := self.ranked()):
                for _ in range(_ROUNDS if space else 0):
                    assert space is not None
                    steps = space.near(self.rows[ranked[:_PARENTS]], _STEPS, rng)
                    self.extend(space.inside(steps, rng), space)
                    ranked = self.ranked()
                self.picked.append(int(ranked[0]))
                self._acquisition.add(self._draws[:, ranked[0]])
                if space:  # so that each pick takes about as long as the last
                    self._keep(np.append(self.picked, ranked[1:][ranked[1:] < _SPREAD]))
                advance(1)

    def _keep(self, places: Ints) -> None:
        self.rows, self._draws = self.rows[places], self._draws[:, places]
        self.picked = list(range(len(self.picked)))


def _acquisition(model: FittedModel, goal: str) -> Acquisition:
    require_choice("goal", goal, GOALS)
    if len(model.posterior.weights) == 1 and goal == "explore":
        raise InputError("This model has one draw, so it has no doubt to explore. Use a sampler.")
    if goal == "explore":
        return Doubt()
    target = model.schema.target
    low, high = (target.low, target.high) if model.task is REGRESSION else (0.0, 1.0)
    return Improvement(1, high) if goal == "maximize" else Improvement(-1, low)


def _within(dimensions: list[Dimension], row: Floats) -> Floats:
    """The nearest row whose values the dimensions allow."""
    row = row.copy()
    for each in dimensions:
        row[each.index] = each.snapped(np.nan_to_num(row[[each.index]]))[0]
    return row


def _typical_row(model: FittedModel, fixed: set[int], where: Node) -> Floats:
    """Medians and commonest labels, of which the `fixed` ones are moved to meet `where`."""
    columns, background = model.schema.columns, model.training.background
    background = background or Background.evenly(guessed_background(model.schema, model.encoder))
    row = np.full(len(columns), np.nan)
    for index in model.needed_columns | where.columns:
        is_known = ~np.isnan(values := background.rows[:, index])
        values, weight = values[is_known], background.weight[is_known]
        if not is_known.any():
            row[index] = columns[index].low
        elif columns[index].kind == "category":
            row[index] = np.bincount(values.astype(int), weight).argmax()
        else:
            row[index] = weighted_quantile(values, weight, np.array([0.5]))[0]
    if not fixed:
        return row
    dimensions = dimensions_of(model, [columns[index].name for index in fixed])
    row = _within(dimensions, row)
    own = AllOf(tuple(part for part in conjuncts(where) if part.columns <= fixed))
    unguarded = dataclasses.replace(model, guard=False)
    moved = Space(unguarded, row, dimensions, own).inside(row[None], np.random.default_rng(0))
    return moved[0] if len(moved) else row


def _from_space(
    model: FittedModel, n: int, goal: Acquisition, vary: Any, where: Node, text: str | None
) -> pd.DataFrame:
    schema, read = model.schema, model.needed_columns | where.columns
    if vary is None:  # more exposure is always more of the target, and is no choice to make
        exposure = model.encoder.exposure
        vary = [schema.names[i] for i in read if exposure is None or i != exposure.column]
    dimensions = dimensions_of(model, vary)
    fixed = read - {each.index for each in dimensions}
    space = Space(model, _typical_row(model, fixed, where), dimensions, where)
    rng = np.random.default_rng(model.predictor.sampling_seed)
    # In many columns, nearly all of a box is far from the data, but its middle is not.
    middle = _within(dimensions, space.origin)[None]
    rows = np.vstack([space.spread(_SPREAD // 2, rng), space.near(middle, _SPREAD // 2, rng)])
    if not len(rows := space.inside(rows, rng)):
        raise InputError(_none_meets(text, "within the ranges of the columns that vary"))
    pool = _Pool(model, dimensions, goal)
    if not pool.extend(rows, space).any():
        raise InputError(
            "decide would refer every row that was tried. If they are only unlike the training "
            "rows, give the ranges to search in vary."
        )
    pool.pick(n, space, rng)
    shown = sorted(read | {each.index for each in dimensions})
    return pd.DataFrame(
        {
            schema.names[i]: values_as_cells(schema.columns[i], pool.rows[pool.picked, i])
            for i in shown
        }
    )


def _from_candidates(
    model: FittedModel, n: int, goal: Acquisition, candidates: Any, where: Node, text: str | None
) -> pd.DataFrame:
    if not len(rows := model.rows(candidates, where.columns)):
        raise InputError("candidates holds no rows.")
    if not len(places := np.flatnonzero(holds(where, rows) & model.answerable(rows))):
        raise InputError(_none_meets(text, "among the candidates"))
    names = [model.schema.names[index] for index in model.needed_columns]
    pool = _Pool(model, dimensions_of(model, names), goal)
    if not len(places := places[pool.extend(rows[places], None)]):
        raise InputError("decide would refer every candidate. Ask it why.")
    pool.pick(n, None, np.random.default_rng(0))
    return model.frame(candidates).iloc[places[pool.picked]]


def _none_meets(where: str | None, place: str) -> str:
    demand = "has an answer under the hard rules" if where is None else f"meets where={where!r}"
    return f"No row {place} {demand}."


def propose(
    model: FittedModel, n: int, goal: str, vary: Any, where: str | None, candidates: Any
) -> pd.DataFrame:
    """See `BNN.propose`."""
    require_count("n", n)
    if n > MAX_PROPOSALS:
        raise InputError(f"A batch may have {MAX_PROPOSALS:,} rows, not {n:,}.")
    acquisition, limits = _acquisition(model, goal), bind_where(where, model.schema)
    if candidates is None:
        frame = _from_space(model, n, acquisition, vary, limits, where)
    elif vary is None:
        frame = _from_candidates(model, n, acquisition, candidates, limits, where)
    else:
        raise InputError("Candidates are taken as they are, so leave out vary or the candidates.")
    if len(frame) < n:
        warn(f"Only {counted(len(frame), 'different row')} could be proposed.", DataWarning)
    rows = model.schema.rows(frame, model.needed_columns)
    predictive: Any = model.predictive(rows, model.calibration_groups(frame))
    prediction = model.expected(predictive)
    if model.task is REGRESSION:
        low, high = predictive.interval(LEVEL)
    else:
        low, high = central_interval(model.expected_draws(predictive), prediction, LEVEL)
    return with_answers(frame, {"prediction": prediction, "low": low, "high": high})
