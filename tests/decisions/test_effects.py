"""Effects and totals, against a linear model's closed forms."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import LINEAR, TRIVIAL, linear_problem, patients, with_rules

from handrail import BNNRegressor, DataWarning, InputError
from handrail.decisions.draw_weights import with_draw_weights
from handrail.decisions.totals import total
from handrail.methods import Laplace

X, DOSE, DRUG = patients()
TABLE, Y, *_ = linear_problem()
DESIGN = np.column_stack([TABLE, np.ones(len(TABLE))])
COVARIANCE = np.linalg.inv(DESIGN.T @ DESIGN / 0.5**2 + np.eye(4) / 2.0**2)
SLOPES = COVARIANCE @ DESIGN.T @ Y / 0.5**2


@pytest.fixture(scope="module")
def linear():
    return BNNRegressor(**LINEAR, method=Laplace(draws=4000)).fit(TABLE, Y)


def exact_total(rows):
    summed = np.append(rows.sum(axis=0), len(rows))
    return stats.norm(summed @ SLOPES, np.sqrt(summed @ COVARIANCE @ summed + 0.5**2 * len(rows)))


def test_an_effect_is_the_slopes_posterior(linear):
    found = linear.effects(TABLE, "x1", [-1, 1], level=0.8)
    slope = stats.norm(2 * SLOPES[1], 2 * np.sqrt(COVARIANCE[1, 1]))
    ends = found.loc[1, ["difference", "difference_low", "difference_high"]]
    np.testing.assert_allclose(ends, slope.ppf([0.5, 0.1, 0.9]), atol=0.1 * slope.std())
    row = DESIGN.mean(axis=0) * [1, 0, 1, 1] + [0, 1, 0, 0]
    mean = stats.norm(row @ SLOPES, np.sqrt(row @ COVARIANCE @ row))
    ends = found.loc[1, ["mean", "low", "high"]]
    np.testing.assert_allclose(ends, mean.ppf([0.5, 0.1, 0.9]), atol=0.1 * mean.std())
    assert linear.effects(TABLE, "x1", [1, -1])["ratio"].isna().all()  # to a negative mean


def test_a_total_has_the_noise_and_the_shared_doubt(linear):
    found, exact = linear.total(rows := np.tile(TABLE[:30], (4, 1))), exact_total(rows)
    wanted = exact.ppf([0.5, 0.05, 0.95])
    np.testing.assert_allclose([found.mean, found.low, found.high], wanted, atol=0.15 * exact.std())
    assert "90% interval" in str(found)


def test_draws_that_overshoot_in_their_level_are_weighted_back(linear):
    fitted, rows = linear.fitted_model_, np.tile(TABLE, (5, 1))
    weights = np.array(fitted.posterior.weights)
    weights[:, -1] += np.random.default_rng(0).normal(0, 2 * 0.5 / np.sqrt(60), len(weights))
    posterior = dataclasses.replace(fitted.posterior, weights=weights)
    hot = dataclasses.replace(
        fitted, predictor=dataclasses.replace(fitted.predictor, posterior=posterior)
    )
    before, after = (
        total(each, rows, 0.9) for each in (hot, with_draw_weights(hot, TABLE, np.ones(60)))
    )
    width = np.ptp(exact_total(rows).interval(0.9))
    assert before.high - before.low > 1.8 * width
    assert after.high - after.low == pytest.approx(width, rel=0.07)


def test_classes_speak_of_the_class_of_interest(classifier):
    place = list(classifier.classes_).index(classifier.positive_class_)
    found = classifier.effects(X, "ward")
    for ward, mean in found["mean"].items():
        assert mean == pytest.approx(classifier.predict_proba(X.assign(ward=ward))[:, place].mean())
    assert found["ratio"].tolist() == pytest.approx(found["mean"] / found["mean"].iloc[0])
    cases = classifier.total(X)
    assert cases.mean == pytest.approx(classifier.predict_proba(X)[:, place].sum())
    assert cases.low <= (classifier.positive_class_ == DRUG).sum() <= cases.high
    assert cases.low.is_integer()


def test_default_values_and_the_printed_caution(regressor):
    assert regressor.effects(X, "pregnant").index.tolist() == [False, True]
    found = regressor.effects(X, "age")
    assert len(found) == 5
    assert found.index.isin(X["age"]).all()
    assert "difference_low" in str(found)
    for shown in (str(found), found._repr_html_(), str(found[["difference"]].round(1))):
        assert "describe the model" in shown


def test_hard_rules_hold(regressor, classifier):
    capped = with_rules(regressor, ['if ward == "day" then dose <= 9'])
    assert capped.effects(X, "ward").loc["day", "high"] <= 9
    assert capped.total(X.assign(ward="day")).high <= 9 * len(X)
    assert classifier.positive_class_ == "statin"
    assert not classifier.effects(X, "pregnant").loc[True, ["mean", "high"]].any()
    assert classifier.total(X.assign(pregnant=True)).high == 0


def test_one_draw_gives_no_interval():
    model = BNNRegressor(noise=1.0, **TRIVIAL).fit(X, DOSE)
    line = model.effects(X, "ward").loc["icu"]
    assert line["difference"] == pytest.approx(3, abs=0.5)
    assert line[["low", "difference_low", "ratio_high"]].isna().all()


def test_a_value_far_from_the_data_is_warned_of(regressor):
    with pytest.warns(DataWarning, match="at 900 is a guess"):
        regressor.effects(X, "age", [50, 900])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, "wart"), "Did you mean 'ward'"),
        ((X, "ward", ["icu", "attic"]), "no value 'attic'"),
        ((X, "ward", "icu"), "must list"),
        ((X, "age", []), "No value"),
        ((X, "age", None, 95), "level"),
        ((pd.DataFrame(X[:0]), "age"), "no rows"),
    ],
)
def test_bad_questions(regressor, arguments, message):
    with pytest.raises(InputError, match=message):
        regressor.effects(*arguments)
