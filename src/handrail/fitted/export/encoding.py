"""`Encoder.inputs` in few nodes: inputs of one kind are worked out for all columns together."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from handrail.fitted.export.shapes import looked_up
from handrail.fitted.export.tensor import Value
from handrail.tables.encoding import Encoder, Feature, Piece, Scaling
from handrail.tables.schema import Schema

Lines = tuple[Sequence[int], Value]  # the positions of some inputs, and rows x those inputs


def piece_values(pieces: Sequence[Piece], values: Value, limit: float) -> Value:
    """`Piece.value` of rows x pieces."""
    low = np.array([-np.inf if piece.low is None else piece.low for piece in pieces])
    high = np.array([np.inf if piece.high is None else piece.high for piece in pieces])
    centre, scale, knee, side, offset = np.array(
        [(p.scaling.centre, p.scaling.scale, p.knee, p.side, p.offset) for p in pieces]
    ).T
    z = np.clip((np.clip(values, low, high) - centre) / scale, -limit, limit)
    if knee.any():
        compressed = knee * np.arcsinh(z / np.where(knee, knee, 1))
        z = np.where((side * z >= 0) & (knee > 0), compressed, z)
    return z - offset


def relative_exposure(encoder: Encoder, rows: Value) -> Value:
    """`Exposure.relative`; without an exposure, 1 for all rows."""
    if (exposure := encoder.exposure) is None:
        return np.ones(1)
    values = rows[:, exposure.column]
    return np.where(np.isnan(values), 1, np.maximum(values / exposure.typical, 0))


def network_inputs(encoder: Encoder, schema: Schema, rows: Value) -> Value:
    """Inputs x rows, without the exposure."""
    if not encoder.features:
        return np.zeros_like(rows[:, :1]).T
    features = *encoder.features, *encoder.straight
    starts = itertools.accumulate((f.width for f in features), initial=0)
    placed, numbers, lines = zip(starts, features, strict=False), {}, []
    for start, feature in placed:
        if (column := schema.columns[feature.column]).kind == "category":
            lines.append(_category(start, feature, len(column.categories), encoder, rows))
        else:
            numbers[start] = feature
    lines += _numbers(numbers, encoder.max_input, rows) if numbers else []
    positions = [position for each, _ in lines for position in each]
    assert sorted(positions) == list(range(encoder.width)), "a kind of input is not exported"
    return np.concatenate([values for _, values in lines], axis=1).T[np.argsort(positions)]


def _category(start: int, feature: Feature, count: int, encoder: Encoder, rows: Value) -> Lines:
    """A table of the feature's own answers. Its last two lines are for missing and unseen (-1)."""
    codes = np.array([*range(count), np.nan, -1])
    table = np.array([*feature.inputs(codes, encoder.max_input)], np.float32).T.astype(float)
    distinct, lines = np.unique(table, axis=0, return_inverse=True)
    values = rows[:, feature.column]
    line = looked_up(lines.ravel().astype(np.int64), np.where(np.isnan(values), count, values))
    return range(start, start + feature.width), looked_up(distinct, line)


def _pieces_of(feature: Feature) -> Sequence[Piece]:
    """A plain number's value and ramps are pieces too."""
    ramps = (
        Piece(low, high, Scaling(low, high - low), offset=1 - (step + 0.5) / feature.ramps)
        for step, (low, high) in enumerate(itertools.pairwise(feature.knots))
    )
    return feature.pieces or [Piece(None, None, feature.scaling, knee=feature.knee), *ramps]


def _numbers(placed: dict[int, Feature], limit: float, rows: Value) -> Iterator[Lines]:
    features = list(placed.values())
    values = rows[:, [feature.column for feature in features]]
    missing = np.isnan(values)
    filled = np.where(missing, np.array([feature.fill for feature in features]), values)
    pieces, marks = [], []
    for index, (start, feature) in enumerate(placed.items()):
        own = _pieces_of(feature)
        pieces += [(start + step, index, piece) for step, piece in enumerate(own)]
        for step, days in enumerate(feature.cycles):
            angle = 2 * np.pi * np.fmod(filled[:, index, None], days) / days
            first = start + len(own) + 2 * step
            waves = np.concatenate([np.sin(angle), np.cos(angle)], axis=1)
            yield (first, first + 1), waves * ~missing[:, index, None]
        if feature.marks_missing:
            marks.append((start + feature.width - 1, index))
    for has_knee in (False, True):  # apart, since most need no logarithm
        if alike := [each for each in pieces if bool(each[2].knee) == has_knee]:
            positions, indices, chosen = zip(*alike, strict=True)
            yield positions, piece_values(chosen, filled[:, list(indices)], limit)
    if marks:
        yield [position for position, _ in marks], missing[:, [index for _, index in marks]]
