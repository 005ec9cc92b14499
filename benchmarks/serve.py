"""`handrail serve` on loopback: the cost of a request, many clients, memory and fuzzing."""

import contextlib
import functools
import http.client
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from common import RESULTS, last_is_target, run_named, show, table, timed
from sklearn.datasets import load_diabetes

import handrail

MAX_SECONDS = 600  # for any one part


def concrete():
    X, y = last_is_target("uci/concrete.csv")
    return handrail.BNNRegressor("y >= 0", random_state=0), X, y


def diabetes():
    X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    return handrail.BNNRegressor(likelihood="count", random_state=0), X, y


def german_credit():
    rows = table("tables/german_credit.csv", header_line=0)
    return handrail.BNNClassifier(random_state=0), rows.iloc[:, :-1], rows.iloc[:, -1]


def mgus2():
    rows, outcome = table("outcomes/mgus2.csv"), ["months", "status"]
    model = handrail.BNNSurvival(cause="progression", censored="censored", random_state=0)
    return model, rows.drop(columns=outcome), rows[outcome]


@functools.cache
def saved(case):
    """The model's file, and 200 of its table's rows as records."""
    (model, X, y), path = case(), RESULTS / f"serve-{case.__name__}.handrail"
    RESULTS.mkdir(parents=True, exist_ok=True)
    model.fit(X, y).save(path)
    return path, json.loads(X[:200].to_json(orient="records"))


@contextlib.contextmanager
def serving(path):
    command = [sys.executable, "-m", "handrail", "serve", path, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.pid, int(process.stdout.readline().rsplit(":", 1)[1].strip("/\n"))
        finally:
            process.terminate()


@contextlib.contextmanager
def client(port):
    """A function that posts records over one connection."""

    def post(records, path="/predict"):
        connection.request("POST", path, json.dumps(records).encode())
        reply = connection.getresponse()
        body = reply.read()
        assert reply.status == 200, body
        return json.loads(body) if path == "/predict" else body

    with contextlib.closing(
        http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    ) as connection:
        yield post


def latency():
    """Each row goes to `decide` and to the server in turn."""
    for case in concrete, diabetes, german_credit, mgus2:
        path, records = saved(case)
        model = handrail.load(path)
        with serving(path) as (_, port), client(port) as post:
            pairs = [
                [timed(each, [row])[1] for each in (model.decide, post)] for row in records * 3
            ]
            page = [timed(post, [row], "/calculate?along=0")[1] for row in records[:20]]
        decide, served = 1000 * np.median(pairs, axis=0)
        show(
            case.__name__,
            decide_ms=decide,
            served_ms=served,
            extra_ms=served - decide,
            first_ms=1000 * pairs[0][1],
            calculator_ms=1000 * np.median(page),
        )


def clients():
    path, records = saved(concrete)
    wanted = handrail.load(path).predict(records)

    def wrong_answers(seed):
        with client(port) as post:
            chosen = np.random.default_rng(seed).permutation(len(records))[:100]
            return sum(post([records[row]])[0]["prediction"] != wanted[row] for row in chosen)

    with serving(path) as (_, port), ThreadPoolExecutor(32) as pool:
        wrong, seconds = timed(lambda: sum(pool.map(wrong_answers, range(32))))
    show("32 clients", requests=3200, wrong=wrong, per_second=3200 / seconds)


def memory():
    """Every tenth request has a label that was never sent before."""
    path, records = saved(german_credit)
    deadline, resident = time.monotonic() + MAX_SECONDS, {}
    with serving(path) as (pid, port), client(port) as post:
        for count in range(1, 20_001):
            post([records[count % 200] | ({} if count % 10 else {"x0": f"new {count}"})])
            if count in (1_000, 5_000, 10_000, 20_000) or time.monotonic() > deadline:
                kilobytes = subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])
                resident[f"mb_at_{count}"] = int(kilobytes) / 1024
            if time.monotonic() > deadline:
                break
    show("memory", **resident)


def fuzzing():
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    for case in concrete, german_credit, mgus2:
        with serving(saved(case)[0]) as (_, port), tempfile.TemporaryDirectory() as folder:
            command = [Path(sys.executable).with_name("schemathesis"), "run", "--checks", checks]
            command += [f"http://127.0.0.1:{port}/openapi.json", "-n", "300", "--seed", "0"]
            done = subprocess.run(command, cwd=folder, timeout=MAX_SECONDS, check=False)
        show(case.__name__, passed=done.returncode == 0)


if __name__ == "__main__":
    run_named(latency, clients, memory, fuzzing)
