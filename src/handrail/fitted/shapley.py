"""Shapley values of a model's expectation, against its background rows (Lundberg and Lee, 2017)."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np

from handrail.calibration.background import Background
from handrail.families.base import Draws
from handrail.fitted.coalitions import Design
from handrail.fitted.mixtures import Mixer
from handrail.fitted.model import FittedModel
from handrail.utils.arrays import Bools, Floats, Ints
from handrail.utils.progress import long_work
from handrail.utils.threads import in_order

_NUMBERS_AT_ONCE = 2**20
_ROWS_AT_ONCE = 16


class Attributions(NamedTuple):
    """`values` and `std` are rows x columns. `base` and `expectation` are (rows,)."""

    values: Floats
    std: Floats
    base: Floats
    expectation: Floats


class Shapley:
    """Estimates over a `Design`. A row's values do not depend on the rows beside it."""

    def __init__(self, model: FittedModel, background: Background) -> None:
        self._model, self._background = model, background
        self._columns = sorted(model.needed_columns)
        self._mixer = Mixer(model.predictor, self._columns, background.rows)
        self._parts: list[Design] = []
        self._step = _ROWS_AT_ONCE
        if not self._columns:
            return
        blocks = dataclasses.replace(model, guard=False).blocks(background.rows)
        predictions = np.hstack([model.expected_draws(each) for _, each in blocks])
        design = Design.of(len(self._columns), predictions, background.weight)
        batches, draws = design.draws.shape
        width = max(len(model.schema.columns), draws * model.family.numbers_per_draw)
        fitting = max(_NUMBERS_AT_ONCE // (design.members[0, :, :, 0].size * width), 1)
        self._step = min(fitting, _ROWS_AT_ONCE)
        # Parts of one size share their compiled code.
        size = max(n for n in range(1, fitting // self._step + 1) if batches % n == 0)
        self._parts = [design.part(slice(at, at + size)) for at in range(0, batches, size)]

    def of(self, rows: Floats, outputs: Ints) -> Attributions:
        """`outputs` says which entry of each row's expectation to explain."""
        model, background = self._model, self._background
        base = (background.weight @ expectations(model, background.rows))[outputs]
        expectation = expectations(model, rows)[np.arange(len(rows)), outputs]
        values, std = np.zeros((2, *rows.shape))
        starts = range(0, len(rows) if self._parts else 0, self._step)
        # The last block repeats a row, so that all have one size.
        blocks = [np.minimum(np.arange(at, at + self._step), len(rows) - 1) for at in starts]
        found = in_order(lambda at: self._block(rows[at], outputs[at]), blocks, model.threads)
        with long_work("Explaining", len(blocks)) as advance:
            for block, each in zip(blocks, found, strict=True):
                cells = block[:, None], self._columns
                values[cells], std[cells] = each
                advance(1)
        values[np.abs(values) < 1e-12 * np.abs(base[:, None])] = 0
        # Sampling leaves a little over, which is shared out by size, so that zeros stay zero.
        sizes = np.abs(values) / np.maximum(np.abs(values).sum(axis=1, keepdims=True), 1e-300)
        values += sizes * (expectation - base - values.sum(axis=1))[:, None]
        return Attributions(values, std, base, expectation)

    def _block(self, rows: Floats, outputs: Ints) -> tuple[Floats, Floats]:
        """The values and their standard deviations over the draws, each rows x columns."""
        mixtures = zip(self._parts, self._mixer.mix(self._parts, rows), strict=True)
        pushes = np.hstack([self._pushes(part, *each, outputs) for part, each in mixtures])
        shares = np.concatenate([part.shares for part in self._parts])[:, :, None, None]
        # A value that the background row shares pushes nothing, whatever rounding has left.
        others = self._background.rows[np.concatenate([part.background for part in self._parts])]
        own, others = rows[:, self._columns].T, others[..., self._columns, None]
        pushes *= ~((own == others) | (np.isnan(own) & np.isnan(others)))
        values = (shares * pushes[0]).sum(axis=(0, 1))
        variance = self._parts[0].variance_factor * self._variance(pushes[1:], shares)
        return values.T, np.sqrt(variance).T

    def _variance(self, pushes: Floats, shares: Floats) -> Floats:
        """Of the values between draws, from draws x batches x comparisons x columns x rows.

        A draw meets few background rows, and that adds noise. So what counts is how far its
        different comparisons depart from the other draws' in the same direction.
        """
        if len(pushes) == 1:
            return np.zeros(pushes.shape[3:])
        departures = shares * (pushes - pushes.mean(axis=0))
        squares = (departures**2).sum(axis=(0, 1, 2)) / (len(pushes) - 1)
        alone = squares / (shares**2).sum()
        if shares.shape[1] == 1:
            return alone
        products = (departures.sum(axis=2) ** 2).sum(axis=(0, 1)) / (len(pushes) - 1) - squares
        shared = np.maximum(products / ((shares.sum(axis=1) ** 2).sum() - (shares**2).sum()), 0)
        return shared + (alone - shared) * (self._background.weight**2).sum()

    def _pushes(self, design: Design, mixed: Floats, draws: Draws, outputs: Ints) -> Floats:
        """(1 + draws) x batches x comparisons x columns x rows: the model's, then each draw's."""
        model, predictor = self._model, self._model.predictor
        batches, comparisons, coalitions, columns = design.members.shape
        worth = np.empty((1 + design.draws.shape[1], len(mixed)))
        wanted = np.tile(outputs.repeat(comparisons * coalitions), batches)
        for kept, guard in _by_guard(model, mixed):
            some, own = jax.tree.map(lambda array, kept=kept: array[..., kept], draws), mixed[kept]
            shiftable = predictor.guarded(some, own, *predictor.enforced(guard).guard(own))
            predictive = model.calibrated(shiftable, None)
            each = np.concatenate([predictive.expectation[None], predictive.expectation_draws])
            worth[:, kept] = each[:, np.arange(len(own)), wanted[kept]] if each.ndim > 2 else each
        worth = worth.reshape(len(worth), batches, len(outputs), -1).transpose(1, 3, 0, 2)
        pushes = design.weights @ worth.reshape(design.weights.shape[1], -1)
        return np.moveaxis(pushes.reshape(batches, comparisons, columns, -1, len(outputs)), 3, 0)


def _by_guard(model: FittedModel, rows: Floats) -> Iterator[tuple[Bools | slice, bool]]:
    """Some rows, and whether to guard them. A made-up row that has no answer is not guarded."""
    if (is_answerable := model.answerable(rows)).all():
        yield slice(None), model.guard
        return
    yield ~is_answerable, False
    if is_answerable.any():
        yield is_answerable, True


def expectations(model: FittedModel, rows: Floats) -> Floats:
    """Rows x outputs, for rows that may be made up."""
    found = np.empty((len(rows), max(len(model.schema.classes), 1)))
    for kept, guard in _by_guard(model, rows):
        blocks = dataclasses.replace(model, guard=guard).blocks(rows[kept])
        found[kept] = np.concatenate([np.atleast_3d(p.expectation[None])[0] for _, p in blocks])
    return found
