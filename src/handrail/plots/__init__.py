"""Plots on Matplotlib axes. Each draws on `ax`, or on a new figure, and returns the axes."""

from handrail.plots.classes import class_map
from handrail.plots.curves import bands, draws, effect, prior_predictive
from handrail.plots.explanations import importance, reasons
from handrail.plots.quality import reliability, risk_coverage, traces
from handrail.plots.survival import survival_curves

__all__ = [
    "bands",
    "class_map",
    "draws",
    "effect",
    "importance",
    "prior_predictive",
    "reasons",
    "reliability",
    "risk_coverage",
    "survival_curves",
    "traces",
]
