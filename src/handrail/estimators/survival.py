"""The estimator for times until an event."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from handrail.errors import InputError, require_between
from handrail.estimators.base import BNN
from handrail.evaluation.scores import Evaluation, evaluate
from handrail.families.tasks import SURVIVAL
from handrail.fitted.model import FittedModel
from handrail.fitted.vocp import VOCP
from handrail.methods import Method
from handrail.predictive import SurvivalPredictive
from handrail.predictive.censoring import concordance
from handrail.priors import Conditional
from handrail.tables.frames import require_aligned
from handrail.utils.arrays import Floats
from handrail.utils.files import PathLike


class BNNSurvival(BNN):
    """A Bayesian neural network that predicts the risk of an event over time and obeys rules.

    `y` has two columns: the time, and whether the event was seen then rather than follow-up ending.
    scikit-survival's structured array also works. Rules call the target ``risk``, and a trend in
    it holds at every horizon. Hazards need not be proportional.

    The arguments are those of `BNNRegressor`, without `noise`, `likelihood` and `exposure`.

    Args:
        censored: The event column's value for a row whose event was not seen. By default it is no,
            false or 0; a column that is named for censoring needs it to be given.
        cause: Where the event column names competing causes, the one that ``risk`` is the
            cumulative incidence of.
        horizon: The time that predictions, scores and bounds on ``risk`` speak of. By default it
            is the median training time. It can be changed after fitting.
    """

    _task = SURVIVAL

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
        censored: Any = None,
        cause: Any = None,
        horizon: float | None = None,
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
        self.censored = censored
        self.cause = cause
        self.horizon = horizon

    def _with_outcome(self, model: FittedModel) -> FittedModel:
        if self.horizon is not None:
            require_between("horizon", self.horizon)
        return model.with_horizon(self.horizon and float(self.horizon))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def predict(self, X: Any) -> Floats:
        """(rows,): the chance of the event by the horizon."""
        return self.fitted_model_.summarised(X, lambda predictive: predictive.prediction)

    def predict_risk(self, X: Any, at: float, cause: Any = None) -> Floats:
        """(rows,): the chance of the event by the time `at`, in the units of the training times.

        With competing causes it is the cumulative incidence of `cause`; by default, the model's.
        """
        if np.ndim(at):
            raise InputError("at is one time. For several, use predict_dist(X).survival(times).")
        return self.fitted_model_.summarised(X, lambda predictive: predictive.risk(at, cause))

    def predict_dist(self, X: Any) -> SurvivalPredictive:
        """The whole distribution of each row's time, with its survival curve and its risks."""
        predictive: SurvivalPredictive = self.fitted_model_.predict_dist(X)
        return predictive

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Harrell's concordance of `predict`: 0.5 is chance, and 1 is a perfect order."""
        require_aligned(X, y=y, sample_weight=sample_weight)
        risk = self.predict(X)
        targets = SURVIVAL.read(self.fitted_model_.schema.outcome, y, len(risk), sample_weight)
        found = concordance(targets.values, targets.extras["event"], risk, targets.weight)
        if found is None:
            raise InputError("No two of these rows have a known order, so there is no concordance.")
        return found

    def evaluate(
        self,
        X: Any,
        y: Any,
        *,
        by: Any = None,
        level: float = 0.9,
        sample_weight: Any = None,
        at: float | None = None,
    ) -> Evaluation:
        """As for the other estimators, with scores that allow for censoring.

        Args:
            at: The time by which risks are scored; by default, the horizon.
        """
        return evaluate(self.fitted_model_, X, y, by, level, sample_weight, at)
