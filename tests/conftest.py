import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import jax
import pytest
from hypothesis import HealthCheck, settings
from support import QUICK, patients, swap_default
from threadpoolctl import threadpool_limits

from handrail import BNNClassifier, BNNRegressor
from handrail.cli import main
from handrail.methods import MAP

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
os.environ["HANDRAIL_CACHE"] = "off"  # commands that tests start leave nothing in the home folder

# With a core each, test processes do not spend time on waking each other's threads.
if (worker := os.environ.get("PYTEST_XDIST_WORKER")) and hasattr(os, "sched_setaffinity"):
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [cores[int(worker.removeprefix("gw")) % len(cores)]])
    threadpool_limits(1, "openmp")  # boosting's threads would spin while they wait for that core


@pytest.fixture(scope="session")
def data_folder():
    """The real tables, which are not part of the project."""
    folder = os.environ.get("HANDRAIL_DATA")
    if folder and Path(folder).is_dir():
        return Path(folder)
    reason = "needs the public tables: set HANDRAIL_DATA to their folder"
    return pytest.fail(reason) if os.environ.get("CI") == "true" else pytest.skip(reason)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs chromium on PATH")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=quiet)


@pytest.fixture(scope="session", autouse=True)
def _keep_compiled_code(tmp_path_factory):
    """On disk, since many test files, in both processes, compile the same programs."""
    folder = tmp_path_factory.getbasetemp()
    shared = (folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / "compiled"
    jax.config.update("jax_compilation_cache_dir", str(shared))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)


@pytest.fixture(scope="module", autouse=True)
def _free_compiled_code():
    yield
    jax.clear_caches()


@pytest.fixture(scope="session")
def regressor():
    X, y, _ = patients()
    rules = ["dose >= 0", 'if ward == "icu" and weight > 60 then dose <= 30 + weight / 10']
    return BNNRegressor(rules, **QUICK).fit(X, y)


@pytest.fixture(scope="session")
def classifier():
    X, _, drug = patients()
    return BNNClassifier(['if pregnant then drug != "statin"'], **QUICK).fit(X, drug)


@pytest.fixture
def handrail(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as exit_:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert (exit_.value.code or 0) == status, err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture
def brief(monkeypatch):
    """For tests of reading and writing, the default method is swapped for a few steps."""
    swap_default(monkeypatch, (32, 32), MAP(steps=200), trials=False)
    for name in ("cross_validate_noise", "cross_validate_shape"):
        monkeypatch.setattr(f"handrail.training.pipeline.{name}", lambda model, *_: model)
