"""Dirty training values, and rows just outside the training data."""

import warnings

import numpy as np
from common import last_is_target, run_named, show
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.metrics import root_mean_squared_error

from handrail import BNNRegressor


def sentinel():
    X, y = last_is_target("faults/sentinel.csv")
    held = (np.arange(len(y)) % 4 == 0) & (X.ratio > -1000)
    model = BNNRegressor(random_state=0).fit(X[~held], y[~held])
    show("sentinel", rmse=root_mean_squared_error(y[held], model.predict(X[held])))


def repeats():
    """Four folds of the distinct rows, so that no test row has a copy in training."""
    X, y = last_is_target("faults/repeated_rows.csv")
    fold, covered = X.groupby(list(X), sort=False).ngroup() % 4, []
    for k in range(4):
        model = BNNRegressor(random_state=0).fit(X[fold != k], y[fold != k])
        covered.append(model.evaluate(X[fold == k], y[fold == k])["coverage"])
    show("repeated rows", coverage=float(np.mean(covered)))


def beyond():
    """The top fifth of the numeric column that a forest finds most important is left out."""
    names = "uci/yacht uci/concrete uci/power everyday/college everyday/computers"
    for name in [*names.split(), "everyday/carseats", "uci/wine"]:
        X, y = last_is_target(f"{name}.csv")
        numbers = X.loc[:, X.nunique() > 4].select_dtypes("number")
        forest = ExtraTreesRegressor(30, random_state=0).fit(numbers, y)
        column = numbers.iloc[:, forest.feature_importances_.argmax()]
        top = column > column.quantile(0.8)
        test = ~top & (np.random.default_rng(0).random(len(y)) < 0.25)
        model = BNNRegressor(random_state=0).fit(X[~top & ~test], y[~top & ~test])
        low, high = model.predict_dist(X[top]).interval(0.9)
        covered, referred = y[top].between(low, high), model.decide(X[top]).refer
        show(
            f"{name}, {column.name}",
            covered=covered.mean(),
            referred=referred.mean(),
            either=(covered | referred).mean(),
            ordinary_referred=model.decide(X[test]).refer.mean(),
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    run_named(sentinel, repeats, beyond)
