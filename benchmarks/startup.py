"""The time of `handrail predict` on ten rows, beside that of an earlier release. POSIX only.

python benchmarks/startup.py RELEASED_SRC

Each version fits its own model and has its own cache of compiled code. The runs take turns.
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import show, table, timed

RUNS = 7
CASES = {
    "carseats": ["--target", "Sales", "--rule", "Sales >= 0"],
    "alzheimers": ["--target", "Class"],
}


def seconds(source, folder, *arguments):
    """Wall and processor time."""
    environment = os.environ | {"PYTHONPATH": str(source), "HANDRAIL_CACHE": str(folder)}
    command = [sys.executable, "-m", "handrail", *arguments]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    options = {"cwd": folder, "env": environment, "check": True, "capture_output": True}
    wall = timed(subprocess.run, command, **options)[1]
    return wall, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def compare(name, sources, folders):
    rows, versions = table(f"everyday/{name}.csv"), list(zip(sources, folders, strict=True))
    predict = ["predict", "model", "ten.csv"]
    for source, folder in versions:
        rows.to_csv(Path(folder, "all.csv"), index=False)
        rows[:10].to_csv(Path(folder, "ten.csv"), index=False)
        seconds(source, folder, "fit", "all.csv", *CASES[name], "-o", "model")
        seconds(source, folder, *predict)  # which fills the cache
    runs = np.array([[seconds(*version, *predict) for version in versions] for _ in range(RUNS)])
    (released, now), ratio = np.median(runs, axis=0), np.median(runs[:, 1] / runs[:, 0], axis=0)
    for index, clock in enumerate(("wall", "processor")):
        show(f"{name}, {clock}", released=released[index], now=now[index], ratio=ratio[index])


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    for case in CASES:
        with tempfile.TemporaryDirectory() as old, tempfile.TemporaryDirectory() as new:
            compare(
                case,
                [Path(sys.argv[1]).resolve(), Path(__file__).resolve().parents[1] / "src"],
                [old, new],
            )
