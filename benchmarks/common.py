"""What the benchmarks share: the public tables, the standard splits, and printing."""

import hashlib
import json
import os
import resource
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import handrail

RESULTS = Path(__file__).parent.parent / "build" / "benchmarks"
THESIS_TOY = {
    "hidden": (10,),
    "activation": "rbf",
    "prior_std": 1.0,
    "noise": 0.1,
    "standardize": False,
    "guard": False,
}
ICU_FEATURES = "map urine weight creatinine fio2 hr lactate fio2_ind lactate_ind".split()


def table(name, **options):
    if "HANDRAIL_DATA" not in os.environ:
        sys.exit("Set HANDRAIL_DATA to the folder of tables: see docs/benchmarks.md.")
    return handrail.read_table(Path(os.environ["HANDRAIL_DATA"]) / name, **options)


def last_is_target(name):
    rows = table(name)
    return rows.iloc[:, :-1], rows.iloc[:, -1]


def standard_splits(X, y, count):
    """Those of Hernandez-Lobato and Adams (2015): training X and y, then test X and y."""
    rng, cut = np.random.RandomState(1), round(0.9 * len(y))
    for _ in range(count):
        order = rng.choice(len(y), len(y), replace=False)
        yield X.iloc[order[:cut]], y.iloc[order[:cut]], X.iloc[order[cut:]], y.iloc[order[cut:]]


def quartic():
    x = np.array([-2, -1.8, -1, 1, 1.8, 2])
    return pd.DataFrame({"x": x}), -(x**4) + 3 * x**2 + 1


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def peak_gb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e9 if sys.platform == "darwin" else 1e9 / 1024
    )


def show(title, **figures):
    cells = (
        f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in figures.items()
    )
    print(f"{title}: {', '.join(cells)}", flush=True)


def resumed(label, names, measure):
    """A frame of `measure(name)` for each name. Results are kept until the library changes."""
    sources = sorted(Path(handrail.__file__).parent.rglob("*.py"))
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    path = RESULTS / f"{label}-{digest[:12]}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    known = dict(map(json.loads, path.read_text().splitlines()))
    for name in names:
        if name not in known:
            known[name] = measure(name)
            with path.open("a") as stream:
                stream.write(json.dumps([name, known[name]]) + "\n")
        show(name, **known[name])
    return pd.DataFrame([known[name] for name in names], index=names)


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def run_named(*parts):
    """Run the parts named on the command line, or all of them."""
    known = {part.__name__: part for part in parts}
    if unknown := set(sys.argv[1:]) - set(known):
        sys.exit(f"No such part: {', '.join(unknown)}. Choose from {', '.join(known)}.")
    for name in sys.argv[1:] or known:
        known[name]()
