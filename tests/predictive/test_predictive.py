"""The predictive distributions, against SciPy and numerical integration."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

from handrail import InputError
from handrail.predictive import ClassPredictive
from handrail.predictive.baselines import NormalBaseline
from handrail.predictive.intervals import Intervals
from handrail.predictive.location_scale import LocationScalePredictive
from handrail.predictive.metrics import sample_crps
from handrail.predictive.noise import NormalNoise, StudentNoise
from handrail.tables.targets import Targets

LINE = [(-np.inf, np.inf)]


def one_row(draws, stds, pieces=LINE, noise=None):
    lower, upper = np.array(pieces, float).T[:, None]
    arrays = np.array([draws], float), np.array([stds], float)
    return LocationScalePredictive(
        *arrays, noise or NormalNoise(), Intervals.of(lower, upper), np.zeros(1, bool), 0
    )


@pytest.mark.parametrize(
    ("dist", "exact"),
    [
        (one_row([1], [2]), stats.norm(1, 2)),
        (one_row([2], [2], [(0, 4)]), stats.truncnorm(-1, 1, 2, 2)),
        (one_row([1], [2], noise=StudentNoise()), stats.t(4, 1, np.sqrt(2))),
    ],
)
def test_one_draw_is_the_known_distribution(dist, exact):
    levels = np.array([0, 0.001, 0.3, 0.5, 0.95, 1])
    np.testing.assert_allclose(dist.quantile(levels)[:, 0], exact.ppf(levels), atol=1e-8)
    np.testing.assert_allclose(dist.std, exact.std())
    for y in (0.3, 3.0):
        np.testing.assert_allclose(
            [dist.cdf(y)[0], dist.log_prob(y)[0]], [exact.cdf(y), exact.logpdf(y)]
        )
    assert stats.kstest(dist.sample(5000)[:, 0], exact.cdf).pvalue > 0.001


def test_a_cut_draw_keeps_its_mean_by_a_point_mass_on_the_bound():
    dist, cut = one_row([1], [2], [(0, 4)]), stats.truncnorm(-0.5, 1.5, 1, 2)
    rest = 1 / cut.mean()
    assert dist.log_prob(0) == pytest.approx(np.log(1 - rest))
    assert dist.log_prob(3) == pytest.approx(np.log(rest * cut.pdf(3)))
    assert dist.cdf(3) == pytest.approx(1 - rest * cut.sf(3))
    assert dist.std**2 == pytest.approx(rest * cut.moment(2) - 1)
    assert dist.quantile([0.2, 0.9])[:, 0] == pytest.approx([0, cut.isf(0.1 / rest)])


@pytest.mark.parametrize("noise", [NormalNoise(), StudentNoise()])
@pytest.mark.parametrize("pieces", [[(0, np.inf)], [(-np.inf, 1)], [(0, 0.5), (0.6, 3)]])
def test_samples_near_a_bound_average_to_the_mean(noise, pieces):
    dist = one_row([0.1, 0.3, 0.8], [1, 2, 1], pieces, noise)
    samples = dist.sample(100_000)
    assert samples.mean() == pytest.approx(dist.mean[0], abs=4 * dist.std[0] / 100_000**0.5)
    assert samples.std() == pytest.approx(dist.std[0], rel=0.05)
    assert np.mean(samples <= 0.4) == pytest.approx(dist.cdf(0.4)[0], abs=0.006)


@pytest.mark.parametrize("noise", [NormalNoise(), StudentNoise()])
def test_a_mixture_cut_to_a_point_and_two_intervals_is_consistent(noise):
    dist = one_row([-1, 0.8, 1.5, 4], [0.5, 1, 0.3, 2], [(0, 0), (1, 2), (3, 9)], noise)

    def moment(power):
        def integrand(y):
            return y**power * np.exp(dist.log_prob(y)[0])

        return (
            integrand(0.0) + integrate.quad(integrand, 1, 2)[0] + integrate.quad(integrand, 3, 9)[0]
        )

    assert moment(0) == pytest.approx(1)
    assert dist.std[0] ** 2 == pytest.approx(moment(2) - moment(1) ** 2)
    assert dist.std**2 == pytest.approx(dist.epistemic_std**2 + dist.aleatoric_std**2)
    assert dist.log_prob(2.5) == -np.inf
    assert dist.quantile(0.1) == 0
    samples = dist.sample(20_000)
    for level in (0.4, 0.6, 0.9):
        assert dist.cdf(dist.quantile(level)) == pytest.approx(level)
        assert np.mean(samples <= dist.quantile(level)) == pytest.approx(level, abs=0.012)


def test_a_mean_in_a_gap_moves_to_the_nearest_side():
    assert one_row([0, 0, 3.9], [1, 1, 1], [(-np.inf, 1), (3, np.inf)]).mean == 1


def test_errata_spread_is_of_outputs_plus_noise():
    dist = one_row([0, 2], [0.1, 0.1])
    assert (dist.epistemic_std[0] ** 2, dist.std[0] ** 2) == pytest.approx((1, 1.01))


def test_errata_violating_mass_is_integrated_over_y():
    band = Intervals(np.array([[2.5]]), np.array([[3.0]]))
    assert 1 - one_row([2.75], [0.1]).probability(band)[0] == pytest.approx(0.012419, abs=1e-6)


def test_errata_probabilities_are_averaged_not_logits():
    dist = ClassPredictive(
        np.array([[[0, 0], [0, 4.0]]]),
        np.array(["a", "b"]),
        np.ones((1, 2), bool),
        np.zeros(1, bool),
    )
    assert dist.proba[0, 1] == pytest.approx(0.741007, abs=1e-6)
    assert dist.log_prob(["b"]) == pytest.approx(np.log(0.741007), abs=1e-6)
    assert dist.entropy == pytest.approx(stats.entropy(dist.proba[0]))
    assert dist.mutual_information == pytest.approx(
        dist.entropy - stats.entropy(dist.draws[:, 0].T).mean()
    )
    assert dist.prediction_set(0.7).tolist() == [[False, True]]
    assert dist.prediction_set(0.8).all()


def test_sampled_crps_matches_its_definition_and_the_closed_form():
    exact = integrate.quad(
        lambda t: (stats.norm.cdf(t, 1, 2) - (t >= 2)) ** 2, -30, 30, points=[2]
    )[0]
    y = np.array([2.0])
    assert NormalBaseline(1, 2).row_scores(Targets(y), 0.9).crps == pytest.approx(exact)
    assert sample_crps(one_row([1], [2]).sample(100_000), y) == pytest.approx(exact, rel=0.01)


@pytest.mark.parametrize(
    "call",
    [
        lambda d: d.interval(90),
        lambda d: d.quantile("a"),
        lambda d: d.cdf([1, 2]),
        lambda d: d.sample(0),
    ],
)
def test_bad_arguments_are_refused(call):
    with pytest.raises(InputError):
        call(one_row([0], [1]))


pieces = st.lists(st.tuples(st.integers(-6, 6), st.integers(-6, 6)), min_size=1, max_size=4)


@given(pieces, pieces)
def test_interval_algebra_matches_membership(first, second):
    grid = np.arange(-7, 7.1, 0.5)
    a, b = (Intervals.of(*np.array(part, float).T[:, None]) for part in (first, second))
    in_a, in_b = (
        np.any([(low <= grid) & (grid <= high) for low, high in part], axis=0)
        for part in (first, second)
    )
    for result, expected in ((a | b, in_a | in_b), (a & b, in_a & in_b)):
        np.testing.assert_array_equal(result.contains(grid[None])[0], expected)
        assert (result.lower[0, 1:] > result.upper[0, :-1]).all()
        if expected.any():
            distance = np.abs(grid[:, None] - grid[expected]).min(axis=1)
            np.testing.assert_array_equal(np.abs(result.nearest(grid[None])[0] - grid), distance)


def test_draws_that_are_sharper_than_their_spacing_still_give_the_posteriors_density():
    draws = np.random.default_rng(0).normal(size=(41, 200))
    allowed, y = Intervals.everything(np.ones(41, bool)), np.linspace(-2, 2, 41)
    dist = LocationScalePredictive(
        draws, np.full(draws.shape, 1e-3), NormalNoise(), allowed, y > 9, 0, noise_varies=True
    )
    assert np.abs(dist.log_prob(y) - stats.norm.logpdf(y)).mean() < 0.2
