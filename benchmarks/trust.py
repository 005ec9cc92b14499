"""Calibration, referral, groups, and the checks on an approximation."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from common import (
    ICU_FEATURES,
    THESIS_TOY,
    last_is_target,
    quartic,
    run_named,
    show,
    standard_splits,
    table,
    timed,
)
from scipy.stats import spearmanr
from sklearn.datasets import make_moons
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from handrail import BNNClassifier, BNNRegressor, ConvergenceWarning, DataWarning, diagnostics
from handrail.methods import BBB, HMC

warnings.simplefilter("ignore", DataWarning)


def three_way(estimator, X, y, training_rows, fits, resplits):
    """A model, and calibration and test rows: each fit's other rows are halved several times."""
    rng = np.random.default_rng(0)
    for seed in range(fits):
        train, rest = np.split(rng.permutation(len(y)), [training_rows])
        model = estimator(random_state=seed).fit(X.iloc[train], y.iloc[train])
        for _ in range(resplits):
            yield (
                model,
                *(
                    (X.iloc[part], y.iloc[part])
                    for part in np.array_split(rng.permutation(rest), 2)
                ),
            )


def covered(model, X, y):
    if hasattr(model, "classes_"):
        return pd.Series(
            model.predict_set(X, 0.9)[np.arange(len(y)), np.searchsorted(model.classes_, y)],
            y.index,
        )
    lower, upper = model.predict_dist(X).interval(0.9)
    return (lower <= y) & (y <= upper)


def coverage():
    concrete, strength = last_is_target("uci/concrete.csv")
    for name, estimator, X, y, by in (
        ("concrete", BNNRegressor, concrete.assign(young=concrete.age < 28), strength, "young"),
        ("energy", BNNRegressor, *last_is_target("uci/energy.csv"), "height"),
        ("compas", BNNClassifier, *last_is_target("compas/compas.csv"), "sex"),
    ):
        overall, groups = [], []
        for model, held, test in three_way(
            estimator, X, y, min(len(y) // 2, 1000), fits=20, resplits=1
        ):
            overall.append(covered(model.calibrate(*held), *test).mean())
            groups.append(covered(model.calibrate(*held, by=by), *test).groupby(test[0][by]).mean())
        show(name, coverage=np.mean(overall), by=by, lowest_group=np.mean(groups, axis=0).min())


def referral():
    for name in ("compas/compas.csv", "tables/bank_marketing.csv"):
        X, y = last_is_target(name)
        figures = []
        for model, held, (test, truth) in three_way(
            partial(BNNClassifier, method="mclmc"), X, y, len(y) // 3, fits=4, resplits=10
        ):
            decided = model.calibrate(*held, max_error=0.05).decide(test)
            figures.append(
                [np.mean(~decided.refer), (decided.prediction != truth)[~decided.refer].mean()]
            )
        answered, error = np.transpose(figures)
        show(
            name,
            splits_within=np.mean(~(error > 0.05)),
            error=np.nanmean(error),
            answered=answered.mean(),
            least_answered=answered.min(),
        )


def unfamiliar():
    shares = []
    for seed, (X, y, test, _) in enumerate(standard_splits(*last_is_target("uci/concrete.csv"), 5)):
        model = BNNRegressor(random_state=seed).fit(X, y)
        shares.append(
            [
                model.decide(rows).refer.mean()
                for rows in (test, test.assign(cement=100 * test.cement))
            ]
        )
    show(
        "concrete",
        untouched=np.mean(shares, axis=0)[0],
        cement_times_100=np.mean(shares, axis=0)[1],
    )


def groups():
    rows = table("icu/mimic4_demo_hourly.csv")
    X, y, proba, powers = rows[ICU_FEATURES], rows.action, np.zeros((3, len(rows))), []
    for train, test in GroupKFold(3).split(rows, groups=rows.patient_id):
        seen = X.iloc[train], y.iloc[train]
        models = (
            BNNClassifier(method="mclmc", hidden=(32, 32), random_state=0).fit(
                *seen, groups=rows.patient_id.iloc[train]
            ),
            BNNClassifier(method="mclmc", hidden=(32, 32), random_state=0).fit(*seen),
            make_pipeline(StandardScaler(), LogisticRegression()).fit(*seen),
        )
        proba[:, test] = [model.predict_proba(X.iloc[test])[:, 1] for model in models]
        powers.append(round(models[0].likelihood_power_, 4))
    names = "with_groups", "without", "logistic_regression"
    show(
        "log-loss on new patients",
        **{name: log_loss(y, p) for name, p in zip(names, proba, strict=True)},
        powers=powers,
    )


def known_errors():
    """`approximation_error` on the quartic toy, with and without further rounds."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    (X, y), reference = quartic(), table("reference/quartic_posterior.csv")
    at, figures = reference[["x"]], {"default": [], "one round": []}
    methods = "bbb", "svgd", "laplace", "ensemble"
    # Each fit has a seed of its own, or the methods would share their reference chains.
    for seed, method in enumerate(methods * 5):
        model = BNNRegressor(method=method, random_state=seed, **THESIS_TOY).fit(X, y)
        dist = model.predict_dist(at)
        mean = np.abs(dist.mean - reference["mean"]).max()
        std = np.abs(dist.draws.std(axis=0) - reference["std"]).max()
        for name, options in (("default", {}), ("one round", {"time_budget": 0})):
            found, seconds = timed(diagnostics.approximation_error, model, X, y, at, **options)
            figures[name].append(
                {
                    "miss": abs(found.mean_error - mean),
                    "width": np.ptp(found.mean_interval),
                    "seconds": seconds,
                    "can_tell": found.can_tell,
                    "holds_mean": found.mean_interval[0] <= mean <= found.mean_interval[1],
                    "holds_std": found.std_interval[0] <= std <= found.std_interval[1],
                }
            )
    for name, rows in figures.items():
        each = pd.DataFrame(rows)
        show(
            f"{name}, of {len(each)} fits",
            largest_miss=each.miss.max(),
            **each[["width", "seconds"]].median(),
            **each[["can_tell", "holds_mean", "holds_std"]].sum(),
        )


def ranking():
    """Twenty varied fits of Bayes by Backprop, ranked by each check and by their true error."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    toy, reference = quartic(), table("reference/quartic_posterior.csv")
    moons, yacht = make_moons(60, noise=0.25, random_state=0), last_is_target("uci/yacht.csv")
    small = {"hidden": (10,), "activation": "rbf", "prior_std": 1.0}
    for name, estimator, settings, (X, y), at in (
        ("quartic", BNNRegressor, THESIS_TOY, toy, reference[["x"]]),
        ("moons", BNNClassifier, small, moons, np.random.default_rng(0).uniform(-2, 3, (100, 2))),
        (
            "yacht",
            BNNRegressor,
            small | {"noise": 3.0},
            (yacht[0][::2], yacht[1][::2]),
            yacht[0][1::2],
        ),
    ):
        long_run = HMC(chains=16, warmup=500, steps=1000, draws=100, leapfrog_steps=150)
        exact = estimator(method=long_run, random_state=99, **settings).fit(X, y)
        truth = (
            reference["mean"].to_numpy()
            if name == "quartic"
            else exact.predict_dist(at).draws.mean(axis=0)
        )
        rng, figures = np.random.default_rng(0), []
        for seed in range(20):
            varied = BBB(
                steps=int(10 ** rng.uniform(2, 4)), learning_rate=10 ** rng.uniform(-2.5, -1)
            )
            model = estimator(method=varied, random_state=seed, **settings).fit(X, y)
            kebo = diagnostics.kebo(model, reference=exact)
            figures.append(
                {
                    "true": np.abs(model.predict_dist(at).draws.mean(axis=0) - truth).max(),
                    "short_chains": diagnostics.approximation_error(
                        model, X, y, at, time_budget=10
                    ).mean_error,
                    "kebo_estimate": diagnostics.kebo(model, X, y).estimate,
                    "psis": diagnostics.psis(model, X, y).k_hat,
                    **{
                        bound: getattr(kebo, bound)
                        for bound in ("bound", "printed_bound", "range_bound")
                    },
                }
            )
        each = pd.DataFrame(figures)
        show(
            f"{name}, Spearman",
            **{check: spearmanr(each["true"], each[check])[0] for check in each.columns[1:4]},
        )
        if name == "quartic":
            show(
                f"{name}, medians",
                **each.drop(columns="psis").median(),
                bound_below_truth=int((each.bound < each["true"]).sum()),
                estimate_below_truth=int((each.kebo_estimate < each["true"]).sum()),
            )


if __name__ == "__main__":
    run_named(coverage, referral, unfamiliar, groups, known_errors, ranking)
