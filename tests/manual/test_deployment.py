"""The deployment page's service and runtime examples give the model's own answers."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from serving import call, served
from support import TRIVIAL, ignoring
from test_docs import blocks

from handrail import BNNRegressor, load

pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

pytestmark = pytest.mark.filterwarnings("ignore::handrail.HandrailWarning")
MANUAL = Path(__file__).parents[2] / "docs/deployment.md"


@pytest.fixture(scope="module")
def manuals_model(tmp_path_factory):
    """The folder of a model with the manual's columns, and its answer for the manual's rows."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("manual")
    X = pd.DataFrame({"cement": rng.uniform(100, 500, 99), "age": rng.uniform(1, 180, 99)})
    X = X.assign(curing=["steam", "air", "air"] * 33)
    with ignoring():
        model = BNNRegressor("strength >= 0", likelihood="normal", **TRIVIAL).fit(
            X, (X.cement / 15).rename("strength")
        )
        rows = pd.DataFrame({"cement": [300, 420], "age": [28, None], "curing": ["steam", "air"]})
        model.save(folder / "mixes.handrail")
        model.export(folder / "mixes.onnx")
        return folder, rows, model.decide(rows)


@pytest.mark.slow
def test_the_manuals_request_is_answered(manuals_model):
    (folder, _, wanted), code = manuals_model, dict(blocks(MANUAL, "sh"))["service"]
    with served(load(folder / "mixes.handrail")) as port:
        *_, body, url = shlex.split(code.replace("\\\n", ""))
        path = url.removeprefix("http://127.0.0.1:8000")
        reply = call(port, path, body)
        decisions = [{name: row[name] for name in wanted} for row in reply.json]
        assert (reply.status, decisions) == (200, wanted.to_dict("records"))
        for body in ('[{"cement": 1}]', "{", '"mixes.csv"', "3"):
            assert call(port, path, body).status == 400, body


@pytest.mark.slow
@pytest.mark.parametrize("language", ["python", "js"])
def test_the_manuals_runtime_example_needs_nothing_of_ours(manuals_model, language):
    (folder, _, wanted), code = manuals_model, dict(blocks(MANUAL, language))["runtime"]
    if language == "python":
        absent = "import sys; sys.modules.update(handrail=None, onnx=None, jax=None, pandas=None)"
        command = [sys.executable, "-c", f"{absent}\n{code}"]
    else:
        command, probe = ["node", "-e", code], ["node", "-e", "require('onnxruntime-web')"]
        if not shutil.which("node") or subprocess.run(probe, check=False).returncode:
            pytest.skip("needs Node, and onnxruntime-web on NODE_PATH")
    printed = subprocess.check_output(command, cwd=folder, text=True)
    numbers = [*map(float, re.findall(r"\d+\.\d*", printed))]
    np.testing.assert_allclose(numbers, wanted["prediction"], rtol=1e-5)
    assert re.findall("true|false", printed.lower()) == ["false", "true"]
