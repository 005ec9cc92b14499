"""The time of `handrail predict` on ten rows, with compiled code in the cache. POSIX only."""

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


def seconds(folder, *arguments):
    """Wall and processor time."""
    environment = os.environ | {"HANDRAIL_CACHE": str(folder)}
    command = [sys.executable, "-m", "handrail", *arguments]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    options = {"cwd": folder, "env": environment, "check": True, "capture_output": True}
    wall = timed(subprocess.run, command, **options)[1]
    return wall, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def measure(name, folder):
    rows, predict = table(f"everyday/{name}.csv"), ["predict", "model", "ten.csv"]
    rows.to_csv(Path(folder, "all.csv"), index=False)
    rows[:10].to_csv(Path(folder, "ten.csv"), index=False)
    seconds(folder, "fit", "all.csv", *CASES[name], "-o", "model")
    seconds(folder, *predict)  # which fills the cache
    wall, processor = np.median([seconds(folder, *predict) for _ in range(RUNS)], axis=0)
    show(name, wall=wall, processor=processor)


if __name__ == "__main__":
    for case in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            measure(case, scratch)
