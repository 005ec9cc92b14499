"""The commands give what the methods give."""

import io

import numpy as np
import pandas as pd
import pytest
from support import patients

from handrail import load

X = patients(30, seed=1)[0].round(2)


@pytest.fixture
def run(handrail, regressor):
    regressor.save("m")
    X.assign(id=[f"{n:03}" for n in range(len(X))]).to_csv("t.csv", index=False)
    return lambda *given: pd.read_csv(io.StringIO(handrail(*given).out), dtype={"id": str})


def test_effects(run, regressor):
    found = run("effects", "m", "t.csv")
    assert list(found["column"].unique()) == list(X)
    wanted = regressor.effects(X, "ward")
    np.testing.assert_allclose(found[found["column"] == "ward"][wanted.columns], wanted)


def test_counterfactuals_keep_the_other_cells(run, handrail, regressor):
    X[:2].assign(id=["007", "=1"]).to_csv("t.csv", index=False)
    asked = "counterfactuals", "m", "t.csv", "--goal", "dose <= 15"
    found = run(*asked, "--vary", "weight=45:100", "--vary", "ward=day,icu")
    vary = {"weight": (45, 100), "ward": ["day", "icu"]}
    wanted = regressor.counterfactuals(X[:2], "dose <= 15", vary)
    pd.testing.assert_frame_equal(found.drop(columns="id"), wanted, check_dtype=False)
    assert found["id"].tolist() == ["007", "'=1"]
    assert "COL=LOW:HIGH" in handrail(*asked, "--vary", "weight=45", status=2).err
    assert "t.csv" in handrail(*asked, "--vary", "weight", "-o", "t.csv", status=2).err


def test_propose(run, regressor):
    found = run("propose", "m", "t.csv", "-n", 2, "--goal", "minimize", "--where", "age > 30")
    wanted = regressor.propose(2, "minimize", where="age > 30", candidates=X)
    assert found["id"].astype(int).tolist() == wanted.index.tolist()
    found = run("propose", "m", "-n", 1, "--vary", "weight=50:70")
    assert found["weight"].tolist() == [70]


def test_reasons_of_one_direction(run, handrail):
    found = run("predict", "m", "t.csv", "--reasons", 1, "--direction", "down")["reason_1"]
    assert set(found.dropna().str.extract("(raises|lowers)")[0]) == {"lowers"}
    assert "--reasons" in handrail("predict", "m", "t.csv", "--direction", "up", status=2).err


@pytest.mark.usefixtures("brief")
def test_fit_takes_a_threshold(handrail):
    X.assign(old=(X["age"] > 60) * 1).to_csv("t.csv", index=False)
    handrail("fit", "t.csv", "--target", "old", "--threshold", 0.3, "-o", "m")
    assert load("m").threshold == 0.3
