"""Exported models beside Python: their answers, other runtimes, and the time for one row.

Fitted models are kept in the folder HANDRAIL_MODELS, if that is set. `javascript` needs Node,
and onnxruntime-web on NODE_PATH.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
from common import run_named, show, table, timed

import handrail

SCRATCH = tempfile.TemporaryDirectory()
MODELS = Path(os.environ.get("HANDRAIL_MODELS", SCRATCH.name))
MAX_ROWS = 3000
# The file, the target, columns to leave out, and the rules.
TABLES = {
    "normal": ("uci/concrete.csv", "strength", [], "strength >= 0\nstrength increases with age"),
    "student": (
        "tables/penguins.csv",
        "Body Mass (g)",
        ["Individual ID", "Comments"],
        "2000 <= `Body Mass (g)` <= 7000",
    ),
    "mixture": ("tables/auto_mpg.csv", "mpg", ["car name"], "mpg > 0\nmpg decreases with weight"),
    "count": (
        "outcomes/doctor_visits.csv",
        "visits",
        [],
        'visits increases with chronic\nif health == "excellent" then visits <= 40',
    ),
    "amount": ("outcomes/car_claims.csv", "ClaimAmount", ["ClaimNb"], "ClaimAmount <= 60000"),
    "categorical": (
        "everyday/hpc_jobs.csv",
        "class",
        [],
        'if compounds > 5000 then class != "VF"',
    ),
    "ordered": (
        "outcomes/pbc.csv",
        "stage",
        ["id", "time", "status"],
        "stage is ordered 1 < 2 < 3 < 4\nstage increases with bili\nif ascites == 1 then stage > 1",
    ),
    "survival": ("outcomes/gbsg.csv", ["duration", "event"], ["split"], "risk increases with x4"),
}


def fitted(family):
    """A default fit to half of the rows, calibrated on a quarter; and the other quarter."""
    name, target, unwanted, rules = TABLES[family]
    rows = table(name).drop(columns=unwanted).dropna(subset=target)
    rows = rows.iloc[np.random.RandomState(0).permutation(len(rows))[:MAX_ROWS]]
    X, y, path = rows.drop(columns=target), rows[target], MODELS / f"{family}.handrail"
    if not path.exists():
        if family in ("categorical", "ordered", "survival"):
            model = (handrail.BNNSurvival if family == "survival" else handrail.BNNClassifier)()
        else:
            exposure = "Exposure" if "Exposure" in X else None
            model = handrail.BNNRegressor(likelihood=family, exposure=exposure)
        model.set_params(rules=rules, random_state=0).fit(X[::2], y[::2])
        max_error = 0.2 if family == "categorical" else None
        model.calibrate(X[1::4], y[1::4], max_error=max_error).save(path)
    return handrail.load(path), X[3::4], y[3::4]


def exported(model, name):
    path = Path(SCRATCH.name) / f"{name}.onnx"
    model.export(path)
    return path


def feed_for(session, X):
    """As the manual says to make it."""
    feed = {}
    for each in session.get_inputs():
        cells = X[each.name]
        if each.type == "tensor(string)":
            feed[each.name] = cells.astype(object).fillna("").map(str).to_numpy(object)
        elif cells.dtype.kind == "M":
            feed[each.name] = ((cells - pd.Timestamp(0)) / pd.Timedelta(days=1)).to_numpy(float)
        else:
            feed[each.name] = cells.to_numpy(float, na_value=np.nan)
    return feed


def answers(session, feed):
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def with_faults(X):
    """The rows, and copies in each of which one cell is missing, unseen or five times as large."""
    copies = [X]
    for position, (name, cells) in enumerate(X.items()):
        some = X[position :: len(X.columns)]
        copies.append(some[::2].assign(**{name: None}))
        if cells.dtype.kind in "if":
            copies.append(some[1::2].assign(**{name: 5 * cells}))
        elif cells.dtype.kind == "O":
            copies.append(some[1::2].assign(**{name: "never seen"}))
    return pd.concat(copies).infer_objects().astype(X.select_dtypes("datetime").dtypes.to_dict())


def agreement():
    for family in TABLES:
        model, X, y = fitted(family)
        path, seconds = timed(exported, model, family)
        session, X = onnxruntime.InferenceSession(path), with_faults(X)
        found, dist, decided = (
            answers(session, feed_for(session, X)),
            model.predict_dist(X),
            model.decide(X),
        )
        if "probabilities" in found:
            wanted, spread = {"probabilities": dist.proba}, 1
            assert (found["prediction"] == decided["prediction"]).all()
        elif family == "survival":
            wanted, spread = {"prediction": decided["prediction"]}, 1
        else:
            wanted, spread = {"prediction": dist.mean, "std": dist.std}, y.std()
            wanted["lower"], wanted["upper"] = dist.interval(0.9)
        show(
            f"{family}, {TABLES[family][0]}",
            rows=len(X),
            **{name: np.max(abs(found[name] - each)) / spread for name, each in wanted.items()},
            referred=decided["refer"].sum(),
            referred_differently=(found["refer"] != decided["refer"]).sum(),
            megabytes=path.stat().st_size / 1e6,
            seconds_to_export=seconds,
        )


def plain(arrays):
    """For JSON, in which a missing number is null."""
    return {
        name: [None if cell != cell else cell for cell in array.ravel().tolist()]
        for name, array in arrays.items()
    }


def elsewhere(title, command):
    """`command` takes a model and a file of columns, and prints the outputs as JSON."""
    for family in TABLES:
        model, X, _ = fitted(family)
        path, columns = exported(model, family), Path(SCRATCH.name) / "columns.json"
        session = onnxruntime.InferenceSession(path)
        feed = feed_for(session, with_faults(X[:100]))
        columns.write_text(json.dumps(plain(feed)))
        found = json.loads(subprocess.check_output([*command, path, columns]))
        gap, unequal = 0.0, 0
        for name, wanted in answers(session, feed).items():
            if wanted.dtype.kind == "f":
                errors = abs(found[name] - wanted.ravel()) / (abs(wanted).max() or 1)
                gap = np.maximum(gap, errors.max())  # which keeps a NaN
            else:
                unequal += np.sum(np.array(found[name], wanted.dtype) != wanted)
        show(f"{title}, {family}", rows=len(found["refer"]), gap=gap, unequal=unequal)


SCORE = """
import json, sys, numpy, onnxruntime
session, columns = onnxruntime.InferenceSession(sys.argv[1]), json.load(open(sys.argv[2]))
kinds = {each.name: object if "string" in each.type else float for each in session.get_inputs()}
outputs = session.run(None, {name: numpy.array(columns[name], kinds[name]) for name in kinds})
print(json.dumps({o.name: a.ravel().tolist() for o, a in zip(session.get_outputs(), outputs)}))
"""


def fresh():
    """With nothing installed but ONNXRUNTIME, which is by default the newest, and what it needs."""
    folder, wanted = Path(SCRATCH.name) / "fresh", os.environ.get("ONNXRUNTIME", "onnxruntime")
    subprocess.check_call([sys.executable, "-m", "venv", folder])
    python = [folder / "bin" / "python", "-I"]
    subprocess.check_call([*python, "-m", "pip", "install", "-q", wanted, "numpy"])
    print(subprocess.check_output([*python, "-m", "pip", "freeze"], text=True).split())
    elsewhere("fresh environment", [*python, "-c", SCORE])


def javascript():
    elsewhere("onnxruntime-web", ["node", Path(__file__).with_name("export.js")])


def milliseconds(function, *arguments, calls=20):
    """Of wall time and of processor time, for each call."""
    start = np.array([time.perf_counter(), time.process_time()])
    for _ in range(calls):
        function(*arguments)
    return ([time.perf_counter(), time.process_time()] - start) * 1000 / calls


def on_one_thread(model, name):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(exported(model, name), options)


def families():
    """Processor milliseconds for one row, and for each of many."""
    for family in TABLES:
        model, X, _ = fitted(family)
        session, many = on_one_thread(model, family), X.iloc[np.arange(512) % len(X)]
        model.decide(many)
        rows = (feed_for(session, X[n : n + 1]) for n in range(50))
        show(
            family,
            one_row=np.median([milliseconds(session.run, None, row, calls=3)[1] for row in rows]),
            each_of_many=milliseconds(session.run, None, feed_for(session, many), calls=1)[1] / 512,
            python_one_row=milliseconds(model.decide, X[:1])[1],
            python_each_of_many=milliseconds(model.decide, many, calls=1)[1] / 512,
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", handrail.HandrailWarning)
    run_named(agreement, fresh, javascript, families)
