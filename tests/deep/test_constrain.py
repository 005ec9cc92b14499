"""Constraints on trained networks, against closed forms, quadrature and the estimators' HMC."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from scipy import optimize, special, stats

from handrail import BNNRegressor, InputError, ModelFileError, RuleError, RuleWarning, deep
from handrail.experiments.common import TOY, quartic
from handrail.methods import HMC
from handrail.storage.container import read_file, write_file

RNG = np.random.default_rng(0)
# The third column is 0 in training, so that the data says nothing about the region.
X = (RNG.normal(size=(200, 3)) * [1, 1, 0]).astype("f4")
WEIGHTS = np.array([[-3, 0, 3], [0, 1, 0], [0, 0, 1]], "f4")
CLASSES = np.argmax(X @ WEIGHTS + RNG.gumbel(size=(200, 3)), axis=1)


def linear(params, x):
    return x @ params["w"] + params["b"]


def linear_network(weights):
    return linear, {"w": np.array(weights, "f4"), "b": np.zeros(np.shape(weights)[1], "f4")}


CLASSIFIER = linear_network(WEIGHTS)


def region(rng):
    return rng.normal(size=(64, 3)) * [1, 1, 0.2] + [0, 0, 3]


POINTS = region(np.random.default_rng(1)).astype("f4")


@pytest.fixture(scope="module")
def never_two():
    return deep.constrain(CLASSIFIER, X, CLASSES, [deep.Constraint(region, "y != 2")])


def test_a_forbidden_class_goes_from_new_inputs_and_stays_on_ordinary_ones(never_two):
    rule, plain = deep.Constraint(region, "y != 2"), deep.laplace(CLASSIFIER, X, CLASSES)
    (before,), (after,) = plain.audit([rule]), never_two.audit([rule])
    assert before.violation_rate > 0.5
    assert after.violation_rate < 0.01
    assert after.violating_mass < 0.02
    assert after.rows == 1024
    assert np.mean(never_two.predict(X) == plain.predict(X)) > 0.95
    assert np.array_equal(CLASSIFIER[1]["w"], WEIGHTS)
    assert never_two.log_evidence is None


def test_an_audit_counts_predictions_and_never_guarantees(never_two):
    rules = [deep.Constraint(POINTS, "y != 2"), deep.Constraint(X, "y in [0, 1]")]
    audit = never_two.audit(rules)
    assert audit[0].holds
    assert not audit[0].guaranteed
    assert "not guaranteed" in str(audit[0])
    assert audit[1].violation_rate == np.mean(never_two.predict(X) == 2) > 0
    assert audit[1].violating_mass == pytest.approx(never_two.predict_proba(X)[:, 2].mean())
    assert not audit.holds


def test_it_calibrates_saves_and_loads(never_two, tmp_path):
    never_two.save(path := tmp_path / "posterior.handrail")
    again = deep.load(path, CLASSIFIER)
    assert np.array_equal(again.predict_dist(POINTS).draws, never_two.predict_dist(POINTS).draws)
    assert again.calibrate(X, CLASSES).temperature != 1
    assert 2 not in again.predict(POINTS)
    kind, content = read_file(path)
    content["laplace"]["shift"] = content["laplace"]["shift"][:1]
    write_file(path, kind, content)
    with pytest.raises(ModelFileError, match="do not fit"):
        deep.load(path, CLASSIFIER)


@pytest.mark.slow
@pytest.mark.parametrize("weights", ["last_layer", "all"])
def test_the_mean_is_the_one_that_another_optimiser_finds(weights):
    """One logit. The objective is written out again here, with the thesis's c of 300."""
    slopes, y = np.array([2.0, 0, 1]), (X[:, 0] + RNG.logistic(size=200) / 2 > 0) * 1
    network, rule = linear_network(slopes[:, None]), deep.Constraint(POINTS, [0.8, 0.2])
    settings = {"prior_precision": 4.0, "curvature": "full", "steps": 4000}
    with pytest.warns(RuleWarning):  # the rows hold the slope in the first column against the rule
        posterior = deep.constrain(network, X, y, rule, weights, **settings)
    shrinking = (1 + np.pi * posterior.output_variance(POINTS)[:, 0] / 8) ** -0.5

    def cross_entropy(wanted, logits):
        return np.logaddexp(0, logits) - wanted * logits

    def loss(shift):
        at_rows, at_points = (x @ (slopes + shift[:3]) + shift[3] for x in (X, POINTS))
        data = cross_entropy(special.expit(X @ slopes), at_rows).sum()
        return data + 299 * cross_entropy(0.2, shrinking * at_points).mean() + 2 * shift @ shift

    shift = optimize.minimize(loss, np.zeros(4)).x
    expected = special.expit(shrinking * (POINTS @ (slopes + shift[:3]) + shift[3]))
    np.testing.assert_allclose(posterior.predict_proba(POINTS)[:, 1], expected, atol=0.01)


NUMBERS = X[:, 0] + RNG.normal(0, 0.5, 200)
REGRESSOR = linear_network([[1.0], [0], [0]])


@pytest.mark.slow
@pytest.mark.parametrize("weights", ["last_layer", "all"])
def test_a_gaussian_rule_gives_bayesian_linear_regression(weights):
    """The rule counts as 30 observations of 4, spread over its points."""
    rule = deep.Constraint(POINTS, "y is about 4 within 2.5")
    settings = {"prior_precision": 1.0, "noise": 0.5, "steps": 4000}
    posterior = deep.constrain(REGRESSOR, X, NUMBERS, rule, weights, **settings)
    rows, points = (np.column_stack([x, np.ones(len(x))]) for x in (X, POINTS))
    strength, trained = 30 / len(points) / 2.5**2, np.array([1.0, 0, 0, 0])
    covariance = np.linalg.inv(rows.T @ rows / 0.25 + strength * points.T @ points + np.eye(4))
    mean = trained + covariance @ points.T @ (strength * (4 - points @ trained))
    np.testing.assert_allclose(posterior.predict(POINTS), points @ mean, atol=0.02)
    expected = np.diag(points @ covariance @ points.T)
    np.testing.assert_allclose(posterior.output_variance(POINTS)[:, 0], expected, rtol=0.01)


@pytest.mark.slow
def test_a_range_gives_nearly_the_truncated_gaussian():

    point = np.array([[0, 0, 1]], "f4")
    settings = {"prior_precision": 1.0, "noise": 0.5}
    posterior = deep.constrain(
        REGRESSOR, X, NUMBERS, deep.Constraint(point, "1 <= y <= 2"), **settings
    )
    dist, exact = posterior.predict_dist(point), stats.truncnorm(1, 2)
    assert dist.mean[0] == pytest.approx(exact.mean(), abs=exact.std() / 2)
    # A Gaussian that keeps off both walls is narrower than what they cut out.
    assert 0.4 * exact.std() < dist.epistemic_std[0] < exact.std()
    assert np.mean(np.abs(dist.draws - 1.5) < 0.5) > 0.95


@pytest.mark.slow
def test_a_rule_that_holds_already_changes_nothing():
    posterior = deep.constrain(REGRESSOR, X, NUMBERS, deep.Constraint(POINTS, "y <= 1000"))
    plain = deep.laplace(REGRESSOR, X, NUMBERS, "regression", "last_layer")
    np.testing.assert_allclose(posterior.predict(POINTS), plain.predict(POINTS), atol=1e-6)
    np.testing.assert_allclose(posterior.output_variance(X), plain.output_variance(X), rtol=1e-4)


@pytest.mark.slow
def test_the_units_of_a_number_do_not_matter():
    def fitted(unit):
        network, rule = linear_network([[unit], [0], [0]]), f"y >= {2 * unit}"
        posterior = deep.constrain(network, X, unit * NUMBERS, deep.Constraint(POINTS, rule))
        return posterior.predict(POINTS) / unit

    plain = fitted(1.0)
    assert plain.min() > 2
    np.testing.assert_allclose(fitted(1e4), plain, rtol=0.02)


@pytest.mark.slow
def test_the_narrow_band_agrees_with_the_estimators_hmc():
    table, y = quartic()
    x, rng = table.to_numpy("f4"), np.random.default_rng(0)

    def apply(params, x):
        return jnp.tanh(x @ params["w1"] + params["b1"]) @ params["w2"] + params["b2"]

    @jax.jit
    def step(params, moments):
        gradient = jax.grad(lambda p: jnp.mean((apply(p, x)[:, 0] - y) ** 2))(params)
        change, moments = optax.adam(0.01).update(gradient, moments)
        return optax.apply_updates(params, change), moments

    shapes = {"w1": (1, 20), "b1": 20, "w2": (20, 1), "b2": 1}
    params = {name: rng.normal(0, 0.5, shape).astype("f4") for name, shape in shapes.items()}
    moments = optax.adam(0.01).init(params)
    for _ in range(3000):
        params, moments = step(params, moments)
    at = np.vstack([x, np.linspace(-0.3, 0.3, 7)[:, None]])
    method = HMC(chains=8, warmup=400, steps=400, draws=32)
    exact = BNNRegressor("if -0.3 <= x <= 0.3 then 2.5 < y < 3", method=method, noise=0.1, **TOY)
    expected = exact.fit(table, y).predict(pd.DataFrame({"x": at[:, 0]}))
    assert np.abs(apply(params, at)[:, 0] - expected).max() > 0.3
    band = deep.Constraint(lambda rng: rng.uniform(-0.3, 0.3, (64, 1)), "2.5 < y < 3")
    for weights in ("last_layer", "all"):
        posterior = deep.constrain((apply, params), x, y, [band], weights, noise=0.1)
        np.testing.assert_allclose(posterior.predict(at), expected, atol=0.3)
        assert np.mean(np.abs(posterior.predict_dist(at[6:]).draws - 2.75) < 0.25) > 0.9


@pytest.mark.slow
def test_batches_give_what_arrays_give():
    def fitted(X, y, inputs):
        rule = deep.Constraint(inputs, "y != 2")
        return deep.constrain(CLASSIFIER, X, y, [rule], steps=300).predict_proba(POINTS)

    rows = ((X[i : i + 70], CLASSES[i : i + 70]) for i in range(0, 200, 70))
    assert np.array_equal(fitted(rows, None, [POINTS[:9], POINTS[9:]]), fitted(X, CLASSES, POINTS))


@pytest.mark.slow
def test_a_rule_that_is_not_learnt_warns_and_a_weight_strengthens_it():
    def rate(weight):
        rule = deep.Constraint(X, "y != 2", weight=weight)
        return deep.constrain(CLASSIFIER, X, CLASSES, rule).audit(rule)[0].violation_rate

    with pytest.warns(RuleWarning, match="still broken at"):
        assert rate(0.01) > 0.2
    assert rate(100) == 0


@pytest.mark.slow
def test_opposite_rules_on_separate_regions_are_no_contradiction():
    rules = [deep.Constraint(POINTS, "y == 0"), deep.Constraint(-POINTS, "y == 1")]
    with warnings.catch_warnings(action="error"):
        posterior = deep.constrain(CLASSIFIER, X, CLASSES, rules)
    assert all(rule.violation_rate < 0.05 for rule in posterior.audit(rules))


def unseeded(rng):
    return region(np.random.default_rng())


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ([(POINTS, "y != 3")], "no class 3"),
        ([(POINTS, "y in [1, 7]")], "(?s)no class 7.*classes are 0 to 2"),
        ([(POINTS, "y > 2")], "no value"),
        (
            [(POINTS, "y == 1"), (region, "y != 0"), (POINTS[5:9], "y != 1")],
            "'y == 1'.*'y != 1' con",
        ),
        ([(region, "y != 0"), (region, "y != 1"), (region, "y != 2")], "contradict each other"),
        ([(unseeded, "y == 0"), (unseeded, "y == 1")], "contradict each other"),
        ([(POINTS, "y != 1"), (POINTS, [1 / 3] * 3)], "contradict each other"),
        ([(POINTS, [0.5, 0.5, 0]), (POINTS, [0.2, 0.8, 0])], "contradict each other"),
        ([(POINTS, [0.5, 0.5])], "3 classes, but a rule gives 2"),
        ([(POINTS, [0.5, 0.4, 0.3])], "add up to 1"),
        ([(POINTS, [1.5, -0.5, 0])], "at least 0"),
        ([(POINTS, [np.nan, 0.5, 0.5])], "at least 0"),
        ([(POINTS, 1)], "must be a sentence"),
        ([(POINTS, "if x > 0 then y == 1")], "Leave the 'if' out"),
        ([(POINTS, "digit == 1")], "digit"),
        ([(POINTS, "P(y == 1) <= 0.1")], "cannot take the rule"),
        ([(POINTS, "y != 0 and y increases with x")], "one rule, not 2"),
        ([(POINTS[0], "y != 1")], r"of shape \(3,\)"),
        ([(POINTS[:0], "y != 1")], "In the inputs of .* no examples"),
        ([(lambda rng: None, "y != 1")], "must return an array"),
        ([], "at least one"),
    ],
)
def test_bad_constraints_are_refused_before_the_data_is_read(rules, message):
    def batches():
        yield X, CLASSES
        raise AssertionError("the work has begun")

    with pytest.raises(InputError, match=message):
        deep.constrain(CLASSIFIER, batches(), None, [deep.Constraint(*each) for each in rules])


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (["y > 5", "y < 3"], "contradict each other"),
        (["y > 5", "y is about 1 within 1"], "contradict each other"),
        (["5 < y < 3"], "contradicts itself"),
        (["y == 3"], "exact number"),
        ([[0.5, 0.5]], "must be a sentence"),
    ],
)
def test_bad_rules_about_a_number_are_refused(rules, message):
    with pytest.raises(RuleError, match=message):
        deep.constrain(REGRESSOR, X, NUMBERS, [deep.Constraint(POINTS, rule) for rule in rules])


def test_a_constraint_checks_its_arguments():
    with pytest.raises(InputError, match="read more than once"):
        deep.Constraint(iter([POINTS]), "y != 1")
    with pytest.raises(InputError, match="inputs first"):
        deep.Constraint("y != 1", POINTS)
    with pytest.raises(InputError, match="weight"):
        deep.Constraint(POINTS, "y != 1", weight=0)
