"""What `calibrate` learns from held-out rows, and how it changes a predictive distribution."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from handrail.calibration.conformal import Conformal
from handrail.calibration.temperature import best_temperature
from handrail.errors import InputError
from handrail.predictive.base import Predictive
from handrail.tables.source import Source
from handrail.tables.targets import Targets
from handrail.utils.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class _GroupThresholds:
    """Implements `Thresholds`. `codes` are positions among the groups, if those are known."""

    conformal: Conformal
    sides: tuple[Conformal, ...]
    codes: Ints | None

    def _of(self, conformal: Conformal, level: float) -> Floats:
        if self.codes is None:
            name = conformal.groups.name
            raise InputError(
                f"There is no column {name!r} to group by. The model was calibrated by it, so "
                "intervals and prediction sets need it."
            )
        return conformal.thresholds(level, self.codes)

    def at(self, level: float) -> Floats:
        return self._of(self.conformal, level)

    def each_side(self, level: float) -> list[Floats]:
        tail = (1 + level) / 2
        if self.sides and all(side.can_bound(tail) for side in self.sides):
            return [self._of(side, tail) for side in self.sides]
        return [self.at(level)] * 2


@dataclass(frozen=True, eq=False)
class Calibration:
    """Conformal scores and risks come from the uncorrected model, which has not seen these rows.

    Attributes:
        temperature: Divides a classifier's logits; multiplies a regressor's noise, or a hazard.
        per_class: Whether `conformal`'s groups are the classes, rather than a column's values.
        guard: Whether the guard was on. The scores hold only for the same setting.
        risk_limit: The highest risk at which a row is answered, if `max_error` was given.
        shift: Corrects the level: see `Family.shifted`.
        sides: The scores of falling below and above, which let an interval be off-centre.
        source: The file that a command read its rows from.
    """

    rows: int
    temperature: float
    conformal: Conformal
    per_class: bool = False
    guard: bool = True
    max_error: float | None = None
    confidence: float | None = None
    risk_limit: float | None = None
    shift: tuple[float, ...] = ()
    sides: tuple[Conformal, ...] = ()
    source: Source | None = None

    @property
    def group_column(self) -> str | None:
        """The column of `X` that intervals and sets depend on."""
        return None if self.per_class else self.conformal.groups.name or None

    def apply(
        self, predictive: Predictive, groups: Ints | None = None, shifted: Predictive | None = None
    ) -> Predictive:
        """Temper the distribution, and make its intervals or sets conformal.

        `groups` has each row's code for `group_column`. Only intervals and sets need it.
        `shifted` is the distribution with its level corrected.
        """
        codes = None if groups is None else groups[:, None]
        if self.group_column is None:  # there is one group, or else one for each class
            codes = np.arange(len(self.conformal.scores))[None]
        thresholds = _GroupThresholds(self.conformal, self.sides, codes)
        corrected = predictive if shifted is None else shifted
        return corrected.calibrated(self.temperature, thresholds, predictive)


def fitted_temperature(blocks: Sequence[tuple[Predictive, Targets]]) -> float:
    """The temperature at which the targets that the rules allow are most probable."""
    possible = [predictive.log_likelihood(targets) > -np.inf for predictive, targets in blocks]

    def log_likelihood(temperature: float) -> float:
        each = (
            predictive.tempered(temperature).log_likelihood(targets)[kept] @ targets.weight[kept]
            for (predictive, targets), kept in zip(blocks, possible, strict=True)
        )
        # One row's worth of pull toward 1, or a few rows that are all right would drive it to 0.
        return float(sum(each)) - np.log(temperature) ** 2

    return best_temperature(log_likelihood)
