"""Regression toys with range and Gaussian rules (thesis, section 2.5)."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from handrail import plots
from handrail.estimators import BNNRegressor
from handrail.experiments.common import (
    LONG_BBB,
    LONG_HMC,
    THESIS_SVGD,
    THESIS_VOCP,
    TOY,
    Result,
    line,
    mark,
    panels,
    quartic,
)
from handrail.methods import SVGD


def narrow_band() -> Result:
    """Figures 2.5.1 and 2.5.5."""
    X, y = quartic()
    rule, wide, band, far = (
        "if -0.3 <= x <= 0.3 then 2.5 < y < 3",
        line(-5, 5),
        line(-0.3, 0.3),
        line(-4, 4, 2),
    )
    baseline = BNNRegressor(method=LONG_HMC, noise=0.1, **TOY).fit(X, y)
    # With the thesis's AdaGrad for SVGD, or its wide start for BBB, the wall stalls the fit.
    bbb = dataclasses.replace(LONG_BBB, initial_mean=None, initial_std=0.01)
    methods = {"HMC": LONG_HMC, "SVGD": SVGD(particles=50), "BBB": bbb}
    models = {
        name: BNNRegressor([rule], method=method, noise=0.1, **TOY).fit(X, y)
        for name, method in methods.items()
    }
    figure, (prior, *axes) = panels("Prior", *(f"Posterior, by {name}" for name in models))
    plots.prior_predictive(models["HMC"], X, y, wide, ax=prior)
    for ax, model in zip(axes, models.values(), strict=True):
        mark(plots.bands(model, wide, baseline=baseline, ax=ax), X, y)
    inside = {
        name: np.mean((np.abs(model.predict_dist(band).draws - 2.75) < 0.25).all(axis=1))
        for name, model in models.items()
    }
    errors = {name: np.abs(model.predict(X) - y).max() for name, model in models.items()}
    spread = (
        models["HMC"].predict_dist(far).epistemic_std / baseline.predict_dist(far).epistemic_std
    )
    return Result(
        {
            "at least 95% of HMC draws are inside the band": inside["HMC"] >= 0.95,
            "the spread at -4 and 4 is at least half the baseline's": spread.min() >= 0.5,
            "most draws of SVGD and BBB are inside it too": min(inside.values()) > 0.5,
            "all three fit the data within three times the noise": max(errors.values()) <= 0.3,
        },
        {
            "share_of_draws_inside": inside,
            "spread_over_baseline": spread.tolist(),
            "largest_training_error": errors,
        },
        {
            "figures": "2.5.1, 2.5.5",
            "finding": "the posterior fits the band, and stays unsure elsewhere",
        },
        {"narrow-band": figure},
    )


def same_sign() -> Result:
    """Figure 2.5.3a."""
    X, y, grid = pd.DataFrame({"x": [-7, -5, 2, 2.5]}), [-0.5, -1, 1, 0.7], line(-3, 3, 200)
    baseline = BNNRegressor(method=LONG_HMC, noise=0.1, **TOY).fit(X, y)
    model = BNNRegressor(
        ["if -3 <= x <= 3 then x * y >= 0"],
        rule_prior=THESIS_VOCP,
        method=LONG_HMC,
        noise=0.1,
        **TOY,
    ).fit(X, y)
    before, after = (
        np.abs(fit.predict_dist(grid).cdf(0) - (grid["x"] < 0)).mean() for fit in (baseline, model)
    )
    figure, [ax] = panels("x y ≥ 0, by the variational prior")
    mark(plots.bands(model, line(-8, 5), baseline=baseline, ax=ax), X, y)
    return Result(
        {"the violating mass is at most half the baseline's": after <= before / 2},
        {"violating_mass": after, "baseline_violating_mass": before},
        {"figures": "2.5.3a", "finding": "most of the mass lies in the permitted region"},
        {"same-sign": figure},
    )


def two_modes() -> Result:
    """Figures 2.5.3b and 2.5.6a."""
    X, y = pd.DataFrame({"x": [-3.5, -2, 2, 3.5]}), [-1, 0.25, 3.5, 4.5]
    priors: dict[str, Any] = {
        "conditional": "conditional",
        "variational": dataclasses.replace(THESIS_VOCP, initial_mean=1),  # as in Appendix E.1
        "variational, from the usual start": THESIS_VOCP,
        "the same, with the penalty too": "variational",
    }
    figure, axes = panels(*(f"SVGD: {name}" for name in priors))
    rule, found, errors = "if -1 <= x <= 1 then y <= 1 or y >= 2.5", {}, {}
    for ax, (name, prior) in zip(axes, priors.items(), strict=True):
        model = BNNRegressor([rule], rule_prior=prior, method=THESIS_SVGD, noise=0.1, **TOY)
        draws = model.fit(X, y).predict_dist(line(-1, 1)).draws
        found[name] = {
            "above": np.mean(draws.min(axis=1) >= 2.5),
            "below": np.mean(draws.max(axis=1) <= 1),
        }
        errors[name] = np.abs(model.predict(X) - y).max()
        mark(plots.draws(model, line(-5, 5), count=50, ax=ax), X, y)
    fewer, more = sorted(found["variational"].values())
    return Result(
        {
            "the conditional prior passes above and below": min(found["conditional"].values()) > 0,
            "the variational prior finds one side only": fewer == 0 < more,
            "at least 80% of its particles keep clear of the whole region": more >= 0.8,
            "both fit the data within three times the noise": (
                max(errors["conditional"], errors["variational"]) <= 0.3
            ),
        },
        {"share_of_particles_clear_throughout": found, "largest_training_error": errors},
        {
            "figures": "2.5.3b, 2.5.6a",
            "finding": "two modes with the conditional prior, one with the variational",
        },
        {"two-modes": figure},
    )


def noisy_cosine() -> Result:
    """Figure 2.5.6b."""

    def truth(table: pd.DataFrame) -> np.ndarray:
        return np.asarray(5 * np.cos(table["x"] / 1.7))

    X = pd.DataFrame({"x": [-2.7, -2.3, -2, 2, 2.3, 2.7]})
    y = truth(X) + np.random.default_rng(0).normal(size=len(X))
    centres = -2.01, 3.89, 15.03
    rules = [
        f"if abs(x - {at}) <= 0.5 then y is about 5 * cos(x / 1.7) within 1.25" for at in centres
    ]
    baseline, model = (
        BNNRegressor(given, method=LONG_HMC, noise=1.0, **TOY).fit(X, y) for given in (None, rules)
    )
    near, wide = pd.concat([line(at - 0.5, at + 0.5) for at in centres]), line(-5, 18)
    before, after = (np.abs(fit.predict(near) - truth(near)).max() for fit in (baseline, model))
    rmse = np.sqrt(np.mean((model.predict(X) - y) ** 2))
    figure, [ax] = panels("Gaussian rules at -2.01, 3.89 and 15.03")
    ax.plot(wide["x"], truth(wide), "k:", label="truth")
    mark(plots.bands(model, wide, baseline=baseline, ax=ax), X, y)
    return Result(
        {
            "in all three regions the mean is within 1.25 of the truth": after <= 1.25,
            "the baseline's is not": before > 1.25,
            "the data is fitted to within its noise": rmse <= 1,
        },
        {"largest_error": after, "baseline_largest_error": before, "training_rmse": rmse},
        {"figures": "2.5.6b", "finding": "the posterior fits the data and all three rules"},
        {"noisy-cosine": figure},
    )
