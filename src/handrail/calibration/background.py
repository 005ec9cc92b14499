"""A few made-up rows that stand for the training table, and hold none of its rows."""

from __future__ import annotations

import numpy as np
from scipy import special

from handrail.tables.encoding import Encoder
from handrail.tables.schema import Schema
from handrail.utils.arrays import Floats

BACKGROUND_ROWS = 32
_MAX_ROWS = 5000


def background_of(schema: Schema, rows: Floats, weight: Floats) -> Floats:
    """Each column takes the averages of equal slices of its sorted values.

    A Gaussian copula deals those out, so that columns that go together in training do so here.
    """
    from scipy import stats

    rng, slice_rows = np.random.default_rng(0), min(-(-len(rows) // BACKGROUND_ROWS) * 4, 150)
    edges = (np.arange(BACKGROUND_ROWS * slice_rows) + 0.5) / (BACKGROUND_ROWS * slice_rows)
    order = rng.permutation(len(rows))[:_MAX_ROWS]
    sample = rows[order[np.searchsorted(weight[order].cumsum() / weight[order].sum(), edges)]]
    slices = np.sort(sample, axis=0).reshape(BACKGROUND_ROWS, slice_rows, -1)
    middle, means = slices[:, slice_rows // 2], slices.mean(axis=1)
    is_whole = np.array([column.whole for column in schema.columns])
    is_category = np.array([column.kind == "category" for column in schema.columns])
    values = np.where(
        is_category | np.isnan(means), middle, np.where(is_whole, means.round(), means)
    )
    scores = special.ndtri(
        stats.rankdata(np.nan_to_num(sample, nan=np.inf), axis=0) / (len(sample) + 1)
    )
    # Random sums of many rows' normal scores have the same correlations, and are no row's own.
    latent = rng.normal(size=(BACKGROUND_ROWS // 2, len(sample))) @ (scores - scores.mean(axis=0))
    return np.take_along_axis(values, np.vstack([latent, -latent]).argsort(0).argsort(0), axis=0)


def guessed_background(schema: Schema, encoder: Encoder) -> Floats:
    """For a file that has none: numbers are normal, and labels are equally common."""
    from scipy import stats

    rng, shares = np.random.default_rng(0), (np.arange(BACKGROUND_ROWS) + 0.5) / BACKGROUND_ROWS
    scalings = {f.column: (f.fill, f.scaling.scale) for f in encoder.features if not f.is_coded}
    columns = []
    for index, column in enumerate(schema.columns):
        values = column.low + shares * (column.high - column.low + column.whole) - column.whole / 2
        if index in scalings:
            values = np.clip(stats.norm.ppf(shares, *scalings[index]), column.low, column.high)
        columns.append(rng.permutation(values.round() if column.whole else values))
    return np.column_stack(columns)
