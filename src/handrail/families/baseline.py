"""The answer that ignores X, in a family's own terms."""

from __future__ import annotations

import dataclasses

import numpy as np

from handrail.families.base import Family
from handrail.predictive.scores import RowScores
from handrail.tables.targets import Targets

_BLOCK_ROWS = 2000


@dataclasses.dataclass(frozen=True, eq=False)
class FamilyBaseline:
    """A family whose outputs are all zero, which is where it gives the training average."""

    family: Family

    def row_scores(self, targets: Targets, level: float) -> RowScores:
        """The baseline's figures for each row."""
        family, parts = self.family, []
        for start in range(0, len(targets), _BLOCK_ROWS):
            block = targets[start : start + _BLOCK_ROWS]
            outputs, shared = np.zeros((family.outputs, len(block))), 0 * family.shared_prior_std
            drawn = family.drawn_parameters(outputs, shared)[None]
            predictive = family.unguarded(drawn, block.extras.get("exposure"))
            parts.append(predictive.row_scores(block, level))
        return parts[0].joined(parts[1:])
