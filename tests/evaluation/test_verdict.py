"""The verdict, on outcomes that are drawn from the model itself and then spoilt."""

import copy
import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import special, stats
from sklearn.metrics import f1_score
from support import TRIVIAL, ignoring, outcome

from handrail import BNNClassifier, BNNRegressor, BNNSurvival, InputError, load
from handrail.methods import MAP
from handrail.predictive.risk_scores import net_benefit

SETTINGS = TRIVIAL | {"method": MAP(steps=2000, learning_rate=0.05)}


def applicants(rows, seed, level=-1.0, slope=1.0, south=0.0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"debt": rng.normal(size=rows), "site": rng.choice(["north", "south"], rows)})
    log_odds = level + 1.5 * slope * X["debt"] + south * np.where(X["site"] == "south", 1, -1)
    is_bad = rng.random(rows) < special.expit(log_odds)
    return X, pd.Series(np.where(is_bad, "bad", "good"), name="loan")


def measurements(rows, seed, mean=1.0, noise=1.0):
    X = applicants(rows, seed)[0]
    return X, mean * (10 + 2 * X["debt"]) + noise * np.random.default_rng([seed, 1]).normal(
        size=rows
    )


@pytest.fixture(scope="module")
def lender():
    return BNNClassifier(**SETTINGS).fit(*applicants(6000, 0))


@pytest.fixture(scope="module")
def gauge():
    return BNNRegressor(noise=1.0, **SETTINGS).fit(*measurements(6000, 0))


def failed(verdict):
    return {finding.check for finding in verdict.findings if finding.level == "fail"}


def test_a_true_model_passes_and_a_trifle_on_a_huge_table_is_no_fault(lender, gauge):
    assert lender.verdict(*applicants(2000, 1)).level == "pass"
    assert gauge.verdict(*measurements(2000, 1)).level == "pass"
    verdict = lender.verdict(*applicants(200_000, 1, level=-0.9))
    assert json.loads(json.dumps(verdict.to_dict()))["level"] == "pass"


def test_few_rows_or_events_are_a_caution(lender):
    assert lender.verdict(*applicants(60, 1)).level == "caution"
    X, y = applicants(4000, 1)
    assert "rarest outcome has only" in str(lender.verdict(X[X.debt < -1.8], y[X.debt < -1.8]))


@pytest.mark.parametrize(
    ("fault", "check"),
    [({"level": -0.5}, "level"), ({"slope": 0.6}, "slope"), ({"south": 0.8}, "groups")],
)
def test_wrong_risks_fail(lender, fault, check):
    assert check in failed(lender.verdict(*applicants(1500, 1, **fault)))


@pytest.mark.parametrize(
    ("fault", "check"),
    [({"mean": 4 / 3}, "level"), ({"noise": 2}, "coverage"), ({"noise": 0.5}, "coverage")],
)
def test_wrong_numbers_fail(gauge, fault, check):
    assert check in failed(gauge.verdict(*measurements(1000, 1, **fault)))


def test_a_small_group_that_is_plainly_wrong_fails(lender):
    X, y = applicants(2000, 1)
    is_rare = X.index.isin(X[X["debt"] < 0].index[:15])
    assert failed(lender.verdict(X, y.mask(is_rare, "bad"), by=is_rare)) == {"groups"}


def test_errors_that_cancel_overall_fail_by_band(gauge):
    X, y = measurements(2000, 1)
    assert failed(gauge.verdict(X, y + 0.4 * (X["debt"] ** 2 - 1))) == {"bands"}


def test_referring_every_row_and_wide_intervals_fail():
    X, y = measurements(500, 1)
    with ignoring():
        model = BNNRegressor(noise=6.0, **SETTINGS).fit(*measurements(1000, 0))
        verdict = model.verdict(X.assign(site="west"), y)
    assert {"referral", "coverage", "gain"} <= failed(verdict)
    assert "times as wide" in str(verdict)


def test_always_answering_the_commonest_class_is_no_pass():
    model = BNNClassifier(**SETTINGS).fit(*applicants(6000, 0, level=-3, slope=0.4))
    verdict = model.verdict(*applicants(6000, 1, level=-3, slope=0.4))
    assert verdict.level == "caution"
    assert "always answering the commonest class" in verdict.findings[0].text


@pytest.mark.slow
def test_pima_enriched_with_cases_fails_until_it_is_calibrated(data_folder):
    train, test = (
        pd.read_csv(data_folder / "outcomes" / f"pima_{n}.csv") for n in ("train", "test")
    )
    test = pd.concat([test, *[test[test["type"] == "Yes"]] * 2])
    model = BNNClassifier(random_state=0).fit(train.drop(columns="type"), train["type"])
    assert "level" in failed(model.verdict(test, test["type"]))
    scores = model.calibrate(test, test["type"]).evaluate(test, test["type"])
    assert scores["observed_over_expected"] == pytest.approx(1, abs=0.05)


def test_follow_up_that_ends_before_the_horizon_is_a_caution():
    model = BNNSurvival(**SETTINGS).fit(*outcome("survival", 2000))
    X, y = outcome("survival", 2000, seed=1)
    brief = y.assign(time=y["time"].clip(upper=2), died=y["died"] & (y["time"] < 2))
    verdict = model.verdict(X, brief)
    assert verdict.level == "caution"
    assert "No row was followed until" in str(verdict)


def test_scores_match_independent_computations(lender):
    X, y = applicants(800, 1, level=-0.6, slope=0.7)
    scores, risk, bad = lender.evaluate(X, y), lender.predict_proba(X)[:, 0], y == "bad"
    log_odds, binomial = special.logit(risk), sm.families.Binomial()
    slope = sm.GLM(bad, sm.add_constant(log_odds), binomial).fit().params.iloc[1]
    intercept = sm.GLM(bad, np.ones(800), binomial, offset=log_odds).fit().params.iloc[0]
    assert scores["calibration_slope"] == pytest.approx(slope)
    assert scores["calibration_intercept"] == pytest.approx(intercept)
    assert scores["ks"] == pytest.approx(stats.ks_2samp(risk[bad], risk[~bad]).statistic)
    assert scores["f1"] == pytest.approx(f1_score(y, lender.predict(X), pos_label="bad"))
    counted = (np.sum(bad & (risk >= 0.2)) - np.sum(~bad & (risk >= 0.2)) / 4) / 800
    assert net_benefit(1.0 * bad, risk, np.ones(800), [0.2]) == pytest.approx([counted])


def test_the_class_of_interest(lender, tmp_path):
    X, y = applicants(300, 0)
    assert lender.positive_class_ == "bad"
    with ignoring():
        named = BNNClassifier('P(loan == "good") decreases with debt', **TRIVIAL).fit(X, y)
        BNNClassifier(positive_class="good", **TRIVIAL).fit(X, y).save(tmp_path / "model")
    assert named.positive_class_ == load(tmp_path / "model").positive_class_ == "good"
    with pytest.raises(InputError, match="positive_class names 'awful'"):
        BNNClassifier(positive_class="awful").fit(X, y)


def test_costs_move_the_threshold(lender):
    X, y = applicants(1000, 1)
    decided = lender.decide(X, costs={"bad": 5, "good": 1})["prediction"]
    np.testing.assert_array_equal(decided == "bad", lender.predict_proba(X)[:, 0] > 1 / 6)
    for costs in ({"awful": 2}, {"bad": -1}, [5, 1]):
        with pytest.raises(InputError, match="cost"):
            lender.decide(X, costs=costs)
    limited = copy.copy(lender).calibrate(X, y, max_error=0.15)
    with pytest.raises(InputError, match="would not hold"):
        limited.decide(X, costs={"bad": 5})


def test_calibration_moves_a_base_rate_and_keeps_the_error_limit(lender):
    model = copy.copy(lender).calibrate(*applicants(4000, 1, level=0.2), max_error=0.2)
    X, y = applicants(20_000, 2, level=0.2)
    assert model.evaluate(X, y)["observed_over_expected"] == pytest.approx(1, abs=0.05)
    decided = model.decide(X)
    assert (decided["prediction"] != y)[~decided["refer"]].mean() <= 0.2


def test_calibration_moves_a_mean_and_its_intervals_with_it(gauge):
    (X, y), (new, new_y) = measurements(2000, 1), measurements(4000, 2)
    scores = copy.copy(gauge).calibrate(X, y + 3).evaluate(new, new_y + 3)
    assert scores["rmse"] == pytest.approx(1, abs=0.05)
    assert scores["coverage"] == pytest.approx(0.9, abs=0.025)
    assert scores["interval_width"] == pytest.approx(3.29, rel=0.07)
