"""Real processes, really killed."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from support import QUICK, TRIVIAL, patients

from handrail import BNNRegressor, DataWarning, ModelFileError, load
from handrail.methods.runtime.workers import Loop
from handrail.storage.checkpoint import Checkpoint

X, DOSE, _ = patients()
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals"),
]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
KILLED_FIT = """
import os, signal, sys, handrail, support
from handrail.storage.checkpoint import Checkpoint
record = Checkpoint.record
def record_then_die(self, step, states):
    record(self, step, states)
    if 300 < step < 1200:  # in the last loop, after the rules' points have moved
        os.kill(os.getpid(), signal.SIGKILL)
Checkpoint.record = record_then_die
X, y, _ = support.patients()
rules = ["prefer if weight > 130 then dose < 20"]
handrail.BNNRegressor(rules, checkpoint=sys.argv[1], checkpoint_seconds=0, **support.QUICK).fit(X,
y)
"""
KILLED_SAVE = """
import os, signal, sys, zipfile, handrail
model, write = handrail.load(sys.argv[1]), zipfile.ZipFile.writestr
def write_then_die(self, member, content):
    write(self, member, content)
    self.fp.flush()
    if member.filename.endswith(".npy"):
        os.kill(os.getpid(), signal.SIGKILL)
zipfile.ZipFile.writestr = write_then_die
model.set_params(guard=False).save(sys.argv[1])
"""


def run_until_killed(program, path):
    assert (
        subprocess.run(
            [sys.executable, "-c", program, path], env=ENVIRONMENT, check=False
        ).returncode
        == -signal.SIGKILL
    )


def test_a_killed_fit_resumes_to_the_same_model(tmp_path, monkeypatch):
    path, rules = tmp_path / "progress", ["prefer if weight > 130 then dose < 20"]
    run_until_killed(KILLED_FIT, path)
    with pytest.raises(ModelFileError, match="unfinished fit"):
        load(path)
    starts, advance = [], Loop.advance
    monkeypatch.setattr(Loop, "advance", lambda *given: starts.append(given[3]) or advance(*given))
    resumed = BNNRegressor(rules, checkpoint=path, **QUICK).fit(X, DOSE)
    assert min(starts) > 300  # nothing was worked out twice
    assert not path.exists()
    np.testing.assert_array_equal(
        resumed.predict_dist(X).draws,
        BNNRegressor(rules, **QUICK).fit(X, DOSE).predict_dist(X).draws,
    )


def test_a_checkpoint_of_another_fit_is_not_used_and_another_file_is_not_overwritten(
    tmp_path, monkeypatch
):
    model = BNNRegressor(checkpoint=tmp_path / "progress", checkpoint_seconds=0, **TRIVIAL)
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "finish", lambda _: None)
        model.fit(X, -DOSE)
    with pytest.warns(DataWarning, match="starts afresh"):
        assert model.fit(X, DOSE).score(X, DOSE) > 0.9
    model.save(tmp_path / "progress")
    with pytest.raises(ModelFileError, match="will not be overwritten"):
        model.fit(X, DOSE)


def test_a_killed_save_leaves_the_previous_file(regressor, tmp_path):
    path = tmp_path / "model.handrail"
    regressor.save(path)
    before = path.read_bytes()
    run_until_killed(KILLED_SAVE, path)
    assert path.read_bytes() == before


def test_ctrl_c_stops_a_fit_that_would_take_hours(tmp_path):
    program = (
        # A shell has its background jobs ignore the signal.
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);import sys, "
        "handrail, support; X, y, _ = support.patients();method = "
        "handrail.methods.MAP(steps=10**8);handrail.BNNRegressor(method=method, noise=1, "
        "random_state=0, checkpoint=sys.argv[1], checkpoint_seconds=0).fit(X, y)"
    )
    path = tmp_path / "progress"
    command = [sys.executable, "-c", program, path]
    with subprocess.Popen(command, env=ENVIRONMENT, stderr=subprocess.PIPE) as process:
        while not path.exists() and process.poll() is None:
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        try:
            assert b"KeyboardInterrupt" in process.communicate(timeout=120)[1]
        finally:
            process.kill()
