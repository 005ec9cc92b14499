"""Deep ensembles."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from handrail.methods.base import Problem
from handrail.methods.optimiser import Optimiser, find_modes
from handrail.methods.posterior import Posterior, Trace
from handrail.methods.runtime import Run


@dataclass(frozen=True, kw_only=True)
class Ensemble(Optimiser):
    """Modes reached from different random starts (Lakshminarayanan, Pritzel and Blundell, 2017).

    Args:
        members: The number of networks.
    """

    name: ClassVar[str] = "ensemble"

    members: int = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_counts("members")

    def infer(self, problem: Problem, run: Run) -> Posterior:
        model, modes, objective = find_modes(problem, run, self._schedule, self.members)
        return Posterior(model, modes, Trace(objective=objective))
