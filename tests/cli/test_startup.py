"""A short command imports only what it needs."""

import subprocess
import sys

import pytest
from support import patients

PROGRAM = """
import gc, sys, handrail.cli
try:
    handrail.cli.main(["predict", "model", "rows.csv", "-o", "out.csv"])
finally:
    print(gc.isenabled(), *sys.modules)
"""
SLOW = "sklearn scipy.stats scipy.optimize scipy.sparse optax blackjax matplotlib handrail.training"


@pytest.mark.slow
def test_predict_imports_nothing_that_only_fitting_needs(regressor, tmp_path):
    regressor.save(tmp_path / "model")
    patients(10)[0].to_csv(tmp_path / "rows.csv", index=False)
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=tmp_path, text=True)
    collects, *modules = printed.split()
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 11
    assert not set(SLOW.split()) & set(modules)
    assert collects == "True"
