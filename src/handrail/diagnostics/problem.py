"""What the checks share: the density that a fitted model was aimed at, and how results print."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from handrail.errors import InputError
from handrail.estimators.base import BNN
from handrail.fitted.model import FittedModel
from handrail.methods.curvature.gaussian import Gaussian
from handrail.methods.runtime import Run
from handrail.model import Data, Model
from handrail.priors import Variational
from handrail.training.arguments import request_for, run_for
from handrail.training.pipeline import encoded, shaping_rules, term_context
from handrail.training.rule_points import RulePoints
from handrail.training.variational_objective import LEARNABLE_RULES
from handrail.utils.display import Result


@dataclass(frozen=True, repr=False)
class CheckResult(Result):
    """The base of every check's result."""

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        return dataclasses.asdict(self)


def fitted_of(estimator: object) -> FittedModel:
    """The fitted model of a `BNNRegressor` or `BNNClassifier`."""
    if not isinstance(estimator, BNN):
        raise InputError(
            f"This needs a fitted BNNRegressor or BNNClassifier, not a {type(estimator).__name__}."
        )
    return estimator.fitted_model_


def gaussian_of(fitted: FittedModel, check: str) -> Gaussian:
    """The posterior, for a check that needs its density over every weight."""
    gaussian = fitted.posterior.gaussian
    if gaussian is None or len(gaussian.scale) < len(gaussian.mean):
        raise InputError(
            f"{check} needs a Gaussian posterior over all weights: use method='bbb', or 'laplace' "
            "without a hard trend. For any other, use approximation_error."
        )
    return gaussian


def run_of(estimator: BNN, random_state: int | None) -> Run:
    """With other random numbers than the fit's own."""
    arguments = estimator.get_params(deep=False) | {"checkpoint": None}
    seed = estimator.fitted_model_.predictor.seed if random_state is None else random_state
    return dataclasses.replace(run_for(arguments, 0), rng=np.random.default_rng([seed, 2]))


def rebuild(estimator: BNN, X: Any, y: Any, rng: np.random.Generator) -> tuple[Model, Data]:
    """The log density from the training table, since a fitted model keeps no rows.

    The prior and noise are as the method left them. The rules get fresh points.
    """
    fitted = estimator.fitted_model_
    rules, encoder, model = fitted.rules, fitted.encoder, fitted.posterior.model
    rows = fitted.rows(X, rules.columns)
    if fitted.training.is_weighted:
        raise InputError("This check cannot rebuild a fit that had a sample_weight.")
    targets = fitted.targets(y, rows)
    for rule in rules.rules if fitted.arguments["conflicts"] == "drop" else ():
        kept = ~rules.conflicts(rule, rows, targets.values)
        rows, targets = rows[kept], targets[kept]
    if len(rows) != fitted.training.rows:
        raise InputError(
            f"X and y must be the {fitted.training.rows:,} rows that the model was fitted to, not "
            f"{len(rows):,} others."
        )
    data = encoded(rows, targets, encoder, model.family)
    data = data.weighted(fitted.training.likelihood_power or 1)
    settings = request_for(fitted.arguments, fitted.task).points
    shaping = shaping_rules(rules, encoder, model.family)
    if isinstance(settings, Variational) and not settings.conditional:
        shaping = [rule for rule in shaping if not isinstance(rule, LEARNABLE_RULES)]
    context = term_context(encoder, model.family, data, settings)
    points = RulePoints(shaping, rows, settings, context, rng)
    return dataclasses.replace(model, terms=points.terms()), data
