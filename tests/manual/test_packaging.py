"""The package works from outside the checkout. Dependencies come from this environment."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from serving import call, started

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stderr
    return result


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_an_installed_copy(source, tmp_path):
    if source == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
        [requirement] = tmp_path.glob("*.whl")
    elif shutil.which("git") and (ROOT / ".git").exists():
        requirement = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("needs git and a git checkout")
    site = tmp_path / "site"
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--target",
        site,
        requirement,
    )
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert run(
        sys.executable, "-c", "import handrail; print(handrail.__file__)", **outside
    ).stdout.startswith(str(site))
    assert (site / "handrail" / "py.typed").exists()
    assert (site / "handrail" / "evaluation" / "report" / "page.html").exists()
    if source == "git":  # pip builds the same wheel from it
        assert "demo" in run(site / "bin" / "handrail", "--help", **outside).stdout
        return
    demo = run(site / "bin" / "handrail", "demo", "-o", "demo", **outside)
    assert "guaranteed for every input" in demo.stdout
    assert "warning:" not in demo.stderr
    assert "progression increases with bmi" in (tmp_path / "demo" / "report.html").read_text(
        "utf-8"
    )
    assert len((tmp_path / "demo" / "predictions.csv").read_text().splitlines()) == 112
    with started(*shlex.split(demo.stdout.splitlines()[-1]), **outside) as (_, port):
        assert "Calculator: progression" in call(port, "/").text
        assert call(port, "/calculator.js").status == 200
        assert "progression &gt;= 0" in call(port, "/calculate", [{"bmi": 30}]).text
