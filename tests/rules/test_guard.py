"""No output breaks a hard rule. Each rule comes with plain NumPy that says what it allows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from random_rules import conditions, demands, inputs_near
from support import QUICK, ignoring, patients, with_rules

from handrail import BNNRegressor, RuleError, RuleWarning


@settings(max_examples=150)
@given(st.lists(st.tuples(conditions(), demands()), min_size=1, max_size=3), st.integers(0, 99))
@pytest.mark.slow
def test_no_regression_output_breaks_a_rule(regressor, rules, seed):
    model = with_rules(regressor, [condition[1] + demand[0] for condition, demand in rules])
    X = inputs_near([condition[0] for condition, _ in rules], seed)
    ruleset = model.fitted_model_.rules
    X = X[
        ~ruleset.allowed(ruleset.schema.rows(X), ruleset.guards).is_empty
        & (X.weight.abs() > 1e-100)
    ]
    assume(len(X))
    dist = model.predict_dist(X)
    ends = [*dist.interval(0.5), *dist.interval(0.999), *dist.quantile([1e-6, 0.5])]
    outputs = np.vstack([model.predict(X), dist.mean, dist.draws, dist.sample(50), *ends])
    assert np.isfinite(outputs).all()
    assert np.isfinite([dist.std, dist.epistemic_std, dist.aleatoric_std]).all()
    cells = {name: column.to_numpy() for name, column in X.items()}
    for (_, _, applies), (text, allows) in rules:
        assert allows(cells, outputs)[:, applies(cells)].all(), text


@settings(max_examples=40)
@given(
    conditions(),
    st.sets(st.sampled_from(["none", "aspirin", "statin"]), min_size=1, max_size=2),
    st.integers(0, 99),
)
def test_no_class_output_breaks_a_rule(classifier, condition, forbidden, seed):
    edge, text, applies = condition
    model = with_rules(classifier, [f"{text}drug not in {sorted(forbidden)}"])
    X = inputs_near([edge], seed)
    inside, columns = np.asarray(applies(X)), np.isin(model.classes_, list(forbidden))
    dist = model.predict_dist(X)
    assert not np.isin(model.predict(X)[inside], list(forbidden)).any()
    for table in (model.predict_proba(X), dist.draws.max(axis=0), model.predict_set(X, 0.9999)):
        assert not table[inside][:, columns].any()
    np.testing.assert_allclose(dist.draws.sum(axis=2), 1)


def test_the_guard_leaves_other_rows_alone_and_can_be_turned_off(regressor):
    X = patients(50, 1)[0]
    free, model = with_rules(regressor, []), with_rules(regressor, ["if age > 50 then dose == 1"])
    np.testing.assert_array_equal(model.predict(X), np.where(X.age > 50, 1, free.predict(X)))
    np.testing.assert_array_equal(model.set_params(guard=False).predict(X), free.predict(X))


def test_a_row_that_cannot_be_checked_is_flagged_and_keeps_what_can_be(regressor):
    model = with_rules(
        regressor, ["if lactate > 2 and age > 50 then dose <= 5", "100 <= dose + 99 * pregnant"]
    )
    X = patients(3)[0].assign(lactate=[np.nan, np.nan, 3], age=[60, 20, 60], pregnant=True)
    with pytest.warns(RuleWarning, match=r"In 1 row \(first: row 1\), rule not checked"):
        dist = model.predict_dist(X)
    assert dist.unchecked.tolist() == [True, False, False]
    assert (dist.sample(100) >= 1).all()
    with ignoring():
        assert model.decide(X)["refer"].tolist() == [True, False, False]


def test_a_row_for_which_the_rules_allow_nothing_is_an_error(regressor):
    with pytest.raises(RuleError, match="weight = -5"):
        with_rules(regressor, ["dose >= 0", "dose <= weight"]).predict(
            patients(2)[0].assign(weight=-5.0)
        )


def test_a_float32_cell_on_the_edge_is_inside(regressor):
    X = patients(2)[0].assign(lactate=np.float32(1.2))
    assert (with_rules(regressor, ["if lactate <= 1.2 then dose == 0"]).predict(X) == 0).all()


@pytest.mark.slow
def test_a_fit_with_a_union_and_a_single_value_far_from_the_data_still_fits_the_data():
    X, y, _ = patients()
    rules = ["if weight > 1e6 then dose == 0", "if age > 200 then dose < 10 or dose > 30"]
    model = BNNRegressor(rules, likelihood="normal", **QUICK).fit(X, y)
    assert model.evaluate(*patients(seed=1)[:2])["rmse"] < 1.4
    far = pd.concat([X[:1].assign(weight=2e6), X[:1].assign(age=300)])
    first, second = model.predict(far)
    assert first == 0
    assert not 10 <= second <= 30
