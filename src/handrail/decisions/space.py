"""The rows that a search may try, and how it steps from some of them to others."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from handrail.decisions.dimensions import Dimension
from handrail.fitted.model import FittedModel
from handrail.fitted.referral import reasons_to_refer
from handrail.predictive.base import Predictive
from handrail.predictive.intervals import Intervals
from handrail.rules.language.logic import holds
from handrail.rules.language.solver import NotSolvableError, solve
from handrail.rules.language.syntax import AllOf, Node
from handrail.utils.arrays import Bools, Floats

_OVERSHOOT = 0.1  # of a range, at each end, so that some points lie on its faces and corners
_STEP_EXPONENTS = (-3.5, -0.3)  # steps are of every size between these powers of ten of a range


def referred(
    model: FittedModel, rows: Floats, predictive: Predictive, if_unfamiliar: bool = True
) -> Bools:
    """The rows that `decide` would hand to a person."""
    masks = (mask for _, mask in reasons_to_refer(model, rows, predictive, if_unfamiliar))
    return np.asarray(sum(masks, np.zeros(len(rows))) > 0)


def conjuncts(condition: Node) -> list[Node]:
    """The parts that must all hold."""
    if not isinstance(condition, AllOf):
        return [condition]
    return [part for each in condition.parts for part in conjuncts(each)]


@dataclass(frozen=True, eq=False)
class Space:
    """Rows that differ from `origin`, (columns,), only in the `dimensions`, and meet `where`."""

    model: FittedModel
    origin: Floats
    dimensions: Sequence[Dimension]
    where: Node

    def spread(self, count: int, rng: np.random.Generator) -> Floats:
        """Rows that fill the space evenly. `count` is a power of two."""
        from scipy.stats import qmc  # slow to import

        fractions = qmc.Sobol(len(self.dimensions), rng=rng).random(count)
        stretched = np.clip(fractions * (1 + 2 * _OVERSHOOT) - _OVERSHOOT, 0, 1 - 1e-12)
        rows = np.tile(self.origin, (count, 1))
        for place, each in enumerate(self.dimensions):
            chosen = fractions if each.is_label else stretched
            rows[:, each.index] = each.snapped(each.span.at(chosen[:, place]))
        return rows

    def near(self, parents: Floats, count: int, rng: np.random.Generator) -> Floats:
        """Rows at a random step from `parents`, of which the first are the best.

        Half of the steps follow the difference between two parents, as in differential evolution
        (Storn and Price, 1997), and so run along a ridge or a boundary that the parents lie on.
        """
        rows = parents[(len(parents) * rng.random(count) ** 3).astype(int)]
        first, second = parents[rng.integers(len(parents), size=(2, count))]
        follows = rng.random(count) < 0.5
        along, size = rng.normal(size=count) * follows, 10 ** rng.uniform(*_STEP_EXPONENTS, count)
        odds = 1 / len(self.dimensions)
        share = np.where(follows, 0.0, rng.uniform(odds, 1, count))
        for each in self.dimensions:
            now, fresh = rows[:, each.index], each.span.at(rng.random(count))
            if each.is_label:
                moved = np.where(rng.random(count) < share * min(odds, 0.5), fresh, now)
            else:
                reach = np.maximum(size * each.width, each.span.whole * 0.5)
                step = reach * rng.normal(size=count) * (rng.random(count) < share)
                step += along * np.nan_to_num(first[:, each.index] - second[:, each.index])
                moved = np.where(np.isnan(now) & (step != 0), fresh, now + step)
            is_moved = (moved != now) & ~np.isnan(moved)
            rows[is_moved, each.index] = each.snapped(moved[is_moved])
        return rows

    def inside(self, rows: Floats, rng: np.random.Generator) -> Floats:
        """Those of the rows that meet `where` and have an answer, once moved to meet it.

        Random rows never meet an equation, and seldom lie on a boundary, where the best often is.
        """
        rows, parts = rows.copy(), conjuncts(self.where)
        for part in parts * 2:  # meeting a later part may have undone an earlier one
            movable = [each for each in self.dimensions if each.index in part.columns]
            for place in rng.permutation(len(movable)):
                if (is_out := ~holds(part, rows)).any():
                    each = movable[place]
                    rows[is_out, each.index] = _solved(part, each, rows[is_out])
        rows = rows[holds(self.where, rows)]
        return rows[self.model.answerable(rows)]

    def is_refused(self, rows: Floats, predictive: Predictive) -> Bools:
        """The rows that `decide` would refer, unless it is only for values that the user gave."""
        model, given = self.model, [each.index for each in self.dimensions if each.is_given]
        is_referred = referred(model, rows, predictive)
        if not given or not is_referred.any():
            return is_referred
        is_refused = referred(model, rows, predictive, if_unfamiliar=False)
        if not model.needed_columns <= set(given):
            without = rows.copy()
            without[:, given] = self.origin[given]
            is_open = is_referred & ~is_refused & model.answerable(without)
            without = without[is_open]
            unlike = model.training.familiarity.doubts(
                model.schema, model.encoder, without, model.predictive(without)
            )
            is_refused[is_open] = sum((mask for _, mask in unlike), np.zeros(len(without))) > 0
        return is_refused


def _solved(condition: Node, dimension: Dimension, rows: Floats) -> Floats:
    """(rows,): the column's values, moved as far toward meeting the condition as it can go."""
    values, span = rows[:, dimension.index], dimension.span
    try:
        allowed = solve(condition, dimension.index, rows)
    except NotSolvableError:
        return values
    if span.whole or dimension.is_label:
        allowed = Intervals.of(np.ceil(allowed.lower), np.floor(allowed.upper))
    wanted = allowed.nearest(np.nan_to_num(values, nan=span.lower[0]))
    return np.where(allowed.is_empty, values, span.nearest(np.nan_to_num(wanted)))
