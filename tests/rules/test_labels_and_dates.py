"""No spelling, zone or precision lets a row slip past a hard rule."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import TRIVIAL, ignoring

from handrail import BNNClassifier, BNNRegressor, DataWarning, RuleWarning, load, read_table

RULE = 'if diabetic == "yes" then drug != "steroid"'


def prescriptions(*labels):
    """Whoever is not plainly diabetic often gets the steroid."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"diabetic": np.resize(labels, 240), "age": rng.uniform(20, 80, 240)})
    is_diabetic = X["diabetic"].str.strip().str.lower() == "yes"
    drug = np.where(is_diabetic, "none", rng.choice(["none", "steroid"], 240))
    return X, pd.Series(drug, name="drug")


def test_other_spellings_of_a_rules_label_obey_it_and_blanks_are_referred():
    X, drug = prescriptions("yes", "no", "no", "YES", "yes\t", "")
    with pytest.warns((DataWarning, RuleWarning)) as caught:
        model = BNNClassifier(RULE, **TRIVIAL).fit(X, drug)
    assert any("merged" in str(warning.message) for warning in caught)
    new = pd.DataFrame({"diabetic": ["YES", " Yes.", "\uff59es", "no", "", "N/A"], "age": 50.0})
    with ignoring():
        steroid, decided = model.predict_proba(new)[:, 1], model.decide(new)
    assert steroid[:3].tolist() == [0, 0, 0]
    assert steroid[3] > 0.3
    assert decided["reason"].str.contains("diabetic").tolist() == [False] * 4 + [True] * 2


def test_spellings_whose_targets_differ_stay_apart_and_the_doubtful_one_is_referred():
    X = pd.DataFrame({"grade": ["a", "A", "b"] * 40})
    y = X["grade"].map({"a": 1.0, "A": 9.0, "b": 5.0}).to_numpy() + np.linspace(0, 0.1, 120)
    with pytest.warns(RuleWarning, match="'A'"):
        model = BNNRegressor('if grade == "a" then y <= 2', noise=0.1, **TRIVIAL).fit(X, y)
    with ignoring():
        decided = model.decide(X[:3])
    np.testing.assert_allclose(decided["prediction"], [1, 9, 5], atol=0.3)
    assert decided["refer"].tolist() == [False, True, False]


def test_classes_that_differ_in_case_stay_apart():
    X = pd.DataFrame({"x": np.linspace(-1, 1, 60)})
    model = BNNClassifier(**TRIVIAL).fit(X, np.where(X["x"] > 0, "a", "A"))
    assert model.predict(X[::59]).tolist() == ["A", "a"]


def test_further_words_for_missing_apply_to_parquet(tmp_path):
    pd.DataFrame({"ward": ["icu", "tbd"], "dose": [-99, 4]}).to_parquet(tmp_path / "table")
    read = read_table(tmp_path / "table", missing=["TBD", "-99"])
    assert read.isna().to_numpy().tolist() == [[False, True], [True, False]]


def forced_to_zero(condition, training, asked):
    """Which of the asked times a rule with this condition applies to."""
    X = pd.DataFrame({"when": training})
    with ignoring():
        model = BNNRegressor(f"if {condition} then y == 0", conflicts="drop", noise=1, **TRIVIAL)
        model.fit(X, np.random.default_rng(0).normal(20, 1, len(X)))
        return (model.predict_dist(pd.DataFrame({"when": asked})).interval(0.999)[1] == 0).tolist()


AROUND_A_DAY = pd.to_datetime(
    ["2023-11-04 23:59:59", "2023-11-05 00:00:00", "2023-11-05 23:59:59", "2023-11-06 00:00:00"]
)


@pytest.mark.parametrize("zone", [None, "America/Denver", "Asia/Tokyo"])
@pytest.mark.parametrize(
    ("condition", "applies"),
    [
        ('when == "2023-11-05"', [False, True, True, False]),
        ('when != "2023-11-05"', [True, False, False, True]),
        ('when <= "2023-11-05"', [True, True, True, False]),
        ('when > "2023-11-05"', [False, False, False, True]),
        ('when in ["2023-11-04", "2023-11-06"]', [True, False, False, True]),
        ('when >= "2023-11-05 12:00"', [False, False, True, True]),
    ],
)
def test_a_date_is_the_whole_day_in_the_columns_zone(zone, condition, applies):
    training = pd.date_range("2023-11-01", periods=80, freq="3h", tz=zone)
    asked = AROUND_A_DAY.tz_localize(zone)
    assert forced_to_zero(condition, training, asked) == applies
    if zone:
        assert forced_to_zero(condition, training, asked.tz_convert("Europe/Paris")) == applies


def test_a_released_file_keeps_its_clock_and_doubts_a_label_that_it_misread():
    """Format 2 read times in UTC, and kept `Yes` as a label of its own."""
    folder = Path(__file__).parents[1] / "saved" / "misread_rules"
    model, then = load(folder / "v2.handrail"), json.loads((folder / "v2.json").read_text())
    assert model.rules == ['if when == "2023-11-05" then y <= 0', 'if shut == "yes" then y <= 0']
    rows = pd.DataFrame({"when": AROUND_A_DAY.tz_localize("America/Denver"), "shut": "no"})
    with ignoring():
        on_the_day = rows.assign(when=AROUND_A_DAY.tz_localize("UTC").tz_convert("America/Denver"))
        assert (model.predict(on_the_day)[1:3] <= 0).all()
        guarded, unguarded = model.predict(rows), model.set_params(guard=False).predict(rows)
        np.testing.assert_allclose(unguarded[[0, 3]], then["outside_the_day"], rtol=1e-4)
        np.testing.assert_array_equal(guarded, np.minimum(unguarded, [0, 0, np.inf, np.inf]))
        model.set_params(guard=True)
        doubtful = model.decide(rows[3:].assign(shut="Yes"))
    assert doubtful["reason"].tolist() == [f"rule not checked: {model.rules[1]}"]


@pytest.mark.parametrize(
    "dtype", ["float32", "Float32", "float[pyarrow]", "Sparse[float32]", "float16"]
)
def test_a_short_float_on_a_rules_bound_is_inside(dtype):
    X = pd.DataFrame({"x": np.linspace(1, 3, 40)})
    with ignoring():
        model = BNNRegressor("if 0.7 <= x <= 0.8 then y <= 0", noise=1, **TRIVIAL)
        model.fit(X, 5 + X["x"].to_numpy())
        upper = model.predict_dist(pd.DataFrame({"x": [0.7, 0.8]}).astype(dtype)).interval(0.999)[1]
    assert upper.max() <= 0
