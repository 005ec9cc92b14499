import copy

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.calibration import calibration_curve
from support import QUICK, TRIVIAL, ignoring, patients, with_rules

from handrail import BNNClassifier, BNNRegressor, DataWarning, InputError, load
from handrail.calibration import (
    apply_temperature,
    expected_calibration_error,
    fit_temperature,
    reliability_curve,
)
from handrail.calibration.risk import largest_safe_risk

X, DOSE, DRUG = patients(1500, seed=2)
NEW, NEW_DOSE, NEW_DRUG = patients(4000, seed=3)


def noisier(table, y, seed):
    """Three times the training noise, and six times in the ICU."""
    return (
        y + np.random.default_rng(seed).normal(size=len(y)) * np.where(table.ward == "icu", 6, 3)
    ).clip(0.1, 33)


def test_conformal_intervals_repair_coverage_overall_and_by_group(regressor, tmp_path):
    y, new_y = noisier(X, DOSE, 0), noisier(NEW, NEW_DOSE, 1)
    model = copy.copy(regressor)
    assert model.evaluate(NEW, new_y)["coverage"] < 0.5
    scores = model.calibrate(X, y).evaluate(NEW, new_y, by="ward")
    assert scores["coverage"] == pytest.approx(0.9, abs=0.025)
    assert scores["groups"]["icu"]["coverage"] < 0.85
    assert 3 < model.temperature_ < 5.5
    assert np.mean(y - model.predict(X)) == pytest.approx(0, abs=0.12)  # one standard error
    model.calibrate(X, y, by="ward").save(tmp_path / "model")
    for group in model.evaluate(NEW, new_y, by="ward")["groups"].values():
        assert group["coverage"] == pytest.approx(0.9, abs=0.04)
    dist = load(tmp_path / "model").predict_dist(NEW)
    np.testing.assert_array_equal(dist.interval(0.9), model.predict_dist(NEW).interval(0.9))
    lower, upper = np.stack([dist.interval(level) for level in (0.5, 0.9, 0.99)], axis=1)
    assert (np.diff(lower, axis=0) <= 0).all()
    assert (np.diff(upper, axis=0) >= 0).all()
    assert lower.min() == 0  # the rule's bound


def test_the_conformal_rank_is_the_finite_sample_one(regressor):
    model = with_rules(regressor, [])
    before = model.predict_dist(X[:19])
    scores = np.sort(np.abs(DOSE[:19] - before.mean) / before.std)
    upper = model.calibrate(X[:19], DOSE[:19]).predict_dist(X[:19]).interval(0.9)[1]
    with_margin_for_ties = scores[17] * (1 + 2e-6)
    np.testing.assert_allclose(upper, before.mean + with_margin_for_ties * before.std)


def test_too_few_rows_give_an_unbounded_answer_and_say_why(regressor, classifier):
    with pytest.warns(DataWarning, match="needs 9 calibration rows, and there were 8"):
        lower, upper = (
            copy.copy(regressor)
            .calibrate(X[:8], DOSE[:8])
            .predict_dist(NEW.assign(ward="day")[:3])
            .interval(0.9)
        )
    assert (lower.tolist(), upper.tolist()) == ([0] * 3, [np.inf] * 3)
    model = copy.copy(classifier).calibrate(X.assign(site="a"), DRUG, by="site")
    with pytest.warns(DataWarning, match="never met"):
        sets = model.predict_set(NEW.assign(site="b"))
    np.testing.assert_array_equal(sets.sum(axis=1), 3 - NEW.pregnant)


@pytest.mark.parametrize("by", [None, "class"])
@pytest.mark.slow
def test_prediction_sets_cover_and_nest(classifier, by):
    # The promise is about the average over calibration sets, so one split cannot test it.
    model, rng, coverage = copy.copy(classifier), np.random.default_rng(0), []
    for _ in range(20):
        held = rng.random(len(NEW)) < 0.4
        sets = model.calibrate(NEW[held], NEW_DRUG[held], by=by).predict_set(NEW, 0.95)
        covered = pd.Series(sets[np.arange(len(NEW)), np.searchsorted(model.classes_, NEW_DRUG)])
        coverage.append(covered[~held].groupby(NEW_DRUG if by else 0 * NEW.age).mean())
    np.testing.assert_allclose(np.mean(coverage, axis=0), 0.95, atol=0.01)
    assert (sets >= model.predict_set(NEW, 0.8)).all()
    before, after = (
        fit.evaluate(NEW[held], NEW_DRUG[held])["log_loss"] for fit in (classifier, model)
    )
    assert after <= before


def test_temperature_scaling_recovers_the_factor_in_any_models_logits():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 2, (20_000, 4))
    y = np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)
    temperature = fit_temperature(3 * logits, y)
    assert temperature == pytest.approx(3, rel=0.03)
    assert expected_calibration_error(apply_temperature(3 * logits, temperature), y) < 0.015
    assert expected_calibration_error(special.softmax(3 * logits, axis=1), y) > 0.15
    with pytest.raises(InputError, match="apply_temperature"):
        expected_calibration_error(logits, y)


def test_the_reliability_curve_matches_scikit_learns():
    rng = np.random.default_rng(0)
    proba, y = rng.dirichlet([1, 1, 1], 500), rng.integers(3, size=500)
    curve = reliability_curve(proba, y)
    np.testing.assert_allclose(
        [curve["accuracy"], curve["confidence"]],
        calibration_curve(proba.argmax(1) == y, proba.max(1), n_bins=10),
    )


def test_the_risk_limit_keeps_its_promise():
    # Risk is uniform on [0, 0.3] and true, so the error below a limit is half of that limit.
    rng = np.random.default_rng(0)
    risks = rng.uniform(0, 0.3, (400, 2000))
    limits = np.array(
        [largest_safe_risk(risk, rng.random(2000) < risk, 0.05, 0.9) for risk in risks]
    )
    assert np.mean(limits / 2 > 0.05) <= 0.1
    assert np.median(limits) > 0.05


def test_doubtful_rows_are_referred_with_a_reason(classifier):
    model = copy.copy(classifier).calibrate(X, DRUG, max_error=0.03)
    decided = model.decide(NEW.set_axis(NEW.index + 100))
    answered = ~decided.refer.to_numpy()
    assert list(decided.columns) == ["prediction", "refer", "reason"]
    assert decided.index[0] == 100
    assert (
        np.mean(decided.prediction.to_numpy()[answered] != NEW_DRUG[answered])
        <= 0.03
        < np.mean(model.predict(NEW) != NEW_DRUG)
    )
    assert answered.mean() > 0.33
    assert decided.reason[decided.refer].str.contains("too uncertain|unfamiliar").all()
    with pytest.warns(DataWarning, match="every row will be referred"):
        assert model.calibrate(X[:20], DRUG[:20], max_error=0.03).decide(NEW).refer.all()


def test_unfamiliar_rows_are_referred():
    rng = np.random.default_rng(0)
    height = rng.normal(170, 10, 1300)
    table = pd.DataFrame({"height": height, "span": height + rng.normal(0, 2, 1300)})
    model = BNNRegressor(likelihood="normal", **TRIVIAL).fit(
        table[:300], height[:300] + rng.normal(size=300)
    )
    assert model.decide(table[300:]).refer.mean() < 0.02
    far, odd = model.decide(pd.DataFrame({"height": [1.7, 150], "span": [170, 190]})).reason
    assert "height is far outside its training range" in far
    assert "unusual beside" in odd
    with pytest.raises(InputError, match="needs a classifier"):
        model.calibrate(table, height, max_error=0.1)


def wards_of_patients(seed, rows_each):
    """Each patient's own columns and own risk say nothing of the next patient's."""
    rng, patient = np.random.default_rng(seed), np.repeat(np.arange(40), rows_each)
    table = pd.DataFrame(rng.normal(size=(40, 3))[patient], columns=list("abc")).assign(
        signal=rng.normal(size=len(patient))
    )
    return (
        table,
        table.signal + rng.normal(0, 2, 40)[patient] + rng.logistic(size=len(patient)) > 0,
        patient,
    )


@pytest.mark.slow
def test_groups_cure_overconfidence_on_new_patients(tmp_path):
    table, y, patient = wards_of_patients(0, 25)
    new, new_y = (
        pd.concat(parts)
        for parts in zip(*(wards_of_patients(seed, 5)[:2] for seed in range(1, 9)), strict=True)
    )
    settings = QUICK | {"hidden": (16,)}
    with ignoring():
        naive = BNNClassifier(**settings).fit(table, y)
    grouped = BNNClassifier(**settings).fit(table.assign(patient=patient), y, groups="patient")
    assert grouped.likelihood_power_ < 0.5
    assert (
        grouped.evaluate(new, new_y)["log_loss"]
        < 0.72
        < 0.8
        < naive.evaluate(new, new_y)["log_loss"]
    )
    with pytest.raises(InputError, match="one label for each"):
        grouped.fit(table, y, groups=[1, 2])
