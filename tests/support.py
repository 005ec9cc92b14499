"""Tables and settings that several test files use."""

import contextlib
import dataclasses
import os
import warnings

import jax
import numpy as np
import pandas as pd
import pytest

from handrail import BNNClassifier, BNNRegressor, BNNSurvival, HandrailWarning
from handrail.methods import MAP, MCLMC
from handrail.rules.language.grammar import parse
from handrail.rules.ruleset import RuleSet
from handrail.training import budget, contest

FUZZ = int(os.environ.get("HANDRAIL_FUZZ", 0))  # how many random cases a long run tries
GRADES = np.array(["mild", "bad", "worst"])  # not in the order of the alphabet
QUICK = {
    "hidden": (8,),
    "method": MCLMC(chains=4, warmup=600, steps=600, draws=25, optimizer_steps=200),
    "random_state": 0,
}
SHORTER = {
    "mclmc": {"chains": 2, "warmup": 800, "steps": 800},
    "hmc": {"chains": 2, "warmup": 100, "steps": 50, "leapfrog_steps": 20},
    "nuts": {"chains": 2, "warmup": 100, "steps": 50, "max_depth": 5},
    "sgld": {"chains": 2, "warmup": 2000, "steps": 2000, "batch_size": 64},
    "sghmc": {"chains": 2, "warmup": 1500, "steps": 1500, "batch_size": 64},
    "svgd": {"particles": 8, "steps": 800, "batch_size": 64},
    "bbb": {"steps": 2000, "batch_size": 64, "draws": 100},
    "dropout": {"steps": 2000, "draws": 100},
    "ensemble": {"members": 4, "steps": 1000},
}
# For tests of what happens around inference.
TRIVIAL = {"hidden": (), "method": MAP(steps=600, learning_rate=0.05), "random_state": 0}
THESIS_TOY = {
    "hidden": (10,),
    "activation": "rbf",
    "prior_std": 1.0,
    "noise": 0.1,
    "standardize": False,
    "guard": False,
    "random_state": 0,
}


def swap_default(monkeypatch, hidden, method, trials=True):
    """Make `method="auto"` quick. Without trials, the first candidate family is taken."""
    if not trials:
        monkeypatch.setattr(contest, "_contest", lambda *_: [])
    monkeypatch.setattr(budget, "layers_for", lambda *_: hidden)
    monkeypatch.setattr(budget, "budget_for", lambda *_: budget.Budget(method))


def cases(every, quick, name=lambda case: case):
    """Parameters of which `make test` runs the `quick` ones, and `make test-slow` the rest."""
    return [
        pytest.param(
            *(case if isinstance(case, tuple) else [case]),
            marks=() if name(case) in quick else pytest.mark.slow,
        )
        for case in every
    ]


def patients(rows=200, seed=0):
    """Made-up rows with every kind of column, a numeric target and a three-class one."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "weight": rng.uniform(40, 120, rows),
            "age": rng.integers(18, 90, rows),
            "ward": rng.choice(["icu", "day", "surgery"], rows),
            "pregnant": rng.random(rows) < 0.2,
            "lactate": np.where(rng.random(rows) < 0.1, np.nan, rng.uniform(0.5, 4, rows)),
        }
    )
    dose = 5 + X["weight"] / 6 + 3 * (X["ward"] == "icu") + rng.normal(0, 1, rows)
    score = X["age"] + rng.normal(0, 5, rows)
    drug = np.where(score < 40, "none", np.where((score < 65) | X["pregnant"], "aspirin", "statin"))
    return X, dose.rename("dose"), pd.Series(drug, name="drug")


def outcome(family, rows=400, seed=0):
    """Made-up rows whose target, in the named family, rises with `x` and ignores `shoe`."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "x": rng.uniform(-2, 2, rows),
            "shoe": rng.uniform(30, 50, rows),
            "site": rng.choice(["north", "south"], rows),
        }
    )
    signal = (0.8 * X["x"] + 0.4 * (X["site"] == "north")).to_numpy()
    mean, latent = np.exp(signal), 2 * signal + rng.logistic(size=rows)
    if family == "survival":
        times, followed = rng.weibull(1.5, rows) * 10 / mean, rng.uniform(0, 40, rows)
        return X, pd.DataFrame({"time": np.minimum(times, followed), "died": times <= followed})
    if family == "causes":  # in whole years
        relapse, death = rng.exponential(12 / mean), rng.exponential(20, rows)
        times = np.ceil([rng.uniform(0, 40, rows), relapse, death])
        first = (times + np.array([[0.5], [0], [0.1]])).argmin(axis=0)
        status = np.array(["censored", "relapse", "death"])[first]
        return X, pd.DataFrame({"time": times.min(axis=0), "status": status})
    if family == "centres":
        ward = rng.integers(30, size=rows)
        y = 10 + 2 * signal + np.sin(ward) + rng.normal(size=rows)
        return X.assign(ward=ward), pd.Series(y, name="y")
    targets = {
        "normal": 10 + 2 * signal + rng.normal(size=rows),
        "student": 10 + 2 * signal + rng.standard_t(4, rows) / 2,
        "mixture": 10 + 2 * signal + rng.choice([-1, 1], rows) + rng.normal(0, 0.2, rows),
        "count": rng.poisson(2 * mean * rng.gamma(4, 1 / 4, rows)),
        "amount": rng.gamma(2 * rng.poisson(mean), 50),
        "categorical": GRADES[np.digitize(latent, [-1, 1.5])],
        "ordered": pd.Categorical.from_codes(np.digitize(latent, [-1, 1.5]), GRADES, ordered=True),
    }
    targets["proportion"] = np.clip(80 + 15 * signal + rng.normal(0, 10, rows), 0, 100)
    return X, pd.Series(targets[family], name="y")


def estimator_for(family, rules=None, **settings):
    if family == "causes":
        return BNNSurvival(rules, cause="relapse", censored="censored", horizon=5, **settings)
    if family == "centres":
        return BNNRegressor(rules, likelihood="normal", random_effects=["ward"], **settings)
    if family in ("categorical", "ordered", "survival"):
        return (BNNSurvival if family == "survival" else BNNClassifier)(rules, **settings)
    return BNNRegressor(rules, likelihood=family, **settings)


def quartic():
    x = np.array([-2, -1.8, -1, 1, 1.8, 2])
    return pd.DataFrame({"x": x}), -(x**4) + 3 * x**2 + 1


def line(low, high, count=61):
    return pd.DataFrame({"x": np.linspace(low, high, count)})


def linear_problem(rows=60, noise=0.5, prior_std=2.0):
    """A table, points to predict at, and the exact posterior mean, spread and log evidence."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(rows, 3)) @ [[1, 0.3, 0], [0, 1, 0], [0, 0, 2]]
    y = X @ [1.0, -2.0, 0.5] + 1 + rng.normal(0, noise, rows)
    at = rng.normal(0, 2, (12, 3))
    design, new = (np.column_stack([part, np.ones(len(part))]) for part in (X, at))
    covariance = np.linalg.inv(design.T @ design / noise**2 + np.eye(4) / prior_std**2)
    marginal = noise**2 * np.eye(rows) + prior_std**2 * design @ design.T
    evidence = -0.5 * (
        y @ np.linalg.solve(marginal, y) + np.linalg.slogdet(2 * np.pi * marginal)[1]
    )
    mean = new @ covariance @ design.T @ y / noise**2
    return X, y, at, mean, np.sqrt(np.diag(new @ covariance @ new.T)), evidence


LINEAR = {"hidden": (), "noise": 0.5, "prior_std": 2.0, "standardize": False, "random_state": 0}


@contextlib.contextmanager
def ignoring(category=HandrailWarning):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", category)
        yield


def with_rules(model, rules):
    """The fitted network under other rules, of which it knows nothing: only the guard can help."""
    state = model.fitted_model_
    ruleset = RuleSet.of([parse(rule) for rule in rules], state.schema)
    swapped = type(model)()
    swapped._adopt(
        dataclasses.replace(state, predictor=dataclasses.replace(state.predictor, rules=ruleset))
    )
    return swapped


@contextlib.contextmanager
def compilations():
    """A list that gains an entry whenever JAX compiles."""
    seen = []

    def listen(event, duration, **_):
        if "backend_compile" in event:
            seen.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
