"""A family that the package has never heard of works throughout, with no other change."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from exported import Exported, assert_agrees
from scipy import stats
from support import QUICK, ignoring, line

from handrail import BNNRegressor, ModelFileError, load
from handrail.families.base import FAMILIES
from handrail.families.location_scale import LocationScale
from handrail.families.shaped import Shaped
from handrail.methods import Laplace
from handrail.model import Data, Model
from handrail.networks.mlp import MLP
from handrail.predictive.distributions import Distribution
from handrail.predictive.noise import Noise
from handrail.predictive.support import Support
from handrail.tables.targets import Targets
from handrail.utils.arrays import namespace
from handrail.utils.jit import pytree

RATE = math.sqrt(2)  # which gives a variance of 1


class LaplaceNoise(Noise):
    def log_density(self, z):
        return math.log(RATE / 2) - RATE * abs(z)

    def mass(self, z):
        return -namespace(z).sign(z) * namespace(z).expm1(-RATE * abs(z)) / 2

    def inverse_mass(self, mass):
        return -np.sign(mass) * np.log1p(-2 * np.abs(mass)) / RATE

    def partial_mean(self, z):
        return -np.exp(-RATE * abs(z)) * (abs(z) + 1 / RATE) / 2

    def partial_variance(self, z):
        return 0.5 + np.sign(z) * (1 - np.exp(-RATE * abs(z)) * (z * z + RATE * abs(z) + 1)) / 2


@pytree
class DoubleExponential(LocationScale):
    name = "double_exponential"
    noise_shape = LaplaceNoise()
    fisher_information = (2.0, 1.0)


@dataclass(frozen=True, eq=False)
class PowerLaw(Distribution):
    """On 0 to 1, with the cdf y^power."""

    support = Support(0.0, 1.0)

    @property
    def power(self):
        return self.mean / (1 - self.mean)

    @property
    def variance(self):
        return self.partial_variance(1.0)

    def log_prob(self, y):
        xp = namespace(self.mean)
        return xp.log(self.power) + (self.power - 1) * xp.log(y)

    def cdf(self, y):
        return y**self.power

    def partial_mean(self, y):
        return self.mean * self.cdf(y) * (y - 1)

    def partial_variance(self, y):
        square = self.power / (self.power + 2) * y * y
        return self.cdf(y) * (square + self.mean**2 * (1 - 2 * y))

    def sample(self, rng):
        return rng.random(self.mean.shape) ** (1 / self.power)

    def tempered(self, temperature):
        return self


@pytree
class Power(Shaped):
    name, kind, shape_std = "power", PowerLaw, ()

    @classmethod
    def of(cls, targets, options):
        return cls(np.zeros(0, "f4"), np.zeros((0, 0), "f4"), np.ones((), "f4"), "fixed")

    def inverse_link(self, output):
        return 1 / (1 + namespace(output).exp(-namespace(output).clip(output, -5, 5)))

    def distribution(self, mean, log_exposure, shape):
        return PowerLaw(mean)


def table(seed, rows=400):
    X = line(0, 4, rows) + seed / 1e4  # the inputs of training rows cannot be calibrated on
    return X, 3 + 2 * X["x"] + np.random.default_rng(seed).laplace(0, 1 / RATE, rows)


(X, Y), HELD, NEW = table(0), table(1), table(2, 1000)
Y = Y.rename("y")
RULES = ["if x > 6 then y <= 14", "if x > 9 then P(y < 10) is about 0.5"]


@pytest.fixture(scope="module")
def model():
    return BNNRegressor(RULES, likelihood="double_exponential", noise="constant", **QUICK).fit(X, Y)


def test_it_predicts_its_own_distribution_and_scores_above_normal_noise(model):
    dist, truth = model.predict_dist(line(2, 2, 1)), stats.laplace(7, 1 / RATE)
    levels = [0.02, 0.3, 0.5, 0.9]
    np.testing.assert_allclose(dist.quantile(levels)[:, 0], truth.ppf(levels), atol=0.25)
    normal = BNNRegressor(likelihood="normal", noise="constant", **QUICK).fit(X, Y)
    # The two entropies differ by 0.07.
    assert model.evaluate(*NEW)["log_likelihood"] > normal.evaluate(*NEW)["log_likelihood"] + 0.03


def test_it_is_trained_under_its_own_density():
    family = DoubleExponential(np.float32(2), "fixed")
    density = Model.of(MLP(1, (), 1, "tanh"), family, [np.ones((1, 1)), np.ones(1)])
    data = Data.of(np.ones((1, 2)), np.array([0.5, 9]))
    expected = stats.laplace(1, 2 / RATE).logpdf([0.5, 9]).sum()
    assert float(density.log_fit(np.float32([1, 0]), data)) == pytest.approx(expected)


def test_it_obeys_a_range_rule_and_a_probabilistic_one(model):
    dist = model.predict_dist(line(6.1, 9))
    assert max(dist.mean.max(), dist.interval(0.99)[1].max(), dist.sample(200).max()) <= 14
    first, second = model.audit(X, points=300).rules
    assert first.guaranteed
    assert second.violation_rate < 0.1


def test_it_calibrates_is_saved_gets_a_report_and_exports(model, tmp_path, monkeypatch):
    model.save(tmp_path / "model")
    calibrated = load(tmp_path / "model").calibrate(*HELD)
    assert calibrated.evaluate(*NEW)["coverage"] == pytest.approx(0.9, abs=0.04)
    calibrated.report(tmp_path / "report.html", *NEW)
    assert "double_exponential" in (tmp_path / "report.html").read_text("utf-8")
    calibrated.export(tmp_path / "model.onnx")
    assert_agrees(Exported(tmp_path / "model.onnx"), calibrated, line(0, 12))
    monkeypatch.delitem(FAMILIES, "double_exponential")
    with pytest.raises(ModelFileError, match="Import the module that defines it"):
        load(tmp_path / "model")


@pytest.mark.slow
def test_a_family_with_a_distribution_of_its_own_does_all_of_that(tmp_path):
    def shares(seed):
        rows = table(seed)[0]
        power = np.exp(rows["x"] / 2 - 1)
        return rows, (np.random.default_rng(seed).random(len(rows)) ** (1 / power)).rename("y")

    with ignoring():
        rules = ["if x > 6 then y <= 0.8"]
        fitted = BNNRegressor(rules, likelihood="power", **QUICK).fit(*shares(0))
    assert fitted.predict(line(1, 3, 3)) == pytest.approx([0.378, 0.5, 0.622], abs=0.04)
    dist = fitted.calibrate(*shares(1)).predict_dist(line(6.1, 9))
    assert 0 <= dist.sample(200).min() <= dist.sample(200).max() <= dist.interval()[1].max() <= 0.8
    assert fitted.evaluate(*shares(2))["coverage"] == pytest.approx(0.9, abs=0.05)
    fitted.report(tmp_path / "report.html", *shares(2))
    assert "<code>power</code>" in (tmp_path / "report.html").read_text("utf-8")
    fitted.export(tmp_path / "model.onnx")
    assert_agrees(Exported(tmp_path / "model.onnx"), fitted, line(0, 9))


def test_laplaces_method_takes_it():
    with ignoring():
        fitted = BNNRegressor(
            likelihood="double_exponential", hidden=(), method=Laplace(steps=600), random_state=0
        ).fit(X, Y)
    # The information for the mean is twice a normal's, so the mean's error is 1 / sqrt(2 n).
    found = fitted.predict_dist(line(2, 2, 1)).epistemic_std
    assert found == pytest.approx(1 / math.sqrt(2 * len(Y)), rel=0.25)


def test_targets_carry_weights_and_further_numbers_to_the_likelihood():
    @pytree
    class Censored(DoubleExponential):
        def log_prob(self, parameters, targets):
            above = 0.5 - self.noise_shape.mass((targets[0] - parameters[0]) / parameters[1])
            exact = super().log_prob(parameters, targets)
            return namespace(exact).where(targets[1], exact, namespace(exact).log(above))

    family = Censored(np.float32(1), "fixed")
    targets = Targets(np.array([9, 0.5, 2]), np.array([1, 3, 2]), {"event": np.array([1, 1, 0])})[
        1:
    ]
    data = Data.of(np.ones((1, 2)), family.encode(targets), targets.sample_weight)
    density = Model.of(MLP(1, (), 1, "tanh"), family, [np.ones((1, 1)), np.ones(1)])
    truth = stats.laplace(1, 1 / RATE)
    expected = 3 * truth.logpdf(0.5) + 2 * truth.logsf(2)
    assert float(density.log_fit(np.float32([1, 0]), data)) == pytest.approx(expected)
