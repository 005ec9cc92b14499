"""Telling whether rows are the training rows, from a sample of their hashes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from handrail.arrays import Floats, Ints

_KEPT = 512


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


@dataclass(frozen=True, eq=False)
class Overlap:
    """The smallest hashes, and the chance that a new row equals a training row anyway."""

    smallest: Ints
    by_chance: float

    @classmethod
    def of(cls, rows: Floats, y: Floats) -> Overlap:
        """Summarise the training rows."""
        hashes, counts = np.unique(_hashes(rows, y), return_counts=True)
        return cls(hashes[:_KEPT], 1 - float(np.sum(counts == 1)) / len(y))

    def share(self, rows: Floats, y: Floats) -> float | None:
        """An estimate of the share of these rows that were trained on; None if it cannot tell."""
        hashes = _hashes(rows, y)
        sampled = hashes[hashes <= self.smallest[-1]] if len(self.smallest) == _KEPT else hashes
        if len(sampled) < min(10, len(hashes)) or not len(sampled) or self.by_chance > 0.9:
            return None
        return max(
            0.0,
            (float(np.isin(sampled, self.smallest).mean()) - self.by_chance) / (1 - self.by_chance),
        )
