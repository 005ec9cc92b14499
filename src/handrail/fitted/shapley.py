"""Shapley values of a model's expectation, against its background rows (Lundberg and Lee, 2017)."""

from __future__ import annotations

import dataclasses
import sys
from typing import NamedTuple

import numpy as np

from handrail.calibration.background import Background
from handrail.fitted.coalitions import Coalitions, coalitions
from handrail.fitted.model import FittedModel
from handrail.utils.arrays import Floats, Ints
from handrail.utils.progress import progress_bar
from handrail.utils.threads import in_order

_COALITIONS = 160  # for each background row, as near as whole orders of the columns allow
_USES_OF_A_DRAW = 4
_DOUBT_DRAWS = 16
_NUMBERS_AT_ONCE = 2**20
_ROWS_AT_ONCE = 64  # so that a progress bar moves


class Attributions(NamedTuple):
    """`values` and `std` are rows x columns. `base` and `expectation` are (rows,)."""

    values: Floats
    std: Floats
    base: Floats
    expectation: Floats


class Shapley:
    """Each background row has its own orders of the columns and its own few posterior draws.

    The average over them therefore uses many orders and every draw, at a small part of the cost.
    The doubt comes from a few draws that all background rows share.
    """

    def __init__(self, model: FittedModel, background: Background) -> None:
        self._model, self._background, self._weight = model, background.rows, background.weight
        self._columns = sorted(model.needed_columns)
        rng, count = np.random.default_rng(0), len(model.posterior.weights)
        draws, size = (
            rng.permutation(count),
            min(-(-_USES_OF_A_DRAW * count // len(background.rows)), count),
        )
        self._shared = self._with_draws(draws[:_DOUBT_DRAWS]) if count > 1 else None
        width = len(self._columns)
        orders = max(1, round(_COALITIONS / 2 / (width + 1)))
        self._plans = [
            (
                self._with_draws(draws[(n * size + np.arange(size)) % count]),
                coalitions(width, orders, rng),
                coalitions(width, 1, rng),
            )
            for n in range(len(background.rows) if width else 0)
        ]

    def _with_draws(self, draws: Ints) -> FittedModel:
        model = self._model
        posterior = dataclasses.replace(model.posterior, weights=model.posterior.weights[draws])
        predictor = dataclasses.replace(model.predictor, posterior=posterior)
        return dataclasses.replace(model, predictor=predictor, threads=1)

    def of(self, rows: Floats, outputs: Ints) -> Attributions:
        """`outputs` says which entry of each row's expectation to explain."""
        model = self._model
        typical = np.pad(self._background, [(0, 0), (0, rows.shape[1] - self._background.shape[1])])
        base = (self._weight @ expectations(model, typical, False)[0])[outputs]
        expectation = expectations(model, rows, False)[0][np.arange(len(rows)), outputs]
        values, std = np.zeros((2, len(rows), len(model.schema.columns)))
        widest = max((len(plan[1].members) for plan in self._plans), default=1)
        per_row = widest * max(rows.shape[1], _DOUBT_DRAWS * model.family.numbers_per_draw)
        step = max(
            1, min(_NUMBERS_AT_ONCE // per_row, _ROWS_AT_ONCE, -(-len(rows) // model.threads))
        )
        blocks = [slice(at, at + step) for at in range(0, len(rows) if self._plans else 0, step)]
        found = in_order(
            lambda block: self._block(rows[block], outputs[block]), blocks, model.threads
        )
        is_shown = len(rows) > _ROWS_AT_ONCE and sys.stderr.isatty()
        with progress_bar("Explaining", len(rows), is_shown) as advance:
            for block, each in zip(blocks, found, strict=True):
                values[block, self._columns], std[block, self._columns] = each
                advance(len(each[0]))
        values[np.abs(values) < 1e-12 * np.abs(base[:, None])] = 0
        # The few draws leave a little over, which is shared out by size, so that zeros stay zero.
        sizes = np.abs(values) / np.maximum(np.abs(values).sum(axis=1, keepdims=True), 1e-300)
        values += sizes * (expectation - base - values.sum(axis=1))[:, None]
        return Attributions(values, std, base, expectation)

    def _block(self, rows: Floats, outputs: Ints) -> tuple[Floats, Floats]:
        values, each_draw = [], []
        for typical, (model, many, few) in zip(self._background, self._plans, strict=True):
            values.append(self._against(typical, model, many, rows, outputs, False)[0])
            if self._shared is not None:
                each_draw.append(self._against(typical, self._shared, few, rows, outputs, True))
        mean = np.average(values, 0, self._weight)
        if not each_draw:
            return mean, 0 * mean
        return mean, np.average(each_draw, 0, self._weight).std(axis=0, ddof=1)

    def _against(
        self,
        typical: Floats,
        model: FittedModel,
        plan: Coalitions,
        rows: Floats,
        outputs: Ints,
        each_draw: bool,
    ) -> Floats:
        """Draws x rows x columns, for one background row."""
        mixed, columns = np.tile(rows, (len(plan.members), 1, 1)), self._columns
        mixed[:, :, columns] = np.where(plan.members[:, None], rows[:, columns], typical[columns])
        found = expectations(model, mixed.reshape(-1, rows.shape[1]), each_draw)
        found = found.reshape(len(found), *mixed.shape[:2], -1)[:, :, np.arange(len(rows)), outputs]
        by_column = plan.weights @ found.transpose(1, 0, 2).reshape(len(mixed), -1)
        return np.asarray(by_column.reshape(len(columns), -1, len(rows)).transpose(1, 2, 0))


def expectations(model: FittedModel, rows: Floats, each_draw: bool) -> Floats:
    """Draws x rows x outputs. A mixed row that the hard rules leave no answer is not guarded."""
    is_impossible = model.rules.allowed(rows, model.rules.guards).is_empty & model.guard
    parts = []
    for kept, guard in ((~is_impossible, model.guard), (is_impossible, False)):
        if kept.any():
            for _, each in dataclasses.replace(model, guard=guard).blocks(rows[kept]):
                parts.append(
                    np.atleast_3d(each.expectation_draws if each_draw else each.expectation[None])
                )
    return np.concatenate(parts, axis=1)[:, np.argsort(np.argsort(is_impossible, kind="stable"))]
