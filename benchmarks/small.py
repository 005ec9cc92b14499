"""Default settings on 22 tables of 32 to 1,500 rows, beside the best of four peers.

An interrupted run goes on where it stopped.
"""

import argparse
import warnings

import numpy as np
from common import geometric_mean, last_is_target, resumed, show, timed
from everyday import TEXT, catboost, handrail, linear
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, DotProduct, Matern, WhiteKernel
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

TABLES = (
    "airquality attenu car_prices chem_proc_yield chile cpus credit fgl icu journals meats mtcars "
    "noxemissions oils ornstein possum quine recreationdemand salaries swisslabor urine uscrime"
).split()
MAX_PROCESS_ROWS = 450
OUTLYING_COST = 8.057  # its row is left out of recreationdemand's loss, and must be referred


def splits(name):
    """Training X and y, then test X and y."""
    X, y = last_is_target(f"small/{name}.csv")
    X = X.astype(dict.fromkeys(TEXT(X), object)).fillna(dict.fromkeys(TEXT(X), "(none)"))
    order = np.random.RandomState(0).permutation(len(y))
    for k in range(3 if len(y) < 200 else 1):
        train, test = np.delete(order, np.s_[k::3]), order[k::3]
        if name == "recreationdemand":
            test = test[X["costS"].iloc[test] != OUTLYING_COST]
        if has_classes(y):  # no model can score a class that it never met
            test = test[y.iloc[test].isin(y.iloc[train])]
        yield X.iloc[train], y.iloc[train], X.iloc[test], y.iloc[test]


def has_classes(y):
    return y.dtype.kind not in "iuf" or y.nunique() == 2


def forest(X, classes):
    kind = ExtraTreesClassifier if classes else ExtraTreesRegressor
    return make_pipeline(linear(X, classes)[0], kind(150, random_state=0))


def process(X, classes):
    kernel = ConstantKernel() * Matern(np.sqrt(X.shape[1]), nu=2.5)
    kernel += ConstantKernel(0.1) * DotProduct() + WhiteKernel(0.1)
    regressor = GaussianProcessRegressor(kernel, normalize_y=True)
    return make_pipeline(linear(X, classes)[0], StandardScaler(), regressor)


def loss_of(model, X, y):
    if hasattr(model, "predict_proba"):
        return log_loss(y, model.predict_proba(X), labels=model.classes_)
    return root_mean_squared_error(y, model.predict(X))


def measure(name):
    each = list(splits(name))
    classes, is_short = has_classes(each[0][1]), len(each[0][1]) < MAX_PROCESS_ROWS

    def mean_loss(make):
        fitted = [(make(X, classes).fit(X, y), *test) for X, y, *test in each]
        return float(np.mean([loss_of(*split) for split in fitted]))

    ours, seconds = timed(mean_loss, handrail)
    peers = [catboost, forest, linear, *([process] if is_short and not classes else [])]
    losses = {make.__name__: mean_loss(make) for make in peers}
    best = min(losses, key=losses.get)
    return {"ratio": ours / losses[best], "best_peer": best, "seconds": seconds}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=TABLES)
    warnings.simplefilter("ignore")
    each = resumed("small", parser.parse_args().tables, measure)
    show("all", geometric_mean=geometric_mean(each.ratio), worst=each.ratio.max())
