"""Telling whether rows are the training rows, from a count sketch of their hashes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from handrail.utils.arrays import Floats, Ints

_BUCKETS = 251


def _hashes(rows: Floats, y: Floats) -> Ints:
    """In single precision, so that a trip through a file changes nothing."""
    mixed = np.zeros(len(y), np.uint64)
    for column in (*rows.T, y):
        bits = (
            np.nan_to_num(column, nan=-1e38).clip(-2e38, 2e38).astype(np.float32) + np.float32(0)
        ).view(np.uint32)
        mixed = (mixed ^ bits) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    return ((mixed * np.uint64(0xBF58476D1CE4E5B9)) >> np.uint64(32)).astype(np.uint32)


def _sketch(hashes: Ints) -> Floats:
    """Each row adds 1 or -1 to one bucket."""
    return np.bincount((hashes >> 1) % _BUCKETS, 1.0 - 2 * (hashes & 1), _BUCKETS).astype(float)


@dataclass(frozen=True, eq=False)
class Overlap:
    """Hashes themselves would give rows away wherever the values can be guessed; sums do not.

    Attributes:
        by_chance: The chance that a new row equals some training row anyway.
    """

    sketch: Floats
    by_chance: float

    @classmethod
    def of(cls, rows: Floats, y: Floats) -> Overlap:
        """Summarise the training rows."""
        hashes, counts = np.unique(_hashes(rows, y), return_counts=True)
        return cls(_sketch(hashes), 1 - float(np.sum(counts == 1)) / len(y))

    def includes_training(self, rows: Floats, y: Floats) -> bool | None:
        """Whether many of these rows were trained on; None if they are too few to tell."""
        hashes = np.unique(_hashes(rows, y))
        shared = float(_sketch(hashes) @ self.sketch) / len(hashes)
        error = float(np.sqrt(np.mean(self.sketch**2) / len(hashes)))
        limit = self.by_chance + max(3 * error, 0.1)
        if shared > limit:
            return True
        return False if limit + error < 1 else None
