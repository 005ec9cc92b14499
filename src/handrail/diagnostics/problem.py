"""What the checks share: the density that a fitted model was aimed at, and how results print."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from handrail.curvature.gaussian import Gaussian
from handrail.errors import InputError
from handrail.estimators.arguments import plan_for, run_for
from handrail.estimators.base import BNN
from handrail.estimators.state import FittedState
from handrail.fitting.pipeline import encoded, shaping_rules, term_context
from handrail.fitting.table import TrainingTable
from handrail.model import Data, Model
from handrail.priors.points import RulePoints
from handrail.priors.variational import LEARNABLE_RULES
from handrail.running import Run


@dataclass(frozen=True)
class Result:
    """The base of every check's result."""

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        return dataclasses.asdict(self)


def state_of(estimator: object) -> FittedState:
    """The fitted state of a `BNNRegressor` or `BNNClassifier`."""
    if not isinstance(estimator, BNN):
        raise InputError(
            f"This needs a fitted BNNRegressor or BNNClassifier, not a {type(estimator).__name__}."
        )
    return estimator._fitted


def gaussian_of(state: FittedState, check: str) -> Gaussian:
    """The posterior, for a check that needs its density over every weight."""
    gaussian = state.predictor.posterior.gaussian
    if gaussian is None or len(gaussian.scale) < len(gaussian.mean):
        raise InputError(
            f"{check} needs a Gaussian posterior over all weights: use method='bbb' or 'laplace'. "
            "For any other, use approximation_error."
        )
    return gaussian


def run_of(estimator: BNN, random_state: int | None) -> Run:
    """With other random numbers than the fit's own."""
    arguments = estimator.get_params(deep=False) | {"checkpoint": None}
    seed = estimator._fitted.predictor.seed if random_state is None else random_state
    return dataclasses.replace(run_for(arguments, 0), rng=np.random.default_rng([seed, 2]))


def rebuild(estimator: BNN, X: Any, y: Any, rng: np.random.Generator) -> tuple[Model, Data]:
    """The log density from the training table, since a fitted model keeps no rows.

    The prior and noise are as the method left them. The rules get fresh points.
    """
    state = estimator._fitted
    predictor = state.predictor
    rows = estimator._rows(X, predictor.rules.columns)
    targets = estimator._targets(y, len(rows))
    if state.arguments["conflicts"] == "drop":
        kept = ~np.any(
            [
                np.zeros(len(rows), bool),
                *(rule.conflicts(rows, targets) for rule in predictor.rules.rules),
            ],
            axis=0,
        )
        rows, targets = rows[kept], targets[kept]
    if len(rows) != state.rows:
        raise InputError(
            f"X and y must be the {state.rows:,} rows that the model was fitted to, not "
            f"{len(rows):,} others."
        )
    table = TrainingTable(
        predictor.rules, rows, targets, predictor.classes, predictor.encoder.columns
    )
    data, model = encoded(table, predictor.encoder), predictor.posterior.model
    data = dataclasses.replace(data, counts=data.counts * np.float32(state.likelihood_power or 1))
    rules = [
        r
        for r in shaping_rules(table, predictor.encoder)
        if not (state.vocp and isinstance(r, LEARNABLE_RULES))
    ]
    settings = plan_for(state.arguments).points
    points = RulePoints(
        rules, rows, settings, term_context(predictor.encoder, model, data, settings), rng
    )
    return dataclasses.replace(model, terms=points.terms()), data
