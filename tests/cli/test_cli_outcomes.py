"""The commands, for counts, times and classes."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from support import outcome

from handrail import load

pytestmark = pytest.mark.usefixtures("brief")


@pytest.mark.slow
def test_counts_with_exposure_and_weights(handrail):
    X, y = outcome("count")
    table = X.assign(claims=y, years=np.linspace(0.5, 2, 400), policies=1 + np.arange(400) % 3)
    table.to_csv("t.csv", index=False)
    options = "--target claims --exposure years --weight policies -o m"
    assert "Likelihood: count" in handrail("fit", "t.csv", *options.split()).out
    model = load("m")
    assert "policies" not in model.feature_names_in_
    rows = pd.read_csv(io.StringIO(handrail("predict", "m", "t.csv", "--above", 2).out))
    np.testing.assert_allclose(rows["p_above_2"], 1 - model.predict_dist(table).cdf(2), atol=1e-12)
    scores = json.loads(handrail("evaluate", "m", "t.csv", "--weight", "policies", "--json").out)
    weighted = model.evaluate(table, y, sample_weight=table["policies"])
    assert scores["deviance"] == pytest.approx(weighted["deviance"])
    assert "survival model" in handrail("predict", "m", "t.csv", "--at", 1, status=2).err


def test_survival(handrail):
    X, y = outcome("survival")
    X.join(y).to_csv("t.csv", index=False)
    assert "follow-up time" in handrail("fit", "t.csv", "--target", "died", "-o", "m").err
    options = ["--target", "time", "--event", "died", "--rule", "risk increases with x"]
    assert "follow-up time" not in handrail("fit", "t.csv", *options, "-o", "m").err
    rows = pd.read_csv(io.StringIO(handrail("predict", "m", "t.csv", "--at", 2, "--at", 9).out))
    np.testing.assert_allclose(rows["risk_at_9"], load("m").predict_risk(X, at=9))
    assert (rows["risk_at_2"] < rows["risk_at_9"]).all()
    assert "brier at 9" in handrail("evaluate", "m", "t.csv", "--at", 9).out
    assert "guaranteed" in handrail("audit", "m", "t.csv").out
    pd.concat(outcome("survival", seed=1), axis="columns").to_csv("new.csv", index=False)
    assert "400 rows" in handrail("calibrate", "m", "new.csv", "-o", "m2").out


def test_classes_get_an_interval_for_each_probability(handrail, classifier):
    classifier.save("m")
    pd.DataFrame([[70, 41, "day", False, 2]], columns=classifier.feature_names_in_).to_csv("t.csv")
    row = pd.read_csv(io.StringIO(handrail("predict", "m", "t.csv").out)).iloc[0]
    assert 0 < row["lower_none"] < row["p_none"] < row["upper_none"] < 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target time --event time", "cannot be dropped or have another role"),
        ("--target time --event died --exposure shoe", "cannot go together"),
        ("--target time --event site", "yes or no"),
        ("--target time --weight x", "negative"),
        ("--target time --likelihood gamma", "amount"),
    ],
)
def test_mistakes(handrail, options, message):
    pd.concat(outcome("survival", 50), axis="columns").to_csv("t.csv", index=False)
    assert message in handrail("fit", "t.csv", *options.split(), "-o", "m", status=2).err
