"""False alarms and power of `drift` on the everyday tables.

python benchmarks/drift.py [halves] [faults] [fitted]

A column's checks do not depend on the network, so `halves` and `faults` use a quick linear model.
`fitted` uses the default one, whose predictions and referrals are what a user would see.
"""

import warnings
from collections import Counter

import numpy as np
import pandas as pd
from common import last_is_target, run_named, show

from handrail import BNNClassifier, BNNRegressor, HandrailWarning
from handrail.methods import MAP

TABLES = (
    "alzheimers ames attrition caravan carseats churn college computers cps_wages hotel_rates "
    "hpc_jobs spam7"
).split()
SPLITS, NEW_ROWS, FAULTS_OF_A_KIND = 10, 500, 25
QUICK = {"hidden": (), "method": MAP(steps=200, learning_rate=0.05)}


def fit(X, y, rows, **settings):
    estimator = BNNRegressor if y.dtype.kind in "if" and y.nunique() > 2 else BNNClassifier
    if settings and estimator is BNNRegressor:
        settings["noise"] = float(y.std())  # which saves choosing it by cross-validation
    return estimator(random_state=0, **settings).fit(X.iloc[rows], y.iloc[rows])


def flagged(model, X):
    found = model.drift(X)
    return list(found.index[found["drifted"]])


def halves():
    """Fit to a random half, and compare the other."""
    alarms = Counter()
    for name in TABLES:
        X, y = last_is_target(f"everyday/{name}.csv")
        for seed in range(SPLITS):
            old, new = np.array_split(np.random.default_rng(seed).permutation(len(X)), 2)
            if names := flagged(fit(X, y, old, **QUICK), X.iloc[new]):
                alarms[name] += 1
                print(f"  {name}, split {seed}: {names}")
        show(name, runs=SPLITS, flagged=alarms[name])
    show("all", runs=SPLITS * len(TABLES), flagged=alarms.total())


def swapped(cells, rng):
    """Every label takes the place of another."""
    labels = rng.permutation(cells.dropna().unique())
    return cells.map(dict(zip(labels, np.roll(labels, 1), strict=True)))


def two_swapped(cells, _):
    two = list(cells.value_counts().index[:2])
    return cells.replace(dict(zip(two, two[::-1], strict=True)))


FAULTS = {
    "times 1.5": ("number", lambda cells, _: cells * 1.5),
    "emptied": (None, lambda cells, _: pd.Series(np.nan, cells.index)),
    "new labels": ("category", lambda cells, _: cells + " (new)"),
    "labels shuffled": ("category", swapped),
    "two commonest labels swapped": ("category", two_swapped),
}


def faults():
    """Spoil one column of 500 new rows. A fault is slight if it alters under 5% of its cells."""
    tallies = {kind: Counter() for kind in FAULTS}
    for name in TABLES:
        X, y = last_is_target(f"everyday/{name}.csv")
        if len(X) < NEW_ROWS + 250:
            continue
        rng = np.random.default_rng(0)
        order = rng.permutation(len(X))
        cut = min(len(X) // 2, len(X) - NEW_ROWS)
        model, held = fit(X, y, order[:cut], **QUICK), X.iloc[order[cut:]]
        columns = [c for c in model.fitted_model_.schema.columns if c.kind != "unused"]
        for kind, (suits, spoil) in FAULTS.items():
            names = [c.name for c in columns if suits in (None, c.kind) and c.high > c.low]
            missed, counts = Counter(), tallies[kind]
            for column in np.resize(rng.permutation(names), FAULTS_OF_A_KIND) if names else ():
                new = held.sample(NEW_ROWS, random_state=rng)
                cells = spoil(new[column], rng)
                found = flagged(model, new.assign(**{column: cells}))
                altered = (cells != new[column])[new[column].notna()].sum()
                is_slight = altered < 0.05 * NEW_ROWS
                counts.update(unaltered=int(altered == 0))
                missed[str(column)] += column not in found
                counts.update(runs=1, named=int(column in found), slight=int(is_slight))
                counts.update(slight_missed=int(is_slight and column not in found))
                counts.update(other_column=any(n != column and n in X for n in found))
            if names:
                show(f"{name}, {kind}", missed=dict(+missed))
    for kind, tally in tallies.items():
        show(kind, **tally, share=tally["named"] / tally["runs"])


def fitted():
    """The default model, on one random half of each table."""
    for name in TABLES:
        X, y = last_is_target(f"everyday/{name}.csv")
        old, new = np.array_split(np.random.default_rng(0).permutation(len(X)), 2)
        found = fit(X, y, old).drift(X.iloc[new])
        show(
            name,
            flagged=list(found.index[found["drifted"]]),
            prediction_psi=found.loc["(prediction)", "psi"],
            referrals=found.loc["(referrals)", "change"],
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", HandrailWarning)
    run_named(halves, faults, fitted)
