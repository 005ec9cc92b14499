"""A real Dask cluster of two processes, on loopback."""

import os
import signal
import socket

import jax
import numpy as np
import pytest
from distributed import Client, LocalCluster
from support import QUICK, patients, swap_default

from handrail import BNNRegressor, FitError, InputError, load
from handrail.cli import main
from handrail.methods.runtime import cluster as backend

pytestmark = pytest.mark.slow

X, DOSE, _ = patients()


def local_cluster(workers):
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    )


def test_a_cluster_gives_the_local_result_though_a_worker_dies(monkeypatch, tmp_path):
    rules, result, killed = ["prefer if weight > 130 then dose < 20"], backend.Cluster._result, []

    def kill_a_worker_once(self, job):
        state = result(self, job)  # by now the loop's data is on a worker
        if not killed and int(job.key.rpartition("-")[2]) > 20:
            held = client.who_has().items()  # the loop's data goes with the worker
            killed.append(next(where[0] for key, where in held if where and key.endswith("-data")))
            os.kill(client.run(os.getpid)[killed[0]], signal.SIGKILL)
        return state

    # So that each worker, and the one that replaces the dead one, need not compile for itself.
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", jax.config.jax_compilation_cache_dir)
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.05")
    monkeypatch.setattr(backend.Cluster, "_result", kill_a_worker_once)
    with local_cluster(2) as cluster, Client(cluster, set_as_default=False) as client:
        there = BNNRegressor(rules, scheduler=client, **QUICK).fit(X, DOSE)
        assert killed[0] not in client.nthreads()
        here = BNNRegressor(rules, **QUICK).fit(X, DOSE)
        np.testing.assert_array_equal(there.predict_dist(X).draws, here.predict_dist(X).draws)

        swap_default(monkeypatch, (8,), QUICK["method"], trials=False)
        X.assign(dose=DOSE).to_csv(tmp_path / "rows.csv", index=False)
        tasks = cluster.scheduler.n_tasks
        for name, more in [("here", []), ("there", ["--scheduler", cluster.scheduler_address])]:
            with pytest.raises(SystemExit, match="0"):
                main(
                    [
                        "fit",
                        f"{tmp_path}/rows.csv",
                        "--target",
                        "dose",
                        "-o",
                        f"{tmp_path}/{name}",
                        *more,
                    ]
                )
        assert cluster.scheduler.n_tasks > tasks
    assert (tmp_path / "here").read_bytes() == (tmp_path / "there").read_bytes()
    assert load(tmp_path / "there").scheduler is None


def test_a_cluster_without_workers_and_an_absent_scheduler_are_errors(monkeypatch):
    monkeypatch.setattr(backend, "_SECONDS_WITHOUT_WORKERS", 0.5)
    with local_cluster(0) as cluster, pytest.raises(FitError, match="no worker"):
        BNNRegressor(scheduler=cluster, **QUICK).fit(X, DOSE)
    monkeypatch.setattr(backend, "_CONNECTING_SECONDS", 0.3)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="Cannot reach"):
            BNNRegressor(scheduler=f"tcp://127.0.0.1:{silent.getsockname()[1]}").fit(X, DOSE)
