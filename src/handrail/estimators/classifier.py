"""The classifier."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from handrail.estimators.base import BNN
from handrail.families.tasks import CLASSIFICATION
from handrail.predictive import ClassPredictive
from handrail.utils.arrays import Bools, Floats


class BNNClassifier(ClassifierMixin, BNN):
    """A Bayesian neural network that predicts one of two or more classes and obeys rules.

    The arguments are those of `BNNRegressor`, without `noise`, `likelihood` and `exposure`. Classes
    have an order if `y` is an ordered pandas category, or a rule says ``is ordered``.

    Attributes:
        classes_: (classes,) the labels, in the order of `predict_proba`'s columns.
    """

    _task = CLASSIFICATION

    def predict(self, X: Any) -> np.ndarray:
        """(rows,): the most probable of the allowed classes."""
        return self.fitted_model_.summarised(X, lambda predictive: predictive.prediction)

    def predict_proba(self, X: Any) -> Floats:
        """(rows, classes): posterior probabilities; 0 for a class that a hard rule forbids."""
        return self.fitted_model_.summarised(X, lambda predictive: predictive.proba)

    def predict_set(self, X: Any, level: float = 0.9) -> Bools:
        """(rows, classes): which of `classes_` are in a set that holds the true one at `level`."""
        return self.fitted_model_.summarised(X, lambda predictive: predictive.prediction_set(level))

    def predict_dist(self, X: Any) -> ClassPredictive:
        """The whole predictive distribution. It holds every draw for every row of `X`."""
        predictive: ClassPredictive = self.fitted_model_.predict_dist(X)
        return predictive
