"""Telling when a row is unlike the training rows, without keeping any of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from handrail.predictive.base import Predictive
from handrail.tables.columns import UNSEEN, Column
from handrail.tables.encoding import Encoder, Feature
from handrail.tables.robust import Distinct
from handrail.tables.schema import Schema
from handrail.utils.arrays import Bools, Floats
from handrail.utils.symbolic import distinct, may_hold

MAX_VALUE = 1e100
_MAX_COLUMNS = 300
_MAX_ROWS, _PREDICTED_ROWS = 50_000, 512
_RIDGE = 0.01  # keeps columns that move together in training from making any slip look huge
_DISTANCE_ROOM, _SPREAD_ROOM = 1.5, 2.5  # times the training rows' 99th percentile
_FALSE_ALARMS = 0.005  # the share of ordinary rows that may fall outside some column's bounds
_MIN_ROOM, _DATE_ROOM = 0.25, 0.25  # in robust standard deviations; as a share of the range
_MIN_TAIL_ROWS = 5


@dataclass(frozen=True, eq=False)
class Familiarity:
    """Three tests: each column's bounds, the Mahalanobis distance of all, and the draws' spread.

    Attributes:
        bounds: Columns x 2: the lowest and highest values that are not far from those seen.
        features: The numeric columns on their robust scales, where distance is measured.
        limit: Of the squared distance.
        spread_limit: Of `spread_of_draws`.
        new_label_limit: It stands in where a random effect's label is new or blank.
    """

    bounds: Floats
    features: tuple[Feature, ...]
    mean: Floats
    whitening: Floats
    limit: float
    spread_limit: float
    new_label_limit: float

    @classmethod
    def of(
        cls, schema: Schema, encoder: Encoder, rows: Floats, predict: Callable[[Floats], Predictive]
    ) -> Familiarity:
        """Summarise the training rows, and the model's answer for some of them."""
        bounds, features = np.array([[c.low, c.high] for c in schema.columns]), []
        if encoder.exposure is not None:  # a shorter one is safe; a far longer is in another unit
            bounds[encoder.exposure.column] *= [0, 2]
        numeric = [index for index in encoder.columns if schema.columns[index].kind != "category"]
        for index in numeric:
            column, seen = schema.columns[index], Distinct.of(rows[:, index])
            feature = Feature(index).made_robust(seen, ramps=0)
            bounds[index] += _room(column, seen, feature, len(numeric)) * [-1, 1]
            # A rare 0/1 value is far from its mean, and yet nothing new.
            if column.kind == "number" and len(seen) > 2 and feature.scaling.scale > 1e-150:
                features.append(feature)
        chosen = tuple(features[:_MAX_COLUMNS])
        values = _robust_values(chosen, rows[:: -(-len(rows) // _MAX_ROWS)])
        some = rows[np.random.default_rng(0).permutation(len(rows))[:_PREDICTED_ROWS]]
        limit = for_new_labels = _spread_limit(predict(some))
        if encoder.effects:
            some[:, [effect.column for effect in encoder.effects]] = UNSEEN
            for_new_labels = max(limit, _spread_limit(predict(some)))
        return cls(bounds, chosen, *_ellipsoid(values), limit, for_new_labels)

    def doubts(
        self, schema: Schema, encoder: Encoder, rows: Floats, predictive: Predictive
    ) -> Iterator[tuple[str, Bools]]:
        """Each reason in words, with the rows that it applies to."""
        is_named = np.zeros(len(rows), bool)
        for index in encoder.columns:
            for reason, is_outside in self._outside(schema.columns[index], index, rows):
                is_named = is_named | is_outside
                yield reason, is_outside
        # The other tests speak only of rows that have no reason yet.
        for reason, mask in self._further_doubts(schema, encoder, rows, predictive):
            if may_hold(is_new := mask & ~is_named):
                is_named = is_named | is_new
                yield reason, is_new

    def _further_doubts(
        self, schema: Schema, encoder: Encoder, rows: Floats, predictive: Predictive
    ) -> Iterator[tuple[str, Bools]]:
        centred = np.nan_to_num(_robust_values(self.features, rows) - self.mean)
        whitened = centred @ self.whitening
        if may_hold(is_unusual := (whitened * whitened).sum(axis=1) > self.limit):
            culprit = (centred * (whitened @ self.whitening.T)).argmax(axis=1)
            for position in distinct(culprit, len(self.features)):
                name = schema.names[self.features[position].column]
                reason = f"{name} is unusual beside the row's other values"
                yield reason, is_unusual & (culprit == position)
        reason = "the model's draws disagree far more than on training rows"
        limit: Floats | float = self.spread_limit
        for effect in encoder.effects:
            limit = np.where(effect.slot(rows) < effect.labels, limit, self.new_label_limit)
        yield reason, spread_of_draws(predictive) > limit
        if (exposure := encoder.exposure) is not None:
            yield from self._outside(schema.columns[exposure.column], exposure.column, rows)

    def _outside(self, column: Column, index: int, rows: Floats) -> Iterator[tuple[str, Bools]]:
        values, (low, high) = rows[:, index], self.bounds[index]
        if column.kind != "category" and may_hold(is_outside := (values < low) | (values > high)):
            yield f"{column.name} is far outside its training range ({column.summary})", is_outside


def _spread_limit(predictive: Predictive) -> float:
    return _SPREAD_ROOM * float(np.quantile(spread_of_draws(predictive), 0.99))


def spread_of_draws(predictive: Predictive) -> Floats:
    """(rows,): the standard deviation of the mean, the risk, or the least settled probability."""
    draws = predictive.uncalibrated.as_fitted.expectation_draws
    spread = (draws - draws[0]).std(axis=0)  # exactly 0 if they are equal
    return spread if spread.ndim == 1 else spread.max(axis=1)


def _robust_values(features: tuple[Feature, ...], rows: Floats) -> Floats:
    lines = [feature.value(rows[:, feature.column], MAX_VALUE) for feature in features]
    return np.stack(lines).T if lines else np.zeros((len(rows), 0))


def _room(column: Column, seen: Distinct, feature: Feature, columns: int) -> Floats:
    """How far below and above its range a value may lie.

    Each tail is taken to be exponential on the robust scale, so that a column that ends abruptly
    gets little room at that end, and a long tail gets much.
    """
    extent = column.high - column.low
    if column.kind == "date" or len(seen) <= 2:
        return np.full(2, _DATE_ROOM * extent)
    tame, rows = seen[~seen.wild], seen.counts.sum()
    values, ends = feature.value(tame.values, MAX_VALUE), []
    for sign in (-1, 1):
        inward, counts = sign * values[::-sign], tame.counts[::-sign]
        last = np.searchsorted(counts.cumsum(), max(0.05 * rows, _MIN_TAIL_ROWS))
        size = min(int(last) + 1, len(tame) - 1)
        decay = np.average(inward[:size] - inward[size], weights=counts[:size])
        # One new row in `rows` passes the end; fewer, if many rows lie right at it.
        steps = math.log(2 * columns / (rows * counts[0] * _FALSE_ALARMS))
        ends.append(sign * (inward[0] + decay * max(steps, 0.5)))
    reach = np.abs(feature.original(np.array(ends)) - tame.values[[0, -1]])
    return np.minimum(np.maximum(reach, _MIN_ROOM * feature.scaling.scale), np.ptp(tame.values))


def _ellipsoid(values: Floats) -> tuple[Floats, Floats, float]:
    """The mean of rows x columns, the matrix that whitens them, and a limit on their distance."""
    present = ~np.isnan(values)
    mean = np.nansum(values, axis=0) / np.maximum(present.sum(axis=0), 1)
    centred = np.where(present, values - mean, 0)
    std = np.where(centred.std(axis=0) > 0, centred.std(axis=0), 1)
    spreads, axes = np.linalg.eigh(
        (centred / std).T @ (centred / std) / len(values) + _RIDGE * np.eye(len(std))
    )
    whitening = axes / np.sqrt(spreads) / std[:, None]
    distance = ((centred @ whitening) ** 2).sum(axis=1)
    # A training row has pulled the covariance toward itself; a new row has not.
    left_out = distance / np.maximum(1 - distance / len(values), 1e-6)
    return mean, whitening, _DISTANCE_ROOM * float(np.quantile(left_out, 0.99))
