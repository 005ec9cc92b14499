"""Default settings on twelve ordinary tables, beside the tools that people would otherwise use."""

import argparse
import warnings

import numpy as np
import pandas as pd
from common import geometric_mean, last_is_target, peak_gb, show, timed
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from handrail import BNNClassifier, BNNRegressor

NUMBERS = "ames carseats college computers cps_wages hotel_rates".split()
CLASSES = "alzheimers attrition caravan churn hpc_jobs spam7".split()
TEXT = make_column_selector(dtype_exclude=["number", "bool"])
UNFINISHED_HOUSE = 5642  # square feet; it is left out of ames's loss, and must be referred


def splits(name, validation=False):
    """Training X and y, then test X and y. Validation rows come from the first training part."""
    X, y = last_is_target(f"everyday/{name}.csv")
    X = X.astype(dict.fromkeys(TEXT(X), object)).fillna(dict.fromkeys(TEXT(X), "(none)"))
    order, folds = np.random.RandomState(0).permutation(len(y)), 4 if len(y) < 1200 else 1
    if validation:
        order = np.delete(order, np.s_[::4])
    for k in range(folds):
        train, test = np.delete(order, np.s_[k::4]), order[k::4]
        if name == "ames":
            test = test[X["Gr_Liv_Area"].iloc[test] != UNFINISHED_HOUSE]
        yield X.iloc[train], y.iloc[train], X.iloc[test], y.iloc[test]


def handrail(X, classes):
    return (BNNClassifier if classes else BNNRegressor)(random_state=0)


def catboost(X, classes):
    from catboost import CatBoostClassifier, CatBoostRegressor

    kind = CatBoostClassifier if classes else CatBoostRegressor
    return kind(cat_features=TEXT(X), verbose=0, allow_writing_files=False, random_seed=0)


def boosting(X, classes):
    kind = HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor
    codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
    return make_pipeline(
        make_column_transformer((codes, TEXT), remainder="passthrough"),
        kind(
            learning_rate=0.05,
            max_iter=1000,
            early_stopping=True,
            categorical_features=range(len(TEXT(X))) or None,
            random_state=0,
        ),
    )


def linear(X, classes):
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    codes = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_pipeline(
        make_column_transformer((codes, TEXT), remainder=numbers),
        LogisticRegressionCV(scoring="neg_log_loss", max_iter=1000)
        if classes
        else RidgeCV(np.geomspace(1e-3, 1e4, 30)),
    )


def measure(make, name, validation=False):
    """The mean loss over the table's splits, and the seconds that fitting and predicting took."""
    losses, seconds = [], 0
    for X, y, test_X, test_y in splits(name, validation):
        model, fitting = timed(make(X, name in CLASSES).fit, X, y)
        predicted, predicting = timed(
            model.predict_proba if name in CLASSES else model.predict, test_X
        )
        seconds += fitting + predicting
        losses.append(
            log_loss(test_y, predicted, labels=model.classes_)
            if name in CLASSES
            else root_mean_squared_error(test_y, predicted)
        )
    return np.mean(losses), seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=NUMBERS + CLASSES)
    parser.add_argument("--validation", action="store_true", help="for choosing defaults")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    results = []
    for name in arguments.tables:
        loss, seconds = {}, {}
        for make in (handrail, catboost, boosting, linear):
            loss[make.__name__], seconds[make.__name__] = measure(make, name, arguments.validation)
        ratio = loss["handrail"] / min(loss["catboost"], loss["boosting"], loss["linear"])
        times = {"seconds": seconds["handrail"], "catboost_seconds": seconds["catboost"]}
        results.append({"ratio": ratio, **times})
        show(name, **loss, **results[-1])
    each = pd.DataFrame(results)
    show(
        "all",
        geometric_mean=geometric_mean(each.ratio),
        worst=each.ratio.max(),
        time_ratio=each.seconds.sum() / each.catboost_seconds.sum(),
        peak_gb=peak_gb(),
    )
