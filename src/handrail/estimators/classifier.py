"""The classifier."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin

from handrail.estimators.base import BNN
from handrail.families.tasks import CLASSIFICATION
from handrail.fitted.model import FittedModel
from handrail.fitted.vocp import VOCP
from handrail.methods import Method
from handrail.predictive import ClassPredictive
from handrail.priors import Conditional
from handrail.tables.frames import require_aligned
from handrail.utils.arrays import Bools, Floats
from handrail.utils.files import PathLike


class BNNClassifier(ClassifierMixin, BNN):
    """A Bayesian neural network that predicts one of two or more classes and obeys rules.

    The arguments are those of `BNNRegressor`, without `noise`, `likelihood` and `exposure`. Classes
    have an order if `y` is an ordered pandas category, or a rule says ``is ordered``.

    Args:
        positive_class: The class that scores, plots and explanations speak of. By default it is the
            one that the rules name, or else the rarest.
        threshold: With two classes, the probability from which that class is predicted. It can be
            changed after fitting, but a parity rule is learnt at the threshold of the fit.

    Attributes:
        positive_class_: The one that is used.
        classes_: (classes,) the labels, in the order of `predict_proba`'s columns.
    """

    _task = CLASSIFICATION

    def __init__(
        self,
        rules: Any = None,
        *,
        method: str | Method = "auto",
        hidden: Sequence[int] | str = "auto",
        activation: str = "silu",
        prior_std: float | None = None,
        standardize: bool = True,
        rule_prior: str | Conditional | VOCP = "conditional",
        guard: bool = True,
        conflicts: str = "keep",
        rule_only: Sequence[str] | None = None,
        use: Sequence[str] | None = None,
        random_effects: Sequence[str] | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool | None = None,
        checkpoint: PathLike | None = None,
        checkpoint_seconds: float = 30.0,
        network: Any = None,
        time_budget: float | None = None,
        scheduler: Any = None,
        positive_class: Any = None,
        threshold: float | None = None,
    ) -> None:
        super().__init__(
            rules,
            method=method,
            hidden=hidden,
            activation=activation,
            prior_std=prior_std,
            standardize=standardize,
            rule_prior=rule_prior,
            guard=guard,
            conflicts=conflicts,
            rule_only=rule_only,
            use=use,
            random_effects=random_effects,
            random_state=random_state,
            n_jobs=n_jobs,
            verbose=verbose,
            checkpoint=checkpoint,
            checkpoint_seconds=checkpoint_seconds,
            network=network,
            time_budget=time_budget,
            scheduler=scheduler,
        )
        self.positive_class = positive_class
        self.threshold = threshold

    def _with_outcome(self, model: FittedModel) -> FittedModel:
        return model.with_threshold(self.threshold)

    def predict(self, X: Any) -> np.ndarray:
        """(rows,): the most probable of the allowed classes, or the one that `threshold` picks."""
        return self.fitted_model_.summarised(X, lambda predictive: predictive.prediction)

    def predict_proba(self, X: Any) -> Floats:
        """(rows, classes): posterior probabilities; 0 for a class that a hard rule forbids."""
        return self.fitted_model_.summarised(X, lambda predictive: predictive.proba)

    def predict_set(self, X: Any, level: float = 0.9) -> Bools:
        """(rows, classes): which of `classes_` are in a set that holds the true one at `level`."""
        return self.fitted_model_.summarised(X, lambda predictive: predictive.prediction_set(level))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy of `predict`."""
        require_aligned(X, y=y, sample_weight=sample_weight)
        return float(super().score(X, y, sample_weight))

    def predict_dist(self, X: Any) -> ClassPredictive:
        """The whole predictive distribution. It holds every draw for every row of `X`."""
        predictive: ClassPredictive = self.fitted_model_.predict_dist(X)
        return predictive
