"""How the report names and writes scores."""

from __future__ import annotations

import math

import numpy as np

from handrail.utils.display import figure

SCORE_NAMES = {
    "rmse": "Typical error (RMSE; lower is better)",
    "mae": "Average error (MAE; lower is better)",
    "deviance": "Deviance (the error for counts and amounts; lower is better)",
    "crps": "Error of the whole distribution (CRPS; lower is better)",
    "coverage": "Coverage (the share inside the 90% interval; should be 0.9 or a little more)",
    "interval_width": "Width of that interval",
    "concordance": "Concordance (0.5 is chance, 1 is a perfect order)",
    "auc": "Ranking (AUC; 0.5 is chance, 1 is perfect)",
    "gini": "Gini (twice the AUC, less 1)",
    "ks": "Separation (KS; 0 is none, 1 is perfect)",
    "brier": "Error of the probabilities (Brier; lower is better)",
    "observed": "Share with the event by the horizon (Aalen-Johansen)",
    "expected": "Share predicted to have it",
    "observed_over_expected": "Observed over expected (should be near 1)",
    "calibration_intercept": "Calibration intercept (should be near 0)",
    "calibration_slope": "Calibration slope (should be near 1)",
    "accuracy": "Accuracy (the share of rows predicted right)",
    "f1": "F1 (higher is better)",
    "log_likelihood": "Log-likelihood (higher is better)",
}
BETTER_SIDE = {
    **dict.fromkeys(["rmse", "mae", "deviance", "crps", "brier"], -1),
    **dict.fromkeys(["concordance", "auc", "gini", "ks", "accuracy", "f1", "log_likelihood"], 1),
}
GROUP_SCORES = {"rmse": "RMSE", "coverage": "Coverage", "auc": "AUC", "concordance": "Concordance"}


def shown(value: float | None) -> str:
    """A figure in a table."""
    if value is None or not math.isfinite(value):
        return "n/a"
    return f"{value:.3f}" if 0.01 <= abs(value) < 1 or not value else figure(value, separator=",")


def signed(value: float) -> str:
    """A difference, to two significant digits."""
    return np.format_float_positional(value, 2, fractional=False, sign=True, trim="-")
