"""Memory and time on large files, wide outputs and long runs of fits."""

import multiprocessing
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from common import peak_gb, run_named, show, timed

import handrail
from handrail.methods import MAP

warnings.simplefilter("ignore", handrail.HandrailWarning)


def alone(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measured, function, *arguments).result()


def measured(function, *arguments):
    # A child inherits `ru_maxrss`, so Linux's own high-water mark is used where there is one.
    seconds, status = timed(function, *arguments)[1], Path("/proc/self/status")
    if not status.exists():
        return {"seconds": seconds, "peak_gb": peak_gb()}
    return {"seconds": seconds, "peak_gb": status_gb("VmHWM")}


def status_gb(field):
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) * 1024 / 1e9


def many_fits():
    """600 tables of differing lengths and widths. Linux only."""
    rng = np.random.default_rng(0)
    for count, rows in enumerate(rng.permutation(np.arange(50, 3050, 5)), 1):
        X = rng.normal(size=(rows, rng.integers(2, 6)))
        model = handrail.BNNRegressor(hidden=(8,), method=MAP(steps=50), noise=1.0)
        model.fit(X, X[:, 0]).predict(X)
        if count % 100 == 0:
            maps = len(Path("/proc/self/maps").read_text().splitlines())
            show(f"{count} fits", resident_gb=status_gb("VmRSS"), maps=maps)


def mixed_table(rng, rows):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 1500, rows), "D")
    return pd.DataFrame(
        {f"x{n}": rng.normal(size=rows).round(5) for n in range(8)}
        | {f"n{n}": rng.integers(0, 10_000, rows) for n in range(4)}
        | {f"c{n}": rng.choice(["north", "south", "east", "west"], rows) for n in range(3)}
        | {"day": days}
    )


def numeric_table(rng, rows):
    return pd.DataFrame(rng.normal(size=(rows, 6))).add_prefix("x")


def large_csv():
    """200 MB, beside pandas. Both peaks include the same imports."""
    with tempfile.TemporaryDirectory() as folder:
        for make in (mixed_table, numeric_table):
            path, rng = Path(folder) / "table.csv", np.random.default_rng(0)
            make(rng, 1000).to_csv(path, index=False)
            make(rng, int(200e6 * 1000 / path.stat().st_size)).to_csv(path, index=False)
            for name, read in {"pandas": pd.read_csv, "handrail": handrail.read_table}.items():
                runs = pd.DataFrame([alone(read, path) for _ in range(5)])
                show(f"{make.__name__}, {name}", **runs.median())


def refused(path):
    try:
        handrail.read_table(path)
    except handrail.InputError:
        return
    raise AssertionError("the file was read")


def too_many_cells():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        path.write_text(",".join(f"x{n}" for n in range(100)) + "\n")
        with path.open("a") as stream:
            for _ in range(1001):
                stream.write(("1.25," * 99 + "1\n") * 1000)
        show("100.1 million cells, refused", **alone(refused, path))


def audit_100_classes():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 3))).add_prefix("x")
    y = (X["x0"].rank() - 1).astype(int).rename("y") // 20
    method = handrail.methods.BBB(steps=200, draws=400)
    handrail.BNNClassifier("if x0 > 1 then y != 0", method=method).fit(X, y).audit(X)


def evaluate_100_000_rows():
    X = np.random.default_rng(0).normal(size=(100_000, 3))
    y = 10 + X[:, 0] + np.random.default_rng(1).normal(size=len(X))
    handrail.BNNRegressor("y >= 0").fit(X[:300], y[:300]).evaluate(X, y)


def predict_100_wide_categories():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(0, 100, (32_000, 100))).add_prefix("x").astype("category")
    model = handrail.BNNRegressor(hidden=(8,), method=MAP(steps=20), noise=1.0)
    model.fit(X[:1000], rng.normal(size=1000)).predict(X)


def blocks():
    for case in (audit_100_classes, evaluate_100_000_rows, predict_100_wide_categories):
        show(case.__name__, **alone(case))


if __name__ == "__main__":
    run_named(many_fits, large_csv, too_many_cells, blocks)
