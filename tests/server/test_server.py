"""The endpoint, over real connections on loopback."""

import hashlib
import json
import logging
import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from serving import call, served, started
from support import QUICK, TRIVIAL, cases, estimator_for, ignoring, outcome, patients

from handrail import BNNRegressor, load, read_table
from handrail.server import app
from handrail.server.guards import Guarded

pytestmark = pytest.mark.filterwarnings("ignore::handrail.HandrailWarning")
ROW = {"weight": 70.5, "age": 50, "ward": "icu", "pregnant": False, "lactate": None}


def records_of(frame):
    return json.loads(frame.to_json(orient="records", date_format="iso"))


@pytest.fixture(scope="module")
def port(regressor):
    with ignoring(), served(regressor) as port:
        yield port


@pytest.fixture
def predicted(handrail):
    """What the command gives for the same records."""

    def run(model, records, *options):
        model.save("model.handrail")
        Path("rows.json").write_text(json.dumps(records))
        handrail("predict", "model.handrail", "rows.json", "-o", "out.json", *options)
        return json.loads(Path("out.json").read_text())

    return run


@pytest.mark.parametrize(
    "changes",
    [{}, {"ward": "new"}, {"ward": " ICU"}, {"weight": "70.5", "pregnant": 1}, {"dose": 3}],
)
def test_a_request_gets_what_the_command_writes(regressor, port, predicted, changes):
    records = [*records_of(patients(5, seed=3)[0]), ROW | {"weight": 900}, ROW | changes]
    reply = call(port, "/predict?reasons=2&direction=up", records)
    assert reply.json == predicted(regressor, records, "--reasons", 2, "--direction", "up")
    assert reply.json[-2]["refer"]
    assert call(port, "/predict", []).json == []


@pytest.mark.parametrize(
    "family", cases(["categorical", "ordered", "causes", "centres", "count"], quick=[])
)
def test_each_outcome_gets_what_the_command_writes(family, predicted):
    X, y = outcome(family)
    model = estimator_for(family, **QUICK if family == "centres" else TRIVIAL).fit(X[:200], y[:200])
    if family == "count":  # intervals then need a column that is no input
        model.calibrate(X[200:].assign(shift=["day", "night"] * 100), y[200:], by="shift")
        X = X.assign(shift=["night", "day"] * 200)
    with served(model) as port:
        records = records_of(X[:4])
        assert call(port, "/predict", records).json == predicted(model, records)


@pytest.mark.slow
def test_codes_units_and_dates_are_read_as_the_command_reads_them(predicted):
    rng = np.random.default_rng(0)
    cells = {
        "rate": [f"{value:.1f}%" for value in np.linspace(1, 90, 80)],
        "income": np.where(np.arange(80) % 9, rng.integers(10, 99, 80), -999),
        "day": pd.date_range("2024-01-01", periods=80).strftime("%Y-%m-%d"),
    }
    pd.DataFrame(cells).to_csv("table.csv", index=False)
    X, y = read_table("table.csv", missing=["-999"]), rng.normal(size=80)
    row = {"rate": "55%", "income": -999, "day": "2024-02-01"}
    for names in ["income"], list(row):
        model = BNNRegressor(likelihood="normal", **TRIVIAL).fit(X[names], y)
        with served(model) as port:
            records = [{name: row[name] for name in names}]
            assert (found := call(port, "/predict", records).json) == predicted(model, records)
            assert found[0]["flags"] == "missing income"
            if "rate" in names:
                assert "same unit" in call(port, "/predict", [row | {"rate": 0.55}]).json["error"]
                assert "a date" in call(port, "/predict", [row | {"day": 19000}]).json["error"]
                assert call(port, "/model").json["columns"][0]["unit"] == "%"
                for day in "2024-02-01T07:30", "2024-02-01T07:30:00+02:00", "1 Feb 2024":
                    records = [row | {"rate": 55, "day": day}]
                    assert call(port, "/predict", records).json == predicted(model, records)
                assert (
                    call(port, "/predict", [row | {"rate": 55, "day": "2024-13-45"}]).status == 400
                )
                # The what-if repeats a small percentage, which must not then pass for a share.
                assert call(port, "/calculate?along=2", [row | {"rate": 1.5}]).status == 200


BAD = {
    "json": ("", '[{"age": ', 400, "not valid JSON at line 1"),
    "bytes": ("", b"[\xff]", 400, "UTF-8"),
    "empty": ("", "", 400, "not a JSON list"),
    "object": ("", json.dumps(ROW), 400, "not a JSON list"),
    "number": ("", [1], 400, "record 1 is not an object"),
    "key": ("", [ROW | {"wieght": 1}], 400, "Did you mean 'weight'"),
    "half a character": ("", [{"\ud800": 1}], 400, "no column of the model"),
    "absent": ("", [{"age": 50}], 400, "lacks 'weight'"),
    "twice": ("", '[{"age": 1, "age": 2}]', 400, "'age' twice"),
    "word": ("", [ROW, ROW | {"age": "old"}], 400, "record 2, column 'age', holds 'old'"),
    "truth": ("", [ROW | {"age": True}], 400, "true under 'age', which needs a finite number"),
    "label": ("", [ROW | {"ward": 3}], 400, "a label in quotes"),
    "boolean": ("", [ROW | {"pregnant": 7}], 400, "true or false"),
    "infinite": ("", [ROW | {"age": np.inf}], 400, "a finite number"),
    "huge": ("", [ROW | {"age": 10**400}], 400, "a finite number"),
    "nested": ("", [ROW | {"age": [50]}], 400, 'nested value under "age"'),
    "deep": ("", "[" * 100_000, 400, "deeply nested"),
    "rows": ("", [{}] * 10_001, 413, "more than 10,000 rows"),
    "explained rows": ("?reasons=1", [ROW] * 1_001, 413, "more than 1,000 rows"),
    "reasons": ("?reasons=-1", [ROW], 400, "reasons: "),
    "option": ("?level=0.5", [ROW], 400, "no option 'level'"),
    "direction": ("?direction=up", [ROW], 400, "needs reasons"),
    "route": ("s", [ROW], 404, "Not Found"),
    "method": ("", None, 405, "Method Not Allowed"),
}


@pytest.mark.parametrize(("query", "body", "status", "cause"), BAD.values(), ids=BAD)
def test_a_bad_request_names_its_cause(port, query, body, status, cause):
    reply = call(port, f"/predict{query}", body)
    assert (reply.status, list(reply.json)) == (status, ["error"])
    assert cause in reply.json["error"]
    assert " --" not in reply.json["error"]


def test_a_request_too_long_or_too_slow_is_refused_unread(port, monkeypatch):
    announced = call(port, "/predict", "", **{"Content-Length": str(2**40)})
    assert (announced.status, "over 4 MiB" in announced.text) == (413, True)
    monkeypatch.setattr(app, "MAX_BODY_BYTES", 100)
    assert call(port, "/predict", iter([b"[" + b" " * 99, b" ]"])).status == 413
    monkeypatch.setattr(app, "MAX_UPLOAD_SECONDS", 0.05)
    assert call(port, "/predict", "[", **{"Content-Length": "50"}).status == 408


def test_a_request_for_a_foreign_host_is_refused_only_on_loopback(port):
    for host in "localhost", f"localhost:{port}", "127.0.0.1:80", "[::1]:80":
        assert call(port, "/model", Host=host).status == 200
    for host in "example.test", "localhost.example.test", "127.0.0.1.example.test:80", "":
        assert "Host" in call(port, "/model", Host=host).json["error"]
    assert not Guarded(None, None)._is_foreign("example.test")


def test_a_slow_request_stops_no_other(port, monkeypatch):
    has_begun, may_end, blocks = threading.Event(), threading.Event(), app.prediction_blocks

    def slow(*arguments, reasons, direction):
        if reasons:
            has_begun.set()
            may_end.wait(60)
        return blocks(*arguments)

    monkeypatch.setattr(app, "prediction_blocks", slow)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(call, port, "/predict?reasons=1", [ROW])
        assert has_begun.wait(60)
        assert call(port, "/health").json == {"status": "ok"}
        assert call(port, "/predict", [ROW]).status == 200
        assert not waiting.done()
        may_end.set()
        assert waiting.result().status == 200


def test_a_request_that_meets_a_fault_leaves_no_value_in_the_log(port, monkeypatch, caplog):
    def fail(model, rows, *_, **__):
        raise KeyError(rows[0, 0])

    monkeypatch.setattr(app, "prediction_blocks", fail)
    with caplog.at_level(logging.ERROR):
        reply = call(port, "/predict", [ROW | {"weight": 71.234}])
        call(port, "/health")  # by which time the fault has been logged
    assert (reply.status, list(reply.json)) == (500, ["error"])
    assert "KeyError" in caplog.text
    assert "71.234" not in caplog.text + reply.text


def test_the_descriptions_give_a_request_that_works(port):
    about, X = call(port, "/model").json, patients()[0]
    columns = {column["name"]: column for column in about["columns"]}
    assert list(columns) == list(X)
    assert columns["ward"]["labels"] == ["day", "icu", "surgery"]
    assert (columns["age"]["low"], columns["age"]["high"]) == (X.age.min(), X.age.max())
    assert [rule["kept"] for rule in about["rules"]] == ["hard", "hard"]
    paths = call(port, "/openapi.json").json["paths"]
    assert set(paths) == {"/predict", "/health", "/model"}
    schema = paths["/predict"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    assert not call(port, "/predict", schema["examples"][0]).json[0]["refer"]
    assert call(port, "/docs").status == 404


@pytest.mark.slow
def test_labels_that_may_name_people_are_never_sent():
    X, y = outcome("normal", 120)
    names = [f"secret{n}" for n in range(30)] * 4
    X = X.assign(patient=names, mrn=names[::-1])
    settings = {"use": ["mrn"], "random_effects": ["patient", "site"], "likelihood": "normal"}
    with served(BNNRegressor(**settings, **QUICK).fit(X, y)) as port:
        sent = "".join(call(port, path).text for path in ("/", "/model", "/openapi.json"))
        assert "north" in sent
        assert "secret" not in sent
        for along in 3, 4:
            assert call(port, f"/calculate?along={along}", [{}]).status == 400


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_the_command_logs_no_row_and_stops_cleanly(stop):
    path = Path(__file__).parents[1] / "saved" / "v3" / "count.handrail"
    with started(sys.executable, "-m", "handrail", "serve", path) as (process, port):
        about = call(port, "/model").json
        assert about["digest"] == hashlib.sha256(path.read_bytes()).hexdigest()
        columns = about["columns"]
        row = {each["name"]: "secret" if each["labels"] else each["low"] for each in columns}
        [found] = call(port, "/predict", [row]).json
        assert found["prediction"] == load(path).predict([row])[0]
        assert call(port, "/predict", [dict.fromkeys(row, "secret")]).status == 400
        process.send_signal(stop)
        out, err = process.communicate(timeout=60)
    assert (process.returncode, err) == (0, "")
    assert "secret" not in out


def test_a_busy_port_and_a_lack_of_the_extra_are_named(handrail, regressor, monkeypatch):
    regressor.save("model.handrail")
    with socket.create_server(("127.0.0.1", 0)) as busy:
        found = handrail("serve", "model.handrail", "--port", busy.getsockname()[1], status=2)
    assert "Give another --host or --port" in found.err
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "pip install '.[serve]'" in handrail("serve", "model.handrail", status=2).err
