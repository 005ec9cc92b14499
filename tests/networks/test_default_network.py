"""The default network, and what it makes of dirty values and of rows beyond the data."""

import warnings

import numpy as np
import pandas as pd
import pytest
from support import QUICK, TRIVIAL, swap_default

from handrail import BNNClassifier, BNNRegressor, ConvergenceWarning, DataWarning
from handrail.families.tasks import CLASSIFICATION, REGRESSION
from handrail.methods import MAP
from handrail.networks.mlp import MLP
from handrail.tables.robust import Distinct
from handrail.training.cleaning import cleaned
from handrail.training.table import prepare


@pytest.fixture(autouse=True)
def _short_chains(monkeypatch):
    swap_default(monkeypatch, (8,), QUICK["method"])


def made_up(rows=240, seed=0):
    """`y` is 10 x `ratio` + `other`, with noise of 0.5."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"ratio": rng.random(rows), "other": rng.normal(size=rows)})
    return X, 10 * X.ratio + X.other + rng.normal(0, 0.5, rows)


def table_of(X, y, task=REGRESSION):
    return prepare(X, y, (), task=task)[0]


def error_of(model):
    X, y = made_up(500, seed=1)
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


@pytest.mark.slow
def test_a_sentinel_is_named_and_does_not_hide_its_column():
    X, y = made_up()
    X.loc[:9, "ratio"] = -1000
    with pytest.warns(DataWarning, match="'ratio' holds -1000 where .* are kept"):
        assert error_of(BNNRegressor(random_state=0).fit(X, y)) < 0.7
    with pytest.warns(DataWarning, match="may learn nothing from the rest"):
        assert error_of(BNNRegressor(standardize=False, **TRIVIAL).fit(X, y)) > 2


@pytest.mark.slow
def test_wild_targets_are_named_and_do_not_spoil_the_fit():
    X, y = made_up()
    y[[3, 7]] = 1e6, -99999
    with pytest.warns(DataWarning, match="In 2 rows the target is wild"):
        model = BNNRegressor(random_state=0).fit(X, y)
    assert error_of(model) < 0.6
    assert model.fitted_model_.training.rows == len(y)


@pytest.mark.slow
def test_copies_of_rows_do_not_narrow_the_intervals():
    X, y = made_up(60)
    copies = pd.concat([X] * 4), pd.concat([y] * 4)
    with pytest.warns(DataWarning, match="180 of the 240 rows are duplicates"):
        copied = BNNRegressor(random_state=0).fit(*copies)
    once = BNNRegressor(random_state=0).fit(X, y)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # it memorises them
        meant = BNNRegressor(random_state=0).fit(*copies, sample_weight=np.ones(240))
    doubts = [model.predict_dist(X).draws.std(axis=0).mean() for model in (copied, once)]
    assert doubts[0] == pytest.approx(doubts[1], rel=0.2)
    spreads = [np.median(model.predict_dist(X).std) for model in (copied, once, meant)]
    assert spreads[0] == pytest.approx(spreads[1], rel=0.05)
    assert spreads[2] < 0.95 * spreads[1]


def test_honest_repeats_are_no_fault_and_copied_classes_are():
    rng = np.random.default_rng(0)
    few = pd.DataFrame(rng.integers(4, size=(2000, 4))).add_prefix("x")
    settings = pd.DataFrame(rng.random((50, 3))).add_prefix("x")
    replicated = pd.concat([settings] * 10, ignore_index=True)
    honest = [
        table_of(few, rng.poisson(1 + few.x0)),
        table_of(few, few.x0 > few.x1, CLASSIFICATION),
        table_of(replicated, rng.random(500) < replicated.x0, CLASSIFICATION),
        table_of(replicated, replicated.x0 + rng.normal(size=500)),
    ]
    with warnings.catch_warnings(action="error"):
        assert all(cleaned(table, None, True)[0] is table for table in honest)
    copied = table_of(replicated, np.tile(rng.random(50) < 0.5, 10), CLASSIFICATION)
    with pytest.warns(DataWarning, match="450 of the 500"):
        assert cleaned(copied, None, True)[0].targets.weight.sum() == pytest.approx(50)


@pytest.mark.parametrize(
    ("values", "wild"),
    [
        ([*range(18, 90), 999], [999]),
        ([-9999, *range(18, 90), 1e9, 2e9], [-9999, 1e9, 2e9]),
        ([1, 2, 3, 4, 5] * 9 + [99], [99]),
        ([*range(200), 999], [999]),
        ([*range(900), 999], []),
        ([0, 1, 10, 1000] * 9, []),
        (np.exp(np.random.default_rng(0).normal(0, 1.5, 5000)), []),
    ],
)
def test_only_values_far_from_all_the_rest_are_wild(values, wild):
    distinct = Distinct.of(np.array(values, float))
    assert distinct.values[distinct.wild].tolist() == wild


@pytest.mark.slow
def test_ramps_find_a_step_and_keep_a_trend_exact():
    X, _ = made_up()
    y = 4 * (X.ratio > 0.5).to_numpy() + np.random.default_rng(1).normal(0, 0.3, len(X))
    model = BNNRegressor(["y increases with ratio"], likelihood="normal", random_state=0).fit(X, y)
    near = model.predict(pd.DataFrame({"ratio": [0.1, 0.3, 0.7, 0.9], "other": 0.0}))
    assert near == pytest.approx([0, 0, 4, 4], abs=0.4)
    knots = np.array(model.fitted_model_.encoder.features[0].knots)
    far = np.geomspace(1e-9, 1e15, 200)
    grid = np.sort([*-far, *far, *knots, *np.nextafter(knots, 9), *np.linspace(0, 1, 500)])
    draws = model.predict_dist(pd.DataFrame({"ratio": grid, "other": 0.3})).draws
    assert len(knots) > 4
    assert np.all(np.diff(draws, axis=1) >= 0)


@pytest.mark.parametrize("settings", [{"hidden": (4,)}, {"standardize": False}, {"prior_std": 1.0}])
def test_a_network_that_the_user_describes_stays_plain(settings, monkeypatch):
    swap_default(monkeypatch, (4,), MAP(steps=50))
    with warnings.catch_warnings(action="ignore"):
        fitted = BNNRegressor(noise=0.5, **settings).fit(*made_up()).fitted_model_
    assert type(fitted.posterior.model.network) is MLP
    assert fitted.encoder.width == 2


def test_rows_just_outside_the_data_are_referred_and_ordinary_ones_are_not():
    def rows(count, seed):
        rng = np.random.default_rng(seed)
        speed = rng.choice(np.linspace(0.125, 0.35, 10), count)
        return pd.DataFrame({"speed": speed, "income": np.exp(rng.normal(4.7, 0.7, count))})

    X = rows(300, 0)
    model = BNNRegressor(likelihood="normal", **TRIVIAL).fit(X, X.speed + np.log(X.income))
    odd = pd.DataFrame({"speed": [0.4, 0.2, 0.2], "income": [100, -99, 1.2 * X.income.max()]})
    reasons = model.decide(odd).reason
    assert "speed is far outside" in reasons[0]
    assert "income is far outside" in reasons[1]
    assert "far outside" not in reasons[2]
    assert model.decide(rows(5000, 1)).refer.mean() < 0.02


@pytest.mark.slow
def test_a_row_on_which_the_draws_disagree_is_referred(monkeypatch):
    """Each label is common, and this pair of them was never seen."""
    monkeypatch.undo()  # short chains on eight units do not find how open that pair is
    rng = np.random.default_rng(0)
    pairs = np.array([["a", "c"], ["a", "d"], ["b", "c"]])[rng.integers(3, size=240)]
    X = pd.DataFrame(pairs, columns=["first", "second"])
    y = 1.0 * (X["first"] == "b") - (X["second"] == "d") + rng.normal(0, 0.1, 240)
    model = BNNRegressor(likelihood="normal", random_state=0).fit(X, y)
    reasons = model.decide(pd.DataFrame({"first": ["a", "b"], "second": "d"})).reason
    assert reasons[0] == ""
    assert "draws disagree" in reasons[1]


def test_a_classifier_gets_the_default_network_too(monkeypatch):
    swap_default(monkeypatch, (4,), MAP(steps=300, learning_rate=0.05))
    X, _ = made_up()
    with warnings.catch_warnings(action="ignore"):
        model = BNNClassifier(random_state=0).fit(X, X.ratio.between(0.3, 0.7))
    assert model.fitted_model_.encoder.width > 2
    assert model.predict(pd.DataFrame({"ratio": [0.1, 0.5, 0.9], "other": 0})).tolist() == [0, 1, 0]


@pytest.mark.slow
def test_a_true_floor_does_not_flatten_the_fit():
    """The two columns never take their lowest values together, where the line is far below 0."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.random(400)}).assign(b=lambda X: 1 - X.a + rng.uniform(0, 0.3, 400))
    y = (20 * (X.a + X.b) - 19 + rng.normal(0, 0.3, 400)).rename("y")
    model = BNNRegressor("y >= 0", random_state=0).fit(X[:60], y[:60])
    free = BNNRegressor(random_state=0).fit(X[:60], y[:60])
    assert model.evaluate(X[60:], y[60:])["rmse"] < 1.02 * free.evaluate(X[60:], y[60:])["rmse"]
    assert model.predict(pd.DataFrame({"a": [0.0], "b": [0.1]})) == 0
