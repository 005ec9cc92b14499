"""Each method against an answer that owes nothing to this package."""

import itertools

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from blackjax import diagnostics
from blackjax.mcmc import integrators
from scipy import optimize, special, stats
from support import LINEAR, THESIS_TOY, line, linear_problem, quartic

from handrail import BNNRegressor
from handrail.families import Normal
from handrail.methods import HMC, NUTS, Laplace
from handrail.methods.base import Problem
from handrail.methods.conjugate import Conjugate
from handrail.methods.convergence.chains import effective_size, halves, r_hat
from handrail.methods.mclmc import momentum_update
from handrail.methods.runtime import Run
from handrail.methods.runtime.workers import Threads
from handrail.methods.sampler import unit_noise
from handrail.methods.svgd import stein_direction
from handrail.model import Data, Model
from handrail.networks.activations import silu
from handrail.networks.mlp import MLP

pytestmark = pytest.mark.slow

X, Y, AT, MEAN, STD, EVIDENCE = linear_problem()


@pytest.mark.parametrize(
    ("method", "low", "high"),
    [
        *((name, 0.85, 1.15) for name in ("hmc", "nuts", "mclmc")),
        *((name, 0.5, 2) for name in ("bbb", "svgd", "sgld")),
    ],
)
def test_a_linear_model_matches_the_closed_form(method, low, high):
    dist = BNNRegressor(method=method, **LINEAR).fit(X, Y).predict_dist(AT)
    assert np.abs((dist.mean - MEAN) / STD).max() < 0.2
    assert low < (dist.epistemic_std / STD).min() <= (dist.epistemic_std / STD).max() < high


def test_far_more_columns_than_rows_leave_the_default_samplers_spread_exact():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(30, 1000)) / np.sqrt(1000)
    y = table @ rng.normal(size=1000) + rng.normal(0, 0.1, 30)
    at = np.vstack([table, rng.normal(size=(30, 1000)) / np.sqrt(1000)])
    prior, between = table @ table.T + 1, at @ table.T + 1
    gain = between @ np.linalg.inv(prior + 0.1**2 * np.eye(30))
    exact = np.sqrt((at**2).sum(axis=1) + 1 - np.sum(gain * between, axis=1))
    model = BNNRegressor(**LINEAR | {"noise": 0.1, "prior_std": 1.0}).fit(table, y)
    ratios = model.predict_dist(at).epistemic_std / exact
    assert [ratios[:30].mean(), ratios[30:].mean()] == pytest.approx([1, 1], rel=0.05)


@pytest.mark.parametrize("columns", [3, 40])
def test_the_closed_form_matches_a_dense_sum_over_noise_and_prior_scale(columns):
    rng = np.random.default_rng(0)
    table, at = rng.normal(size=(2, 20, columns))
    y = table[:, :3] @ [1, -2, 0.5] + rng.normal(0, 0.5, 20)
    settings = LINEAR | {"noise": "constant", "method": Conjugate(draws=8000)}
    model = BNNRegressor(**settings).fit(table, y)
    fitted = model.fitted_model_.posterior.model
    family, noise_prior = fitted.family, float(fitted.prior.std[-1])
    log_weights, means, variances = [], [], []
    for a, b in itertools.product(np.linspace(-3.5, 3.5, 71), repeat=2):
        weights = (2 * np.exp(2 * a)) ** 2
        noise = float(family.scale * (family.floor + np.exp(noise_prior * b + family.offset)))
        covariance = weights * (table @ table.T + 1) + noise**2 * np.eye(20)
        between, inverse = weights * (at @ table.T + 1), np.linalg.inv(covariance)
        log_weights.append(-(y @ inverse @ y + np.linalg.slogdet(covariance)[1] + a**2 + b**2) / 2)
        means.append(between @ inverse @ y)
        explained = np.sum(between @ inverse * between, axis=1)
        variances.append(weights * ((at**2).sum(axis=1) + 1) - explained + noise**2)
    share = special.softmax(log_weights)
    mean = share @ np.array(means)
    std = np.sqrt(share @ (np.array(variances) + (np.array(means) - mean) ** 2))
    dist = model.predict_dist(at)
    assert np.abs((dist.mean - mean) / std).max() < 0.05
    np.testing.assert_allclose(dist.std, std, rtol=0.04)


@pytest.mark.parametrize("curvature", ["full", "kron"])
def test_laplace_is_exact_for_a_linear_model(curvature):
    model = BNNRegressor(method=Laplace(curvature=curvature), **LINEAR).fit(X, Y)
    dist = model.predict_dist(AT)
    np.testing.assert_allclose(dist.mean, MEAN, atol=2e-3)
    np.testing.assert_allclose(dist.epistemic_std, STD, rtol=1e-4)
    np.testing.assert_allclose(
        dist.interval(0.9), stats.norm(MEAN, np.hypot(STD, 0.5)).interval(0.9), atol=2e-3
    )
    np.testing.assert_allclose(dist.draws.std(axis=0), STD, rtol=0.15)
    assert model.log_evidence_ == pytest.approx(EVIDENCE, abs=1e-2)


def test_laplace_tunes_prior_and_noise_to_the_highest_evidence():
    model = BNNRegressor(method=Laplace(tune_prior=True), **LINEAR | {"noise": "constant"}).fit(
        X, Y
    )
    design = np.column_stack([X, np.ones(len(X))])

    def loss(logs):
        covariance = np.exp(2 * logs[0]) * np.eye(len(X)) + np.exp(2 * logs[1]) * design @ design.T
        return -stats.multivariate_normal(cov=covariance).logpdf(Y)

    best = optimize.minimize(loss, [0, 0])
    assert model.predict_dist(AT).aleatoric_std[0] == pytest.approx(np.exp(best.x[0]), rel=0.01)
    assert model.log_evidence_ == pytest.approx(-best.fun, abs=0.02)


def test_nuts_matches_posteriordbs_sblri(data_folder):
    table = pd.read_csv(data_folder / "reference" / "sblri.csv")
    reference = pd.read_csv(data_folder / "reference" / "sblri_posterior.csv")
    # That model has no intercept, and its prior on the noise is flat where the posterior lies.
    # A log-normal whose log density has slope 1 there is the same to first order.
    model = Model.of(
        MLP(5, (), 1, "tanh"),
        Normal(np.float32(np.exp(5)), "constant"),
        [np.full((1, 5), 10.0), np.full(1, 1e-4)],
    )
    data = Data.of(table.to_numpy()[:, :5].T, table["y"].to_numpy())
    posterior = NUTS(warmup=500, steps=1000, draws=1000).infer(
        Problem(model, data), Run(np.random.default_rng(0), Threads(2))
    )
    draws = np.column_stack(
        [posterior.weights[:, :5], posterior.draws_at(np.zeros((5, 1))).parameters[:, 1]]
    ).astype(float)
    assert (np.abs(draws.mean(axis=0) - reference["mean"]) / reference["std"]).max() < 0.15
    np.testing.assert_allclose(draws.std(axis=0), reference["std"], rtol=0.08)


@pytest.mark.parametrize(
    "method",
    [
        HMC(chains=16, warmup=400, steps=1500, leapfrog_steps=200),
        NUTS(chains=16, warmup=400, steps=1200, max_depth=8),
    ],
    ids=["hmc", "nuts"],
)
def test_long_chains_match_the_quartic_reference(data_folder, method):
    reference = pd.read_csv(data_folder / "reference" / "quartic_posterior.csv")
    dist = BNNRegressor(method=method, **THESIS_TOY).fit(*quartic()).predict_dist(reference[["x"]])
    assert np.abs(dist.mean - reference["mean"]).max() < 0.25
    assert np.abs(dist.epistemic_std - reference["std"]).max() < 0.25


def test_the_plain_prior_has_the_moments_of_its_weights():
    dist = BNNRegressor(**LINEAR).fit_prior(X, Y).predict_dist(AT)
    exact = 2 * np.sqrt((AT**2).sum(axis=1) + 1)
    np.testing.assert_allclose(dist.epistemic_std, exact, rtol=0.15)
    assert np.abs(dist.mean / exact).max() < 0.2


def test_the_prior_with_a_gaussian_rule_is_the_product_of_the_two():
    # f(1) is N(0, 8) under the plain prior, and the rule counts as 30 observations of sd 5.
    table = line(0, 2, 5)
    model = BNNRegressor(["if x == 1 then y is about 4 within 5"], **LINEAR).fit_prior(
        table, table.x.to_numpy()
    )
    dist, precision = model.predict_dist(line(1, 1, 1)), 1 / 8 + 30 / 25
    assert dist.mean[0] == pytest.approx(4 * 30 / 25 / precision, abs=0.2 / np.sqrt(precision))
    assert dist.epistemic_std[0] == pytest.approx(1 / np.sqrt(precision), rel=0.15)


def test_svgds_update_equals_blackjaxs():
    particles = jax.random.normal(jax.random.key(0), (10, 6))
    gradient = jax.grad(lambda w: -jnp.sum(w**4 + w))
    theirs = blackjax.svgd(gradient, optax.sgd(1.0))
    state = blackjax.vi.svgd.update_median_heuristic(theirs.init(particles, {"length_scale": 1.0}))
    ours = stein_direction(particles, jax.vmap(gradient)(particles))
    np.testing.assert_allclose(theirs.step(state).particles - particles, ours, atol=1e-4)


def test_r_hat_and_effective_size_match_blackjaxs():
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(4, 400, 3)) + rng.normal(size=(4, 1, 3)) * [0, 0, 0.2]
    for step in range(1, 400):
        draws[:, step] += draws[:, step - 1] * [0, 0.8, 0.5]
    np.testing.assert_allclose(r_hat(draws), diagnostics.rhat(draws), rtol=1e-3)
    np.testing.assert_allclose(
        effective_size(draws), diagnostics.effective_sample_size(halves(draws)), rtol=0.05
    )


def test_a_minibatch_estimates_the_whole_log_density_without_bias():
    model = Model.of(
        MLP(3, (), 1, "tanh"), Normal(np.float32(1), "fixed"), [np.ones((1, 3)), np.ones(1)]
    )
    data, weights = jax.device_put(Data.of(X.T, Y)), np.ones(4, np.float32)
    estimates = jax.vmap(lambda key: model.log_density(weights, data.batch(key, 10)))(
        jax.random.split(jax.random.key(0), 4000)
    )
    assert abs(estimates.mean() - model.log_density(weights, data)) < 4 * estimates.std() / np.sqrt(
        4000
    )


def test_the_samplers_jolts_are_uniform_and_uncorrelated_between_steps():
    keys = (jax.random.wrap_key_data(np.uint32([7 + step, 9 + step])) for step in range(40))
    jolts = np.array([unit_noise(key, 5000) / np.sqrt(3) for key in keys])
    assert stats.kstest(jolts.ravel(), stats.uniform(-1, 2).cdf).pvalue > 0.001
    assert np.abs(np.corrcoef(jolts) - np.eye(40)).max() < 4.5 / np.sqrt(5000)
    assert abs(np.corrcoef(jolts[:, 1:].ravel(), jolts[:, :-1].ravel())[0, 1]) < 0.01


def test_a_microcanonical_step_matches_blackjaxs():
    rng = np.random.default_rng(0)
    position, heading = rng.normal(size=(2, 30)).astype("f4")
    heading /= np.linalg.norm(heading)

    def log_density(w):
        return -jnp.sum(jnp.arange(1, 31) * w**4)

    gradient = jax.grad(log_density)
    start = integrators.IntegratorState(
        position, heading, log_density(position), gradient(position)
    )
    theirs, _ = jax.jit(integrators.isokinetic_velocity_verlet(log_density))(start, 0.2)
    heading = momentum_update(heading, gradient(position), 0.1)
    position = position + 0.2 * heading
    heading = momentum_update(heading, gradient(position), 0.1)
    np.testing.assert_allclose([position, heading], theirs[:2], atol=1e-5)


def test_silu_and_its_derivative_match_jaxs():
    z = jnp.linspace(-30, 30, 201)
    for ours, theirs in zip(
        *(jax.vmap(jax.value_and_grad(f))(z) for f in (silu, jax.nn.silu)), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
