"""Counts, amounts, grades and times, against other libraries; and exposure and weights."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure
from scipy import stats
from statsmodels.miscmodels.ordinal_model import OrderedModel
from support import GRADES, QUICK, TRIVIAL, estimator_for, ignoring, outcome, swap_default

from handrail import (
    BNNClassifier,
    BNNRegressor,
    BNNSurvival,
    ConvergenceWarning,
    DataWarning,
    InputError,
    RuleWarning,
    plots,
)
from handrail.families import Count
from handrail.families.base import FamilyOptions
from handrail.families.count import NegativeBinomial
from handrail.methods import MAP, MCLMC
from handrail.predictive.censoring import SurvivalScores
from handrail.predictive.intervals import Intervals
from handrail.tables.targets import Targets

pytestmark = pytest.mark.filterwarnings("ignore::handrail.ConvergenceWarning")
LINEAR = {"hidden": (), "method": MCLMC(chains=4, warmup=1000, steps=3000, draws=250)}
POINTS = pd.DataFrame(
    {"x": [0, 1, 0, 0], "shoe": [40, 40, 41, 40], "site": ["north"] * 3 + ["south"]}
)


def design(X):
    return X.assign(site=1.0 * (X["site"] == "south"))


def assert_same_slopes(linear_predictor, peer):
    """`linear_predictor` is draws x `POINTS`."""
    slopes = (linear_predictor[:, 1:] - linear_predictor[:, :1]).mean(axis=0)
    names = ["x", "shoe", "site"]
    assert np.all(np.abs(slopes - peer.params[names]) < 0.3 * peer.bse[names])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_negative_binomial_is_scipys(dtype):
    y, mean, dispersion = np.meshgrid([0, 1, 7, 1e5], [1e-9, 0.1, 6, 1.001e5], [1e-4, 0.3, 50])
    ours = NegativeBinomial(mean.astype(dtype), dispersion.astype(dtype))
    theirs = stats.nbinom(1 / dispersion, 1 / (1 + dispersion * mean))
    np.testing.assert_allclose(ours.log_prob(y.astype(dtype)), theirs.logpmf(y), 2e-4, 1e-5)


@pytest.mark.slow
def test_linear_counts_match_statsmodels():
    X, y = outcome("count", 800)
    years = np.random.default_rng(1).uniform(0.2, 1, 800)
    y = pd.Series(np.random.default_rng(2).binomial(y, years), name="y")
    model = estimator_for("count", exposure="years", random_state=0, **LINEAR)
    draws = model.fit(X.assign(years=years), y).predict_dist(POINTS.assign(years=1.0)).draws
    peer = sm.NegativeBinomial(y, sm.add_constant(design(X)), exposure=years).fit(disp=False)
    assert_same_slopes(np.log(draws), peer)


@pytest.mark.slow
def test_linear_amounts_match_statsmodels():
    X, rng = outcome("normal", 800)[0], np.random.default_rng(1)
    y = np.exp(3 + 0.5 * X["x"] + rng.normal(0, 0.6, 800)).rename("y")
    draws = estimator_for("amount", random_state=0, **LINEAR).fit(X, y).predict_dist(POINTS).draws
    assert_same_slopes(np.log(draws), sm.OLS(np.log(y), sm.add_constant(design(X))).fit())


@pytest.mark.slow
def test_linear_grades_match_statsmodels():
    X, y = outcome("ordered", 800)
    model = estimator_for("ordered", random_state=0, **LINEAR).fit(X, y)
    worst = model.predict_dist(POINTS).draws[:, :, list(model.classes_).index("worst")]
    peer = OrderedModel(y, design(X), distr="logit").fit(method="newton", disp=False)
    assert_same_slopes(np.log(worst / (1 - worst)), peer)


@pytest.mark.slow
def test_linear_hazards_match_statsmodels():
    """The same model is a Poisson regression, with a row for each stretch of each patient."""
    X, y = outcome("survival", 800)
    model = estimator_for("survival", random_state=0, **LINEAR).fit(X, y)
    starts = model.fitted_model_.family.starts
    stretches = pd.concat(
        design(X).assign(
            stretch=str(start),
            at_risk=y["time"].clip(upper=end) - start,
            event=1.0 * (y["died"] & (y["time"] <= end)),
        )[y["time"] > start]
        for start, end in zip(starts, [*starts[1:], np.inf], strict=True)
    )
    event, at_risk = stretches.pop("event"), stretches.pop("at_risk")
    inputs = pd.get_dummies(stretches, dtype=float)
    peer = sm.GLM(event, inputs, sm.families.Poisson(), exposure=at_risk).fit()
    assert_same_slopes(np.log(-np.log1p(-model.predict_dist(POINTS).risk_draws(5))), peer)


def test_scores_for_censored_times_match_scikit_survival():
    metrics = pytest.importorskip("sksurv.metrics")
    nonparametric = pytest.importorskip("sksurv.nonparametric")
    rng = np.random.default_rng(0)
    times, event = rng.integers(1, 30, 300).astype(float), rng.random(300) < 0.6
    risk = np.clip(1 - times / 30 + rng.normal(0, 0.3, 300), 0, 1).round(1)  # ties in both
    ours = SurvivalScores(times, 0 * times, 1.0 * event, risk, risk, 12.5).averages(np.ones(300))
    steps, spared = nonparametric.kaplan_meier_estimator(event, times)
    assert ours["observed"] == pytest.approx(1 - spared[steps < 12.5][-1])
    expected = metrics.concordance_index_censored(event, times, risk)[0]
    assert ours["concordance"] == pytest.approx(expected)
    times += rng.uniform(0, 0.4, 300)  # the peer lets censoring come first in a tie
    ours = SurvivalScores(times, 0 * times, 1.0 * event, risk, risk, 12.5).averages(np.ones(300))
    y = np.rec.fromarrays([event, times])
    assert ours["brier"] == pytest.approx(metrics.brier_score(y, y, 1 - risk, 12.5)[1][0])


@pytest.mark.slow
def test_survival_curves_may_cross():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"surgery": np.arange(800) % 2 == 0})
    times = np.where(X["surgery"], rng.weibull(0.6, 800), rng.weibull(2, 800))
    model = BNNSurvival(**QUICK).fit(X, np.rec.fromarrays([times < 2, np.minimum(times, 2)]))
    truth = np.exp(-(np.array([0.3, 1.6]) ** np.array([[0.6], [2]])))
    np.testing.assert_allclose(model.predict_dist(X[:2]).survival([0.3, 1.6]), truth, atol=0.06)
    drawn = plots.survival_curves(model, X[:2], ax=Figure().subplots()).lines
    np.testing.assert_allclose(
        [line.get_ydata()[-1] for line in drawn], 1 - model.predict_risk(X[:2], 2)
    )
    with pytest.warns(DataWarning, match="followed past 2"):
        model.predict_risk(X, at=365)


@pytest.mark.slow
def test_odds_need_not_be_proportional():
    """The column spreads the classes out, and moves them neither up nor down."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"volatile": np.arange(800) % 2 == 0})
    y = GRADES[np.digitize(rng.normal(0, np.where(X["volatile"], 3, 0.7)), [-1, 1])]
    model = BNNClassifier('y is ordered "mild" < "bad" < "worst"', **QUICK).fit(X, y)
    middle = model.predict_proba(X[:2])[:, list(model.classes_).index("bad")]
    assert model.likelihood_ == "ordered"
    np.testing.assert_allclose(middle, 2 * stats.norm.cdf([1 / 3, 1 / 0.7]) - 1, atol=0.06)


def test_a_trend_in_every_upper_tail_makes_numbered_classes_ordered():
    X, y = outcome("normal")
    rules = [f"P(stage >= {k}) increases with x" for k in (1, 2, 3)]
    model = BNNClassifier(rules, **TRIVIAL).fit(X, pd.qcut(y, 4, labels=False).rename("stage"))
    assert model.likelihood_ == "ordered"
    assert all(rule.holds and rule.guaranteed for rule in model.audit(points=200).rules)


@pytest.mark.parametrize("family", ["count", pytest.param("amount", marks=pytest.mark.slow)])
def test_the_mean_is_exactly_proportional_to_the_exposure(family, brief):
    X, y = outcome(family)
    X["years"] = np.linspace(0.5, 2, len(X))
    model = BNNRegressor(["y is proportional to years", "y >= 0"], random_state=0).fit(X, y)
    assert model.likelihood_ == family
    doubled = model.predict(X.assign(years=2 * X["years"]))
    np.testing.assert_array_equal(doubled, 2 * model.predict(X))
    assert not np.any(model.predict_dist(X.assign(years=0.0)).interval(0.99))
    with pytest.warns(DataWarning, match="stands in for that exposure"):
        assert model.decide(X[:1].assign(years=np.nan))["refer"].all()
    assert all(rule.guaranteed for rule in model.audit(points=200).rules)


def test_a_ceiling_takes_away_the_guarantee_of_proportion(brief):
    X, y = outcome("count")
    X["years"] = np.linspace(0.5, 2, len(X))
    with pytest.warns(RuleWarning, match="can undo"):
        model = BNNRegressor(["y is proportional to years", "y <= 100"]).fit(X, y)
    assert not model.audit(points=200).rules[0].guaranteed


@pytest.mark.slow
def test_amounts_add_up_to_the_training_total(brief):
    X, y = outcome("amount")
    weight = np.linspace(0.5, 1.5, len(y))
    model = BNNRegressor("y >= 0", likelihood="amount", random_state=0).fit(
        X, y, sample_weight=weight
    )
    assert weight @ model.predict(X) == pytest.approx(weight @ y, rel=1e-5)


@pytest.mark.slow
def test_rows_that_are_always_zero_get_a_mean_near_zero(monkeypatch):
    swap_default(monkeypatch, (8,), QUICK["method"])
    X, y = outcome("amount")
    model = BNNRegressor(random_state=0).fit(X, y * (X["site"] == "north"))
    assert model.predict(X.assign(site="south")).mean() < 0.05 * y.mean()


@pytest.mark.slow
def test_weights_move_a_long_tables_fit_as_repeats_do():
    X, y = outcome("normal", 700)
    weight = np.where(y > y.median(), 3, 1)
    repeats = np.repeat(np.arange(700), weight)
    model = BNNRegressor(
        noise=1.0, **TRIVIAL | {"method": MAP(learning_rate=0.05, batch_size=None)}
    )
    weighted = model.fit(X, y, sample_weight=weight).predict(X)
    repeated = model.fit(X.iloc[repeats], y[repeats], sample_weight=np.ones(len(repeats))).predict(
        X
    )
    np.testing.assert_allclose(weighted, repeated, 1e-3)
    assert weighted.mean() > model.fit(X, y).predict(X).mean() + 0.1


def _targets_of_kind(kind, X, rng):
    signal, noise = X["x"].to_numpy(), rng.normal(size=len(X))
    return {
        "rating": np.clip(np.round(3 + 0.5 * signal + 0.7 * noise), 1, 5),
        "year": np.round(1990 + 5 * signal + 8 * noise),
        "price": np.round(200 * np.exp(0.3 * signal + 0.8 * noise)),
    }[kind]


@pytest.mark.parametrize(
    ("kind", "chosen"),
    [
        *((name, name) for name in ("normal", "count", "amount", "mixture")),
        ("rating", "normal"),
        ("year", "normal"),
        pytest.param("price", "amount", marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_auto_judges_by_the_targets(kind, chosen, monkeypatch):
    swap_default(monkeypatch, (8,), QUICK["method"])
    X, y = outcome(chosen, 1000)
    y = y if kind == chosen else _targets_of_kind(kind, X, np.random.default_rng(1))
    assert BNNRegressor(random_state=0).fit(X, y).likelihood_ == chosen


@pytest.mark.parametrize("setting", [{"noise": 100.0}, {"standardize": False}])
def test_auto_is_normal_for_the_thesiss_models_and_warns_of_a_contradiction(setting):
    with pytest.warns(ConvergenceWarning) as caught:
        model = BNNRegressor(**TRIVIAL, **setting).fit(*outcome("amount"))
    assert model.likelihood_ == "normal"
    assert any("misses a pile" in str(each.message) for each in caught)


def changed(values, value):
    return np.concatenate([[value], values[1:]])


X, COUNTS = outcome("count", 50)
TIMES, ONES = outcome("survival", 50)[1], np.ones(50)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (estimator_for("count"), (X, changed(COUNTS, -1)), "numbers from 0"),
        (estimator_for("count"), (X, changed(COUNTS, 0.5)), "whole numbers.*'amount'"),
        (estimator_for("amount"), (X, changed(COUNTS, -1)), "numbers from 0"),
        (estimator_for("count", noise=1.0), (X, COUNTS), "noise cannot be a number"),
        (estimator_for("poisson"), (X, COUNTS), "count"),
        (BNNRegressor(), (X, COUNTS, None, changed(ONES, -1)), "negative or missing"),
        (BNNRegressor(), (X, COUNTS, None, ONES[1:]), "each of the 50 rows"),
        (BNNRegressor(), (X, COUNTS, None, 0 * ONES), "zero"),
        (BNNRegressor(exposure="x"), (X, COUNTS), "negative or missing"),
        (BNNRegressor(exposure="site"), (X, COUNTS), "must be a number"),
        (BNNRegressor(exposure="shoes"), (X, COUNTS), "'shoe'"),
        (
            BNNRegressor(exposure="x"),
            (X.assign(x=changed(ONES, 0)), COUNTS + 1),
            "without exposure",
        ),
        (estimator_for("normal", exposure="shoe"), (X, COUNTS), "needs likelihood='count'"),
        (BNNRegressor(), (X, TIMES), "one model for each target"),
        (BNNSurvival(), (X, TIMES["time"]), "two columns"),
        (BNNSurvival(), (X, TIMES.assign(time=changed(ONES, -1))), "negative"),
        (BNNSurvival(), (X, TIMES.assign(died=False)), "No row has an event"),
        (BNNSurvival(), (X, TIMES.assign(died=np.arange(50) % 3)), "yes or no"),
        (BNNSurvival(), (X, TIMES[["died", "time"]]), "after the time"),
    ],
)
def test_bad_input_is_refused(model, arguments, message):
    with ignoring(), pytest.raises(InputError, match=f"(?i){message}"):
        model.fit(*arguments[:2], sample_weight=arguments[-1] if arguments[2:] else None)


@pytest.mark.parametrize(("low", "chance"), [(0, 1), (1, 8 / 9), (2, 20 / 27)])
def test_a_rule_about_a_count_is_trained_on_the_event_that_it_names(low, chance):
    family = Count.of(
        Targets(np.array([0.0, 2])), FamilyOptions("y", np.zeros(0), None, "constant")
    )
    event = family.encode_event(Intervals(np.array([[float(low)]]), np.array([[np.inf]])))
    parameters = np.array([[4 / family.unit], [0], [np.log(0.5)]], "f4")  # the mean is 4
    assert stats.nbinom(2, 1 / 3).sf(low - 1) == pytest.approx(chance)
    assert family.interval_probability(parameters, *event) == pytest.approx(chance, abs=1e-4)
