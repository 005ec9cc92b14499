"""Curvature, against dense matrices built by automatic differentiation."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from support import THESIS_TOY, ignoring, line, quartic

from handrail import BNNRegressor
from handrail.diagnostics.pac_bayes import kl_to_prior
from handrail.families import Categorical, Normal
from handrail.methods import laplace
from handrail.methods.curvature.fisher import fisher
from handrail.methods.curvature.gaussian import Gaussian
from handrail.model import Data, Model
from handrail.networks.mlp import MLP
from handrail.networks.monotone import MonotoneMLP
from handrail.predictive.probit import probit

LIKELIHOODS = {
    "fixed": Normal(np.float32(0.7), "fixed"),
    "binary": Categorical(2),
    "three": Categorical(3),
}


def problem(likelihood, rows, trends=None):
    rng, network = np.random.default_rng(0), MLP(3, (4, 2), likelihood.outputs, "tanh")
    if trends is not None:
        network = MonotoneMLP.of(network, np.array(trends), np.zeros_like(trends), 1)
    model = Model.of(network, likelihood, network.prior_std(1.5))
    return model, model.initial(rng), Data.of(rng.normal(size=(3, rows)), np.zeros(rows))


def dense_gauss_newton(model, weights, data):
    def row(x):
        def outputs(w):
            return model.outputs(w, x[:, None])[:, 0]

        def loss(z):
            return -model.family.log_prob(
                model.family.parameters(z[:, None], weights[:0]), jnp.zeros((1, 1))
            )[0]

        jacobian = jax.jacfwd(outputs)(weights)
        return jacobian.T @ jax.hessian(loss)(outputs(weights)) @ jacobian

    return np.array(jax.jit(jax.vmap(row))(data.inputs.T).sum(axis=0)) * np.outer(
        model.prior.std, model.prior.std
    )


def as_matrix(basis, values):
    rotation = basis.into(np.eye(len(values)))
    np.testing.assert_allclose(basis.out_of(rotation), np.eye(len(values)), atol=1e-5)
    return rotation * values @ rotation.T


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_full_and_diagonal_curvature_match_the_dense_matrix(name):
    model, weights, data = problem(LIKELIHOODS[name], 150)
    dense = dense_gauss_newton(model, weights, data)
    np.testing.assert_allclose(as_matrix(*fisher(model, weights, data, "full")), dense, atol=2e-3)
    np.testing.assert_allclose(fisher(model, weights, data, "diag")[1], np.diag(dense), rtol=1e-3)


def test_diagonal_curvature_allows_for_a_trends_squared_weights():
    model, weights, data = problem(LIKELIHOODS["fixed"], 150, trends=[[1, 0, -1]])
    dense = dense_gauss_newton(model, weights, data)
    np.testing.assert_allclose(fisher(model, weights, data, "diag")[1], np.diag(dense), rtol=1e-3)


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_kfac_is_exact_for_each_layer_on_one_row(name):
    model, weights, data = problem(LIKELIHOODS[name], 1)
    layer = np.concatenate(
        [np.full(np.prod(shape), i // 2) for i, shape in enumerate(model.network.shapes)]
    )
    blocks = dense_gauss_newton(model, weights, data) * (layer[:, None] == layer)
    np.testing.assert_allclose(as_matrix(*fisher(model, weights, data, "kron")), blocks, atol=1e-5)


def test_kfac_is_exact_for_a_regressions_last_layer():
    model, weights, data = problem(LIKELIHOODS["fixed"], 150)
    last = slice(model.size - 3, model.size)
    np.testing.assert_allclose(
        as_matrix(*fisher(model, weights, data, "kron", last_layer_only=True)),
        dense_gauss_newton(model, weights, data)[last, last],
        rtol=1e-3,
    )


def test_a_low_rank_correction_matches_the_dense_inverse():
    model, weights, data = problem(LIKELIHOODS["three"], 20)
    basis, values = fisher(model, weights, data, "kron")
    std, extra = (
        model.prior.std.astype(float),
        np.random.default_rng(1).normal(size=(4, model.size)),
    )
    gaussian = Gaussian.of(weights, 0, std, basis, 1 / np.sqrt(1 + values)).tightened(extra)
    covariance = np.linalg.inv(as_matrix(basis, 1 + values) / np.outer(std, std) + extra.T @ extra)
    for root in (
        gaussian.whiten(np.eye(model.size)),
        (gaussian.at(np.eye(model.size)) - weights).T,
    ):
        np.testing.assert_allclose(root @ root.T, covariance, atol=1e-8)
    entropy = stats.multivariate_normal(weights, covariance).entropy()
    cross_entropy = -stats.norm(0, std).logpdf(weights).sum() + 0.5 * np.sum(
        np.diag(covariance) / std**2
    )
    assert kl_to_prior(gaussian, model.prior) == pytest.approx(cross_entropy - entropy, rel=1e-5)


def test_the_probit_approximation_is_near_the_integral():
    exact = stats.norm(1.5, 2).expect(lambda z: stats.logistic.cdf(z))
    assert stats.logistic.cdf(probit(1.5, 4.0)) == pytest.approx(exact, abs=0.01)


@pytest.mark.slow
def test_laplaces_draws_obey_a_rule_only_because_its_curvature_is_included(monkeypatch):
    def share_in_band():
        with ignoring():
            model = BNNRegressor(
                ["if -0.3 <= x <= 0.3 then 2.5 < y < 3"], method="laplace", **THESIS_TOY
            ).fit(*quartic())
        return np.mean(np.abs(model.predict_dist(line(-0.3, 0.3)).draws - 2.75) < 0.25)

    assert share_in_band() > 0.95
    monkeypatch.setattr(laplace, "add_rules", lambda gaussian, model: gaussian)
    assert share_in_band() < 0.6
