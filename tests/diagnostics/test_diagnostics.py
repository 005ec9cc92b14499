import warnings

import numpy as np
import pandas as pd
import pytest
from support import LINEAR, THESIS_TOY, ignoring, line, linear_problem, patients, quartic

from handrail import BNNClassifier, BNNRegressor, ConvergenceWarning, InputError, diagnostics
from handrail.methods import BBB, HMC, NUTS, Laplace
from handrail.methods.posterior import Posterior

pytestmark = pytest.mark.slow

X, Y, AT, MEAN, STD, _ = linear_problem()


def fitted(model, *table):
    with ignoring(ConvergenceWarning):
        return model.fit(*table)


@pytest.fixture(scope="module")
def exact():
    return BNNRegressor(method="laplace", **LINEAR).fit(X, Y)


@pytest.fixture(scope="module")
def unfinished():
    return fitted(BNNRegressor(method=BBB(steps=200), **LINEAR), X, Y)


def test_short_chains_recover_a_known_error(exact, unfinished):
    draws = unfinished.predict_dist(AT).draws
    found = diagnostics.approximation_error(unfinished, X, Y, at=AT)
    assert found.can_tell
    assert found.mean_error == pytest.approx(
        np.abs(draws.mean(axis=0) - MEAN).max(), abs=0.2 * STD.max()
    )
    assert found.std_error == pytest.approx(
        np.abs(draws.std(axis=0) - STD).max(), abs=0.15 * STD.max()
    )
    assert found.mean_interval[0] > 1
    assert diagnostics.approximation_error(exact, X, Y, at=AT).mean_interval[1] < 0.3 * STD.max()
    assert "an estimate" in str(found)
    with pytest.raises(InputError, match="60 rows that the model was fitted to"):
        diagnostics.approximation_error(exact, X[:9], Y[:9])


def test_short_chains_say_when_they_cannot_tell(classifier):
    table, _, drug = patients()
    with pytest.warns(ConvergenceWarning, match="cannot tell"):
        found = diagnostics.approximation_error(
            classifier, table, drug, iterations=8, leapfrog_steps=1, time_budget=0
        )
    assert not found.can_tell
    with pytest.raises(InputError, match="time_budget must be"):
        diagnostics.approximation_error(classifier, table, drug, time_budget=-1)


def test_chains_that_stay_apart_get_more_work_and_an_interval_for_each(exact, monkeypatch):
    work, weights = [], exact.fitted_model_.posterior.gaussian.mean

    def infer(sampler, problem, run):
        """Until the third round, one chain is stuck at zero and the others at the mode."""
        work.append(sampler.steps * sampler.leapfrog_steps)
        draws = run.rng.normal(weights, 1e-3, (sampler.chains, sampler.draws, len(weights)))
        draws[0] -= weights * (len(work) < 3)
        return Posterior(problem.model, np.concatenate(draws).astype("f4"))

    monkeypatch.setattr(HMC, "infer", infer)
    with pytest.warns(ConvergenceWarning, match="cannot tell"):
        low, high = diagnostics.approximation_error(exact, X, Y, AT, time_budget=0).mean_interval
    assert low == 0
    assert high > np.abs(MEAN).max()
    work.clear()
    assert diagnostics.approximation_error(exact, X, Y, AT).mean_interval[1] < 0.01
    assert work == [5000, 10_000, 20_000]


@pytest.mark.parametrize("method", ["bbb", "svgd", "laplace", "ensemble"])
def test_short_chains_go_on_until_they_can_tell(method, data_folder):
    reference = pd.read_csv(data_folder / "reference" / "quartic_posterior.csv")
    model, at = fitted(BNNRegressor(method=method, **THESIS_TOY), *quartic()), reference[["x"]]
    error = np.abs(model.predict(at) - reference["mean"]).max()
    with pytest.warns(ConvergenceWarning, match="cannot tell"):
        hurried = diagnostics.approximation_error(model, *quartic(), at, time_budget=0)
    assert hurried.mean_interval[0] < error < hurried.mean_interval[1]
    found = diagnostics.approximation_error(model, *quartic(), at, time_budget=3600)
    assert found.can_tell
    assert found.mean_error == pytest.approx(error, abs=0.5)
    assert np.ptp(found.mean_interval) < np.ptp(hurried.mean_interval) / 2


def test_psis_passes_an_exact_gaussian_and_fails_a_poor_one(exact, unfinished, regressor):
    assert diagnostics.psis(exact, X, Y).k_hat < 0.5
    assert diagnostics.psis(unfinished, X, Y).k_hat > 0.7
    with pytest.raises(InputError, match="needs a Gaussian"):
        diagnostics.psis(regressor, X, Y)


@pytest.mark.parametrize("activation", ["rbf", "tanh"])
def test_the_bounds_lie_above_the_true_error(activation):
    settings = THESIS_TOY | {"activation": activation}
    reference = fitted(BNNRegressor(method=HMC(), **settings), *quartic())
    runs = [
        fitted(BNNRegressor(method=BBB(steps=steps), **settings), *quartic())
        for steps in (20, 3000)
    ]
    for run in runs:
        found = diagnostics.kebo(run, reference=reference)
        error = np.abs(run.predict(line(-5, 5)) - reference.predict(line(-5, 5))).max()
        assert 0.3 < error < found.range_bound < found.bound
        assert found.printed_estimate < found.estimate
    assert diagnostics.kebo(reference, reference=reference).estimate < 1e-3
    assert diagnostics.kebo(runs[0], *quartic()).bound is None
    estimates = [diagnostics.kebo(run, *quartic()).estimate for run in runs]
    assert diagnostics.choose_run(runs, *quartic()) is runs[np.argmin(estimates)]
    assert diagnostics.choose_run(runs, *quartic(), max_error=min(estimates) / 2) is None


def two_classes(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 2))
    return x, x @ [3, -2] + rng.logistic(size=rows) > 0


def test_kebo_bounds_a_classifiers_logits_and_refuses_unbounded_activations(regressor):
    x, y = two_classes(60, 0)
    run, reference = (
        fitted(
            BNNClassifier(method=m, hidden=(4,), activation="rbf", prior_std=1.0, random_state=0),
            x,
            y,
        )
        for m in (BBB(steps=100), "mclmc")
    )
    logits = [
        np.diff(np.log(model.predict_dist(x).draws), axis=2).mean(axis=0)
        for model in (run, reference)
    ]
    assert (
        np.abs(logits[0] - logits[1]).max() < diagnostics.kebo(run, reference=reference).range_bound
    )
    with pytest.raises(InputError, match="bounded activation"):
        diagnostics.kebo(regressor, reference=regressor)


def test_pac_bayes_bounds_the_gibbs_risk_on_new_rows_without_being_vacuous():
    x, y = two_classes(2000, 0)
    model = BNNClassifier(method="bbb", hidden=(4,), standardize=False, random_state=0).fit(x, y)
    found = diagnostics.pac_bayes(model, x, y, draws=2000)
    new_x, new_y = two_classes(5000, 1)
    gibbs = np.mean(model.predict_dist(new_x).draws.argmax(axis=2) != new_y)
    assert gibbs < found.bound < found.lecture_bound < 0.35
    assert found.empirical_risk == pytest.approx(gibbs, abs=0.025)
    assert diagnostics.pac_bayes(model, x, y, draws=50).bound > found.bound + 0.05


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": Laplace(tune_prior=True, prediction="monte_carlo")}, "tuned on the rows"),
        ({"method": Laplace()}, "linearisation"),
        (
            {"method": Laplace(prediction="monte_carlo"), "standardize": True},
            "scaling comes from the rows",
        ),
        ({"method": Laplace(prediction="monte_carlo")}, "tolerance"),
        ({"method": "map"}, "needs a Gaussian"),
    ],
)
def test_pac_bayes_is_refused_where_its_conditions_fail(settings, message):
    with pytest.raises(InputError, match=message):
        diagnostics.pac_bayes(BNNRegressor(**LINEAR | settings).fit(X, Y), X, Y)


def test_simulation_based_calibration_passes_for_nuts_and_fails_for_a_wrong_likelihood():
    method = NUTS(chains=2, warmup=100, steps=100, draws=20, optimizer_steps=0, max_depth=6)
    table = line(-2, 2, 12)
    model = BNNRegressor(
        method=method, **THESIS_TOY | {"hidden": (3,), "activation": "tanh", "noise": 0.5}
    )
    model.fit_prior(table, table.x.to_numpy())
    assert diagnostics.sbc(model, table).passed
    assert not diagnostics.sbc(model, table, noise_factor=3, simulations=60).passed


def test_vsbc_passes_a_narrow_but_centred_posterior_and_fails_a_biased_one(exact):
    def check(**settings):
        return diagnostics.vsbc(
            fitted(BNNRegressor(method=BBB(draws=100, **settings), **LINEAR), X, Y),
            X,
            simulations=60,
        )

    assert check(steps=1500, learning_rate=0.05).passed
    assert not check(steps=20, initial_mean=8.0).passed


def test_draws_go_to_arviz(regressor, classifier):
    table = patients(5)[0]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # ArviZ's notices about itself
        numbers, classes = (
            diagnostics.to_arviz(model, table).posterior for model in (regressor, classifier)
        )
    np.testing.assert_array_equal(
        numbers["prediction"].values[1], regressor.predict_dist(table).draws[25:50]
    )
    assert dict(classes["prediction"].sizes) == {"chain": 4, "draw": 25, "row": 5, "class": 3}
