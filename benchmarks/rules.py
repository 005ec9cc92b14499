"""How well rules hold across their regions, and what they cost."""

import warnings

import numpy as np
import pandas as pd
from common import ICU_FEATURES, last_is_target, run_named, show, standard_splits, table, timed
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import roc_auc_score, root_mean_squared_error
from sklearn.model_selection import GroupKFold, KFold

from handrail import BNNClassifier, BNNRegressor, RuleWarning
from handrail.priors import Conditional

warnings.simplefilter("ignore", RuleWarning)
CONCRETE_RULES = ["strength increases with age", "strength increases with cement", "strength >= 0"]


def region():
    X, y = last_is_target("uci/concrete.csv")
    box = np.random.default_rng(0).uniform(
        X.min(), X.max().where(X.columns != "age", 7), (50_000, 8)
    )
    rule = "prefer if age <= 7 then strength <= 60"
    for name, settings in {
        "no rule": {},
        "uniform points": {"rules": rule, "rule_prior": Conditional(placement="uniform")},
        "default points": {"rules": rule},
    }.items():
        figures = []
        for seed, (train, target, *test) in enumerate(
            standard_splits(X[X.age > 7], y[X.age > 7], 5)
        ):
            model = BNNRegressor(random_state=seed, **settings).fit(train, target)
            predicted = model.predict(pd.DataFrame(box, columns=X.columns))
            figures.append(
                [np.mean(predicted > 60), predicted.max(), model.evaluate(*test)["rmse"]]
            )
        share, largest, rmse = np.transpose(figures)
        show(
            name,
            violating=share.mean(),
            worst_split=share.max(),
            largest=largest.max(),
            rmse=rmse.mean(),
        )


def clinical():
    rows = table("icu/mimic4_demo_hourly.csv")
    low, high = rows["map"] <= 65, rows["map"] > 70
    for rules in (None, "prefer if map <= 65 then action == 1"):
        proba = np.zeros(len(rows))
        for train, test in GroupKFold(3).split(rows, groups=rows.patient_id):
            seen = rows.iloc[train][~low.iloc[train]]
            model = BNNClassifier(rules, random_state=0).fit(seen[ICU_FEATURES], seen.action)
            proba[test] = model.predict_proba(rows.iloc[test])[:, 1]
        show(
            rules or "no rule",
            violating=np.mean(proba[low] < 0.5),
            auc_above_70=roc_auc_score(rows.action[high], proba[high]),
        )


def parity():
    from fairlearn.reductions import DemographicParity, ExponentiatedGradient
    from sklearn.linear_model import LogisticRegression

    X, y = last_is_target("compas/compas.csv")
    numeric = pd.get_dummies(X, drop_first=True, dtype=float)
    numeric = (numeric - numeric.mean()) / numeric.std()
    folds = list(KFold(3, shuffle=True, random_state=0).split(X))

    def report(name, decided, **more):
        show(
            name,
            decision_gap=np.ptp(pd.Series(decided).groupby(X.race).mean()),
            accuracy=np.mean(decided == y),
            **more,
        )

    for rules in (
        None,
        "high_risk ignores race",
        "P(high_risk == 1) has parity across race within 0.02",
    ):
        proba = np.zeros(len(y))
        for train, test in folds:
            model = BNNClassifier(rules, random_state=0).fit(X.iloc[train], y.iloc[train])
            proba[test] = model.predict_proba(X.iloc[test])[:, 1]
        report(rules or "no rule", proba > 0.5, auc=roc_auc_score(y, proba))
    decided = np.zeros((2, len(y)))
    for train, test in folds:
        peer = ExponentiatedGradient(
            LogisticRegression(), DemographicParity(difference_bound=0.005)
        )
        peer.fit(numeric.iloc[train], y.iloc[train], sensitive_features=X.race.iloc[train])
        decided[:, test] = [peer.predict(numeric.iloc[test], random_state=seed) for seed in (0, 1)]
    report("fairlearn", decided[0], changed_on_second_call=np.mean(decided[0] != decided[1]))


def monotone():
    cars = table("tables/auto_mpg.csv").drop(columns="car name")
    tables = {
        "concrete": (*last_is_target("uci/concrete.csv"), {"age": 1, "cement": 1}),
        "auto_mpg": (
            cars.drop(columns="mpg"),
            cars.mpg,
            dict.fromkeys(["displacement", "horsepower", "weight"], -1),
        ),
    }
    for name, (X, y, signs) in tables.items():
        trends = [
            f"{y.name} {'in' if sign > 0 else 'de'}creases with {column}"
            for column, sign in signs.items()
        ]
        figures = []
        for seed, (train, target, test, truth) in enumerate(standard_splits(X, y, 10)):
            free, model = (
                BNNRegressor(r, random_state=seed).fit(train, target)
                for r in (None, [*trends, f"{y.name} >= 0"])
            )
            peer = HistGradientBoostingRegressor(monotonic_cst=signs, random_state=seed).fit(
                train, target
            )
            both = [fit.evaluate(test, truth) for fit in (free, model)]
            figures.append(
                [
                    *(s[k] for k in ("log_likelihood", "rmse") for s in both),
                    root_mean_squared_error(truth, peer.predict(test)),
                ]
            )
        labels = ["free_log_likelihood", "log_likelihood", "free_rmse", "rmse", "boosting_rmse"]
        show(name, **dict(zip(labels, np.mean(figures, axis=0), strict=True)))
        if name == "concrete":
            show("a million pairs", **violating_pairs(model, X, signs))


def violating_pairs(model, X, signs):
    rng, span, in_draws, in_predict = np.random.default_rng(0), np.ptp(X.to_numpy(), axis=0), 0, 0
    for block in range(200):
        column = list(signs)[block % len(signs)]
        low = pd.DataFrame(
            rng.uniform(X.min() - span, X.max() + span, (5000, len(span))), columns=X.columns
        )
        high = low.assign(
            **{column: low[column] + signs[column] * 10 ** rng.uniform(-4, 3, len(low))}
        )
        before, after = model.predict_dist(low), model.predict_dist(high)
        in_draws += int((after.draws < before.draws).any(axis=0).sum())
        in_predict += int((after.mean < before.mean).sum())
    return {"violating_in_predict": in_predict, "violating_in_any_draw": in_draws}


def cost():
    X, y = last_is_target("uci/concrete.csv")
    ranges = ["strength >= 0", "if age <= 3 then strength <= 60", "strength <= 20 + cement / 2"]
    sets = {"none": None, "monotone": CONCRETE_RULES, "ranges": ranges}
    seconds = np.array(
        [
            [timed(BNNRegressor(rules, random_state=seed).fit, X, y)[1] for rules in sets.values()]
            for seed in range(4)
        ]
    )
    for title, times in (("first fit", seconds[0]), ("later fits", np.median(seconds[1:], axis=0))):
        show(
            title,
            none_seconds=times[0],
            monotone_ratio=times[1] / times[0],
            ranges_ratio=times[2] / times[0],
        )


if __name__ == "__main__":
    run_named(region, clinical, parity, monotone, cost)
