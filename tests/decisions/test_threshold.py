"""A threshold decides alike wherever a class is decided."""

import copy
import io
import json

import numpy as np
import pandas as pd
import pytest
from exported import assert_agrees, unchecked
from support import QUICK, TRIVIAL, ignoring

from handrail import BNNClassifier, InputError, load


def loans(rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"debt": rng.normal(size=rows), "group": rng.choice(["a", "b"], rows)})
    score = 1.5 * X["debt"] + (X["group"] == "a") - 2 + rng.logistic(size=rows)
    return X, pd.Series(np.where(score > 0, "bad", "good"), name="loan")


X, Y = loans(600, 0)
NEW, NEW_Y = loans(1500, 1)


@pytest.fixture(scope="module")
def fitted():
    return BNNClassifier(threshold=0.2, **TRIVIAL).fit(X, Y)


@pytest.fixture
def model(fitted):
    return copy.copy(fitted)


def declined(model, threshold):
    return np.where(model.predict_proba(NEW)[:, 0] >= threshold, "bad", "good")


def test_python_the_file_and_the_command_agree(model, handrail):
    wanted = declined(model, 0.2)
    assert (wanted != declined(model, 0.5)).mean() > 0.1
    model.save("m")
    NEW.join(NEW_Y).to_csv("t.csv", index=False)
    for found in (
        model.predict(NEW),
        model.decide(NEW)["prediction"],
        model.predict_dist(NEW).prediction,
        load("m").predict(NEW),
        pd.read_csv(io.StringIO(handrail("predict", "m", "t.csv").out))["prediction"],
    ):
        assert list(found) == list(wanted)
    for accuracy in (
        model.score(NEW, NEW_Y),
        model.evaluate(NEW, NEW_Y)["accuracy"],
        json.loads(handrail("evaluate", "m", "t.csv", "--json").out)["accuracy"],
    ):
        assert accuracy == pytest.approx(np.mean(wanted == NEW_Y))


@pytest.mark.slow
def test_the_report_and_the_export_agree(model, tmp_path):
    model.calibrate(*loans(2000, 2), max_error=0.2)
    assert_agrees(unchecked(model), model, NEW)
    model.report(tmp_path / "report.html", NEW, NEW_Y)
    page, wanted = (tmp_path / "report.html").read_text(encoding="utf-8"), declined(model, 0.2)
    assert list(model.predict(NEW)) == list(wanted)
    assert "from a probability of 0.2 up" in page
    assert f"{np.mean(wanted == NEW_Y):.3g}" in page


def test_it_can_be_changed_after_the_fit_and_a_tie_is_a_case(model, tmp_path):
    model.threshold = tie = float(model.predict_proba(NEW[:1])[0, 0])
    model.save(tmp_path / "m")
    assert list(load(tmp_path / "m").predict(NEW)) == list(declined(model, tie))
    assert model.predict(NEW[:1]) == "bad"
    assert list(model.set_params(threshold=None).predict(NEW)) == list(declined(model, 0.5))


def test_max_error_is_that_of_the_thresholds_decisions(model):
    (rows, truth), errors = loans(10_000, 1), []
    for seed in range(2, 22):  # the promise is for 95% of calibrations
        decided = model.calibrate(*loans(3000, seed), max_error=0.12).decide(rows)
        errors.append((decided["prediction"] != truth)[~decided["refer"]].mean())
    assert (decided["prediction"] != truth).mean() > 0.2
    assert np.mean(np.array(errors) <= 0.12) >= 0.9
    with pytest.raises(InputError, match="calibrate again"):
        model.set_params(threshold=0.1).predict(NEW)
    assert model.calibrate(*loans(3000, 2), max_error=0.12).decide(NEW)["refer"].any()


@pytest.mark.slow
def test_parity_is_learnt_and_audited_at_the_threshold():
    rule = "P(bad) has parity across group within 0.06"
    with ignoring():
        model = BNNClassifier(rule, threshold=0.15, **QUICK).fit(*loans(1500, 3))
    rates = pd.Series(model.predict(NEW) == "bad").groupby(NEW["group"]).mean()
    assert np.ptp(rates) < 0.06
    assert f"{rates['a']:.6f}"[:-1] in json.dumps(model.audit(NEW).to_dict())


def test_it_is_refused_where_it_has_no_meaning(model):
    with pytest.raises(InputError, match="takes no costs"):
        model.decide(NEW, costs={"bad": 5})
    with pytest.raises(InputError, match="threshold"):
        BNNClassifier(threshold=20).fit(X, Y)
    with pytest.raises(InputError, match="for two classes"):
        BNNClassifier(threshold=0.2).fit(X, np.arange(len(X)) % 3)
