"""How many known shapes `suggest_rules` finds on made-up tables, and how many it invents."""

import warnings

import numpy as np
import pandas as pd
from common import run_named, show
from scipy.special import expit

from handrail import BNNClassifier, BNNRegressor

UP, DOWN, SATURATES = "increases with", "decreases with", "saturates with"
CONCAVE, CONVEX, PEAK, DIP = "is concave in", "is convex in", "has one peak in", "has one dip in"
# A function on [0, 1]; what should be suggested; and what else would be true.
EFFECTS = [
    (lambda u: u, {UP}, set()),
    (lambda u: -u, {DOWN}, set()),
    (lambda u: 1 - np.exp(-4 * u), {UP, SATURATES}, {CONCAVE}),
    (lambda u: np.exp(3 * u), {UP, CONVEX}, set()),
    (lambda u: 1 / (u + 0.2), {DOWN, CONVEX}, set()),
    (lambda u: -((u - 0.5) ** 2), {PEAK}, {CONCAVE}),
    (lambda u: np.abs(u - 0.45), {DIP}, {CONVEX}),
    (lambda u: expit(12 * (u - 0.5)), {UP}, set()),
    (lambda u: np.sin(4 * np.pi * u), set(), set()),
]


def made_up(seed, rows, shaped):
    """Ten correlated columns. Two interact, so that neither has a trend, and some do nothing."""
    rng = np.random.default_rng(seed)
    normal = 0.5 * rng.normal(size=(rows, 1)) + rng.normal(size=(rows, 10))
    units = pd.DataFrame(normal).rank(pct=True).to_numpy() ** rng.choice([1, 1, 1.5], 10)
    X = pd.DataFrame(units * 10.0 ** rng.integers(0, 4, 10)).add_prefix("x")
    signal, wanted, true = np.zeros(rows), set(), set()
    for column, effect in enumerate(rng.choice(len(EFFECTS), shaped)):
        function, expected, allowed = EFFECTS[effect]
        signal += (values := function(units[:, column])) / values.std()
        wanted |= {f"{shape} x{column}" for shape in expected}
        true |= {f"{shape} x{column}" for shape in expected | allowed}
    if shaped:
        signal += 8 * (units[:, 8] - 0.4) * (units[:, 9] - 0.4)
    return X, signal - signal.mean(), wanted, true, rng


def suggested(X, signal, rng, is_class):
    if is_class:
        model, y = BNNClassifier(positive_class=1), (rng.logistic(signal) > 0).astype(int)
    else:
        model, y = BNNRegressor(), rng.normal(signal)
    found = model.set_params(random_state=0).fit(X, y).suggest_rules(X, y)
    subject = "P(y == 1) " if is_class else "y "
    return {each.removeprefix(subject) for each in found if each.kind != "question"}


def known_shapes():
    for name, rows, is_class in (("numbers", 500, False), ("classes", 2000, True)):
        counts = np.zeros(4, int)
        for seed in range(100, 112):  # the thresholds were set on lower seeds
            X, signal, wanted, true, rng = made_up(seed, rows, shaped=4)
            found = suggested(X, signal, rng, is_class)
            counts += len(wanted), len(wanted & found), len(found), len(found - true)
            print("  missed", sorted(wanted - found), "false", sorted(found - true), flush=True)
        show(name, **dict(zip(["known", "found", "suggested", "false"], counts, strict=True)))


def noise():
    tables = [(seed, rows) for seed in range(5) for rows in (100, 500)]
    for name, is_class in (("numbers", False), ("classes", True)):
        made = (made_up(seed, rows, shaped=0) for seed, rows in tables)
        found = [suggested(X, signal, rng, is_class) for X, signal, _, _, rng in made]
        show(name, tables=len(tables), suggested=sum(map(len, found)))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_named(known_shapes, noise)
