import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from support import TRIVIAL, patients, with_rules

from handrail import BNNRegressor, InputError, RuleError

X = patients()[0]
NEW = patients(4, seed=1)[0].fillna({"lactate": 2.0}).set_axis(list("abcd"))


@pytest.fixture(scope="module")
def mixes():
    """A linear model, under which the cheapest mix is a linear program."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(0, 10, (300, 3)), columns=["cement", "slag", "water"])
    table["poured"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=300), "D")
    y = table.iloc[:, :3] @ [3, 1, -1] + table["poured"].dt.day_of_year / 30 + rng.normal(size=300)
    return BNNRegressor(noise=1.0, **TRIVIAL).fit(table, y.rename("strength")), table


def test_the_cheapest_mix_is_the_linear_programs(mixes):
    model, table = mixes
    names, prices, row = ["cement", "slag", "water"], [5, 1, 0], table[:1]
    base = model.predict(row.assign(**dict.fromkeys(names, 5)))[0]
    slopes = [
        model.predict(row.assign(**dict.fromkeys(names, 5) | {n: 6}))[0] - base for n in names
    ]
    limits = [np.negative(slopes), [0.5, 0, -1]], [base - 5 * sum(slopes) - 25, 0]
    exact = optimize.linprog(prices, *limits, bounds=(1, 9))
    found = model.counterfactuals(
        row,
        "strength >= 25",
        dict.fromkeys(names, (1, 9)),
        where="water / cement >= 0.5",
        cost="5 * cement + slag",
    )
    assert found["found"].all()
    assert model.predict(found) >= 25
    assert (found["water"] / found["cement"] >= 0.5).all()
    assert found[names].to_numpy() @ prices == pytest.approx(exact.fun, rel=0.01)


def test_an_equation_is_met_and_dates_stay_dates(mixes):
    model, table = mixes
    rows = table[:2].assign(cement=3.0, slag=5.0, water=5.0)
    found = model.counterfactuals(rows, "strength >= 22", ["cement", "slag"], "cement + slag == 9")
    assert found["found"].all()
    np.testing.assert_allclose(found["cement"] + found["slag"], 9)
    row = rows[:1].assign(poured=pd.Timestamp("2024-03-01"))
    found = model.counterfactuals(row, f"strength >= {model.predict(row)[0] + 1}", "poured")
    assert found["poured"].dtype == row["poured"].dtype
    assert 20 < (found["poured"] - row["poured"]).dt.days.item() < 40


def test_it_is_the_nearest_whole_number_that_a_scan_finds(classifier):
    found = classifier.counterfactuals(NEW, "P(aspirin) >= 0.7", ["age"])
    assert found["age"].dtype == NEW["age"].dtype
    pd.testing.assert_frame_equal(found[NEW.columns].drop(columns="age"), NEW.drop(columns="age"))
    for name, row in NEW.iterrows():
        scan = pd.DataFrame({**row, "age": np.arange(X["age"].min(), X["age"].max() + 1)})
        scan = scan[(classifier.predict_proba(scan)[:, 0] >= 0.7) & ~classifier.decide(scan).refer]
        assert abs(found.loc[name, "age"] - row["age"]) == abs(scan["age"] - row["age"]).min()
    assert found["found"].all()
    np.testing.assert_allclose(found["prediction"], classifier.predict_proba(found)[:, 0])


def test_a_hard_rule_makes_a_goal_impossible_unless_its_column_may_change(classifier):
    rows = NEW[:1].assign(pregnant=True, age=80)
    found = classifier.counterfactuals(rows, 'drug == "statin"', ["age", "ward"])
    assert not found["found"].any()
    pd.testing.assert_frame_equal(found[rows.columns], rows)
    found = classifier.counterfactuals(rows, 'drug == "statin"', ["age", "pregnant"])
    pd.testing.assert_frame_equal(found[rows.columns], rows.assign(pregnant=False))
    assert classifier.predict(found) == "statin"


def test_confidence_labels_and_a_row_that_needs_no_change(regressor):
    rows = NEW[:2].assign(weight=[60.0, 115.0], ward=pd.Categorical(["day", "day"]))
    vary = {"weight": None, "ward": ["day", "icu"]}
    found = regressor.counterfactuals(rows, "dose >= 20", vary, confidence=0.9)
    assert found["found"].all()
    assert found["ward"].dtype == "category"
    assert regressor.predict_dist(found).cdf(20)[0] == pytest.approx(0.0995, abs=0.0005)
    assert found.loc["b", ["weight", "ward"]].tolist() == [115, "day"]
    alone = regressor.counterfactuals(rows[:1], "dose >= 20", vary, confidence=0.9)
    pd.testing.assert_frame_equal(alone, found[:1])


def test_it_leaves_the_data_only_in_a_range_that_was_given(regressor):
    model, row = with_rules(regressor, ["if weight > 400 then dose >= 60"]), NEW[:1]
    assert not model.counterfactuals(row, "dose >= 60", ["weight"])["found"].any()
    found = model.counterfactuals(row, "dose >= 60", {"weight": (40, 500)})
    assert found["found"].all()
    assert model.decide(found)["refer"].all()
    far = model.counterfactuals(row.assign(age=900), "dose >= 60", {"weight": (40, 500)})
    assert not far["found"].any()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"vary": ["wieght"]}, "Did you mean 'weight'"),
        ({"vary": []}, "names no column"),
        ({"vary": {"weight": (90, 60)}}, "is empty"),
        ({"vary": {"age": (40.2, 40.8)}}, "no whole number"),
        ({"vary": {"ward": ["attic"]}}, "no value 'attic'"),
        ({"where": "weight > 500"}, "No row can meet where"),
        ({"where": "dose > 5"}, "In where="),
        ({"goal": "weight > 50"}, "must be about the target"),
        ({"goal": "P(dose > 20) >= 90"}, "between 0 and 1"),
        ({"goal": "P(dose > 20) >= 0.9", "confidence": 0.9}, "goal about a number"),
        ({"cost": "3"}, "names no column"),
    ],
)
def test_bad_questions(regressor, changes, message):
    with pytest.raises((InputError, RuleError), match=message):
        regressor.counterfactuals(NEW[:1], **{"goal": "dose >= 20", "vary": ["weight"]} | changes)
