"""Monotone and `ignores` rules hold for any weights, to the last bit."""

import numpy as np
import pytest
from support import QUICK, patients

from handrail import BNNClassifier, BNNRegressor, RuleError

X, DOSE, DRUG = patients()


def pairs(column, seed=0):
    """Rows, near and far, and the same with `column` raised by amounts from tiny to huge."""
    rng, low = np.random.default_rng(seed), patients(600, seed)[0]
    low["weight"] *= rng.choice([1, 1, -3, 1e4], len(low))
    return low, low.assign(**{column: low[column] + 10 ** rng.uniform(-6, 4, len(low))})


@pytest.mark.parametrize("hidden", [(), (1,), (9,), (12, 7)])
def test_prior_draws_are_monotone_in_several_columns(hidden):
    rules = [
        "dose increases with weight",
        "dose decreases with lactate",
        "dose increases with pregnant",
    ]
    model = BNNRegressor(rules, hidden=hidden, noise="varying", random_state=0).fit_prior(X, DOSE)
    for column, sign in (("weight", 1), ("lactate", -1)):
        low, high = pairs(column)
        change = model.predict_dist(high).draws - model.predict_dist(low).draws
        assert (sign * change >= 0).all()
        assert (change != 0).mean() > 0.2
        assert (sign * (model.predict(high) - model.predict(low)) >= 0).all()
    assert (model.predict(X.assign(pregnant=True)) >= model.predict(X.assign(pregnant=False))).all()


def test_class_probabilities_are_monotone_each_in_its_own_way():
    rules = [
        'P(drug == "statin") increases with age',
        'P(drug == "none") decreases with age',
        'P(drug != "aspirin") decreases with weight',
    ]
    model = BNNClassifier(rules, hidden=(12, 12), random_state=0).fit_prior(X, DRUG)
    for column, index, sign in (("age", 2, 1), ("age", 1, -1), ("weight", 0, 1)):
        low, high = (model.predict_dist(rows).draws[:, :, index] for rows in pairs(column))
        assert (sign * (high - low) >= -1e-15).all()
        assert (high != low).mean() > 0.2


def test_a_binary_rule_may_name_either_class():
    model = BNNClassifier(["P(y == false) increases with age"], random_state=0).fit_prior(
        X, (DRUG == "none").to_numpy()
    )
    low, high = (model.predict_proba(rows)[:, 0] for rows in pairs("age"))
    assert (high >= low).all()


@pytest.mark.slow
def test_a_monotone_network_can_learn_a_step_and_an_interaction():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (600, 2))
    truth = np.tanh(3 * x[:, 0]) * (1 + x[:, 1] ** 2 / 4)
    model = BNNRegressor(["y increases with x0"], likelihood="normal", random_state=0).fit(
        x[:300], truth[:300] + rng.normal(0, 0.1, 300)
    )
    assert np.sqrt(np.mean((model.predict(x[300:]) - truth[300:]) ** 2)) < 0.08


@pytest.mark.slow
def test_an_ignored_column_changes_nothing_and_is_not_needed():
    model = BNNRegressor(["dose ignores ward"], likelihood="normal", noise="varying", **QUICK)
    model.fit(X, DOSE)
    first, *others = (
        model.predict_dist(rows) for rows in (X, X.assign(ward="icu"), X.drop(columns="ward"))
    )
    for other in others:
        np.testing.assert_array_equal([*first.draws, first.std], [*other.draws, other.std])
    with pytest.raises(RuleError, match="depend on it"):
        model.calibrate(X, DOSE, by="ward")
    found = model.audit(X, points=200).rules[0]
    assert (found.holds, found.guarantee) == (True, "structure")
