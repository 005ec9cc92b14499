"""Tied times, horizons and competing risks, against product-limit estimates and closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate
from support import QUICK, TRIVIAL, estimator_for, outcome

from handrail import BNNSurvival, InputError, load
from handrail.predictive.censoring import AalenJohansen, SurvivalScores, cox_slope
from handrail.predictive.hazards import FirstEvent, Timeline

pytestmark = pytest.mark.filterwarnings("ignore::handrail.ConvergenceWarning")
X, Y = outcome("causes", 1500)
CODES = Y["status"].map({"censored": 0, "relapse": 1, "death": 2}).to_numpy(int)


@pytest.fixture(scope="module")
def model():
    rules = ["risk increases with x", "if shoe > 60 then 20% <= risk <= 0.5"]
    return estimator_for("causes", rules, **TRIVIAL).fit(X, Y)


def incidences(times, codes, at):
    peer = pytest.importorskip("statsmodels.duration.survfunc")
    with np.errstate(all="ignore"):
        found = peer.CumIncidenceRight(times, codes)
    return np.pad(found.cinc, [(0, 0), (1, 0)])[:, np.searchsorted(found.times, at, "right")]


@pytest.mark.parametrize("pile", [None, 0.0, 2.5])
def test_the_curve_jumps_where_events_pile_up(pile):
    rng = np.random.default_rng(0)
    times, ends = rng.exponential(3, 1500), rng.uniform(1, 15, 1500)
    if pile is None:
        times, ends = np.ceil(times), np.ceil(ends)
    else:
        times[::4] = pile
    y = pd.DataFrame({"time": np.minimum(times, ends), "event": times <= ends})
    dist = BNNSurvival(**TRIVIAL).fit(X, y).predict_dist(X[:300])
    at = np.abs(np.arange(0, 8, 0.5) + np.array([[-1e-9], [0]])).ravel()
    [seen] = incidences(y["time"], 1 * y["event"], at)
    np.testing.assert_allclose([dist.risk(each).mean() for each in at], seen, atol=0.015)


def test_each_cause_follows_aalen_johansen_and_they_never_pass_one(model):
    at = np.array([0.5, 1, 4.999, 5, 12, 25])
    seen = incidences(Y["time"], CODES, at)
    ours = AalenJohansen.of(Y["time"].to_numpy(), CODES, np.ones(len(Y)))
    np.testing.assert_allclose(ours.risk(at), seen[0])
    for cause, curve in zip((None, "death"), seen, strict=True):
        found = [model.predict_risk(X, each, cause).mean() for each in at]
        np.testing.assert_allclose(found, curve, atol=0.015)
    far = model.predict_dist(X[:50].assign(x=np.linspace(-30, 30, 50), shoe=[40, 70] * 25))
    assert (far.risk_draws(30) + far.risk_draws(30, "death")).max() <= 1


def test_samples_moments_and_quantiles_describe_one_time():
    timelines = Timeline(np.array([0, 1.0, 1, 2]), 4.0), Timeline(np.array([0, 0, 3.0]))
    hazards = [np.reshape(each, (-1, 1, 1)) for each in ([0.1, 0.4, 0.2, 0.05], [0.1, 0.1, 0.5])]
    events = FirstEvent(timelines, tuple(hazards), 4.0)

    def free(time):
        return 1 - events.cdf(np.array([time]))[0]

    never_first = np.exp(-0.8)
    assert free(1) == pytest.approx(np.exp(-0.5) - never_first * (1 - np.exp(-0.2)))
    assert np.exp(events.log_free(np.ones(1))) == pytest.approx(free(1))
    assert np.exp(events.log_prob(np.ones(1))) == pytest.approx(free(1 - 1e-12) - free(1))
    slope = (free(2.5) - free(2.5 + 1e-7)) / 1e-7
    assert np.exp(events.log_prob(np.full(1, 2.5))) == pytest.approx(slope, rel=1e-5)
    mean, square = (
        integrate.quad(lambda t, n=n: n * t ** (n - 1) * free(t), 0, 80, points=[1, 2, 3, 4])[0]
        for n in (1, 2)
    )
    assert [events.moments.mean, events.moments.std**2] == pytest.approx([mean, square - mean**2])
    samples = events.sample(np.zeros(50_000, int), np.random.default_rng(0))
    for time in (0, 0.999, 1, 3.5, 6):
        assert np.mean(samples > time) == pytest.approx(free(time), abs=0.008)
    assert events.quantile(0.3) == 1
    assert free(events.quantile(0.6)[0]) == pytest.approx(0.4)
    assert np.isnan(events.quantile(1 - free(4) + 0.01))


def test_a_median_that_follow_up_does_not_reach_is_blank(handrail):
    rng = np.random.default_rng(0)
    times = np.where(X["x"] > 1, rng.exponential(1, len(X)), rng.exponential(40, len(X)))
    y = pd.DataFrame({"time": np.minimum(times, 5), "event": times < 5})
    BNNSurvival(**TRIVIAL).fit(X, y).save("model")
    X[:2].assign(x=[-1.5, 1.9]).to_csv("rows.csv", index=False)
    handrail("predict", "model", "rows.csv", "-o", "out.csv")
    assert pd.read_csv("out.csv")["median_time"].isna().tolist() == [True, False]


def test_scores_leave_a_row_with_a_competing_event_at_risk():
    """Without censoring, it is the same as a row that is followed for ever."""
    rng = np.random.default_rng(0)
    times, event = rng.integers(1, 20, 300).astype(float), rng.integers(1, 3, 300)
    risk, weight = np.clip(0.7 - event / 5 + rng.normal(0, 0.2, 300), 0.01, 0.99), np.ones(300)
    forever = np.where(event == 2, 99, times), 1 * (event == 1)
    ours, plain = (
        SurvivalScores(y, 0 * y, codes, risk, risk, 9.5).averages(weight)
        for y, codes in ((times, event), forever)
    )
    assert ours == pytest.approx(plain)
    assert ours["brier"] == pytest.approx(np.mean((risk - (event == 1) * (times < 9.5)) ** 2))
    pairs = (times, event), forever
    np.testing.assert_allclose(*(cox_slope(*pair, risk, weight, 9.5)[1] for pair in pairs))


def test_the_horizon_can_change_after_the_fit_and_is_saved(model, tmp_path):
    model.save(tmp_path / "model")
    changed, rows = load(tmp_path / "model").set_params(horizon=12), X[:200]
    np.testing.assert_array_equal(model.predict(rows), model.predict_risk(rows, 5))
    np.testing.assert_array_equal(changed.predict(rows), model.predict_risk(rows, 12))
    assert changed.evaluate(X, Y)["at"] == 12
    assert changed.evaluate(X, Y)["brier"] == model.evaluate(X, Y, at=12)["brier"]
    assert not changed.drift(X)["drifted"].any()
    assert changed.predict(rows.assign(shoe=70)).max() == 0.5
    changed.save(tmp_path / "model")
    assert load(tmp_path / "model").horizon == 12
    changed.report(tmp_path / "report.html", *outcome("causes", seed=1))
    assert (
        "relapse, before any competing event, by time 12" in (tmp_path / "report.html").read_text()
    )
    with pytest.raises(InputError, match="followed past"):
        changed.set_params(horizon=365).predict(rows)


@pytest.mark.slow
def test_a_bound_holds_at_the_horizon_and_the_trend_at_every_time(model):
    model = estimator_for("causes", model.rules, **QUICK).fit(X[:300], Y[:300])
    assert model.fitted_model_.family.cause_outputs == (3, 3)  # hazards need not be proportional
    dist = model.predict_dist(X[:41].assign(x=np.linspace(-9, 9, 41), shoe=70, site="north"))
    assert (dist.expectation_draws.min(), dist.expectation_draws.max()) == (0.2, 0.5)
    for time in (1, 5, 20):
        assert np.diff(dist.risk(time)).min() > -1e-12
    assert (dist.risk(4) < dist.risk(5)).all()
    assert all(rule.guaranteed for rule in model.audit(X[:50], Y[:50], points=200).rules)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"cause": "relaps", "censored": "censored"}, "Did you mean 'relapse'"),
        ({"cause": "relapse"}, "marks a censored row"),
        ({"cause": "relapse", "censored": "censord"}, "marks a censored row"),
        ({"censored": "censored"}, "competing events"),
        ({"cause": "censored", "censored": "censored"}, "no cause 'censored'"),
        ({"cause": "death", "censored": "censored", "horizon": 1825}, "followed past"),
        ({"cause": "death", "censored": "censored", "horizon": -1}, "horizon"),
    ],
)
def test_bad_settings_are_refused_before_fitting(settings, message):
    with pytest.raises(InputError, match=message):
        BNNSurvival(**settings).check_rules(X, Y)


def test_a_table_without_censored_rows_must_say_so():
    seen = (Y.iloc[:, 1] != "censored").to_numpy()
    with pytest.raises(InputError, match="False if no row is censored"):
        BNNSurvival(cause="relapse", censored="alve").fit(X, Y.replace("censored", "alive"))
    model = BNNSurvival(cause="relapse", censored=False, **TRIVIAL).fit(X[seen], Y[seen])
    assert model.fitted_model_.schema.outcome.causes == ("relapse", "death")


def test_an_unknown_cause_is_refused_after_the_fit(model):
    with pytest.raises(InputError, match="no cause 'stroke'"):
        model.predict_risk(X, 5, "stroke")
    with pytest.raises(InputError, match="no cause 'stroke'"):
        model.evaluate(X, Y.replace("death", "stroke"))
