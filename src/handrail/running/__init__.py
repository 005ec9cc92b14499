"""Running compiled loops: on all cores, on an accelerator, or on a cluster."""

from handrail.running.run import Run
from handrail.running.workers import available_cores

__all__ = ["Run", "available_cores"]
