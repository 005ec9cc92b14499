"""The scikit-learn estimators."""

from handrail.estimators.classifier import BNNClassifier
from handrail.estimators.loader import load
from handrail.estimators.regressor import BNNRegressor
from handrail.estimators.survival import BNNSurvival

__all__ = ["BNNClassifier", "BNNRegressor", "BNNSurvival", "load"]
