"""Long-lived, forked and piped processes, and the files that they leave."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import TRIVIAL, compilations, ignoring, patients

from handrail import BNNClassifier, BNNRegressor, DataWarning
from handrail.fitted import predictor
from handrail.storage.checkpoint import Checkpoint
from handrail.utils import jit

X, DOSE, _ = patients()
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
posix = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX processes")
FORKS = """
import multiprocessing
from handrail import BNNRegressor, HandrailError
from support import TRIVIAL, patients

def score():
    try:
        return round(BNNRegressor(noise=1, **TRIVIAL).fit(*patients()[:2]).score(*patients()[:2]))
    except HandrailError as error:
        return str(error)

for _ in range(2):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.apply_async(score).get(timeout=300))
    score()
"""


def test_tables_of_nearly_one_length_share_their_compiled_code():
    BNNRegressor(noise=1, **TRIVIAL).fit(X[:197], DOSE[:197])
    with compilations() as seen:
        BNNRegressor(noise=1, **TRIVIAL).fit(X[:199], DOSE[:199])
    assert not seen


def test_only_the_latest_programs_are_kept(monkeypatch):
    monkeypatch.setattr(jit._Programs, "_recent", {})
    monkeypatch.setattr(jit, "MAX_PROGRAMS", 2)
    double = jit.compiled(lambda x: 2 * x)

    def compiles(length):
        with compilations() as seen:
            assert double(np.ones(length, "f4")).sum() == 2 * length
        return bool(seen)

    assert [compiles(n) for n in (1, 2, 1, 3, 1, 2)] == [True, True, False, True, False, True]


@pytest.mark.slow
def test_blocks_of_rows_shrink_as_classes_grow():
    rows = pd.DataFrame({"x": np.arange(400.0)})
    with ignoring():
        many = BNNClassifier(hidden=(), method="laplace", random_state=0).fit(rows, rows["x"] // 4)
    asked = np.zeros((3000, 1))
    block, dist = next(many.fitted_model_.blocks(asked))
    assert block.stop < len(asked)
    assert dist.draws.nbytes <= 8 * predictor._NUMBERS_IN_FLIGHT


@posix
@pytest.mark.slow
def test_a_forked_child_fits_until_its_parent_has_and_then_says_why_not():
    printed = subprocess.check_output([sys.executable, "-c", FORKS], env=ENVIRONMENT, text=True)
    before, after = printed.splitlines()
    assert before == "1"
    assert "get_context('spawn')" in after


@posix
@pytest.mark.slow
def test_a_closed_pipe_and_a_damaged_cache_are_no_failure_of_the_model(regressor, tmp_path):
    regressor.save(tmp_path / "model")
    X.to_csv(tmp_path / "rows.csv", index=False)
    options = {"cwd": tmp_path, "stderr": subprocess.PIPE, "text": True, "check": False}
    options["env"] = os.environ | {"HANDRAIL_CACHE": str(tmp_path / "cache")}
    command = [sys.executable, "-m", "handrail", "predict", "model", "rows.csv"]
    reading, writing = os.pipe()
    os.close(reading)
    closed = subprocess.run(command, stdout=writing, **options)
    os.close(writing)
    assert (closed.returncode, "rror" in closed.stderr) == (141, False)
    for entry in (tmp_path / "cache").rglob("*-cache"):
        entry.write_bytes(entry.read_bytes()[:20])
    first, second = (subprocess.run(command, stdout=subprocess.PIPE, **options) for _ in range(2))
    assert first.stderr.count("cache") - first.stderr.count(str(tmp_path / "cache")) == 1
    assert "cache" not in second.stderr
    assert first.stdout == second.stdout != ""


@pytest.mark.parametrize("length", [150, -30])
def test_a_truncated_checkpoint_is_replaced(length, tmp_path, monkeypatch):
    path = tmp_path / "progress"
    model = BNNRegressor(checkpoint=path, checkpoint_seconds=0, noise=1, **TRIVIAL)
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "finish", lambda _: None)
        expected = model.fit(X, DOSE).predict(X)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.warns(DataWarning, match="damaged. The fit starts afresh"):
        np.testing.assert_array_equal(model.fit(X, DOSE).predict(X), expected)
    assert not path.exists()


def test_a_fit_goes_on_without_its_checkpoint(tmp_path):
    (tmp_path / "file").touch()
    model = BNNRegressor(checkpoint=tmp_path / "file" / "progress", checkpoint_seconds=0, **TRIVIAL)
    with pytest.warns(DataWarning, match="The fit goes on") as caught:
        assert model.fit(X, DOSE).score(X, DOSE) > 0.9
    assert len(caught) == 1
