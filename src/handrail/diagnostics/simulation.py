"""Simulation-based calibration: fit data simulated from the prior, and rank the truth."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special, stats

from handrail.arrays import Floats
from handrail.diagnostics.problem import Result, run_of, state_of
from handrail.errors import InputError, require_between, require_count
from handrail.estimators.base import BNN
from handrail.likelihoods import Categorical
from handrail.likelihoods.continuous import NOISE_SHAPES
from handrail.methods.base import choose_method
from handrail.model import Data, Model
from handrail.posterior import Posterior

_WATCHED_ROWS = 4
_LEVEL = 0.01


@dataclass(frozen=True)
class SimulationCheck(Result):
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


def _simulate(
    model: Model, outputs: Floats, noise_factor: float, rng: np.random.Generator
) -> Floats:
    if isinstance(model.likelihood, Categorical):
        return np.argmax(outputs / noise_factor + rng.gumbel(size=outputs.shape), axis=0).astype(
            float
        )
    noise = NOISE_SHAPES[model.likelihood.shape].inverse_mass(rng.random(len(outputs[0])) - 0.5)
    return outputs[0] + noise_factor * outputs[1] * noise


def _quantities(model: Model, outputs: Floats, y: Floats) -> Floats:
    """Draws x quantities: some predictions, and the log likelihood, which sees a wrong noise."""
    if isinstance(model.likelihood, Categorical):
        log_proba = special.log_softmax(outputs.astype(float), axis=1)
        watched, fit = log_proba[:, -1], log_proba[:, y.astype(int), np.arange(len(y))]
    else:
        z = (y - outputs[:, 0]) / outputs[:, 1]
        watched, fit = (
            outputs[:, 0],
            NOISE_SHAPES[model.likelihood.shape].log_density(z) - np.log(outputs[:, 1]),
        )
    rows = np.unique(np.linspace(0, len(y) - 1, _WATCHED_ROWS).astype(int))
    return np.column_stack([watched[:, rows], fit.sum(axis=1)])


def _ranks(
    estimator: BNN, X: Any, simulations: int, noise_factor: float, random_state: int | None
) -> dict[str, list[float]]:
    require_count("simulations", simulations, least=10)
    require_between("noise_factor", noise_factor)
    state = state_of(estimator)
    predictor, run = state.predictor, run_of(estimator, random_state)
    if any(rule.guarantee != "structure" for rule in predictor.rules.rules):
        raise InputError(
            "Simulation needs exact draws from the prior, so use a model without rules that "
            "shape it."
        )
    model = predictor.posterior.model
    model = dataclasses.replace(model, prior=dataclasses.replace(model.prior, tunable=False))
    method, inputs = (
        state.method or choose_method(state.arguments["method"]),
        predictor.encoder.inputs(estimator._rows(X)),
    )
    run = dataclasses.replace(run, shows_progress=False)

    def each() -> Iterator[Floats]:
        for _ in range(simulations):
            truth = model.prior.mean + model.prior.std * run.rng.normal(size=(1, model.size))
            true_outputs = Posterior(model, np.asarray(truth, np.float32)).outputs(inputs).draws
            y = _simulate(model, true_outputs[0], noise_factor, run.rng)
            drawn = _quantities(
                model, method._fit(model, Data.of(inputs, y), run).outputs(inputs).draws, y
            )
            below = np.sum(drawn < _quantities(model, true_outputs, y), axis=0)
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
