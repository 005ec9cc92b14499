"""Deciding whether a sampler should run again, for twice as long."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from handrail.methods.base import Extension, Method
from handrail.methods.convergence.diagnosis import MAX_R_HAT, MAX_TEMPERATURE, Diagnosis, diagnose
from handrail.methods.posterior import Posterior
from handrail.methods.sghmc import SGHMC
from handrail.utils.arrays import Floats

_SLIGHT_DISAGREEMENT = 0.05  # between chains, as a share of the predictive variance
_SLIGHT_CHANGE = 0.2  # of the predictive variance, which is a tenth of an interval's width


@dataclass(eq=False)
class Monitor:
    """Diagnoses each stage of a run at some `inputs`, from a table of `rows`.

    Chains start with the noise too high and lower it together, which R-hat cannot see. So a stage
    is settled only if its predictions are also hardly narrower than those of the stage before.
    """

    method: Method
    inputs: Floats
    rows: float
    max_doublings: int
    is_settled: bool = field(default=False, init=False)
    _log_variance: float = field(default=math.inf, init=False)
    _latest: tuple[Posterior, Diagnosis] | None = field(default=None, init=False)

    def diagnosis(self, posterior: Posterior) -> Diagnosis:
        """The result of `diagnose`, worked out once for each posterior."""
        if self._latest is None or self._latest[0] is not posterior:
            self._latest = posterior, diagnose(self.method, posterior, self.inputs, self.rows)
        return self._latest[1]

    def extension(self, posterior: Posterior, doublings: int) -> Extension | None:
        """Go on within the budget until a stage is settled; and past it, once, after a failure."""
        found, drawn = self.diagnosis(posterior), posterior.draws_at(self.inputs).parameters
        values, noise = posterior.model.family.prediction_and_noise(drawn.astype(float))
        doubt, earlier = values.var(axis=0), self._log_variance
        self._log_variance = float(np.log(np.median(doubt + noise) + 1e-30))
        is_optimised = isinstance(self.method, SGHMC)  # its warm-up first descends with Adam
        is_steady = is_optimised or earlier - self._log_variance <= _SLIGHT_CHANGE
        is_mixed = (found.r_hat or 1) <= MAX_R_HAT
        agrees = is_mixed or (found.disagreement or 0) <= _SLIGHT_DISAGREEMENT
        is_biased = _is_biased(found.temperature or 1, np.median(doubt / (noise + 1e-30)))
        self.is_settled = found.ok and is_steady and agrees and not is_biased
        if self.is_settled or doublings >= self.max_doublings + (not found.ok):
            return None
        return Extension.FINER if is_biased else Extension.LONGER


def _is_biased(temperature: float, leverage: float) -> bool:
    """Whether the step's heat matters. `leverage` is the draws' variance over the noise's.

    A temperature multiplies that variance. The fit takes the excess for noise, which widens the
    draws again, so the excess grows by a factor of 1 / (1 - leverage).
    """
    excess = leverage * (1 - 1 / temperature)
    return bool(excess > _SLIGHT_CHANGE * max(1 - leverage, 0) or temperature > MAX_TEMPERATURE)
