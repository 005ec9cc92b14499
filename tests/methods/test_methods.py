"""One contract for every method. A new method is picked up by its name."""

import dataclasses

import numpy as np
import pytest
from sklearn.base import clone
from support import SHORTER, ignoring, patients

from handrail import (
    BNNClassifier,
    BNNRegressor,
    ConvergenceWarning,
    FitError,
    InputError,
    RuleWarning,
    load,
)
from handrail.methods import BBB, HMC, MAP, MCLMC, NUTS, SGLD, SVGD, Laplace
from handrail.methods.base import METHODS
from handrail.predictive import ClassPredictive, RegressionPredictive
from handrail.predictive.location_scale import LocationScalePredictive

pytestmark = pytest.mark.filterwarnings("ignore::handrail.ConvergenceWarning")

X, DOSE, DRUG = patients()
NEW, NEW_DOSE, NEW_DRUG = patients(300, seed=1)
SETTINGS = [cls(**SHORTER.get(name, {})) for name, cls in METHODS.items()]


every_method = pytest.mark.parametrize("method", SETTINGS, ids=list(METHODS))


def restored(model, folder):
    model.save(folder / "model.handrail")
    return load(folder / "model.handrail")


@every_method
@pytest.mark.slow
def test_regression_follows_a_prefer_rule_repeats_and_survives_saving(method, tmp_path):
    rule = "prefer if weight >= 160 then dose <= 20"
    model = BNNRegressor([rule], method=method, hidden=(8,), guard=False, random_state=0).fit(
        X, DOSE
    )
    dist = model.predict_dist(NEW)
    assert isinstance(dist, RegressionPredictive)
    assert type(dist) is LocationScalePredictive
    assert model.evaluate(NEW, NEW_DOSE)["log_likelihood"] > -1.9  # the truth scores -1.42
    assert (dist.epistemic_std.mean() > 0.01) == (method.name != "map")
    # The data's trend would put these rows near 33.
    assert np.mean(model.predict_dist(NEW.assign(weight=165.0)).draws <= 20.2) > 0.95
    for twin in (clone(model).set_params(n_jobs=1).fit(X, DOSE), restored(model, tmp_path)):
        np.testing.assert_array_equal(twin.predict_dist(NEW).draws, dist.draws)
        np.testing.assert_array_equal(
            twin.predict_dist(NEW[:9]).interval(0.9), np.array(dist.interval(0.9))[:, :9]
        )
        assert twin.diagnose() == model.diagnose()
        assert twin.method == method


@every_method
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.slow
def test_classification(method, classes, tmp_path):
    y, new_y = (labels if classes == 3 else labels == "none" for labels in (DRUG, NEW_DRUG))
    model = BNNClassifier(method=method, hidden=(8,), random_state=0).fit(X, y)
    assert type(model.predict_dist(NEW)) is ClassPredictive
    scores = model.evaluate(NEW, new_y)
    assert scores["log_loss"] < 0.6 * scores["baseline"]["log_loss"]
    np.testing.assert_array_equal(
        restored(model, tmp_path).predict_proba(NEW), model.predict_proba(NEW)
    )


@every_method
@pytest.mark.slow
def test_every_draw_obeys_a_monotone_rule(method):
    method = dataclasses.replace(method, draws=20) if method.name == "laplace" else method
    model = BNNRegressor(
        ["dose decreases with weight"], method=method, hidden=(8,), noise=3.0, random_state=0
    )
    with pytest.warns(RuleWarning, match="run against.*Did you mean 'increases'"):
        model.fit(X, DOSE)
    assert (
        model.predict_dist(NEW).draws >= model.predict_dist(NEW.assign(weight=NEW.weight + 5)).draws
    ).all()


@pytest.mark.parametrize("method", SETTINGS, ids=list(METHODS))
@pytest.mark.slow
def test_every_draw_obeys_a_curvature_rule(method):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, (200, 1))
    truth = 5 * (1 - np.exp(-x[:, 0] / 3))
    model = BNNRegressor(["y saturates with x0"], method=method, hidden=(12,), random_state=0)
    model.fit(x, truth + rng.normal(0, 0.3, len(x)))
    assert np.sqrt(np.mean((model.predict(x) - truth) ** 2)) < 0.3
    draws = model.predict_dist(np.linspace(-5, 40, 46)[:, None]).draws
    assert np.diff(draws).min() >= 0
    assert np.diff(draws, 2).max() < 1e-5 * np.abs(draws).max()  # single precision


@pytest.mark.parametrize(
    "settings",
    [{}, {"curvature": "diag"}, {"weights": "last_layer"}],
)
@pytest.mark.slow
def test_laplace_with_a_hard_trend_is_accurate_unsure_and_survives_saving(settings, tmp_path):
    method, rules = Laplace(draws=20, **settings), ["dose increases with weight"]
    model = BNNRegressor(rules, method=method, hidden=(8,), random_state=0).fit(X, DOSE)
    assert model.evaluate(NEW, NEW_DOSE)["log_likelihood"] > -1.9
    near, far = (model.predict_dist(NEW.assign(weight=w)) for w in (X.weight.mean(), 300.0))
    growth = 1 if method.curvature == "diag" else 2  # a diagonal is too wide near the data
    assert 0.01 < near.epistemic_std.mean() < far.epistemic_std.mean() / growth
    np.testing.assert_allclose(far.mean, far.draws.mean(axis=0), rtol=1e-5)  # no closed form
    np.testing.assert_array_equal(restored(model, tmp_path).predict(NEW), model.predict(NEW))
    with pytest.raises(InputError, match="KFAC cannot hold"):
        model.set_params(method=Laplace(curvature="kron")).fit(X, DOSE)


@every_method
def test_settings_are_frozen_and_checked(method):
    with pytest.raises(dataclasses.FrozenInstanceError):
        method.steps = 1
    with pytest.raises(InputError, match="steps"):
        dataclasses.replace(method, steps=0)


@pytest.mark.slow
def test_the_thesiss_optimiser_settings_are_expressible():
    adagrad = {"optimizer": "adagrad", "batch_size": None}
    for method in (
        SVGD(particles=50, steps=1000, learning_rate=0.75, **adagrad),
        BBB(steps=10_000, learning_rate=0.1, samples=5, initial_mean=0, initial_std=1, **adagrad),
    ):
        model = BNNRegressor(
            method=method, hidden=(10,), activation="rbf", noise=1.0, random_state=0
        ).fit(X, DOSE)
        assert model.score(NEW, NEW_DOSE) > 0.85


@pytest.mark.parametrize(
    "method",
    [MAP(learning_rate=1e30), SGLD(step_size=10.0, precondition=False, warmup=50, steps=50)],
    ids=["map", "sgld"],
)
def test_a_fit_that_breaks_down_is_an_error_with_advice(method):
    with pytest.raises(FitError, match="Lower the method's"):
        BNNRegressor(method=method, hidden=(8,), noise=1.0).fit(X, DOSE)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (MCLMC(warmup=0, steps=20, optimizer_steps=0), "not converged"),
        (HMC(step_size=1.0, warmup=0, steps=20, leapfrog_steps=5), "diverged"),
        (NUTS(warmup=5, steps=2, max_depth=2), "cannot be checked"),
        (SVGD(steps=5, particles=4), "levelled off"),
        (MAP(steps=100, learning_rate=1e-3), "levelled off"),
        (BBB(steps=200, learning_rate=1e-3), "levelled off"),
    ],
)
@pytest.mark.slow
def test_a_fit_that_should_not_be_trusted_says_so(method, message):
    with pytest.warns(ConvergenceWarning) as caught:
        model = BNNRegressor(method=method, hidden=(8,), noise=1.0, random_state=0).fit(X, DOSE)
    assert any(message in str(warning.message) for warning in caught)
    assert not model.diagnose().ok
    assert message in str(model.diagnose())


@pytest.mark.slow
def test_an_ordinary_default_fit_is_fine():
    diagnosis = BNNRegressor(random_state=0).fit(X, DOSE).diagnose().to_dict()
    assert diagnosis["ok"]
    assert diagnosis["r_hat"] < 1.1
    assert diagnosis["effective_size"] > 100


def test_a_full_matrix_too_large_for_memory_is_refused():
    with pytest.raises(InputError, match=r"GB\. Use curvature='kron'"):
        BNNRegressor(method=Laplace(curvature="full"), hidden=(200, 200)).fit(X, DOSE)


@pytest.mark.parametrize(
    "settings",
    [
        {"curvature": "kron"},
        {"curvature": "diag"},
        {"weights": "last_layer"},
        {"weights": "last_layer", "curvature": "kron", "prediction": "monte_carlo"},
    ],
)
@pytest.mark.slow
def test_every_form_of_laplace_predicts_and_survives_saving(settings, tmp_path):
    with ignoring():
        model = BNNRegressor(method=Laplace(**settings), hidden=(8,), random_state=0).fit(X, DOSE)
    assert model.evaluate(NEW, NEW_DOSE)["log_likelihood"] > -1.9
    twin = restored(model, tmp_path)
    np.testing.assert_array_equal(twin.predict_dist(NEW).std, model.predict_dist(NEW).std)
    assert twin.log_evidence_ == model.log_evidence_
