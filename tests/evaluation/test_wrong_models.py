"""Verdicts, scores and guarantees on tables that invite a false one."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats
from support import TRIVIAL, ignoring

from handrail import (
    BNNClassifier,
    BNNRegressor,
    BNNSurvival,
    DataWarning,
    InputError,
    diagnostics,
    plots,
    validate,
)
from handrail.calibration.conformal import Conformal
from handrail.calibration.overlap import Overlap
from handrail.calibration.risk import largest_safe_risk
from handrail.calibration.weights import with_effective_weights
from handrail.evaluation.assessment import Assessment
from handrail.evaluation.report import figures, tables
from handrail.methods import MAP, Laplace
from handrail.predictive.censoring import SurvivalScores, cox_slope
from handrail.tables.targets import Targets

SETTINGS = TRIVIAL | {"noise": 1.0}


def linear(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"])
    return X, pd.Series(2 * X.a - X.b + rng.normal(size=rows), name="y")


def lifetimes(rows, seed=0):
    X, rng = linear(rows, seed)[0], np.random.default_rng(seed + 100)
    time, end = rng.exponential(np.exp(-X.a)), rng.exponential(2, rows)
    return X, pd.DataFrame({"time": np.minimum(time, end), "died": time <= end})


def finding(verdict, check):
    return next(each for each in verdict.findings if each.check == check)


@pytest.fixture(scope="module")
def model():
    return BNNRegressor(**SETTINGS).fit(*linear(4000))


@pytest.fixture(scope="module")
def classifier():
    X, y = linear(1000)
    return BNNClassifier(**TRIVIAL).fit(X, y > 0)


@pytest.mark.slow
def test_a_repeating_identifier_is_the_grouping(handrail):
    rng = np.random.default_rng(0)
    persons = pd.DataFrame(rng.normal(size=(40, 5)), columns=[*"abcdy"]).rename_axis("patient_id")
    table = persons.loc[persons.index.repeat(6)] + rng.normal(0, 0.05, (240, 5))
    table.to_csv("visits.csv")
    with ignoring():
        found = validate(
            BNNRegressor(hidden=(16,), method=MAP(steps=500), noise=0.3, random_state=0),
            *(table.reset_index().drop(columns="y"), table.y.to_numpy()),
            folds=2,
        )
    assert "whole groups of patient_id" in found.design
    assert found.scores.loc["r2", "model"] < 0.1
    assert found.verdict.level == "fail"
    assert (
        "an ID that repeats"
        in handrail("rules", "visits.csv", "--target", "y", "--rule", "y < 9").out
    )


@pytest.mark.slow
def test_each_fold_reads_a_code_for_missing_as_the_whole_fit_does():
    X, y = linear(200)
    X.loc[:19, "a"] = np.nan
    with ignoring():
        blank, coded = (validate(BNNRegressor(**SETTINGS), t, y, 2) for t in (X, X.fillna(-999)))
    pd.testing.assert_frame_equal(coded.scores, blank.scores)


@pytest.mark.slow
def test_copies_fall_into_one_fold():
    X, y = linear(150)[0], np.random.default_rng(1).normal(size=150)
    rows = np.arange(450) % 150
    with ignoring():
        found = validate(BNNRegressor(**SETTINGS), X.iloc[rows], y[rows], folds=3)
    assert found.scores.loc["r2", ["model", "boosting"]].max() < 0.05


@pytest.mark.slow
def test_boosting_learns_from_sixty_rows_and_the_time_is_no_input():
    X, y = linear(60)
    assert validate(BNNRegressor(**SETTINGS), X, y).scores.loc["r2", "boosting"] > 0.4
    X, y = linear(300)
    found = validate(BNNRegressor(**SETTINGS), X.assign(month=X.index // 10), y, 2, time="month")
    assert found.model.fitted_model_.needed_columns == {0, 1}
    assert finding(found.verdict, "referral").level == "pass"


@pytest.mark.slow
def test_a_leak_is_named_in_the_verdict_of_any_task():
    def leaky(seed):
        X, y = linear(400, seed)
        return X.assign(billed=1.2 * y + np.random.default_rng(9).normal(0, 0.1, 400)), y

    with pytest.warns(DataWarning, match="'billed' gives the target away"):
        verdict = BNNRegressor(**TRIVIAL, noise=0.09).fit(*leaky(0)).verdict(*leaky(1))
    assert "billed" in finding(verdict, "leak").text
    assert verdict.level != "pass"
    X, y = lifetimes(200)
    X["cause"] = pd.Series(np.resize(["heart", "lung"], 200)).where(y.died & (X.index % 9 > 0))
    with pytest.warns(DataWarning, match="'cause' gives the target away"):
        assert BNNSurvival(**TRIVIAL).fit(X, y).fitted_model_.training.leaks == ("cause",)


def test_a_loans_term_is_not_a_follow_up_time():
    rng = np.random.default_rng(0)
    X = linear(400)[0].assign(Time=rng.choice([12, 24, 36, 48, 60], 400))
    status = pd.Series(np.where(rng.random(400) < X.Time / 150, "bad", "good"), name="Status")
    assert BNNClassifier(**TRIVIAL).fit(X, status).fitted_model_.training.leaks == ()


@pytest.mark.slow
def test_parity_fails_only_beyond_chance():
    def applicants(rows, seed, shift=0.0):
        X, y = linear(rows, seed)
        X["sex"] = np.resize(["f", "m"], rows)
        X["a"] += shift * (X.sex == "m")
        return X, y > 0

    with ignoring():
        fit = BNNClassifier(["y has parity across sex within 0.05"], **TRIVIAL)
        fit.fit(*applicants(3000, 0))
        audits = [fit.audit(applicants(300, seed)[0]).rules[0] for seed in range(1, 101)]
        assert finding(fit.verdict(*applicants(300, 1, shift=1.5)), "rules").level == "fail"
    assert sum(not audit.holds for audit in audits) > 15
    assert sum(not (audit.holds or audit.may_be_chance) for audit in audits) <= 2


def test_every_small_category_is_looked_at():
    def table(rows, seed):
        X, y = linear(rows, seed)
        X[[*"pqrs"]] = np.random.default_rng(seed + 9).choice([*"wxyz"], (rows, 4))
        return X, y

    fit, (X, y) = BNNRegressor(**SETTINGS).fit(*table(2000, 0)), table(300, 1)
    assert "'s'" in finding(fit.verdict(X, y), "groups").text
    off = finding(fit.verdict(X, y + (X.s == "w") - (X.s == "x")), "groups")
    assert (off.level, off.text[:8]) == ("fail", "For s = ")


def test_far_more_referrals_than_in_training_are_a_caution(model):
    X, y = linear(500, 1)
    X.loc[:89, "b"] += 15
    found = finding(model.verdict(X, y - 15 * (X.index < 90)), "referral")
    assert found.level == "caution"
    assert "b is far outside" in found.text


def test_training_rows_are_refused_for_calibration_and_never_pass(model):
    X, y = linear(4000)
    with pytest.raises(InputError, match="training rows"):
        model.calibrate(X[:300], y[:300])
    overlap, rng = Overlap.of(X.to_numpy()), np.random.default_rng(1)
    for _ in range(50):
        new = rng.normal(size=(400, 2))
        assert overlap.includes_training(new, y[:400], errors=4) is False
        new[:200] = X.sample(200, random_state=rng)
        assert overlap.includes_training(new, y[:400])


@pytest.mark.slow
def test_uneven_weights_keep_the_guarantees_of_calibration():
    def weights(rows):
        uneven = np.where(np.arange(rows) % 10, 1.0, 20.0)
        return with_effective_weights(
            np.zeros((rows, 1)), Targets(uneven, uneven / uneven.mean())
        ).weight

    rng, codes = np.random.default_rng(0), np.zeros(50, int)
    limits = [
        largest_safe_risk(risk, rng.random(2000) < risk, 0.1, 0.95, weights(2000))
        for risk in rng.random((300, 2000)) / 2
    ]
    assert np.mean(np.array(limits) / 2 > 0.1) <= 0.05
    covered = [
        Conformal.of("", [""], codes, scores, weights(50)).thresholds(0.9, codes)[0]
        for scores in rng.random((300, 50))
    ]
    assert np.mean(covered) >= 0.9


def test_a_tie_with_the_risk_limit_is_answered_though_it_is_rounded_up():
    risk = np.repeat([0.01, 0.4], 500)
    assert 0.01 + 1e-7 < largest_safe_risk(risk, risk > 0.1, 0.05, 0.95) < 0.4


def test_costs_cannot_undo_max_error(classifier):
    X, y = linear(1000, 1)
    with pytest.raises(InputError, match="max_error"):
        classifier.calibrate(X, y > 0, max_error=0.1).decide(X, {True: 5})


@pytest.mark.parametrize("whole", [False, True])
def test_survey_weights_add_no_evidence(whole):
    X, y = linear(100)
    weight = np.random.default_rng(0).uniform(900, 1100, 100)
    settings = SETTINGS | {"method": Laplace()}
    fits = [
        BNNRegressor(**settings).fit(X, y, sample_weight=each)
        for each in (weight.round() if whole else weight, None)
    ]
    weighted, plain = (fit.predict_dist(X).epistemic_std.mean() for fit in fits)
    assert weighted == pytest.approx(plain, rel=0.15)


def test_a_tally_keeps_its_counts():
    doses, counts = np.repeat(np.arange(8.0), 2)[:, None], np.arange(40.0, 56)
    assert (
        with_effective_weights(doses, Targets(np.arange(16.0) % 2, counts)).weight.sum()
        == counts.sum()
    )


@pytest.mark.parametrize("longer", [0, 3])
def test_the_brier_score_when_follow_up_ends_at_the_horizon(longer):
    rng = np.random.default_rng(0)
    risk = rng.random(300) / 2
    event = 1.0 * (rng.random(300) < risk)
    time = np.where(event, rng.uniform(1, 364, 300), 365)
    time[np.flatnonzero(event == 0)[:longer]] += 7
    scores = SurvivalScores(time, 0 * time, event, risk, risk, 365.0).averages(np.ones(300))
    assert scores["brier"] == pytest.approx(np.mean((event - risk) ** 2))


def test_the_slope_is_the_maximum_of_coxs_partial_likelihood():
    X, y = lifetimes(300)
    time, event, x = y.time.round(1).to_numpy(), y.died.to_numpy(float), X.a.to_numpy()

    def loss(slope):
        at_risk = special.logsumexp(slope * x[None], b=time >= time[:, None], axis=1)
        return event @ (at_risk - slope * x)

    slope, influence = cox_slope(time, event, x, np.ones(300))
    assert slope == pytest.approx(optimize.minimize_scalar(loss).x, abs=1e-6)
    others = [cox_slope(time, event, x, 1.0 * (np.arange(300) != k))[0] for k in range(300)]
    assert stats.sem(influence) == pytest.approx(np.std(others) * 299**0.5, rel=0.1)


@pytest.mark.slow
def test_the_rest_of_a_survival_report_has_the_score_that_evaluate_gives():
    fit, (X, y) = BNNSurvival(**TRIVIAL).fit(*lifetimes(300)), lifetimes(200, 1)
    X.loc[:1, "b"] = 50
    forecasts = Assessment.of(fit.fitted_model_, X, y, None, None).forecasts
    rest = (reasons := forecasts.figures["reason"]) == ""
    stated = float(tables.referral(reasons, forecasts)["error"].split()[-1])
    assert stated == pytest.approx(fit.evaluate(X[rest], y[rest])["brier"], abs=5e-4)


def test_two_models_with_one_seed_draw_their_own_noise(model):
    X, y = linear(4000, 2)
    draws = [m.predict_dist(X[:1]).sample(500) for m in (model, BNNRegressor(**SETTINGS).fit(X, y))]
    assert abs(np.corrcoef(*(each.ravel() for each in draws))[0, 1]) < 0.15


def test_the_base_is_the_mean_prediction_though_a_flag_is_rare():
    X, y = linear(2000)
    X["flag"] = X.index < 24
    with ignoring():
        fit = BNNRegressor(**SETTINGS).fit(X, y + 20 * X.flag)
    found = fit.explain(X[-3:])
    assert found.base == pytest.approx(fit.predict(X).mean(), abs=0.01)
    np.testing.assert_allclose(found.values["flag"], -0.24, atol=0.03)


@pytest.mark.slow
def test_effects_follow_the_stated_order_and_every_ruled_column_has_one(monkeypatch):
    bands, (X, y) = ["<100", "100-500", "500-1000", ">=1000"], linear(200)
    X["savings"] = np.resize(bands, 200)
    order = "savings is ordered: " + " < ".join(f'"{band}"' for band in bands)
    fit = BNNRegressor([order, "y increases with savings"], **SETTINGS).fit(X, y)
    assert [tick.get_text() for tick in plots.effect(fit, X, "savings").get_xticklabels()] == bands
    monkeypatch.setattr(figures, "_MAX_EFFECTS", 1)
    drawn = figures.effects(fit.fitted_model_, fit.fitted_model_.rows(X))
    assert [title for title, _ in drawn[1:]] == ["The effect of a", "The effect of savings"]
    assert plots.reasons(fit, X, 2).get_xlabel().endswith(f"{fit.predict(X)[2]:.3g}")


def test_few_draws_get_a_lower_limit_on_the_pareto_shape():
    X, y = linear(100)
    fit = BNNRegressor(**SETTINGS | {"method": Laplace()}).fit(X, y)
    limits = [diagnostics.psis(fit, X, y, draws=draws).limit for draws in (100, 4000)]
    assert limits == [0.5, 0.7]
