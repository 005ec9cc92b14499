"""What is refused, or warned of, before any fitting."""

import numpy as np
import pytest
from support import ignoring, patients

from handrail import BNNClassifier, BNNRegressor, RuleError, RuleWarning
from handrail.families.tasks import CLASSIFICATION, REGRESSION
from handrail.methods.runtime import Run
from handrail.rules.binding import bind
from handrail.rules.language.grammar import parse
from handrail.rules.region import Region
from handrail.training.table import prepare

X, DOSE, DRUG = patients()


@pytest.fixture(autouse=True)
def _no_fitting(monkeypatch):
    monkeypatch.setattr(Run, "iterate", lambda *_: pytest.fail("fitting began"))


def checked(rules, y=DOSE, **options):
    task = CLASSIFICATION if y is DRUG else REGRESSION
    return prepare(X, y, [parse(rule) for rule in rules], task=task, **options)[0]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (["if wieght > 3 then dose > 0"], "Did you mean 'weight'"),
        (['if ward == "icuu" then dose > 0'], "no category 'icuu'.*Did you mean 'icu'"),
        (["if icu or age > 3 then dose > 0"], 'write ward == "icu"'),
        (['if ward > "icu" then dose > 0'], "no order"),
        (['if age == "old" then dose > 0'], "with a number"),
        (["if dose > 3 then dose > 5"], "cannot appear after 'if'"),
        (["dose > 0"] * 201, "200 rules"),
        (["age > 3"], "no value of the target"),
        (["log(dose) > 0"], "alone on one side"),
        (["dose > tan(age)"], "no function 'tan'"),
        (["dose > 1 / 0"], "no finite number"),
        (["if age > 60 and age < 50 then dose > 0"], "region is empty"),
        (["if weight > 5 and weight <= 5 then dose > 0"], "region is empty"),
        (['if ward == "icu" and ward == "day" then dose > 0'], "region is empty"),
        (["if age > weight and weight > age then dose > 0"], "region is empty"),
        (["if weight ** 2 < 0 then dose > 0"], "region is empty"),
        (["dose > 5 and dose < 3"], "contradicts itself"),
        (["dose >= 50", "dose < 50"], "contradict each other"),
        (
            ["if age >= 500 then dose > 9", "if age <= 500 and weight == 3 then dose < 1"],
            "age = 500",
        ),
        (["dose >= weight", "dose <= 100"], "contradict each other"),
        (
            ["dose < 1 or dose > 5", "if age > 200 then dose > 2", "if weight > 200 then dose < 4"],
            "contradict",
        ),
        (["dose increases with age", "dose decreases with age"], "contradict"),
        (["dose increases with ward"], "must be a number"),
        (["age increases with weight"], "must be about the target"),
        (["dose ignores age", "if age > 80 then dose < 99"], "contradict"),
        (["dose ignores age", "prefer if age > 80 then dose < 99"], "not shown 'age'"),
        (["dose is about 3"], "add 'within'"),
        (["P(dose > 3) is about 30"], "between 0 and 1"),
        (["dose has parity across weight within 1"], "Band it"),
    ],
)
def test_faulty_regression_rules_are_refused(rules, message):
    with pytest.raises(RuleError, match=message):
        BNNRegressor(rules).fit(X, DOSE)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (['drug != "statins"'], "no class 'statins'.*Did you mean 'statin'"),
        (
            ['if age > 99 then drug == "none"', 'if weight > 130 then drug == "statin"'],
            "contradict",
        ),
        (['drug not in ["none", "aspirin", "statin"]'], "contradicts itself"),
        (["drug increases with age"], "which class"),
        (
            ['P(drug == "none") increases with age', 'P(drug == "statin") increases with age'],
            "prefer",
        ),
        (["drug is about 1 within 1"], "Give a probability"),
    ],
)
def test_faulty_class_rules_are_refused(rules, message):
    with ignoring(), pytest.raises(RuleError, match=message):
        BNNClassifier(rules).fit(X, DRUG)


def test_rules_that_only_touch_are_accepted():
    rules = [
        "if age < 500 then dose < 100",
        "if age >= 500 then dose > 200",
        "prefer if age > 600 then dose < 0",
    ]
    assert len(checked(rules).rules.guards) == 2


def test_bounds_that_cross_only_outside_the_data_are_a_warning():
    table = X.assign(low=DOSE - 1, high=DOSE + 1)
    with pytest.warns(RuleWarning, match="No training row is like that"):
        prepare(table, DOSE, [parse("low <= dose <= high")], task=REGRESSION)


@pytest.mark.parametrize("drops", [False, True])
def test_training_rows_that_break_a_rule_are_counted(drops):
    breaking = int(((X.age > 50) & (DOSE > 20)).sum())
    with pytest.warns(RuleWarning, match=f"broken by {breaking} training rows"):
        table = checked(["if age > 50 then dose <= 20"], conflicts="drop" if drops else "keep")
    assert len(table.rows) == len(X) - drops * breaking


def test_a_guard_that_can_undo_a_monotone_rule_is_warned_of():
    checked(["dose increases with age", "if age <= 10 then dose <= 5", "dose >= 0"])
    with pytest.warns(RuleWarning, match="can undo"):
        checked(["dose increases with age", "dose <= 300 - age"])


@pytest.mark.parametrize(
    "condition",
    [
        "age <= 7",
        "weight == 61.5 and ward != 'day'",
        "age > 200 or 1 < lactate < 1.0001",
        "age == 2 * weight",
        "(weight - 70) ** 2 + (lactate - 2) ** 2 < 1e-4",
        "age + weight > 1000 and pregnant",
    ],
)
def test_points_are_found_in_awkward_regions_and_have_valid_values(condition):
    schema = checked([]).schema
    region = Region(bind(parse(f"if {condition} then dose > 0"), schema).condition, schema, 0.1)
    points = region.sample(200, np.random.default_rng(0), spread=True)
    assert len(points) == 200
    assert region.contains(points).all()
    assert np.isin(points[:, 2], [0, 1, 2]).all()
    assert np.isin(points[:, 3], [0, 1]).all()
    assert (points[:, 1] >= 0).all()
    assert condition == "age == 2 * weight" or (points[:, 1] % 1 == 0).all()


def test_moving_rows_changes_only_what_keeps_them_out_and_the_margin_bounds_open_sides():
    table = checked(["if weight >= 100 then dose > 0"])
    region, rng = (
        Region(table.rules.rules[0].condition, table.schema, 0.5),
        np.random.default_rng(0),
    )
    moved = region.move_into(table.rows, rng)
    np.testing.assert_array_equal(moved[:, 1:], table.rows[:, 1:])
    np.testing.assert_array_equal(moved[X.weight >= 100, 0], X.weight[X.weight >= 100])
    assert (region.move_into(table.rows, rng, onto_edge=True)[:, 0] == 100).all()
    limit = X.weight.max() + 0.5 * np.ptp(X.weight)
    assert limit - 1 < region.sample(2000, rng)[:, 0].max() <= limit


def test_the_limit_on_abs_around_the_target_is_named():
    with pytest.raises(RuleError, match="At most 6 of abs"):
        checked(["abs(" * 7 + "dose" + " - 1)" * 7 + " <= 90"])
