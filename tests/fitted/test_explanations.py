import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from saved_models import new_rows
from support import TRIVIAL, ignoring, patients

from handrail import BNNRegressor, DataWarning, InputError, load, plots

X, DOSE, DRUG = patients()
NEW = patients(12, seed=1)[0].set_axis(range(100, 112))


def test_values_match_the_average_over_every_order(regressor):
    background, row = X[:32], NEW.iloc[0]
    worth = {
        frozenset(known): regressor.predict(background.assign(**row[list(known)])).mean()
        for size in range(6)
        for known in itertools.combinations(X.columns, size)
    }
    exact = {
        name: np.mean(
            [
                worth[(before := frozenset(order[: order.index(name)])) | {name}] - worth[before]
                for order in itertools.permutations(X.columns)
            ]
        )
        for name in X
    }
    found = regressor.explain(NEW[:1], background=background).values.iloc[0]
    np.testing.assert_allclose(found, list(exact.values()), atol=0.02 * regressor.predict(X).std())


def test_sampled_orders_give_a_linear_models_closed_form():
    rng = np.random.default_rng(0)
    table, slopes = rng.normal(size=(300, 12)), np.arange(12.0)
    with ignoring():
        model = BNNRegressor(noise=0.1, **TRIVIAL).fit(table, table @ slopes)
    learnt = model.predict(np.eye(12)) - model.predict(np.zeros((1, 12)))
    expected = learnt * (table[:3] - table.mean(axis=0))
    np.testing.assert_allclose(model.explain(table[:3]).values, expected, atol=0.1)


def test_they_add_up_repeat_and_come_from_a_saved_file(regressor, classifier, tmp_path):
    found = regressor.explain(NEW)
    np.testing.assert_allclose(found.base + found.values.sum(axis=1), regressor.predict(NEW))
    assert found.values.index.equals(NEW.index)
    assert list(found.importance.index[:2]) == ["weight", "ward"]
    assert 0 < found.std["weight"].mean() < 0.2 * found.importance["weight"]
    assert json.loads(json.dumps(found.to_dict()))["base"] == pytest.approx(DOSE.mean(), rel=0.03)
    regressor.save(tmp_path / "model")
    again = load(tmp_path / "model").explain(NEW[3:5]).values
    np.testing.assert_allclose(again, found.values[3:5], atol=1e-9)
    by_class = classifier.explain(NEW)
    total = by_class.base + by_class.values.sum(axis=1)
    np.testing.assert_allclose(total, classifier.predict_proba(NEW).max(axis=1))


def test_the_background_holds_no_training_row(regressor):
    fitted = regressor.fitted_model_
    assert not set(fitted.training.background.rows[:, 0]) & set(X["weight"])


def test_an_ignored_column_gets_zero_and_a_guards_column_gets_its_share():
    with ignoring():
        model = BNNRegressor("dose ignores ward", rule_only=["age"], noise=1, **TRIVIAL).fit(
            X, DOSE
        )
    assert not model.explain(NEW).values[["ward", "age"]].to_numpy().any()
    model = BNNRegressor("if age > 95 then dose == 0", rule_only=["age"], noise=1, **TRIVIAL)
    found = model.fit(X, DOSE).explain(NEW.assign(age=99))
    assert found.reasons(1)["reason_1"].str.match(r"age = 99 lowers dose by \d").all()
    assert (found.reasons(9)["reason_9"] == "").all()


def test_a_value_that_the_background_shares_is_no_reason(regressor):
    found = regressor.explain(NEW.assign(age=50), background=X[:8].assign(age=50))
    assert not found.values["age"].any()
    assert not found.std["age"].any()


def test_the_spread_is_that_of_the_draws_own_values(regressor):
    row, other = NEW[:1].assign(weight=110.0), NEW[:1].assign(weight=50.0)
    pushes = np.subtract(*regressor.predict_dist(pd.concat([row, other])).draws.T)
    found = regressor.explain(row, background=other).std["weight"].item()
    assert found == pytest.approx(pushes.std(ddof=1), rel=0.01)


def test_reasons_have_a_direction_and_wordings(regressor):
    found = regressor.explain(NEW)
    values, labels = found.values, {"weight": "Build", "ward": "Build", "age": "Age"}
    up = found.reasons(5, "up")
    assert ((up != "").sum(axis=1) == (values > 0).sum(axis=1)).all()
    assert not up.map(lambda words: "lowers" in words).any(axis=None)
    down = found.reasons(5, "down", labels)
    assert ((down == "Build").sum(axis=1) == (values["weight"] + values["ward"] < 0)).all()
    for wrong in ({"direction": "sideways"}, {"labels": {"wart": "W"}}, {"labels": {"age": 3}}):
        with pytest.raises(InputError):
            found.reasons(2, **wrong)


def test_plots(regressor):
    one = plots.reasons(regressor, NEW, row=2, ax=Figure().subplots())
    values = regressor.explain(NEW[2:3]).values.iloc[0]
    assert sorted(bar.get_width() for bar in one.patches) == pytest.approx(sorted(values))
    every = plots.importance(regressor, NEW, ax=Figure().subplots())
    assert every.get_yticklabels()[0].get_text() == "weight"


def test_a_released_file_is_explained_with_a_warning():
    model = load(Path(__file__).parents[1] / "saved" / "v2" / "laplace-full.handrail")
    with ignoring():
        rows = new_rows(model)[:1]
    with pytest.warns(DataWarning, match="too old"):
        found = model.explain(rows)
    assert found.base + found.values.sum(axis=1)[0] == pytest.approx(model.predict(rows)[0])
