"""Classification toys (thesis, section 2.5)."""

from __future__ import annotations

import numpy as np
import pandas as pd

from handrail import plots
from handrail.estimators import BNNClassifier
from handrail.experiments.common import LONG_HMC, THESIS_VOCP, TOY, Result, panels


def three_classes() -> Result:
    """Figure 2.5.2."""
    rng, centres = np.random.default_rng(0), {"a": (0, -3), "b": (-3, 1), "c": (2, 3)}
    X = np.vstack([rng.normal(centre, 0.25, (8, 2)) for centre in centres.values()])
    y = np.repeat(list(centres), 8)
    rule = 'if 1 < x0 < 3 and -2 < x1 < 0 then y == "b"'
    baseline, model = (
        BNNClassifier(rules, method=LONG_HMC, **TOY).fit(X, y) for rules in (None, [rule])
    )
    figure, axes = panels("Baseline", "Prior with the rule", "Posterior with the rule")
    prior = BNNClassifier([rule], method=LONG_HMC, **TOY).fit_prior(X, y)
    for ax, fit in zip(axes, (baseline, prior, model), strict=True):
        plots.class_map(fit, X, y=y, ax=ax)
    box = rng.uniform((1, -2), (3, 0), (2000, 2))
    least, accuracy = model.predict_proba(box)[:, 1].min(), model.score(X, y)
    return Result(
        {
            "the prior predicts the class throughout the box": (prior.predict(box) == "b").all(),
            "the class has 0.9 or more throughout the box": least >= 0.9,
            "all training points are right": accuracy == 1,
        },
        {
            "least_probability_in_box": least,
            "baseline_least": baseline.predict_proba(box)[:, 1].min(),
            "training_accuracy": accuracy,
        },
        {
            "figures": "2.5.2",
            "finding": "the box takes the stated class, in the prior and the posterior",
        },
        {"three-classes": figure},
    )


def fair_hiring() -> Result:
    """Figure 2.5.4."""
    X = pd.DataFrame(
        {"protected": np.repeat([False, True], 10), "skill": np.tile(np.arange(1, 11) / 10, 2)}
    )
    hired = (X["skill"] > np.where(X["protected"], 0.8, 0.2)).astype(int).rename("hired")
    baseline = BNNClassifier(method=LONG_HMC, **TOY).fit(X, hired)
    model = BNNClassifier(
        ["P(hired == 1) is about skill"], rule_prior=THESIS_VOCP, method=LONG_HMC, **TOY
    ).fit(X, hired)
    skill = np.linspace(0, 1, 201)
    figure, axes = panels("Baseline", "P(hired) = skill, by the variational prior")
    thresholds = []
    for ax, fit in zip(axes, (baseline, model), strict=True):
        plots.class_map(fit, X, y=hired, ax=ax)
        groups = (pd.DataFrame({"protected": flag, "skill": skill}) for flag in (False, True))
        thresholds.append([float(np.mean(fit.predict(group) == 0)) for group in groups])
    return Result(
        {
            "the groups' thresholds are within 0.1 of each other": np.ptp(thresholds[1]) <= 0.1,
            "the baseline's are not": np.ptp(thresholds[0]) > 0.1,
        },
        {"thresholds": thresholds[1], "baseline_thresholds": thresholds[0]},
        {"figures": "2.5.4", "finding": "one separator for both groups, despite the biased data"},
        {"fair-hiring": figure},
    )
