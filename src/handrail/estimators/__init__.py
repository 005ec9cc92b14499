"""The scikit-learn estimators."""

from handrail.estimators.classifier import BNNClassifier
from handrail.estimators.loader import load
from handrail.estimators.regressor import BNNRegressor

__all__ = ["BNNClassifier", "BNNRegressor", "load"]
