"""What is drawn is what the model predicts."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from support import patients, with_rules

from handrail import InputError, plots

X, DOSE, DRUG = patients()
SWEEP = X.iloc[[0] * 41].assign(weight=np.linspace(120, 40, 41))


@pytest.fixture
def ax():
    return Figure().subplots()


def test_bands_show_the_mean_the_baseline_and_the_forbidden_region(regressor, ax):
    model = with_rules(regressor, ["if 60 <= weight <= 80 then dose <= 15"])
    plots.bands(model, SWEEP, "weight", baseline=regressor, noise=True, ax=ax)
    for drawn, fitted in zip(ax.lines, (regressor, model), strict=True):
        np.testing.assert_allclose(drawn.get_ydata(), fitted.predict(SWEEP)[::-1])
    [shade] = [
        area.get_paths()[0].get_extents()
        for area in ax.collections
        if area.get_label() == "ruled out"
    ]
    assert (shade.x0, shade.x1, shade.y0) == (60, 80, 15)


def test_draws_and_traces_are_the_models_draws(regressor):
    every = regressor.predict_dist(SWEEP).draws
    lines = plots.draws(regressor, SWEEP, "weight", count=5, ax=Figure().subplots()).lines
    assert len(lines) == 5
    np.testing.assert_array_equal(lines[0].get_ydata(), every[0, ::-1])
    chains = plots.traces(regressor, SWEEP, row=3, ax=Figure().subplots()).lines
    np.testing.assert_array_equal(
        np.concatenate([chain.get_ydata() for chain in chains]), every[:, 3]
    )


@pytest.mark.slow
def test_the_prior_predictive_is_wider_than_the_data(regressor, ax):
    model = type(regressor)(random_state=0)
    assert np.ptp(
        plots.prior_predictive(model, X, DOSE, SWEEP, "weight", ax=ax).get_ylim()
    ) > 2 * np.ptp(DOSE)


def test_effect_recovers_the_slope(regressor, ax):
    x, y = plots.effect(regressor, X, "weight", ax=ax).lines[0].get_data()
    assert np.polyfit(x, y, 1)[0] == pytest.approx(1 / 6, abs=0.01)


def test_reliability_and_risk_end_at_the_scores(regressor, classifier):
    levels, covered = (
        plots.reliability(regressor, X, DOSE, ax=Figure().subplots()).lines[1].get_data()
    )
    assert dict(zip(levels, covered, strict=True))[0.9] == regressor.evaluate(X, DOSE)["coverage"]
    risk = plots.risk_coverage(classifier, X, DRUG, ax=Figure().subplots()).lines[0].get_ydata()
    assert risk[0] < risk[-1] == pytest.approx(1 - classifier.score(X, DRUG))


def test_the_class_map_changes_colour_with_the_class(classifier, ax):
    pixels = (
        plots.class_map(classifier, X.assign(pregnant=False), ("weight", "age"), y=DRUG, ax=ax)
        .images[0]
        .get_array()
    )
    legend = {
        text.get_text(): patch.get_facecolor()[:3]
        for text, patch in zip(ax.get_legend().texts, ax.get_legend().legend_handles, strict=True)
    }
    np.testing.assert_allclose(
        [pixels[20, 60, :3], pixels[-20, 60, :3]], [legend["none"], legend["statin"]]
    )
    with pytest.raises(InputError, match="for a regressor"):
        plots.bands(classifier, X, "age", ax=ax)
