"""A few made-up rows that stand for the training table, and hold none of its rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from handrail.tables.encoding import Encoder
from handrail.tables.schema import Schema
from handrail.utils.arrays import Bools, Floats

BACKGROUND_ROWS = 32
_RARE_ROWS = 8
_MAX_ROWS = 5000
_CROWD = 3  # the fewest training rows that any stored value, or row, may come from
_DEALS = 50
Expect = Callable[[Floats], Floats]  # from rows to rows x outputs


@dataclass(frozen=True, eq=False)
class Background:
    """Rows x columns, and each row's share."""

    rows: Floats
    weight: Floats

    @classmethod
    def evenly(cls, rows: Floats) -> Background:
        """Rows that count alike."""
        return cls(rows, np.full(len(rows), 1 / len(rows)))


def background_of(
    schema: Schema, rows: Floats, weight: Floats, expect: Expect
) -> Background | None:
    """Typical rows and rare values, weighted to give the training rows' mean prediction.

    None if every row that can be made is somebody's.
    """
    rng = np.random.default_rng(0)
    some = rng.permutation(len(rows))[:_MAX_ROWS]
    sample, shares = rows[some], weight[some] / weight[some].sum()
    is_discrete = np.array(
        [
            column.kind == "category" or len(np.unique(values[~np.isnan(values)])) <= 2
            for column, values in zip(schema.columns, sample.T, strict=True)
        ]
    )
    counts = pd.Series(_keys(rows)).value_counts()
    private = counts.index[counts < _CROWD]
    typical = _typical(schema, sample, shares, is_discrete, rng)
    for _ in range(_DEALS):
        if not (is_private := np.isin(_keys(typical), private)).any():
            break
        for row in np.flatnonzero(is_private):
            pair, column = [row, rng.integers(len(typical))], rng.integers(rows.shape[1])
            typical[pair, column] = typical[pair[::-1], column]
    rare, rare_shares = _rare(typical, sample, shares, is_discrete, expect)
    made_up = np.vstack([typical, rare])
    start = np.append(
        np.full(len(typical), max(1 - rare_shares.sum(), 0.5) / len(typical)), rare_shares
    )
    freedom = np.where(np.arange(len(start)) < len(typical), 1.0, 1e-3)  # a rare share is known
    if not (kept := ~np.isin(_keys(made_up), private)).any():
        return None
    return _tilted(made_up[kept], start[kept], freedom[kept], shares @ expect(sample), expect)


def _keys(rows: Floats) -> np.ndarray:
    return pd.util.hash_pandas_object(pd.DataFrame(rows + 0.0), index=False).to_numpy()


def _typical(
    schema: Schema, rows: Floats, shares: Floats, is_discrete: Bools, rng: np.random.Generator
) -> Floats:
    """Each column takes the averages of equal slices of its sorted values.

    A Gaussian copula deals those out, so that columns that go together in training do so here.
    """
    from scipy import stats

    size = BACKGROUND_ROWS * min(-(-len(rows) // BACKGROUND_ROWS) * 4, 150)
    sample = rows[np.searchsorted(shares.cumsum(), (np.arange(size) + 0.5) / size)]
    values = np.sort(sample, axis=0)[size // BACKGROUND_ROWS // 2 :: size // BACKGROUND_ROWS]
    for index in np.flatnonzero(~is_discrete):
        known = np.sort(sample[~np.isnan(sample[:, index]), index])
        if places := int(np.sum(~np.isnan(values[:, index]))):
            count = min(max(int(len(known) / size * len(rows)) // _CROWD, 1), places)
            means = np.array([part.mean() for part in np.array_split(known, count)])
            means = means.round() if schema.columns[index].whole else means
            values[:places, index] = means[np.arange(places) * count // places]
    scores = special.ndtri(stats.rankdata(np.nan_to_num(sample, nan=np.inf), axis=0) / (size + 1))
    # Random sums of many rows' normal scores have the same correlations, and are no row's own.
    latent = rng.normal(size=(BACKGROUND_ROWS // 2, size)) @ (scores - scores.mean(axis=0))
    return np.take_along_axis(values, np.vstack([latent, -latent]).argsort(0).argsort(0), axis=0)


def _rare(
    typical: Floats, rows: Floats, shares: Floats, is_discrete: Bools, expect: Expect
) -> tuple[Floats, Floats]:
    """Typical rows, given the labels or blanks that they lack and that matter most; and shares."""
    lacking: list[tuple[float, int, float]] = []
    for index, cells in enumerate(rows.T):
        shown = np.nan_to_num(typical[:, index], nan=np.inf)
        cells = np.where(np.isnan(cells), np.inf, cells if is_discrete[index] else shown[0])
        values, which, counts = np.unique(cells, return_inverse=True, return_counts=True)
        totals: Floats = np.bincount(which, shares).astype(float)
        for at in np.flatnonzero((counts >= _CROWD) & ~np.isin(values, shown)):
            lacking.append(
                (float(totals[at]), index, values[at] if values[at] < np.inf else np.nan)
            )
    lacking = sorted(lacking, reverse=True)[: _MAX_ROWS // 10]
    before = typical[np.arange(len(lacking)) % len(typical)]
    changed, totals = before.copy(), np.array([share for share, _, _ in lacking], float)
    if not lacking:
        return changed, totals
    for row, (_, index, value) in zip(changed, lacking, strict=True):
        row[index] = value
    effects = totals * np.abs(expect(changed) - expect(before)).max(axis=1)
    chosen = np.argsort(-effects, kind="stable")[:_RARE_ROWS]
    return changed[chosen], totals[chosen]


def _tilted(
    rows: Floats, start: Floats, freedom: Floats, mean: Floats, expect: Expect
) -> Background:
    """The weights nearest to `start` whose prediction is `mean`, or as near to it as can be.

    This is the calibration estimator of Deville and Särndal (1992).
    """
    from scipy import optimize

    gaps, start = expect(rows) - mean, start / start.sum()
    root = np.sqrt(start * freedom)
    gaps = gaps / np.maximum(np.abs(gaps).max(axis=0), 1e-300)
    firmness = 1e3 if gaps.shape[1] <= 2 else 10.0  # so few rows cannot match many classes
    system = np.vstack([np.diag(1 / root), firmness * gaps.T, np.full(len(rows), 1e3)])
    weight = optimize.nnls(system, np.concatenate([start / root, np.zeros(len(mean)), [1e3]]))[0]
    return Background(rows[weight > 0], weight[weight > 0] / weight.sum())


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
