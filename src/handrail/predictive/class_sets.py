"""A set of classes for each row. It is to a classifier what `Intervals` is to a regressor."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from handrail.utils.arrays import Bools


@dataclass(frozen=True, eq=False)
class ClassSets:
    """`mask` is rows x classes."""

    mask: Bools

    def __and__(self, other: ClassSets) -> ClassSets:
        return ClassSets(self.mask & other.mask)

    @property
    def is_empty(self) -> Bools:
        """The rows in which no class is allowed."""
        return np.asarray(~self.mask.any(axis=1))

    def differs_from(self, other: ClassSets) -> Bools:
        """The rows in which the two sets are not the same."""
        return np.asarray((self.mask != other.mask).any(axis=1))
