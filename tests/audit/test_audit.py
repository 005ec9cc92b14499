import json

import numpy as np
import pandas as pd
import pytest
from support import QUICK, TRIVIAL, patients, with_rules

from handrail import BNNRegressor, RuleWarning

X, DOSE, DRUG = patients()


@pytest.fixture(scope="module")
def plane():
    """Predicts the sum of eight columns that lie in [0, 1]."""
    table = pd.DataFrame(np.random.default_rng(0).random((300, 8)), columns=list("abcdefgh"))
    table.iloc[0], table.iloc[1] = np.eye(8)[0], 1 - np.eye(8)[0]
    return BNNRegressor(noise=0.1, **TRIVIAL).fit(table, table.sum(axis=1).to_numpy())


def test_search_finds_a_corner_that_random_points_miss(plane):
    found = with_rules(plane, ["prefer y <= 7.8"]).audit(margin=0).rules[0]
    assert found.fresh_violation_rate == 0  # the corner holds 0.2^8 / 8! of the box
    assert found.holds is False
    assert plane.predict(pd.DataFrame([found.worst]))[0] == pytest.approx(7.8 + found.worst_excess)
    assert found.worst_excess > 0.15
    assert "BROKEN" in str(found)


def test_rates_and_mass_match_what_the_plane_implies(plane):
    found = with_rules(plane, ["prefer y <= 4"]).audit(margin=0).rules[0]
    assert (found.violation_rate, found.violating_mass) == pytest.approx((0.5, 0.5), abs=0.02)
    guarded = with_rules(plane, ["y <= 4"]).audit(margin=0).rules[0]
    assert (guarded.holds, guarded.guarantee, guarded.violation_rate) == (True, "guard", 0)
    assert guarded.max_violating_mass < 1e-12
    assert guarded.guard_rate == pytest.approx(0.5, abs=0.02)
    unguarded = with_rules(plane, ["y <= 4"]).set_params(guard=False).audit(points=200).rules[0]
    assert (unguarded.holds, unguarded.guarantee) == (False, None)


def test_a_search_that_finds_nothing_is_not_called_a_proof(plane):
    audit = with_rules(plane, ["prefer y <= 20", "prefer y increases with a"]).audit(points=500)
    assert audit.holds
    assert all("only searched" in str(rule) and not rule.guaranteed for rule in audit.rules)


def test_the_users_rows_are_checked_and_counted(regressor):
    model = with_rules(regressor, ["prefer if lactate > 2 then dose <= 20"])
    found, inside = model.audit(X, DOSE, points=300).rules[0], X.lactate > 2
    assert found.rows == inside.sum()
    assert found.row_violation_rate == np.mean(model.predict(X[inside]) > 20)
    assert found.conflicting_rows == (DOSE[inside] > 20).sum()
    assert found.unchecked_rows == (X.lactate.isna()).sum()
    assert found.worst["ward"] == "icu"
    assert type(found.worst["age"]) is int


@pytest.mark.slow
def test_a_guard_that_undoes_a_monotone_rule_is_shown_as_a_pair():
    ceiling = "if weight >= 125 then dose <= 10 - age / 1000 with weight 0.001"
    rules = ["dose increases with weight", ceiling]
    with pytest.warns(RuleWarning, match="can undo"):
        model = BNNRegressor(rules, likelihood="normal", **QUICK).fit(X, DOSE)
    audit = model.audit(X, points=1000)
    low, high = audit.rules[0].worst
    assert audit.rules[0].holds is False
    assert low["weight"] < 125 <= high["weight"]
    assert low | {"weight": 0} == high | {"weight": 0}
    assert np.diff(model.predict(pd.DataFrame([low, high]))) < 0
    assert json.loads(json.dumps(audit.to_dict(), allow_nan=False))["rules"][0]["worst"] == [
        low,
        high,
    ]


@pytest.mark.parametrize(
    ("rule", "holds"),
    [
        ('prefer if age < 25 then drug == "none"', True),
        ('prefer if age < 55 then drug == "none"', False),
        ('if age > 85 and not pregnant then P(drug == "statin") is about 0.9 within 0.4', True),
        ('P(drug == "statin") is about 0.9', False),
        ("prefer drug ignores age", False),
        ('P(drug == "statin") has parity across pregnant within 0.05', False),
    ],
)
def test_each_kind_of_class_rule_is_judged(classifier, rule, holds):
    assert with_rules(classifier, [rule]).audit(X, points=300).rules[0].holds is holds


def test_parity_without_rows_is_not_passed_off_as_holding(classifier):
    with pytest.warns(RuleWarning, match="not checked"):
        found = with_rules(
            classifier, ['P(drug == "none") has parity across ward within 0.1']
        ).audit()
    assert found.rules[0].holds is None
