"""Running compiled loops: on all cores, on an accelerator, or on a cluster."""

from handrail.methods.runtime.run import Run

__all__ = ["Run"]
