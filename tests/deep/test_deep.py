"""Posteriors for trained networks, against dense matrices and closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from matplotlib.figure import Figure
from scipy import linalg, special, stats
from support import cases

import handrail
from handrail import InputError, ModelFileError, deep, plots
from handrail.calibration import fit_temperature
from handrail.predictive import ClassPredictive, RegressionPredictive

RNG = np.random.default_rng(0)
X, AT = (RNG.normal(size=(rows, 3)).astype("f4") for rows in (40, 6))
CLASSES, NUMBERS = np.digitize(X[:, 0], [-0.5, 0.5]), X @ [1, -1, 0.5] + RNG.normal(0, 0.3, 40)


def perceptron(params, x, key=None):
    hidden = params["gain"] * jnp.tanh(x @ params["w1"] + params["b1"])
    if key is not None:
        hidden = hidden * jax.random.bernoulli(key, 0.5, hidden.shape) * 2
    return hidden @ params["w2"] + params["b2"]


def network(outputs, seed=0):
    shapes = {"w1": (3, 4), "b1": (4,), "gain": (4,), "w2": (4, outputs), "b2": (outputs,)}
    rng = np.random.default_rng(seed)
    return perceptron, {name: rng.normal(size=s).astype("f4") for name, s in shapes.items()}


def jacobians(pair, x):
    flat, restore = ravel_pytree(pair[1])
    return np.asarray(jax.jit(jax.jacrev(lambda w: pair[0](restore(w), x)))(flat), float)


def gauss_newton(pair, x, task):
    outputs = np.asarray(pair[0](pair[1], x), float)
    proba = special.softmax(outputs, axis=1) if outputs.shape[1] > 1 else special.expit(outputs)
    hessians = [np.diag(p) - np.outer(p, p) if task == "classification" else [[1]] for p in proba]
    return sum(j.T @ h @ j for j, h in zip(jacobians(pair, x), hessians, strict=True))


def variance(pair, x, precision):
    return np.einsum("ncp,pq,ncq->nc", j := jacobians(pair, x), np.linalg.inv(precision), j)


@pytest.mark.parametrize("curvature", ["full", "diag"])
@pytest.mark.parametrize("weights", ["all", "last_layer"])
@pytest.mark.parametrize(
    ("task", "outputs", "y"),
    [
        ("classification", 3, CLASSES),
        ("classification", 1, CLASSES > 0),
        ("regression", 1, NUMBERS),
    ],
    ids=["classes", "one logit", "number"],
)
def test_variances_match_a_dense_jacobian(curvature, weights, task, outputs, y):
    pair = random = network(outputs)
    if weights == "last_layer":
        last = {name: pair[1][name] for name in ("w2", "b2")}
        random = lambda params, x: perceptron(pair[1] | params, x), last
    posterior = deep.laplace(pair, X, y, task, weights, curvature, prior_precision=2.0)
    matrix = gauss_newton(random, X, task) / (posterior.noise or 1) ** 2
    matrix = np.diag(np.diag(matrix)) if curvature == "diag" else matrix
    expected = variance(random, AT, matrix + 2 * np.eye(len(matrix)))
    np.testing.assert_allclose(posterior.output_variance(AT), expected, rtol=1e-3)


def test_the_last_layer_is_bayesian_linear_regression_and_its_evidence_peaks():
    _, params = network(1)
    features, new = (
        np.column_stack(
            [params["gain"] * np.tanh(x @ params["w1"] + params["b1"]), np.ones(len(x))]
        )
        for x in (X, AT)
    )
    covariance = np.linalg.inv(features.T @ features / 0.7**2 + 0.5 * np.eye(5))
    mean = covariance @ features.T @ NUMBERS / 0.7**2
    pair = perceptron, params | {"w2": mean[:4, None], "b2": mean[4:]}

    def fitted(**settings):
        return deep.laplace(pair, X, NUMBERS, "regression", "last_layer", **settings)

    posterior = fitted(prior_precision=0.5, noise=0.7, draws=4000)
    dist, spread = posterior.predict_dist(AT), np.diag(new @ covariance @ new.T)
    assert isinstance(dist, RegressionPredictive)
    np.testing.assert_allclose(dist.mean, new @ mean, atol=1e-5)
    np.testing.assert_allclose(dist.std**2, spread + 0.7**2, rtol=1e-4)
    np.testing.assert_allclose(
        np.cov(dist.draws.T), new @ covariance @ new.T, atol=0.1 * spread.max()
    )
    marginal = stats.multivariate_normal(cov=0.7**2 * np.eye(40) + features @ features.T / 0.5)
    assert posterior.log_evidence == pytest.approx(marginal.logpdf(NUMBERS), abs=1e-3)
    best = fitted()
    for a, b in [(1.1, 1), (0.9, 1), (1, 1.02), (1, 0.98)]:
        near = fitted(prior_precision=a * best.prior_precision, noise=b * best.noise)
        assert near.log_evidence < best.log_evidence


@pytest.mark.parametrize("prediction", cases(["linearised", "monte_carlo"], quick=["linearised"]))
def test_a_classifier_that_fits_its_rows_stays_sure_of_them(prediction, monkeypatch):
    apply, params = network(3)
    pair = apply, params | {"w2": 30 * params["w2"], "b2": 30 * params["b2"]}
    rows = np.random.default_rng(4).normal(size=(900, 3)).astype("f4")
    logits = np.asarray(perceptron(pair[1], rows), float)
    y, plain = logits.argmax(axis=1), -special.log_softmax(logits, axis=1).max(axis=1)
    train = np.argsort(y[:600])  # so that the first rows are no fair sample

    def cost():
        posterior = deep.laplace(pair, rows[train], y[train], prediction=prediction)
        return posterior.evaluate(rows[600:], y[600:])["log_loss"] - plain[600:].mean()

    assert 0.005 < cost() < 0.1
    monkeypatch.setattr("handrail.deep.confidence._ALLOWED_COST", np.inf)  # the evidence's choice
    assert cost() > 0.1


def test_keeping_confidence_leaves_the_doubt_where_the_data_says_nothing(monkeypatch):
    pair = (lambda weights, x: x @ weights), np.array([[-20.0, 20], [0, 0]], "f4")
    rows = np.column_stack([np.sign(X[:, 0]) * 0.2 + X[:, 0] / 50, np.zeros(40)])

    def variances():
        return deep.laplace(pair, rows, rows[:, 0] > 0).output_variance(np.eye(2))[:, 0]

    seen, unseen = variances()
    monkeypatch.setattr("handrail.deep.confidence._ALLOWED_COST", np.inf)  # the evidence's choice
    assert seen < 0.9 * variances()[0]
    assert unseen == pytest.approx(variances()[1])


def test_kfac_on_few_rows_finds_about_the_noise_that_the_full_curvature_does():
    apply, params = network(1)
    y = np.asarray(apply(params, X[:6]))[:, 0] + np.array([0.01, -0.01] * 3)
    kron, full = (
        deep.laplace((apply, params), X[:6], y, "regression", curvature=curvature).noise
        for curvature in ("kron", "full")
    )
    assert 1 / 3 < kron / full < 3


def test_kfac_is_exact_for_one_row_but_for_the_links_between_layers():
    pair = network(3)
    posterior = deep.laplace(pair, X[:1], CLASSES[:1], prior_precision=0.1)
    blocks = {"w1": 0, "b1": 0, "w2": 1, "b2": 1, "gain": 2 + np.arange(4)}
    block = ravel_pytree({k: np.broadcast_to(v, pair[1][k].shape) for k, v in blocks.items()})[0]
    matrix = gauss_newton(pair, X[:1], "classification") * np.equal.outer(block, block)
    expected = variance(pair, AT, matrix + 0.1 * np.eye(len(matrix)))
    np.testing.assert_allclose(posterior.output_variance(AT), expected, rtol=1e-3)


@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 2), (3, 1)])
@pytest.mark.slow
def test_convolutional_kfac_is_exact_when_each_place_has_its_own_output(stride, dilation):
    """With equal logits a row's Hessian is I/K - 11'/K^2, and opposite outputs cancel the 11'."""

    def convolution(params, x):
        maps = jax.lax.conv_general_dilated(
            x, params["kernel"], (stride, stride), [(1, 1), (0, 1)], rhs_dilation=(dilation, 1)
        )
        mixed = jnp.einsum("nchw,c->nhw", maps + params["bias"][:, None, None], np.array([1, -2.0]))
        return jnp.hstack([mixed.reshape(len(x), -1), -mixed.reshape(len(x), -1)])

    pair = convolution, {"kernel": np.zeros((2, 2, 3, 3), "f4"), "bias": np.zeros(2, "f4")}
    images, new = np.split(np.random.default_rng(1).normal(size=(12, 2, 4, 5)).astype("f4"), [9])
    for curvature, keep in [("kron", lambda m: m), ("diag", lambda m: np.diag(np.diag(m)))]:
        posterior = deep.laplace(
            pair, images, np.zeros(9), curvature=curvature, prior_precision=0.3
        )
        matrix = keep(gauss_newton(pair, images, "classification"))
        expected = variance(pair, new, matrix + 0.3 * np.eye(len(matrix)))
        np.testing.assert_allclose(posterior.output_variance(new), expected, rtol=1e-3)


def test_last_layer_kfac_is_the_product_of_its_two_factors():
    pair = network(3)
    posterior = deep.laplace(pair, X, CLASSES, weights="last_layer", prior_precision=1.0)
    features, new = (
        np.column_stack(
            [pair[1]["gain"] * np.tanh(x @ pair[1]["w1"] + pair[1]["b1"]), np.ones(len(x))]
        )
        for x in (X, AT)
    )
    proba = special.softmax(np.asarray(perceptron(pair[1], X)), axis=1)
    matrix = np.kron(np.diag(proba.sum(0)) - proba.T @ proba, features.T @ features / 40)
    covariance = np.linalg.inv(matrix + np.eye(15))
    expected = [np.diag((j := linalg.block_diag(f, f, f)) @ covariance @ j.T) for f in new]
    np.testing.assert_allclose(posterior.output_variance(AT), expected, rtol=1e-3)


@pytest.mark.parametrize("prediction", ["linearised", "monte_carlo"])
def test_draws_have_the_linearised_variance_where_the_posterior_is_narrow(prediction):
    settings = {"prediction": prediction, "prior_precision": 3e3, "noise": 0.05, "draws": 4000}
    posterior = deep.laplace(network(1), X, NUMBERS, "regression", **settings)
    found = posterior.predict_dist(AT).draws.var(axis=0)
    np.testing.assert_allclose(found, posterior.output_variance(AT)[:, 0], rtol=0.12)


def test_the_probit_is_near_the_average_of_the_draws_for_one_logit_or_two():
    for outputs in (1, 2):
        dist = deep.laplace(network(outputs), X, CLASSES > 0, draws=4000).predict_dist(3 * AT)
        np.testing.assert_allclose(dist.proba, dist.draws.mean(axis=0), atol=0.025)


@pytest.mark.slow
def test_random_directions_stand_in_for_many_classes(monkeypatch):
    def found():
        posterior = deep.laplace(network(3), X, CLASSES, prior_precision=1.0, draws=8000)
        return posterior.output_variance(AT)

    exact = found()
    monkeypatch.setattr("handrail.deep.heads.MAX_EXACT_OUTPUTS", 2)
    assert 0 < np.abs(found() / exact - 1).max() < 0.2


def test_batches_of_any_size_give_what_arrays_give():
    rows = np.random.default_rng(2).normal(size=(300, 3))
    y = np.digitize(rows[:, 1], [0, 1])
    whole = deep.laplace(network(3), rows, y)
    parts = deep.laplace(network(3), ((rows[i : i + 70], y[i : i + 70]) for i in range(0, 300, 70)))
    expected = whole.predict_proba(rows)
    np.testing.assert_array_equal(parts.predict_proba([rows[:7], rows[7:]]), expected)
    np.testing.assert_allclose(
        parts.predict_dist(rows[5:6].tolist()).proba, expected[5:6], rtol=1e-4
    )
    assert parts.evaluate([(rows, y)]) == whole.evaluate(rows, y)


def test_dropout_shares_its_masks_among_rows_and_needs_a_dropout_layer():
    apply, params = network(1)
    posterior = deep.dropout((apply, params), task="regression", noise=0.5, draws=2000)
    draws = posterior.predict_dist(AT[[0, 0, 1]]).draws
    np.testing.assert_allclose(draws[:, 0], draws[:, 1], rtol=0, atol=1e-5)  # float32 sums
    terms = params["gain"] * np.tanh(AT[0] @ params["w1"] + params["b1"]) * params["w2"][:, 0]
    assert draws[:, 0].var() == pytest.approx(np.sum(terms**2), rel=0.1)
    with pytest.raises(InputError, match="No dropout layer"):
        deep.dropout((lambda p, x: apply(p, x), params), X, NUMBERS, "regression")


def test_an_ensemble_averages_probabilities_and_estimates_noise():
    members = [network(3, seed) for seed in range(3)]
    dist = deep.ensemble(members).predict_dist(AT)
    each = [special.softmax(apply(params, AT), axis=1) for apply, params in members]
    assert isinstance(dist, ClassPredictive)
    np.testing.assert_allclose(dist.proba, np.mean(each, axis=0), atol=1e-6)
    members = [network(1, seed) for seed in range(2)]
    errors = np.mean([apply(params, X)[:, 0] for apply, params in members], axis=0) - NUMBERS
    noise = deep.ensemble(members, X, NUMBERS, "regression").noise
    assert noise == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-5)
    with pytest.raises(InputError, match="same weights"):
        deep.ensemble([network(3), network(3)])


def test_temperature_scaling_finds_the_temperature_and_sets_cover():
    pair, rng = network(3), np.random.default_rng(3)
    rows = rng.normal(size=(4000, 3))
    logits = np.asarray(perceptron(pair[1], rows))
    y = np.argmax(logits / 2.5 + rng.gumbel(size=logits.shape), axis=1)
    posterior = deep.temperature(pair, rows[:2000], y[:2000])
    assert posterior.temperature == pytest.approx(
        fit_temperature(logits[:2000], y[:2000]), rel=0.02
    )
    sets = posterior.predict_dist(rows[2000:]).prediction_set(0.9)
    assert sets[np.arange(2000), y[2000:]].mean() == pytest.approx(0.9, abs=0.03)
    assert (
        posterior.evaluate(rows, y)["log_loss"]
        < posterior.evaluate(rows, y)["baseline"]["log_loss"]
    )
    for plot in (plots.reliability, plots.risk_coverage):
        assert plot(posterior, rows, y, ax=Figure().subplots()).lines


def test_a_saved_posterior_loads_only_onto_its_own_network(tmp_path):
    path, (apply, params) = tmp_path / "posterior.handrail", network(3)
    members = [network(3), network(3, 1)]
    for posterior, own in [
        (deep.ensemble(members), members),
        (deep.dropout(network(3), draws=5), network(3)),
        (deep.laplace(network(3), X, CLASSES).calibrate(X, CLASSES), network(3)),
    ]:
        posterior.save(path)
        again = deep.load(path, own).predict_dist(AT)
        np.testing.assert_array_equal(again.draws, posterior.predict_dist(AT).draws)
    with pytest.raises(ModelFileError, match="other weights"):
        deep.load(path, (apply, params | {"b1": params["b1"] + 1e-6}))
    with pytest.raises(ModelFileError, match="does something else"):
        deep.load(path, (lambda p, x: apply(p, -x), params))
    with pytest.raises(ModelFileError, match=r"handrail\.deep\.load"):
        handrail.load(path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"network": perceptron}, "cannot be a function"),
        ({"network": (lambda p, x: jax.nn.softmax(perceptron(p, x)), network(3)[1])}, "logits"),
        ({"network": (lambda p, x: (x, x), network(3)[1])}, "returns a tuple"),
        (
            {
                "network": (lambda p, x: jnp.tanh(perceptron(p, x)), network(3)[1]),
                "weights": "last_layer",
            },
            "does not end in a linear layer",
        ),
        ({"X": X[:, :2]}, r"failed on examples of shape \(2,\)"),
        ({"X": np.where(np.arange(40)[:, None] == 8, np.nan, X)}, "Example 9 of X"),
        ({"X": iter([]), "y": None}, "no examples"),
        ({"y": None}, "y is missing"),
        ({"y": CLASSES + 1}, "from 0 to 2, not 3"),
        ({"y": np.eye(3)[CLASSES]}, "one-hot"),
        ({"task": "regression"}, "one number an example"),
        ({"curvature": "kfac"}, "curvature cannot be"),
        ({"prior_precision": 0}, "above 0"),
    ],
)
def test_bad_input_gets_a_clear_error(changes, message):
    with pytest.raises(InputError, match=message):
        deep.laplace(**{"network": network(3), "X": X, "y": CLASSES} | changes)
