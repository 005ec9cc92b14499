"""Gradient search for the inputs at which a rule is broken worst.

Gradients are finite differences in the user's units. That way one search serves every kind of
rule and of posterior, through row-dependent bounds and the guard, and compiles nothing new.
"""

from __future__ import annotations

from collections.abc import Callable, Collection

import numpy as np

from handrail.rules.region import Region
from handrail.utils.arrays import Floats

Score = Callable[[Floats], Floats]

_PROBE = 1e-3  # as a share of a column's extent
_FIRST_STEP = 0.1
_MAX_COLUMNS_A_STEP = 16


def climb(
    score: Score,
    region: Region,
    rows: Floats,
    columns: Collection[int],
    steps: int,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Raise each row's score by moving `columns` to valid values; return the rows and scores.

    `score` must be -inf outside the region. A move that does not help is never kept.
    """
    spans = {c: region.extent(c) for c in sorted(columns)}
    spans = {c: span for c, span in spans.items() if span.upper.max() > span.lower.min()}
    discrete = [c for c in spans if region.schema.columns[c].kind in ("category", "boolean")]
    smooth = [c for c in spans if c not in discrete]
    rows, best = rows.copy(), score(rows)
    step = np.full(len(rows), _FIRST_STEP)

    def keep_better(trial: Floats) -> np.ndarray:
        trial_score = score(trial)
        better = trial_score > best
        rows[better], best[better] = trial[better], trial_score[better]
        return better

    for _ in range(steps if len(rows) else 0):
        if smooth:
            moving = rng.permutation(smooth)[:_MAX_COLUMNS_A_STEP]
            low = np.array([spans[c].lower.min() for c in moving])
            extent = np.array([spans[c].upper.max() for c in moving]) - low
            slope = _slopes(score, rows, best, moving, low, extent)
            move = (
                step[:, None]
                * extent
                * slope
                / np.maximum(np.abs(slope).max(axis=1, keepdims=True), 1e-300)
            )
            trial = rows.copy()
            for column, change in zip(moving, move.T, strict=True):
                # Rounding at random lets steps of less than one still add up.
                dither = rng.uniform(-0.5, 0.5, len(rows)) * spans[column].whole
                trial[:, column] = spans[column].nearest(rows[:, column] + change + dither)
            step = np.minimum(step * np.where(keep_better(trial), 1.6, 0.4), 1.0)
        if discrete:
            trial, choice = rows.copy(), rng.choice(discrete, len(rows))
            for column in discrete:
                trial[choice == column, column] = spans[column].at(
                    rng.random(np.sum(choice == column))
                )
            keep_better(trial)
    return rows, best


def _slopes(
    score: Score, rows: Floats, base: Floats, moving: np.ndarray, low: Floats, extent: Floats
) -> Floats:
    """Rows x moving columns: the score's slope per extent, and 0 where a wall blocks the way."""
    position = (rows[:, moving] - low) / extent
    inward = np.where(position > 0.5, -1.0, 1.0)
    probes = np.repeat(rows[None], len(moving), axis=0)
    for number, column in enumerate(moving):
        probes[number, :, column] += _PROBE * inward[:, number] * extent[number]
    with np.errstate(invalid="ignore"):
        slope = (
            score(probes.reshape(-1, rows.shape[1])).reshape(len(moving), -1) - base
        ).T * inward
    blocked = np.where(slope > 0, position >= 1, position <= 0)
    return np.where(np.isfinite(slope) & ~blocked, slope, 0.0)
