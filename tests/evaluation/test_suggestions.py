"""Suggested rules are true of a table whose shapes are known, and can be pasted."""

import json

import numpy as np
import pandas as pd
import pytest
from support import QUICK, TRIVIAL, cases, estimator_for, ignoring, outcome, patients, with_rules

from handrail import BNNRegressor, HandrailWarning


@pytest.fixture(scope="module")
def known():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((400, 5)), columns=["line", "log #", "hill", "noise", "switch"])
    X["switch"] = np.sign(X["switch"] - 0.5)
    X["flips"] = rng.uniform(-1, 1, 400)
    y = -2 * X.line + np.log(X["log #"] + 0.05) - 8 * (X.hill - 0.5) ** 2
    y = (y + X.flips * (0.5 + X.switch) + rng.normal(0, 0.2, 400)).rename("y")
    with ignoring():
        return BNNRegressor(likelihood="normal", **QUICK | {"hidden": (12,)}).fit(X, y), X, y


def suggested(model, X, y, kinds=("trend", "shape", "bound")):
    with ignoring():
        return {each for each in model.suggest_rules(X, y) if each.kind in kinds}


def test_the_known_shapes_are_found_and_no_others(known):
    assert suggested(*known) == {
        "y decreases with line",
        "y increases with `log #`",
        "y saturates with `log #`",
        "y has one peak in hill",
    }


def test_what_a_rule_states_is_not_suggested(known):
    model, X, y = known
    rules = [
        "prefer y decreases with line",
        "prefer y increases with `log #`",
        "y has one dip in hill",
    ]
    assert suggested(with_rules(model, rules), X, y) == {"y saturates with `log #`"}


@pytest.mark.slow
def test_the_command_prints_a_rules_file(known, handrail):
    model, X, y = known
    model.save("model")
    X.assign(y=y).to_csv("rows.csv", index=False)
    with ignoring():
        printed = handrail("suggest", "model", "rows.csv").out
        listed = json.loads(handrail("suggest", "model", "rows.csv", "--json").out)["suggestions"]
        refitted = BNNRegressor(printed, likelihood="normal", **TRIVIAL).fit(X, y)
    assert "not a cause" in printed
    assert [rule.text for rule in refitted.audit(points=10).rules] == [s["rule"] for s in listed]


def test_a_question_points_to_where_the_training_rows_were_not(regressor):
    X, y, _ = patients(300, seed=1)
    X.loc[:29, "age"] += 300
    [first, *_] = sorted(
        suggested(regressor, X, y, ["question"]), key=lambda each: "age" not in each
    )
    assert first.startswith("prefer if age >= ")
    assert float(first.split()[4]) > 85


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda z: np.exp(z), {"y >= 0"}),
        (lambda z: np.minimum(40 + z, 41), {"y <= 41"}),
        (lambda z: 1 / (1 + np.exp(2 * z)), {"y >= 0", "y <= 1"}),
        (lambda z: 10 + z, set()),
    ],
)
def test_only_a_bound_that_the_targets_press_against_is_suggested(make, expected):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)), columns=["x", "z"])
    X, y = X[["x"]], make(X.z).rename("y")
    with ignoring():
        model = BNNRegressor(noise=1, **TRIVIAL).fit(X, y)
    with pytest.warns(HandrailWarning, match="Only bounds are suggested"):
        assert set(model.suggest_rules(X, y)) == expected
    assert not suggested(with_rules(model, ["0 <= y <= 1"]), X, y)


@pytest.mark.parametrize(
    ("family", "trend"),
    cases(
        [
            ("count", "y increases with x"),
            ("ordered", "y increases with x"),
            ("categorical", 'P(y == "worst") increases with x'),
            ("survival", "risk increases with x"),
        ],
        set(),
    ),
)
def test_every_kind_of_target_gets_sentences_that_it_accepts(family, trend):
    X, y = outcome(family)
    settings = {"positive_class": "worst"} if family == "categorical" else {}
    with ignoring():
        found = estimator_for(family, random_state=0, **settings).fit(X, y).suggest_rules(X, y)
        estimator_for(family, found, **TRIVIAL).fit(X, y)
    assert trend in found
    assert not any("shoe" in each for each in found if each.kind != "question")
