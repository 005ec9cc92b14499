"""Scoring predictions, and correcting their confidence on held-out rows.

The names here work on any model's logits or probabilities.
"""

from handrail.calibration.temperature import apply_temperature, fit_temperature
from handrail.predictive.metrics import brier_score, expected_calibration_error, reliability_curve

__all__ = [
    "apply_temperature",
    "brier_score",
    "expected_calibration_error",
    "fit_temperature",
    "reliability_curve",
]
