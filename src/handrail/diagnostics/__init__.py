"""Whether a fitted posterior can be trusted. Each result says if it is a bound or an estimate."""

from handrail.diagnostics.export import to_arviz
from handrail.diagnostics.importance import ImportanceCheck, psis
from handrail.diagnostics.kebo import Kebo, choose_run, kebo
from handrail.diagnostics.pac_bayes import PacBayes, pac_bayes
from handrail.diagnostics.short_chains import ApproximationError, approximation_error
from handrail.diagnostics.simulation import SimulationCheck, sbc, vsbc
from handrail.methods.convergence.diagnosis import Diagnosis

__all__ = [
    "ApproximationError",
    "Diagnosis",
    "ImportanceCheck",
    "Kebo",
    "PacBayes",
    "SimulationCheck",
    "approximation_error",
    "choose_run",
    "kebo",
    "pac_bayes",
    "psis",
    "sbc",
    "to_arviz",
    "vsbc",
]
