"""Throughput, a million rows, and classification, each beside its yardstick in the same run."""

import json
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from common import last_is_target, peak_gb, run_named, show, standard_splits, table, timed
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, root_mean_squared_error

from handrail import BNNClassifier, BNNRegressor
from handrail.methods import MCLMC
from handrail.training.budget import budget_for, layers_for


def made_up(rows, columns, seed=0):
    """Friedman's first function (1991), with a step added. The noise is 1."""
    rng = np.random.default_rng(seed)
    X = rng.random((rows, columns))
    smooth = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2
    y = smooth + 10 * X[:, 3] + 5 * X[:, 4] + 2 * (X[:, 5] > 0.7) + rng.normal(size=rows)
    return pd.DataFrame(X, columns=[f"x{i}" for i in range(columns)], copy=False), y


def throughput():
    square, other = np.ones((2, 2048, 2048), np.float32)
    held, product = jax.device_put(square), jax.jit(jax.numpy.matmul)
    numpys, jaxs = (
        2 * len(square) ** 3 / min(timed(function)[1] for _ in range(50))
        for function in (lambda: square @ other, lambda: product(held, held).block_until_ready())
    )
    show("float32 product", numpy_gflops=numpys / 1e9, jax_gflops=jaxs / 1e9)
    rate = max(numpys, jaxs)
    for rows, hidden, method in [
        # Plain networks, whose operations are easy to count.
        *((rows, layers_for(rows), budget_for(rows, rows, 8).method) for rows in (1000, 10_000)),
        (1000, (32, 32), MCLMC()),
        (10_000, (32, 32), MCLMC(warmup=500, steps=500, optimizer_steps=0)),
    ]:
        X, y = made_up(rows, 8)
        model = BNNRegressor(method=method, hidden=hidden, random_state=0).fit(X, y)
        seconds = min(timed(model.fit, X, y)[1] for _ in range(3))
        widths = np.array([8, *hidden, 2])
        gradients = method.chains * (method.warmup + method.steps)
        work = (
            6 * ((widths[:-1] + 1) @ widths[1:]) * getattr(method, "batch_size", rows) * gradients
        )
        show(
            f"{rows} rows, {method.name}, {hidden}",
            gflops=work / seconds / 1e9,
            share=work / seconds / rate,
        )


def one_large_fit(library, rows):
    (X, y), (test_X, test_y) = made_up(rows, 20), made_up(rows, 20, seed=1)
    model = HistGradientBoostingRegressor(random_state=0)
    if library == "handrail":
        model = BNNRegressor(["if x3 >= 0.9 then y >= 4"], random_state=0)
    fitting = timed(model.fit, X, y)[1]
    predicted, predicting = timed(model.predict, test_X)
    one_row = np.median([timed(model.predict, test_X[i : i + 1])[1] for i in range(200)])
    figures = {"fit": fitting, "predict": predicting, "one_row_ms": 1e3 * one_row}
    print(
        json.dumps(
            figures | {"rmse": root_mean_squared_error(test_y, predicted), "peak_gb": peak_gb()}
        )
    )


def million():
    """Each in a fresh process, compilation included."""
    for rows in (100_000, 1_000_000):
        for library in ("handrail", "boosting"):
            command = [
                sys.executable,
                "-c",
                f"import scale; scale.one_large_fit({library!r}, {rows})",
            ]
            figures = json.loads(subprocess.check_output(command, cwd=Path(__file__).parent))
            show(f"{library}, {rows} rows", **figures)


def crossover():
    """Either side of the size at which the default turns to minibatches."""
    for rows in (2900, 3100):
        command = [sys.executable, "-c", f"import scale; scale.one_large_fit('handrail', {rows})"]
        figures = json.loads(subprocess.check_output(command, cwd=Path(__file__).parent))
        show(f"{rows} rows", fit=figures["fit"], rmse=figures["rmse"])


def budget():
    X, y, test_X, test_y = next(standard_splits(*last_is_target("uci/protein.csv"), 1))
    for allowed in (2, 5, None):
        model, seconds = timed(BNNRegressor(time_budget=allowed, random_state=0).fit, X, y)
        score = model.evaluate(test_X, test_y)["log_likelihood"]
        show(f"time_budget={allowed}", seconds=seconds, log_likelihood=score)


def classes():
    for name in ("compas/compas.csv", "tables/taiwan_credit.csv", "tables/bank_marketing.csv"):
        rows = table(name).drop(columns="ID", errors="ignore")
        text = rows.select_dtypes(exclude=["number", "bool"]).columns
        rows = rows.astype(dict.fromkeys(text, "category"))
        each = []
        for X, y, test_X, test_y in standard_splits(rows.iloc[:, :-1], rows.iloc[:, -1], 5):
            models = BNNClassifier(random_state=0), HistGradientBoostingClassifier(random_state=0)
            each.append([log_loss(test_y, m.fit(X, y).predict_proba(test_X)) for m in models])
        ours, theirs = np.mean(each, axis=0)
        show(name, log_loss=ours, boosting=theirs, ratio=ours / theirs)


if __name__ == "__main__":
    run_named(throughput, million, crossover, budget, classes)
