"""A fit that has failed says so, and a default one tries something else first."""

import dataclasses

import numpy as np
import pytest
from support import LINEAR, QUICK, TRIVIAL, ignoring, linear_problem, outcome, swap_default

from handrail import BNNClassifier, BNNRegressor, ConvergenceWarning
from handrail.families import Count, Normal
from handrail.methods import MCLMC, SGHMC
from handrail.methods.convergence.diagnosis import diagnose
from handrail.training.candidates import Option

X, Y, AT, _, STD, _ = linear_problem()


def failed(model, *table, match):
    with pytest.warns(ConvergenceWarning, match=match):
        model.fit(*table)
    return not model.diagnose().ok


def test_a_normal_cannot_give_a_pile_of_zeros():
    model = BNNRegressor(likelihood="normal", **TRIVIAL)
    assert failed(model, *outcome("amount"), match="misses a pile.*'count' or 'amount'")


@pytest.mark.slow
def test_students_centre_misses_the_total_of_skewed_targets():
    table, _ = outcome("normal")
    y = np.random.default_rng(0).lognormal(0, 1.2, len(table))
    model = BNNRegressor(likelihood="student", **QUICK)
    with ignoring():
        found = model.fit(table, y).diagnose()
    assert not found.ok
    assert "misses the training total" in " ".join(found.warnings)


@pytest.mark.slow
def test_a_count_is_too_wide_for_a_rating():
    table, y = outcome("normal")
    model = BNNRegressor(likelihood="count", **QUICK)
    assert failed(model, table, np.round(y + 40), match="misses the spread")


@pytest.mark.slow
def test_a_default_that_fails_gives_way_to_the_next_candidate(monkeypatch):
    swap_default(monkeypatch, (8,), QUICK["method"])
    misled = [Option(Count, "first"), Option(Normal, "second")]
    monkeypatch.setattr("handrail.training.contest._contest", lambda *_: misled)
    table, y = outcome("normal")
    model = BNNRegressor(random_state=0).fit(table, np.round(y + 40))
    assert (model.likelihood_, model.diagnose().ok) == ("normal", True)
    assert "not count" in str(model.plan_)


@pytest.mark.slow
def test_too_coarse_a_step_is_noticed():
    table = np.random.default_rng(0).random((30, 4))
    y = np.exp(table[:, 0]) * (1 + table[:, 1])
    model = BNNRegressor(method=MCLMC(energy_variance=1.0), random_state=0)
    with ignoring():
        found = model.fit(table, y).diagnose()
    assert not found.ok
    assert "too coarse" in " ".join(found.warnings)


@pytest.mark.slow
@pytest.mark.parametrize(("step_size", "is_sound"), [(0.5, True), (20.0, False)])
def test_the_temperature_of_minibatch_steps_shows_their_bias(step_size, is_sound):
    table, y, at, _, exact, _ = linear_problem(rows=5000)
    method = SGHMC(step_size=step_size, batch_size=16, draws=100)
    with ignoring():
        model = BNNRegressor(method=method, **LINEAR).fit(table, y)
    widening = np.mean(model.predict_dist(at).epistemic_std / exact)
    assert model.diagnose().ok == is_sound == (0.9 < widening < 1.1)


@pytest.mark.slow
def test_chains_that_are_certain_of_a_class_have_not_frozen():
    table = np.random.default_rng(0).integers(0, 2, (400, 12))
    assert BNNClassifier(use=["x0"], random_state=0).fit(table, table[:, 0]).diagnose().ok


def test_whole_numbers_keep_the_noise_of_their_rounding():
    table = np.arange(40.0)[:, None]
    model = BNNRegressor(likelihood="normal", noise="constant", **QUICK)
    with ignoring():
        model.fit(table, table[:, 0])
    assert model.predict_dist(table).aleatoric_std.min() >= 12**-0.5


def test_two_frozen_chains_of_eight_are_noticed():
    method = MCLMC(warmup=500, steps=1000)
    posterior = BNNRegressor(method=method, **LINEAR).fit(X, Y).fitted_model_.posterior
    weights = np.array(posterior.weights)
    weights[:100] = weights.mean(axis=0)
    frozen = dataclasses.replace(posterior, weights=weights)
    assert diagnose(method, posterior, X.T, len(X)).ok
    found = diagnose(method, frozen, X.T, len(X))
    assert not found.ok
    assert found.r_hat > 1.2
