"""The PAC-Bayes bound on the error of a network drawn from a Gaussian posterior."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, special

from handrail.diagnostics.problem import CheckResult, fitted_of, gaussian_of, run_of
from handrail.errors import InputError, require_between, require_count
from handrail.estimators.base import BNN
from handrail.families.tasks import REGRESSION
from handrail.fitted.model import FittedModel
from handrail.methods.curvature.gaussian import Gaussian
from handrail.methods.posterior import Posterior
from handrail.priors.gaussian import GaussianPrior


@dataclass(frozen=True, repr=False)
class PacBayes(CheckResult):
    """Bounds on the Gibbs risk: the error rate, on new rows, of one network drawn afresh for each.

    Attributes:
        bound: By kl inversion. It holds with probability 1 - `delta`, Monte Carlo error included.
        lecture_bound: Likewise, in the lecture's looser square-root form.
        empirical_risk: The draws' error rate on the given rows.
        kl: KL(posterior, prior), in nats.
    """

    bound: float
    lecture_bound: float
    empirical_risk: float
    kl: float
    rows: int
    delta: float

    def __str__(self) -> str:
        return (
            f"With probability {1 - self.delta:g}, the Gibbs risk is at most {self.bound:.3f} (a "
            f"bound; {self.lecture_bound:.3f} in the square-root form). On these rows it is "
            f"{self.empirical_risk:.3f}."
        )


def invert_kl(risk: float, budget: float) -> float:
    """The largest p with kl(risk, p) <= budget, between Bernoulli distributions."""

    def overspent(p: float) -> float:
        return float(special.rel_entr(risk, p) + special.rel_entr(1 - risk, 1 - p)) - budget

    top = 1 - 1e-12
    return (
        1.0 if risk >= top or overspent(top) <= 0 else float(optimize.brentq(overspent, risk, top))
    )


def risk_bounds(risk: float, kl: float, rows: int, delta: float) -> tuple[float, float]:
    """By kl inversion, and in the lecture's form, for an exactly known empirical risk."""
    budget = (kl + math.log((rows + 1) / delta)) / rows
    return invert_kl(risk, budget), min(1.0, risk + math.sqrt(budget / 2))


def kl_to_prior(gaussian: Gaussian, prior: GaussianPrior) -> float:
    """Valid where the Gaussian's scale is the prior's or its basis is the standard one."""
    std = np.asarray(prior.std, float)
    squares = (gaussian.scale / std * gaussian.spread) ** 2
    trace = squares.sum() - (1 - (1 - gaussian.shrink) ** 2) @ (gaussian.directions**2 @ squares)
    distance = np.sum(((gaussian.mean - prior.mean) / std) ** 2)
    return float(0.5 * (trace + distance - len(std)) + np.log(std).sum() - gaussian.log_det_root)


def _require_conditions(fitted: FittedModel) -> None:
    posterior, method = fitted.posterior, fitted.arguments["method"]
    tunes = getattr(method, "tune_prior", None)
    faults = {
        "its rows had weights": fitted.training.is_weighted,
        "its family is centred on the targets": not fitted.family.has_plain_outputs,
        "its rows are not independent, since it has groups": fitted.training.likelihood_power
        is not None,
        "its prior was tuned on the rows; use Laplace(tune_prior=False)": posterior.log_evidence
        is not None
        and (posterior.model.prior.tunable if tunes is None else tunes),
        "its variational prior was learnt at points taken from the rows": fitted.learnt_prior
        is not None,
        (
            "its linearisation depends on the rows; use Laplace(prediction='monte_carlo')"
        ): posterior.linearised,
        (
            "its scaling comes from the rows, and so its prior does; scale by constants chosen "
            "beforehand and set standardize=False"
        ): any(f.scaling.centre or f.scaling.scale != 1 for f in fitted.encoder.features)
        or bool(fitted.arguments["standardize"]),
        "its missing values are filled from the rows; fill them beforehand": any(
            f.marks_missing and not f.is_coded for f in fitted.encoder.features
        ),
    }
    for fault, applies in faults.items():
        if applies:
            raise InputError(f"The PAC-Bayes bound does not hold for this model: {fault}.")


def pac_bayes(
    model: BNN,
    X: Any,
    y: Any,
    *,
    delta: float = 0.05,
    tolerance: float | None = None,
    draws: int = 5000,
    random_state: int | None = None,
) -> PacBayes:
    """Bound the error on new rows from the training rows alone.

    The rows must be independent draws from one population, and the rules and the prior must
    have been chosen without looking at them.

    Args:
        delta: The chance that the bound fails. A fifth of it covers the Monte Carlo error.
        tolerance: For a regressor, a miss by more than this, in the target's units, is an error.
        draws: Networks with which the empirical risk is estimated.
    """
    require_between("delta", delta, 0, 1)
    require_count("draws", draws)
    fitted = fitted_of(model)
    gaussian = gaussian_of(fitted, "The PAC-Bayes bound")
    _require_conditions(fitted)
    if fitted.task is REGRESSION:
        require_between(
            "The bound needs a loss between 0 and 1, so for a regressor tolerance", tolerance
        )
    rows = model.fitted_model_.rows(X)
    targets, rng = model.fitted_model_.targets(y, rows), run_of(model, random_state).rng
    # Not `sample`: its mirrored pairs are not independent, which the error term below assumes.
    weights = gaussian.at(rng.normal(size=(draws, len(gaussian.mean)))).astype(np.float32)
    fresh = dataclasses.replace(
        fitted.predictor, posterior=Posterior(fitted.posterior.model, weights)
    )
    errors = 0
    for block, predictive in fresh.blocks(rows, model.guard, lambda _, shiftable: shiftable(())):
        each, observed = predictive.draws, targets.values[block]
        # A class other than the observed one is off by at least 1.
        answers, allowed = (each.argmax(axis=2), 0) if each.ndim == 3 else (each, tolerance or 0)
        errors += int(np.sum(np.abs(answers - observed) > allowed))
    risk, kl = (
        errors / (draws * len(rows)),
        kl_to_prior(gaussian, fitted.posterior.model.prior),
    )
    at_most = invert_kl(risk, math.log(5 / delta) / draws)
    return PacBayes(*risk_bounds(at_most, kl, len(rows), 0.8 * delta), risk, kl, len(rows), delta)
