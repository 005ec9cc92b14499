"""Coverage, scores and referral stay true at the edges."""

import copy

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import LINEAR, TRIVIAL, ignoring, line, linear_problem, patients, with_rules

from handrail import BNNRegressor, ConvergenceWarning, DataWarning, HandrailWarning
from handrail.methods import Laplace
from handrail.training.tempering import _subsample

X, DOSE, _ = patients()


def far_above(rule):
    rows = line(0, 1, 60)
    with ignoring(ConvergenceWarning):  # the targets have far less noise than is stated
        return rows, BNNRegressor(rule, noise=2, **TRIVIAL).fit(rows, 200 + rows["x"].values)


def test_a_target_far_in_the_tail_is_scored_and_is_no_conflict():
    rows, model = far_above("y <= 1 or y >= 8")
    dist, y = model.predict_dist(rows), np.where(np.arange(60) % 3, 200.0, 0.5)
    np.testing.assert_allclose(dist.log_prob(y), stats.norm.logpdf(y, dist.mean, 2), rtol=1e-4)
    assert model.evaluate(rows, y)["log_likelihood"] == pytest.approx(dist.log_prob(y).mean())


def test_a_lone_permitted_value_far_in_the_tail_has_mass_and_calibrates():
    rows, model = far_above("y == 0 or y >= 8")
    dist, y = model.predict_dist(rows), np.where(np.arange(60) % 3, 200.0, 0.0)
    nearer_to_zero = stats.norm.logcdf(4, dist.mean[::3], 2)
    np.testing.assert_allclose(dist.log_prob(y)[::3], nearer_to_zero, rtol=1e-4)
    rows = rows + 1e-3  # the training rows themselves are refused
    lower, upper = model.calibrate(rows, y).predict_dist(rows).interval(0.9)
    assert np.isfinite(upper).all()
    assert np.mean((lower <= y) & (y <= upper)) >= 0.9


def test_tied_scores_are_inside_the_interval():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"site": np.repeat([f"s{n}" for n in range(60)], 40)})
    y = rng.choice([0.0, 4.0, 5.0], len(rows), p=[0.25, 0.4, 0.35])
    with ignoring():
        model = BNNRegressor(noise=2, **TRIVIAL).fit(rows, y).calibrate(rows, y, by="site")
    lower, upper = model.predict_dist(rows).interval(0.9)
    assert pd.Series((lower <= y) & (y <= upper)).groupby(rows["site"]).mean().min() >= 0.9


def test_switching_the_guard_sets_the_calibration_aside(regressor):
    model = copy.deepcopy(regressor).calibrate(*patients(seed=1)[:2])
    calibrated = model.predict_dist(X).interval(0.9)
    plain = copy.deepcopy(regressor).set_params(guard=False).predict_dist(X).interval(0.9)
    with pytest.warns(HandrailWarning, match="Calibrate again"):
        np.testing.assert_array_equal(
            model.set_params(guard=False).predict_dist(X).interval(0.9), plain
        )
    np.testing.assert_array_equal(
        model.set_params(guard=True).predict_dist(X).interval(0.9), calibrated
    )


@pytest.mark.parametrize("rule", ["dose >= 45", "dose <= 1", "dose <= 2 or dose >= 90"])
def test_an_interval_holds_a_prediction_that_the_guard_moved(regressor, rule):
    model = with_rules(regressor, [rule])
    prediction, (lower, upper) = model.predict(X), model.predict_dist(X).interval(0.5)
    assert ((lower <= prediction) & (prediction <= upper)).all()


def test_one_repeated_id_leaves_every_row_its_weight():
    rows = line(0, 1, 4000)
    model = BNNRegressor(noise=0.1, **TRIVIAL).fit(
        rows, rows["x"].values, groups=[1, *range(1, 4000)]
    )
    assert model.likelihood_power_ > 0.99


def test_trial_fits_take_groups_whole():
    groups = np.repeat(np.arange(5000), 4)
    chosen, share = _subsample(groups, np.random.default_rng(0))
    assert set(np.unique(groups[chosen], return_counts=True)[1]) == {4}
    assert share == 1


def test_the_evidence_of_a_tempered_fit_follows_the_targets_unit():
    rows, y, *_ = linear_problem(rows=60)
    groups = np.arange(60).clip(5)
    settings = LINEAR | {"standardize": True, "method": Laplace(steps=600)}
    with ignoring():
        small, large = (
            BNNRegressor(**settings | {"noise": 0.5 * unit}).fit(rows, unit * y, groups=groups)
            for unit in (1, 1024)
        )
    assert small.likelihood_power_ < 0.95
    expected = small.log_evidence_ - small.likelihood_power_ * len(y) * np.log(1024)
    assert large.log_evidence_ == pytest.approx(expected)


def test_a_dropped_row_leaves_no_trace():
    odd = X[:1].assign(age=5000, ward="morgue", lactate=-70.0)
    settings = {"rules": "dose >= 0", "conflicts": "drop", "noise": 1, **TRIVIAL}
    with pytest.warns(HandrailWarning, match="1 "):
        model = BNNRegressor(**settings).fit(pd.concat([odd, X]), pd.concat([-DOSE[:1], DOSE]))
    asked = pd.concat([X, X.assign(age=900), odd])
    with ignoring(DataWarning):
        pd.testing.assert_frame_equal(
            model.decide(asked), BNNRegressor(**settings).fit(X, DOSE).decide(asked)
        )


@pytest.mark.slow
def test_a_last_layer_posterior_never_builds_the_whole_networks_matrix():
    method = Laplace(weights="last_layer", steps=30)
    with ignoring():
        model = BNNRegressor(hidden=(150, 150), method=method, noise=1, random_state=0).fit(X, DOSE)
    [rotation] = model.fitted_model_.posterior.gaussian.basis.rotations
    assert rotation.left.shape == (151, 151)
