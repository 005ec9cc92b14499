"""Split conformal prediction: how far held-out targets fell from their predictions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from handrail.errors import DataWarning, warn
from handrail.tables.columns import Column
from handrail.tables.labels import Label
from handrail.utils.arrays import Floats, Ints
from handrail.utils.symbolic import distinct, table_rows

# A score that ties with a threshold must be inside, though single precision rounds it otherwise on
# another processor.
_TIE_MARGIN = 2e-6
NEVER_COVERED = 1e300  # the score of a target that a hard rule forbids


@dataclass(frozen=True, eq=False)
class Conformal:
    """Sorted scores for each group. Without groups there is one, with the label "".

    `ranks` is the total weight up to each score, if the rows had weights.
    """

    groups: Column
    scores: tuple[Floats, ...]
    ranks: tuple[Floats, ...] | None = None

    @classmethod
    def of(
        cls,
        name: str,
        labels: Sequence[Label],
        codes: Ints,
        scores: Floats,
        weight: Floats | None = None,
    ) -> Conformal:
        """`codes` gives each score's group as a position in `labels`."""
        order = np.argsort(scores)
        members = [order[codes[order] == code] for code in range(len(labels))]
        each = tuple(np.minimum(scores[rows], NEVER_COVERED) for rows in members)
        ranks = None if weight is None else tuple(weight[rows].cumsum() for rows in members)
        return cls(Column.of_labels(name, list(labels)), each, ranks)

    def thresholds(self, level: float, codes: Ints) -> Floats:
        """The ceil((n + 1) level)-th smallest score of each code's group; inf where there is none.

        A new row's score is no larger with probability at least `level`, if it is exchangeable
        with the group's calibration rows. A code of -1 is a group that had no rows.
        """
        found = np.full(len(self.scores) + 1, np.inf)
        for code in distinct(codes, len(self.scores)):
            scores = self.scores[code] if code >= 0 else np.zeros(0)
            ranks = self.ranks[code] if self.ranks and code >= 0 else 1 + np.arange(len(scores))
            rows = float(ranks.max(initial=0))
            position = int(np.searchsorted(ranks, (rows + 1) * level - 1e-9))
            found[code] = scores[position] if position < len(scores) else np.inf
            if found[code] >= NEVER_COVERED:
                found[code] = np.inf
                self._explain(code, rows, level, too_few=position == len(scores))
        return table_rows(found + _TIE_MARGIN * np.abs(found), codes)

    def can_bound(self, level: float) -> bool:
        """Whether every group has enough rows for this level."""
        rows = (
            (ranks.max(initial=0) for ranks in self.ranks) if self.ranks else map(len, self.scores)
        )
        return all((count + 1) * level <= count + 1e-9 for count in rows)

    def _explain(self, code: int, rows: float, level: float, too_few: bool) -> None:
        group = (
            "a group that calibration never met" if code < 0 else repr(self.groups.categories[code])
        )
        whose = f" for {group} in {self.groups.name!r}" if self.groups.name else ""
        reason = (
            f"it needs {math.ceil(level / (1 - level) - 1e-9)} calibration rows, and there were "
            f"{rows:g}. Calibrate on more rows"
            if too_few
            else "hard rules forbid too many of the calibration targets. Check the rules"
        )
        warn(
            f"The answer at level {level:g}{whose} is unbounded: {reason}, or lower the level.",
            DataWarning,
        )
