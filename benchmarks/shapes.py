"""What knowledge of shapes gains, beyond the data and on few rows, and what it costs."""

import time
import warnings

import numpy as np
import pandas as pd
from common import last_is_target, run_named, show, table
from sklearn.linear_model import LinearRegression
from sklearn.metrics import root_mean_squared_error

from handrail import BNNClassifier, BNNRegressor

SATURATING = {
    "logarithm": lambda x: np.log(x),
    "square root": lambda x: 0.7 * np.sqrt(x),
    "hyperbola": lambda x: 5 * x / (x + 8),
    "exponential": lambda x: 3.5 * (1 - np.exp(-x / 12)),
    "plateau": lambda x: np.minimum(x, 15) / 5,
}


def errors(rules, cases):
    """The RMSE in each case, which is training X and y, then test X and y."""
    return np.array(
        [
            root_mean_squared_error(
                truth, BNNRegressor(rules, random_state=seed).fit(X, y).predict(test)
            )
            for seed, (X, y, test, truth) in enumerate(cases)
        ]
    )


def young_concrete(seeds):
    X, y = last_is_target("uci/concrete.csv")
    for seed in range(seeds):
        train = X[X.age <= 28].sample(200, random_state=seed)
        yield train, y[train.index], X[X.age > 28], y[X.age > 28]


def older_concrete():
    cases, at_zero = list(young_concrete(10)), "if age == 0 then strength == 0"
    for trend in ("increases", "saturates"):
        rules = ["strength >= 0", f"strength {trend} with age"]
        for name, more in ((trend, []), (f"{trend}, and 0 at age 0", [at_zero])):
            rmse = errors([*rules, *more], cases)
            show(name, rmse=rmse.mean(), worst=rmse.max())
    rmse = []
    for X, y, test, truth in cases:
        line = LinearRegression().fit(X.assign(age=np.log(X.age)), y)
        rmse.append(root_mean_squared_error(truth, line.predict(test.assign(age=np.log(test.age)))))
    show("regression on log age", rmse=np.mean(rmse), worst=np.max(rmse))


def made_up_curves(curve, seeds):
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.normal(size=(400, 4)), columns=list("abcd"))
        X["x"] = np.concatenate([rng.uniform(1, 30, 200), rng.uniform(30, 150, 200)])
        mean = curve(X.x) + 0.7 * X.a + 0.5 * np.tanh(X.b) * X.c
        y = (mean + rng.normal(0, 0.3, 400)).rename("y")
        yield X[:200], y[:200], X[200:], mean[200:]


def known_curves():
    for name, curve in SATURATING.items():
        cases = list(made_up_curves(curve, 3))
        rules = {"none": None, "increases": "y increases with x", "saturates": "y saturates with x"}
        show(name, **{key: errors(each, cases).mean() for key, each in rules.items()})


def faster_yachts():
    X, y = last_is_target("uci/yacht.csv")
    slow = X.froude <= 0.35
    cases = [(X[slow], y[slow], X[~slow], y[~slow])] * 5
    rises, bends = f"{y.name} increases with froude", f"{y.name} is convex in froude"
    for name, rules in {"no rule": None, "increases": rises, "and convex": [rises, bends]}.items():
        show(name, rmse=errors(rules, cases).mean())


def few_rows():
    trends = [
        "strength increases with age, cement, slag and fly_ash",
        "strength decreases with water",
        "strength >= 0",
    ]
    concrete = {"trends": trends, "and saturation": [*trends, "strength saturates with age"]}
    pima = pd.concat(
        [table(f"outcomes/pima_{p}.csv") for p in ("train", "test")], ignore_index=True
    )
    for name, estimator, rows, sets in (
        ("concrete", BNNRegressor, table("uci/concrete.csv"), concrete),
        ("Pima", BNNClassifier, pima, {"trends": "P(Yes) increases with glu, bmi, ped and age"}),
    ):
        X, y = rows.iloc[:, :-1], rows.iloc[:, -1]
        scores = np.zeros((20, 1 + len(sets)))
        for seed in range(20):
            train = X.sample(100, random_state=seed).index
            for column, each in enumerate((None, *sets.values())):
                model = estimator(each, random_state=seed).fit(X.loc[train], y[train])
                found = model.evaluate(X.drop(train), y.drop(train))
                scores[seed, column] = found.get("log_likelihood") or -found["log_loss"]
        show(f"{name}, no rules", log_likelihood=scores[:, 0].mean())
        for rules, gains in zip(sets, scores.T[1:] - scores[:, 0], strict=True):
            error, improved = gains.std(ddof=1) / np.sqrt(20), int(np.sum(gains > 0))
            show(f"{name}, {rules}", gain=gains.mean(), standard_error=error, splits=improved)


def cost():
    X, y = last_is_target("uci/concrete.csv")
    five = [
        "strength saturates with age",
        "strength increases with cement",
        "strength decreases with water",
        "strength is concave in superplasticizer",
        "strength has one peak in slag at 200",
    ]
    seconds = np.zeros((8, 2))
    for seed, column in np.ndindex(seconds.shape):
        start = time.perf_counter()
        BNNRegressor((None, five)[column], random_state=seed).fit(X, y)
        seconds[seed, column] = time.perf_counter() - start
    for title, times in (("first fit", seconds[0]), ("later fits", np.median(seconds[1:], axis=0))):
        show(title, none_seconds=times[0], ratio=times[1] / times[0])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_named(older_concrete, known_curves, faster_yachts, few_rows, cost)
