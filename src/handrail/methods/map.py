"""The most probable weights alone: the baseline."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from handrail.methods.noise import settle_noise
from handrail.methods.optimising import Optimising, find_modes
from handrail.model import Data, Model
from handrail.posterior import Posterior, Trace
from handrail.running import Run


@dataclass(frozen=True, kw_only=True)
class MAP(Optimising):
    """One network at a mode of the posterior. It has no epistemic uncertainty."""

    name: ClassVar[str] = "map"

    def _fit(self, model: Model, data: Data, run: Run) -> Posterior:
        model, modes, objective = find_modes(
            settle_noise(model, data, run), data, run, self._schedule, 1
        )
        return Posterior(model, modes, Trace(objective=objective))
