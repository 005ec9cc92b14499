"""What each family's part of the graph is given, and what it gives back."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from handrail.calibration.calibrated import Calibration
from handrail.families.base import Draws, Family
from handrail.fitted.export.tensor import Value


class Question(NamedTuple):
    """A block of rows. `allowed` is the guard's, and `groups` are those of the calibration."""

    draws: Draws
    allowed: Any
    calibration: Calibration | None
    groups: Value
    is_curved: bool

    def central(self, draws: Draws) -> Draws:
        """Those that the prediction is the mean of. Under curvature rules, `Draws.average`."""
        if not self.is_curved:
            return draws
        return draws._replace(parameters=draws.parameters.mean(axis=0, keepdims=True))

    def shifted(self, family: Family) -> Draws:
        """The draws at the calibrated level."""
        shift = self.calibration.shift if self.calibration else ()
        return family.shifted(self.draws, np.array(shift)) if any(shift) else self.draws


class Answer(NamedTuple):
    """The outputs but `refer`, with a class as its code.

    Attributes:
        draws: Any x rows x draws: the expectations whose spread tells an unfamiliar row.
        is_doubtful: The rows that the calibration refers.
    """

    outputs: dict[str, Value]
    draws: Value
    is_doubtful: Value = False
