"""Simulation-based calibration: fit data simulated from the prior, and rank the truth."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from handrail.diagnostics.problem import CheckResult, fitted_of, run_of
from handrail.errors import InputError, require_between, require_count
from handrail.estimators.base import BNN
from handrail.methods.base import Problem
from handrail.methods.posterior import Posterior
from handrail.model import Data, Model
from handrail.training.pipeline import infer
from handrail.utils.arrays import Floats

_WATCHED_ROWS = 4
_LEVEL = 0.01


@dataclass(frozen=True, repr=False)
class SimulationCheck(CheckResult):
    """A test, at level 0.01. Passing shows no fault; it does not show that there is none.

    Attributes:
        ranks: For each quantity and simulation, the share of draws that lie below the truth.
        p_value: The smallest over the quantities, with Bonferroni's correction.
    """

    name: str
    ranks: dict[str, list[float]]
    p_value: float
    passed: bool

    def __str__(self) -> str:
        return f"{self.name}: {'passed' if self.passed else 'FAILED'} (p = {self.p_value:.2g})"


def _quantities(model: Model, drawn: Floats, targets: Floats) -> Floats:
    """Draws x quantities: some predictions, and the log likelihood, which sees a wrong noise."""
    watched, fit = model.family.rank_quantities(drawn, targets)
    rows = np.unique(np.linspace(0, watched.shape[1] - 1, _WATCHED_ROWS).astype(int))
    return np.column_stack([watched[:, rows], fit.sum(axis=1)])


def _ranks(
    estimator: BNN, X: Any, simulations: int, noise_factor: float, random_state: int | None
) -> dict[str, list[float]]:
    require_count("simulations", simulations, minimum=10)
    require_between("noise_factor", noise_factor)
    fitted = fitted_of(estimator)
    predictor, run = fitted.predictor, run_of(estimator, random_state)
    if any(rule.guarantee != "structure" for rule in predictor.rules.rules):
        raise InputError(
            "Simulation needs exact draws from the prior, so use a model without rules that "
            "shape it."
        )
    model = predictor.posterior.model
    model = dataclasses.replace(model, prior=dataclasses.replace(model.prior, tunable=False))
    inputs = fitted.encoder.inputs(fitted.rows(X))
    run = dataclasses.replace(run, shows_progress=False)

    def each() -> Iterator[Floats]:
        for _ in range(simulations):
            truth = model.prior.mean + model.prior.std * run.rng.normal(size=(1, model.size))
            exact = Posterior(model, np.asarray(truth, np.float32)).draws_at(inputs).parameters
            y = model.family.simulate(exact[0], noise_factor, run.rng)
            posterior = infer(fitted.method, Problem(model, Data.of(inputs, y)), None, run)
            drawn = _quantities(model, posterior.draws_at(inputs).parameters, y)
            below = np.sum(drawn < _quantities(model, exact, y), axis=0)
            yield (below + run.rng.random(len(below))) / (len(drawn) + 1)  # uniform, not stepped

    *predictions, fit = np.array(list(each())).T.tolist()
    return {f"prediction {number}": ranks for number, ranks in enumerate(predictions, 1)} | {
        "log likelihood": fit
    }


def _verdict(name: str, ranks: dict[str, list[float]], p_values: list[float]) -> SimulationCheck:
    p_value = min(1.0, len(p_values) * float(min(p_values)))
    return SimulationCheck(name, ranks, p_value, p_value > _LEVEL)


def sbc(
    model: BNN,
    X: Any,
    *,
    simulations: int = 100,
    noise_factor: float = 1.0,
    random_state: int | None = None,
) -> SimulationCheck:
    """Test that the truth's rank among the draws is uniform (Talts et al., 2018).

    Each simulation draws a network from the model's prior, simulates targets for `X`, and fits
    them with the model's method. Predictions are ranked, because weights have symmetries.

    Args:
        noise_factor: Simulate with this many times the noise that the likelihood assumes (for
            classes, at this temperature), to see whether the test can notice.
    """
    ranks = _ranks(model, X, simulations, noise_factor, random_state)
    return _verdict(
        "Simulation-based calibration",
        ranks,
        [stats.kstest(r, "uniform").pvalue for r in ranks.values()],
    )


def vsbc(
    model: BNN, X: Any, *, simulations: int = 100, random_state: int | None = None
) -> SimulationCheck:
    """Like `sbc`, but test only that ranks are symmetric (thesis, eq. 3.3; Yao et al., 2018).

    A posterior that is too narrow passes, as long as its centre has no bias.
    """
    ranks = _ranks(model, X, simulations, 1.0, random_state)
    del ranks["log likelihood"]  # its rank is lopsided for a narrow posterior, biased or not
    p_values = [stats.wilcoxon(np.array(r) - 0.5).pvalue for r in ranks.values()]
    return _verdict("Variational simulation-based calibration", ranks, p_values)
