"""`Encoder.inputs` in few nodes: inputs of one kind are worked out for all columns together."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from handrail.fitted.export.shapes import looked_up
from handrail.fitted.export.tensor import Value
from handrail.tables.encoding import Encoder, Feature
from handrail.tables.schema import Schema

Lines = tuple[Sequence[int], Value]  # the positions of some inputs, and rows x those inputs


def scaled_values(features: Sequence[Feature], values: Value, limit: float) -> Value:
    """`Feature.value` of rows x features."""
    centre, scale, knee = np.array(
        [(f.scaling.centre, f.scaling.scale, f.knee) for f in features]
    ).T
    scaled = np.clip((values - centre) / scale, -limit, limit)
    if not knee.any():
        return scaled
    return np.where(knee > 0, knee * np.arcsinh(scaled / np.where(knee, knee, 1)), scaled)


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
    starts = itertools.accumulate((f.width for f in encoder.features), initial=0)
    placed, numbers, lines = zip(starts, encoder.features, strict=False), {}, []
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


def _numbers(placed: dict[int, Feature], limit: float, rows: Value) -> Iterator[Lines]:
    features = list(placed.values())
    values = rows[:, [feature.column for feature in features]]
    missing = np.isnan(values)
    filled = np.where(missing, np.array([feature.fill for feature in features]), values)
    yield list(placed), scaled_values(features, filled, limit)
    ramps, marks = [], []
    for index, (start, feature) in enumerate(placed.items()):
        for step, (low, high) in enumerate(itertools.pairwise(feature.knots)):
            ramps.append((start + 1 + step, index, low, high, (step + 0.5) / feature.ramps - 1))
        for step, days in enumerate(feature.cycles):
            angle = 2 * np.pi * np.fmod(filled[:, index, None], days) / days
            first = start + 1 + feature.ramps + 2 * step
            waves = np.concatenate([np.sin(angle), np.cos(angle)], axis=1)
            yield (first, first + 1), waves * ~missing[:, index, None]
        if feature.marks_missing:
            marks.append((start + feature.width - 1, index))
    if ramps:
        positions, indices, low, high, offset = map(np.array, zip(*ramps, strict=True))
        yield positions, (np.clip(filled[:, indices], low, high) - low) / (high - low) + offset
    if marks:
        yield [position for position, _ in marks], missing[:, [index for _, index in marks]]
