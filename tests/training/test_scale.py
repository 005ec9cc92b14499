"""Large tables, time budgets, and the places that a fit can run."""

import copy
import os
import subprocess
import sys
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from support import LINEAR, QUICK, ignoring, line, linear_problem, patients, swap_default

from handrail import BNNRegressor, ConvergenceWarning, HandrailWarning, InputError
from handrail.methods import MCLMC, SGHMC, Ensemble
from handrail.methods.runtime import Run
from handrail.methods.runtime.workers import Vectorised
from handrail.model import Data

pytestmark = pytest.mark.slow

X, DOSE, _ = patients()


def test_a_large_table_gets_minibatches_and_its_rule_is_followed():
    rng = np.random.default_rng(0)
    rows = line(0, 1, 3200).assign(other=rng.normal(size=3200))
    y = 4 * rows["x"].to_numpy() + rng.normal(0, 0.2, 3200)
    rule = "prefer if x >= 1.5 and x <= 2 then y <= 3"
    model = BNNRegressor([rule], hidden=(16,), random_state=0).fit(rows, y)
    assert model.diagnose().method == "sghmc"
    assert model.evaluate(rows, y)["rmse"] < 0.21
    assert model.predict(line(1.5, 2).assign(other=0)).max() < 3.1  # the line would give 6 to 8


def test_minibatches_match_the_closed_form_of_a_linear_model():
    rows, y, at, mean, std, _ = linear_problem(rows=5000)
    method = SGHMC(warmup=4000, steps=40_000, draws=100, step_size=0.3)
    dist = BNNRegressor(method=method, **LINEAR).fit(rows, y).predict_dist(at)
    assert np.abs((dist.mean - mean) / std).max() < 0.2
    # The minibatches may add up to step_size, 0.3, to the variance: 14% to the spread.
    assert 0.85 < (dist.epistemic_std / std).min() <= (dist.epistemic_std / std).max() < 1.3


def test_the_gradient_over_blocks_of_rows_is_the_whole_tables(regressor):
    model, rng = regressor.fitted_model_.posterior.model, np.random.default_rng(0)
    data = Data.of(rng.normal(size=(model.network.inputs, 2501)), rng.normal(size=2501))
    weights = model.initial(rng)
    blocked, whole = (
        jax.jit(jax.value_and_grad(log_fit))(weights, data)
        for log_fit in (model.log_fit, model.log_fit_at_once)
    )
    np.testing.assert_allclose(np.append(*blocked), np.append(*whole), rtol=1e-4, atol=1e-2)


@pytest.fixture
def lengths(monkeypatch):
    """Each loop's label and length, under a clock on which a step takes a hundredth of a second."""
    seen, iterate = [], Run.iterate

    def counting(run, label, *arguments):
        seen.append((label, len(arguments[-1])))
        return iterate(run, label, *arguments)

    clock = SimpleNamespace(monotonic=lambda: sum(steps for _, steps in seen) / 100)
    for module in ("methods.sampler", "training.arguments", "training.trainer"):
        monkeypatch.setattr(f"handrail.{module}.time", clock)
    monkeypatch.setattr(Run, "iterate", counting)
    return seen


def test_a_time_budget_shortens_the_chains_and_an_ample_one_changes_nothing(lengths):
    def fitted(**settings):
        lengths.clear()
        return BNNRegressor(hidden=(8,), random_state=0, **settings).fit(X, DOSE)

    np.testing.assert_array_equal(fitted(time_budget=1e4).predict(X), fitted().predict(X))
    hurried = fitted(time_budget=15)
    assert 1200 < sum(steps for _, steps in lengths) <= 1500
    assert hurried.score(X, DOSE) > 0.9
    assert np.abs(hurried.fitted_model_.posterior.weights).sum(axis=1).min() > 0
    with pytest.warns(HandrailWarning, match="overran"), ignoring(ConvergenceWarning):
        fitted(time_budget=0.1)


def test_auto_goes_on_when_the_chains_have_not_converged(lengths, monkeypatch):
    short = MCLMC(chains=4, warmup=60, steps=60, draws=20)
    settings = {"hidden": (8,), "likelihood": "normal", "noise": "varying", "random_state": 0}
    with pytest.warns(ConvergenceWarning):
        first = BNNRegressor(method=short, **settings).fit(X, DOSE)
    assert lengths == [("Sampling", 120)]
    swap_default(monkeypatch, (8,), short)
    with ignoring(ConvergenceWarning):
        longer = BNNRegressor(**settings).fit(X, DOSE)
    assert lengths[1:] == [("Sampling", 120), ("Sampling for longer", 240)]
    assert longer.diagnose().r_hat < first.diagnose().r_hat


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"time_budget": 0}, "above 0"),
        ({"time_budget": 5, "method": "nuts"}, "needs method='auto'"),
        ({"time_budget": 5, "checkpoint": "unused", "random_state": 0}, "cannot be resumed"),
        ({"scheduler": ""}, "must be an address"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        BNNRegressor(**settings).fit(X, DOSE)


@pytest.mark.parametrize(
    "method",
    [Ensemble(members=3, steps=30), MCLMC(chains=3, warmup=10, steps=10, draws=5)],
    ids=["ensemble", "mclmc"],
)
def test_vectorised_chains_take_the_steps_that_threads_take(method, monkeypatch):
    """Few steps, because rounding differs and chains are chaotic."""
    model = BNNRegressor(method=method, hidden=(8,), noise=1.0, random_state=0)
    with ignoring():
        expected = model.fit(X, DOSE).predict_dist(X).draws
        monkeypatch.setattr("handrail.training.arguments.Threads", lambda _: Vectorised())
        found = model.fit(X, DOSE).predict_dist(X).draws
    np.testing.assert_allclose(found, expected, atol=0.01)


def test_prediction_on_several_threads_keeps_the_rows_in_order(regressor):
    rows = patients(35_000, seed=1)[0]
    each = [copy.copy(regressor).set_params(n_jobs=count).predict(rows) for count in (1, 3)]
    np.testing.assert_array_equal(*each)
    np.testing.assert_array_equal(each[1][-5:], regressor.predict(rows[-5:]))


def test_a_rating_is_given_at_least_the_noise_of_rounding():
    rows = line(0, 1, 200)
    ratings = np.round(3 * rows["x"].to_numpy())
    dist = BNNRegressor(**QUICK).fit(rows, ratings).predict_dist(rows)
    assert dist.aleatoric_std.min() >= 12**-0.5


def test_a_second_predict_command_compiles_nothing(regressor, tmp_path):
    regressor.save(tmp_path / "model.handrail")
    X.to_csv(tmp_path / "rows.csv", index=False)
    command = [sys.executable, "-m", "handrail", "predict", "model.handrail", "rows.csv"]
    watched = {"HANDRAIL_CACHE": str(tmp_path), "JAX_EXPLAIN_CACHE_MISSES": "1"}
    first, second = (
        subprocess.run(
            command,
            cwd=tmp_path,
            env=os.environ | watched,
            capture_output=True,
            text=True,
            check=True,
        )
        for _ in range(2)
    )
    assert "PERSISTENT COMPILATION CACHE MISS" in first.stderr
    assert "PERSISTENT COMPILATION CACHE MISS" not in second.stderr
    assert "cpu_aot_loader" not in second.stderr
    assert second.stdout == first.stdout
