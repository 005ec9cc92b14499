"""Tables on which a flexible model easily goes badly wrong, fitted with the real defaults."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeCV
from support import ignoring

from handrail import BNNRegressor, DataWarning

pytestmark = pytest.mark.slow


def regret(X, y, train):
    """Our RMSE on the other rows less a ridge's, over that of the training average."""
    with ignoring(DataWarning):
        model = BNNRegressor(random_state=0).fit(X[:train], y[:train])
    ridge = RidgeCV(np.geomspace(1e-4, 1e3, 20)).fit(X[:train], y[:train])
    ours, its, average = (
        np.sqrt(np.mean((predicted - y[train:]) ** 2))
        for predicted in (model.predict(X[train:]), ridge.predict(X[train:]), y[:train].mean())
    )
    low, high = model.predict_dist(X[train:]).interval(0.9)
    assert np.mean((low <= y[train:]) & (y[train:] <= high)) >= 0.75
    assert model.diagnose().ok
    return (ours - its) / average


def claims(rows, seed):
    """Six in ten cost nothing, and the rest a few hundred."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.uniform(20, 80, rows), "urban": rng.random(rows) < 0.5})
    return X, (rng.random(rows) < 0.3 + 0.2 * X.urban) * rng.gamma(2, 4 * X.age.to_numpy())


def test_a_count_that_two_columns_determine():
    X = np.random.default_rng(0).integers(0, [3, 8, 20], (300, 3)).astype(float)
    assert regret(X, X[:, 0] * 4 + X[:, 1], 200) < 0.05


def test_a_sum_of_skewed_columns():
    rng = np.random.default_rng(0)
    X = np.round(np.exp(rng.normal(8, 1.5, (450, 1)) + rng.normal(0, 1, (450, 4))))
    assert regret(X, X.sum(axis=1), 300) < 0.05


def test_whole_numbers_that_another_column_repeats():
    rng = np.random.default_rng(0)
    stays = rng.negative_binomial(0.6, 0.15, 450).astype(float)
    assert regret(np.column_stack([stays, rng.normal(size=(450, 8))]), stays, 300) < 0.05


def test_few_rows_that_are_exactly_linear_in_many_columns():
    X = np.random.default_rng(0).normal(size=(160, 24))
    assert regret(X, 12 * X[:, 0] - X[:, 1:12].sum(axis=1), 60) < 0.05


def test_small_counts_with_many_sure_zeros():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 4, (64, 3)).astype(float)
    y = rng.poisson(X[:, 0] ** 2 * (1 + X[:, 1]) / 2).astype(float)
    assert BNNRegressor(random_state=0).fit(X, y).likelihood_ == "count"


def test_a_wild_new_value_in_a_column_that_does_not_matter():
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(200, 3))
    y = np.sin(2 * np.log(X[:, 0])) + rng.normal(0, 0.2, 200)
    predicted = BNNRegressor(random_state=0).fit(X, y).predict([[1, 1e15, 1], [1, 1, -1e15]])
    assert np.abs(predicted).max() < 10 * np.abs(y).max()  # of their order: a logarithm is left


def test_noise_free_rows_are_not_taken_for_noisy_ones():
    X = np.random.default_rng(0).random((30, 4))
    y = np.exp(X[:, 0]) * (1 + X[:, 1]) + X[:, 2] ** 2
    dist = BNNRegressor(random_state=0).fit(X, y).predict_dist(X)
    assert np.median(dist.aleatoric_std) < 0.05 * y.std()


@pytest.mark.parametrize("seed", range(3))
def test_no_single_draw_sets_a_mean(seed):
    """A rare label leaves both the mean and the spread of its rows almost free."""
    rng = np.random.default_rng(0)
    district = rng.zipf(1.6, 500).clip(max=30).astype(str)
    X = pd.DataFrame({"area": rng.lognormal(5, 0.4, 500), "district": district})
    y = 2000 * X.area * np.exp(0.15 * rng.standard_t(3, 500).clip(-8, 8))
    model = BNNRegressor(likelihood="amount", random_state=seed).fit(X[:350], y[:350])
    assert np.abs(np.log(model.predict(X) / (2000 * X.area))).max() < np.log(2.5)


def test_a_real_tail_is_not_cut_off():
    X, y = claims(1000, 0)
    y[::125] = np.random.default_rng(1).normal(100_000, 10_000, 8)
    model = BNNRegressor(random_state=0).fit(X, y)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.05)


def test_three_refunds_among_costs_leave_the_total_right():
    X, y = claims(600, 0)
    y[:3] = -40, -150, -310
    with ignoring():  # no family has both a pile at 0 and values below it
        model = BNNRegressor(random_state=0).fit(X, y)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.1)


def test_one_mistyped_cost_does_no_harm():
    X, y = claims(400, 0)
    typed = y.copy()
    typed[y.argmax()] *= 1000
    with pytest.warns(DataWarning, match="In 1 row the target is wild"):
        model = BNNRegressor(random_state=0).fit(X, typed)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.05)


def test_a_rule_that_the_data_obey_does_not_make_the_network_overfit():
    rng = np.random.default_rng(0)
    X = rng.random((2400, 20))
    y = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + 10 * X[:, 3]
    y += rng.normal(size=len(y))
    model = BNNRegressor("if x3 >= 0.9 then y >= 4", likelihood="normal", random_state=0)
    assert model.fit(X[:800], y[:800]).evaluate(X[800:], y[800:])["coverage"] >= 0.86
