"""Distributions over outputs: what `predict_dist` returns, whatever the method."""

from handrail.predictive.classification import ClassPredictive
from handrail.predictive.regression import RegressionPredictive
from handrail.predictive.survival import SurvivalPredictive

__all__ = ["ClassPredictive", "RegressionPredictive", "SurvivalPredictive"]
