"""Telling whether rows are the training rows, from a count sketch of their inputs' hashes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from handrail.utils.arrays import Floats, Ints

_MAX_BUCKETS = 2**18
_LEAST_SHARE = 0.1  # of the rows, below which the flattery is slight
_HIDDEN_SHARE = 0.5  # of the rows, which must not go unnoticed


def _hashes(rows: Floats) -> Ints:
    """In single precision, so that a trip through a file changes nothing."""
    mixed = np.zeros(len(rows), np.uint64)
    for column in rows.T:
        bits = (
            np.nan_to_num(column, nan=-1e38).clip(-2e38, 2e38).astype(np.float32) + np.float32(0)
        ).view(np.uint32)
        mixed = (mixed ^ bits) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    return ((mixed * np.uint64(0xBF58476D1CE4E5B9)) >> np.uint64(32)).astype(np.uint32)


def _sketch(hashes: Ints, buckets: int) -> Floats:
    """Each row adds 1 or -1 to one bucket."""
    return np.bincount((hashes >> 1) % buckets, 1.0 - 2 * (hashes & 1), buckets).astype(float)


@dataclass(frozen=True, eq=False)
class Overlap:
    """There are no more buckets than rows, so one row's trace is no larger than the others' noise.

    Attributes:
        by_chance: The chance that a new row's inputs equal some training row's anyway.
        has_targets: Whether targets were hashed too, as in older files. Such sums are not saved.
    """

    sketch: Floats
    by_chance: float
    has_targets: bool = False

    @classmethod
    def of(cls, rows: Floats) -> Overlap:
        """Summarise the training rows' inputs."""
        hashes, counts = np.unique(_hashes(rows), return_counts=True)
        sketch = _sketch(hashes, min(1 + len(hashes) * 4 // 5, _MAX_BUCKETS))
        return cls(sketch, 1 - float(np.sum(counts == 1)) / len(rows))

    def includes_training(self, rows: Floats, y: Floats, errors: float = 3.0) -> bool | None:
        """Whether many of these rows were trained on; None if that cannot be told.

        The evidence must be so many standard `errors` strong.
        """
        hashes = _hashes(np.column_stack([rows, y]) if self.has_targets else rows)
        shared = float(_sketch(hashes, len(self.sketch)) @ self.sketch) / len(hashes)
        shares = np.unique(hashes, return_counts=True)[1] / len(hashes)
        room = 1 - self.by_chance
        variance = np.mean(self.sketch**2) * (shares @ shares)
        margin = errors * float(np.sqrt(variance + self.by_chance * room / len(self.sketch)))
        if shared > self.by_chance + max(margin, _LEAST_SHARE * room) and room > 0:
            return True
        return False if margin < _HIDDEN_SHARE * room or shared + margin < _HIDDEN_SHARE else None
