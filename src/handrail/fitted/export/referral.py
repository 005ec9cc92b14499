"""The rows that `fitted.referral.unfamiliar` hands to a person."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from handrail.calibration.familiarity import MAX_VALUE
from handrail.fitted.export.encoding import piece_values
from handrail.fitted.export.tensor import Value
from handrail.fitted.model import FittedModel
from handrail.tables.columns import UNSEEN
from handrail.tables.encoding import Piece


def unfamiliar(model: FittedModel, rows: Value, draws: Value) -> Iterator[Value]:
    """(rows,) for each reason. `draws` are an `Answer`'s."""
    encoder, familiarity = model.encoder, model.training.familiarity
    is_category = [column.kind == "category" for column in model.schema.columns]
    if labelled := [index for index in sorted(model.needed_columns) if is_category[index]]:
        yield (rows[:, labelled] == UNSEEN).any(axis=1)
    marked = {feature.column for feature in encoder.features if feature.marks_missing}
    required = {*encoder.columns} - marked | {*encoder.read_columns[len(encoder.columns) :]}
    if required:
        yield np.isnan(rows[:, sorted(required)]).any(axis=1)
    if numeric := [index for index in encoder.read_columns if not is_category[index]]:
        values, (low, high) = rows[:, numeric], familiarity.bounds[numeric].T
        yield ((values < low) | (values > high)).any(axis=1)
    if features := familiarity.features:
        values = rows[:, [feature.column for feature in features]]
        pieces = [Piece(None, None, feature.scaling, knee=feature.knee) for feature in features]
        centred = piece_values(pieces, values, MAX_VALUE) - familiarity.mean
        whitened = np.where(np.isnan(values), 0, centred) @ familiarity.whitening
        yield (whitened * whitened).sum(axis=1) > familiarity.limit
    if familiarity.spread_limit is not None:
        spread = np.sqrt((draws - draws[:, :, :1]).var(axis=2).max(axis=0))
        yield spread > familiarity.spread_limit
