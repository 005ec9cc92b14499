"""Default settings on the UCI regression benchmark."""

import argparse

import pandas as pd
from common import last_is_target, show, standard_splits, timed

from handrail import BNNRegressor

SPLITS = dict.fromkeys(["concrete", "energy", "wine", "yacht"], 20) | dict.fromkeys(
    ["kin8nm", "naval", "power", "protein"], 5
)


def scores(name, splits, **settings):
    rows = []
    for seed, (X, y, test_X, test_y) in enumerate(
        standard_splits(*last_is_target(f"uci/{name}.csv"), splits)
    ):
        model, seconds = timed(BNNRegressor(random_state=seed, **settings).fit, X, y)
        rows.append(
            model.evaluate(test_X, test_y) | {"seconds": seconds, "warned": not model.diagnose().ok}
        )
    each = pd.DataFrame(rows)
    return {
        "log_likelihood": each.log_likelihood.mean(),
        "standard_error": each.log_likelihood.sem(),
        "rmse": each.rmse.mean(),
        "coverage": each.coverage.mean(),
        "seconds": each.seconds.median(),
        "warned": int(each.warned.sum()),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(SPLITS))
    parser.add_argument("--splits", type=int, help="by default 20, or 5 above 5,000 rows")
    arguments = parser.parse_args()
    for table in arguments.tables:
        show(table, **scores(table, arguments.splits or SPLITS[table]))
