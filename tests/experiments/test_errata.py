"""Where the sources have misprints, the right formula, each with an independently worked value."""

import dataclasses
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from blackjax.mcmc import hmc, integrators
from scipy import stats
from support import patients

import handrail.diagnostics
from handrail.calibration import fit_temperature
from handrail.diagnostics.importance import importance_mean
from handrail.diagnostics.pac_bayes import risk_bounds
from handrail.families import Categorical, Normal
from handrail.families.tasks import REGRESSION
from handrail.methods import HMC, Laplace
from handrail.methods.base import Problem
from handrail.methods.bbb import elbo
from handrail.methods.curvature.fisher import fisher
from handrail.methods.runtime import Run
from handrail.methods.svgd import median_bandwidth, stein_direction
from handrail.model import Data, Model
from handrail.networks.mlp import MLP
from handrail.networks.user import UserNetwork
from handrail.priors.gaussian import GaussianPrior
from handrail.rules.kinds.about import GaussianTerm
from handrail.rules.kinds.base import TermContext
from handrail.rules.kinds.classes import DirichletTerm
from handrail.rules.kinds.probability import ProbabilityTerm
from handrail.rules.kinds.ranges import ExponentialTerm, RangeTerm, constraint_classifier
from handrail.rules.language.grammar import parse
from handrail.tables.encoding import Encoder
from handrail.training.table import prepare
from handrail.training.variational_objective import prior_predictive

kebo = sys.modules[handrail.diagnostics.kebo.__module__]


def close(value, digits=5):
    return pytest.approx(value, abs=2 * 10.0**-digits)


def slope_model(noise, *terms):
    """y = w x: the sources' one-weight model."""
    network = UserNetwork((lambda w, x: x @ w, np.zeros((1, 1))), 1, binary=False)
    model = Model.of(network, Normal(np.float32(noise), "fixed"), [np.ones((1, 1))])
    return dataclasses.replace(model, terms=terms)


def table(x, y):
    return Data.of(np.array([x]), np.array(y))


def test_sigma_is_a_standard_deviation():
    model = slope_model(0.1)
    assert float(model.log_fit(np.ones(1), table([1], [1.1]))) == close(0.883647)


def test_kl_is_from_q_to_the_prior():
    assert float(
        GaussianPrior(np.zeros(1), np.ones(1)).kl_from(np.ones(1), np.full(1, 0.5))
    ) == close(0.818147)


def test_the_elbo_subtracts_the_kl():
    parameters = np.array([[0.5], [np.log(np.expm1(np.sqrt(0.5)))]])
    noise = np.array([[1.0], [-1.0]])  # exact for a quadratic
    assert float(elbo(parameters, noise, slope_model(1), table([1], [1]))) == close(-1.515512)


def test_bayes_by_backprop_gradients():
    # Algorithm 3 samples the KL term, which we take in closed form. The two differ by
    # (epsilon, epsilon^2 - 1) times known factors, which average to zero.
    parameters, model, data = jnp.array([[0.5], [0.0]]), slope_model(1), table([1], [1])
    ours = np.ravel(jax.grad(elbo)(parameters, np.ones((1, 1)), model, data))
    sampling = [-np.log(2), -0.5 * 0.5]
    assert list(ours + sampling) == close([-1.386294, 0.028200])


def test_one_leapfrog_step_and_its_acceptance():
    model, no_data = slope_model(1), table([], [])
    density = lambda w: model.log_density(w, no_data)  # noqa: E731
    start = integrators.new_integrator_state(density, jnp.ones(1), jnp.full(1, 0.5))
    end = integrators.velocity_verlet(density, lambda p: jnp.sum(p**2) / 2)(start, 0.1)
    energy = [float(s.momentum[0] ** 2 / 2 - s.logdensity) for s in (start, end)]
    assert [float(end.position[0]), float(end.momentum[0])] == close([1.045, 0.39775])
    assert np.exp(energy[0] - energy[1]) == close(0.999885)


def test_a_rejected_move_returns_the_identical_state():
    density, point = (lambda w: -jnp.sum(w**2) / 2), jnp.ones(1)
    moved, info = HMC(step_size=3.0)._move(
        jax.random.key(0), hmc.init(point, density), density, 3.0, jnp.ones(1)
    )
    assert not info.is_accepted
    assert moved.position == point


def test_svgd_bandwidth_and_direction():
    particles = jnp.array([[-1.0], [1.0]])
    assert float(median_bandwidth(jnp.array([[0.0, 4], [4, 0]]))) == close(5.770780)
    assert float(stein_direction(particles, -particles)[1, 0]) == close(-0.076713)
    assert stein_direction(particles[:1], -particles[:1]) == 1
    assert np.isfinite(stein_direction(jnp.ones((3, 2)), jnp.ones((3, 2)))).all()


def band(form, low, high, strength):
    return form(np.zeros((1, 1)), np.array([[low]]), np.array([[high]]), np.ones(1), strength)


def test_a_union_of_forbidden_intervals_is_a_sum():
    term = band(ExponentialTerm, 3.0, 5.0, 1.0)
    assert [-float(term.log_weight(np.array([[y]]))) for y in (0.0, 4.0, 8.0)] == close(
        [0.999994, 0, 0.999994], 6
    )


def test_the_constraint_classifier_is_flat_inside_and_the_default_penalty_is_not():
    assert list(constraint_classifier(jnp.array([-1, -0.1, 0, 0.1]))) == close(
        [0.982014, 0.570294, 0.25, 0.019033], 6
    )
    printed, default = (
        jax.grad(band(f, 2.5, 3.0, 1.0).log_weight)(jnp.full((1, 1), -5.0))
        for f in (ExponentialTerm, RangeTerm)
    )
    assert (float(printed[0, 0]), float(default[0, 0])) == close((0, 1))


@pytest.mark.parametrize("points", [1, 50])
def test_a_rules_strength_does_not_grow_with_its_points(points):

    X, y, _ = patients()
    prepared = prepare(X, 2.75 + 0 * y, [parse("2.5 <= dose <= 3")], task=REGRESSION)[0]
    encoder = Encoder.of(prepared.schema, prepared.rows, [0], standardize=False)
    term = prepared.rules.rules[0].term(
        prepared.rows[:points], TermContext(encoder, Normal(np.float32(1)), 1e3, 10_000, 10, True)
    )
    assert float(term.log_weight(np.zeros((2, points)))) == pytest.approx(-9999.545, abs=0.005)


def test_the_dirichlet_has_one_for_forbidden_classes():
    p, alpha = np.array([0.1, 0.8, 0.1]), np.array([1, 10, 1])
    term = DirichletTerm(
        np.zeros((1, 1)), np.eye(3, dtype=bool)[:, :, None], (alpha - 1.0)[:, None]
    )
    normaliser = stats.dirichlet.logpdf(np.full(3, 1 / 3), alpha) - 9 * np.log(1 / 3)
    assert float(term.log_weight(np.log(p)[:, None])) + normaliser == close(2.692188)


def gaussian_factor(centre, std):
    return GaussianTerm(
        np.ones((1, 1), np.float32), np.float32([[centre]]), np.float32([std]), np.float32(1)
    )


def test_the_gaussian_factor():
    assert float(gaussian_factor(1, 1.5).log_weight(np.zeros((2, 1)))) == close(-1.546626)


def laplace(model, data):
    return Laplace(curvature="full").infer(Problem(model, data), Run(np.random.default_rng(0)))


def test_a_rule_changes_the_evidence_and_needs_the_priors_normaliser():
    assert laplace(slope_model(1, gaussian_factor(2, 1)), table([1], [1])).log_evidence == close(
        -1.121671, 4
    )


def test_the_variational_priors_predictive_uses_the_output_at_the_mean():
    network, mean, std = (
        MLP(1, (1,), 1, "rbf"),
        np.float32([1, 0, 2, 0]),
        np.full(4, 0.1, np.float32),
    )
    prior, x = [np.ones(shape) for shape in network.shapes], np.ones((1, 1), np.float32)
    number = prior_predictive(
        Model.of(network, Normal(np.float32(0.1), "fixed"), prior), mean, std, x
    )
    classes = prior_predictive(Model.of(network, Categorical(2), prior), mean, std, x)
    assert (float(number[1, 0]) ** 2, float(np.exp(classes[1, 0]))) == close((0.064661, 0.674363))


def test_the_divergence_is_descended():
    term = ProbabilityTerm(np.zeros((1, 1)), np.float32([0.8]), np.ones(1))
    logit = jnp.zeros((1, 1))
    stepped = logit + jax.grad(term.log_weight)(logit)
    assert [-float(term.log_weight(z)) for z in (logit, stepped)] == close([0.192745, 0.113953])


def test_a_per_row_target_is_not_parity(data_folder):
    compas = handrail.read_table(data_folder / "compas" / "compas.csv")
    assert list(compas.groupby("race")["two_year_recid"].mean()) == close([0.52315, 0.38305])


def test_importance_sampling_estimates_the_mean_under_p():
    assert importance_mean(np.log([1, 3]), np.array([0, 1])) == close(0.75)


def test_kernel_eigenvalues_and_radius():
    assert [kebo.eigenvalue(5, j) for j in range(3)] == close([0.962912, 0.035712, 0.001325], 6)
    assert [kebo.radius(5, 31, 10), kebo.radius(5, 31, 10, as_printed=True)] == close(
        [15.991963, 4.171632], 6
    )
    assert kebo.radius(0.1, 10**6, 10) == np.inf


def test_the_mmd_estimator_has_normalisers():
    assert kebo.squared_mmd(np.array([[0], [1]]), np.log([1, 3]), np.array([[0], [2]]), 1) == close(
        0.226487, 6
    )


def test_the_bound_includes_the_output_bias():
    p, q = ((np.zeros((1, 1, 1)), np.array([[bias]])) for bias in (0.0, 100.0))
    corrected, printed, by_range = kebo.bounds(p, q, 1.0, 1.0)
    assert printed < 100 <= by_range <= corrected


@pytest.fixture(scope="module")
def lecture():
    model, data = slope_model(0.5), table([1, 2], [1, 2])
    return model, data, laplace(model, data)


def test_the_precision_sums_over_rows_and_adds_the_prior(lecture):
    gaussian = lecture[2].gaussian
    assert (np.exp(-2 * gaussian.log_det_root), gaussian.mean[0]) == close((21, 0.952381), 4)


def test_the_taylor_term_is_subtracted(lecture):
    model, data, posterior = lecture
    at = [float(model.log_density(posterior.gaussian.mean + d, data)) for d in (0, 0.1)]
    assert at[1] - at[0] == close(-0.105, 4)


def test_the_predictive_variance_uses_the_inverse(lecture):
    assert 0.25 + lecture[2].draws_at(np.array([[3.0]])).closed_form[1][0, 0] == close(0.678571)


def test_the_evidence(lecture):
    assert lecture[2].log_evidence == close(-2.450034)


def test_the_fisher_matrix_draws_y_from_the_model(lecture):
    model, data, _ = lecture
    assert fisher(model, np.float32([7]), data, "full")[1] == close([20])


def test_kfac_multiplies_two_averages():
    # A per-row noise of 1/3 and 1 gives g = 3 and 1 at the inputs a = 1 and 2.
    model = Model.of(
        MLP(1, (), 1, "tanh"), Normal(np.float32(1), "fixed"), [np.ones((1, 1)), np.ones(1)]
    )
    data = dataclasses.replace(table([1, 2], [0, 0]), sample_weight=np.float32([9, 1]))
    per_row = []
    for structure in ("kron", "full"):
        basis, values = fisher(model, np.zeros(2, np.float32), data, structure)
        per_row.append(float(np.sum(basis.into(np.eye(2)[:1]) ** 2 * values)) / 2)
    assert per_row == close([12.5, 6.5])


def test_temperature_scaling():
    assert fit_temperature([[0, 2.0]] * 4, [1, 1, 1, 0]) == close(1.820478)


def test_pac_bayes_in_both_forms():
    assert risk_bounds(0.1, 10, 1000, 0.05) == close((0.170192, 0.199761), 6)
