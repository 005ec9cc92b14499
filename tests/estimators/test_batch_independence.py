"""An estimator's answer for a row is the same to the last bit, whatever rows come with it."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from support import ignoring, patients

from handrail import BNNClassifier, BNNRegressor
from handrail.methods import Ensemble, Laplace

X, DOSE, DRUG = patients()
NEW = patients(300, seed=1)[0]
# Odd widths leave the remainders that vector kernels treat apart.
MODELS = {
    "draws": (
        BNNRegressor(["dose increases with age"], method=Ensemble(members=2, steps=20)),
        DOSE,
    ),
    "closed form": (BNNRegressor(hidden=(37, 11), method=Laplace(steps=20, draws=4)), DOSE),
    "probit": (BNNClassifier(hidden=(5,), method=Laplace(steps=20, curvature="kron")), DRUG),
}


def answers(model, rows):
    dist = model.predict_dist(rows)
    figures = [dist.proba] if hasattr(dist, "proba") else [dist.mean, dist.std, *dist.interval(0.9)]
    return np.column_stack([*figures, dist.draws[0]])


@pytest.mark.parametrize("name", MODELS)
def test_shuffled_and_lone_rows_get_the_same_bits(name):
    model, y = MODELS[name]
    with ignoring():
        expected = answers(model.set_params(random_state=0).fit(X, y), NEW)
    order = np.random.default_rng(0).permutation(len(NEW))
    for rows in (order, [0], [127], [128, 128, 299]):
        np.testing.assert_array_equal(answers(model, NEW.iloc[rows]), expected[rows])


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the kernels named here are x86's")
def test_that_holds_with_the_kernels_of_an_older_processor():
    older = {"XLA_FLAGS": "--xla_cpu_max_isa=SSE4_2", "OPENBLAS_CORETYPE": "Nehalem"}
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "shuffled"]
    result = subprocess.run(command, env=os.environ | older, capture_output=True, text=True)
    assert "3 passed" in result.stdout, result.stdout
