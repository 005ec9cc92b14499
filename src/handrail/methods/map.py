"""The most probable weights alone: the baseline."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from handrail.methods.base import Problem
from handrail.methods.optimiser import Optimiser, find_modes
from handrail.methods.posterior import Posterior, Trace
from handrail.methods.runtime import Run


@dataclass(frozen=True, kw_only=True)
class MAP(Optimiser):
    """One network at a mode of the posterior. It has no epistemic uncertainty."""

    name: ClassVar[str] = "map"

    def infer(self, problem: Problem, run: Run) -> Posterior:
        model, modes, objective = find_modes(problem, run, self._schedule, 1)
        return Posterior(model, modes, Trace(objective=objective))
