"""Whether a fitted posterior can be trusted."""

from handrail.diagnostics.convergence import Diagnosis

__all__ = ["Diagnosis"]
