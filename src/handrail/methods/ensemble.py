"""Deep ensembles."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from handrail.methods.noise import settle_noise
from handrail.methods.optimising import Optimising, find_modes
from handrail.model import Data, Model
from handrail.posterior import Posterior, Trace
from handrail.running import Run


@dataclass(frozen=True, kw_only=True)
class Ensemble(Optimising):
    """Modes reached from different random starts (Lakshminarayanan, Pritzel and Blundell, 2017).

    Args:
        members: The number of networks.
    """

    name: ClassVar[str] = "ensemble"

    members: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_counts("members")

    def _fit(self, model: Model, data: Data, run: Run) -> Posterior:
        model, modes, objective = find_modes(
            settle_noise(model, data, run), data, run, self._schedule, self.members
        )
        return Posterior(model, modes, Trace(objective=objective))
