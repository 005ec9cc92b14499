"""Partly pooled effects, against statsmodels' mixed model."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from exported import Exported, assert_agrees
from support import QUICK, TRIVIAL, swap_default

from handrail import BNNClassifier, BNNRegressor, DataWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore::handrail.ConvergenceWarning")
EFFECTS = np.random.default_rng(9).normal(0, 1.5, 2000)


def stores(rows, seed, first=0, count=250):
    rng = np.random.default_rng(seed)
    store, x = first + rng.integers(count, size=rows), rng.normal(size=rows)
    y = 2 * x + EFFECTS[store] + rng.normal(size=rows)
    return pd.DataFrame({"x": x, "store": [f"s{n}" for n in store]}), pd.Series(y, name="y")


X, Y = stores(1200, 0)


@pytest.fixture(scope="module")
def model():
    return BNNRegressor(**QUICK | {"hidden": ()}, likelihood="normal").fit(X, Y)


def test_many_labels_are_pooled_unasked_as_a_mixed_model_pools_them(model):
    formula = pytest.importorskip("statsmodels.formula.api")
    peer = formula.mixedlm("y ~ x", X.assign(y=Y), groups=X["store"]).fit()
    assert "a random effect for store" in str(model.plan_)
    assert np.sqrt(np.mean((model.predict(X) - peer.fittedvalues) ** 2)) < 0.1
    new = model.predict_dist({"x": 0, "store": "new"})
    assert new.epistemic_std == pytest.approx(np.sqrt(peer.cov_re.iloc[0, 0]), rel=0.15)
    assert new.mean == pytest.approx(peer.fe_params["Intercept"], abs=0.1)


def test_a_new_label_is_covered_and_not_referred(model):
    known, new = stores(1000, 1), stores(1000, 1, first=250, count=1500)
    assert model.evaluate(*new)["coverage"] > 0.86
    assert model.evaluate(*new)["interval_width"] > 1.4 * model.evaluate(*known)["interval_width"]
    assert model.decide(new[0])["refer"].mean() < 0.02


def test_many_labels_export(model, tmp_path):
    model.export(tmp_path / "model.onnx")
    rows = X[:5].assign(store=["s1", "S2 ", "new", None, "s249"])
    assert_agrees(Exported(tmp_path / "model.onnx"), model, rows)


@pytest.mark.slow
def test_each_class_gets_effects_and_numbered_centres_are_labels(tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"centre": rng.integers(12, size=600)})
    y = np.where(rng.random(600) < 0.8, rows["centre"] % 3, rng.integers(3, size=600))
    model = BNNClassifier(random_effects=["centre"], **QUICK).fit(rows, y)
    asked = pd.DataFrame({"centre": [*range(12), 99]})
    assert model.predict(asked)[:12].tolist() == [0, 1, 2] * 4
    np.testing.assert_allclose(model.predict_proba(asked)[12], 1 / 3, atol=0.1)
    model.export(tmp_path / "model.onnx")
    assert_agrees(Exported(tmp_path / "model.onnx"), model, asked)


@pytest.mark.slow
def test_labels_of_people_are_stored_only_if_the_user_names_them(handrail, monkeypatch):
    swap_default(monkeypatch, (8,), QUICK["method"], trials=False)
    X.rename(columns={"store": "patient_id"}).assign(y=Y)[:300].to_csv("t.csv", index=False)
    for options in ([], ["--random", "patient_id"]):
        handrail("fit", "t.csv", "--target", "y", *options, "-o", "model")
        with zipfile.ZipFile("model") as archive:
            assert (f'"{X.store[0]}"' in archive.read("model.json").decode()) == bool(options)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"random_effects": ["stor"]}, "Did you mean 'store'"),
        ({"random_effects": ["x"]}, "needs labels or whole numbers"),
        ({"random_effects": ["store"], "method": "map"}, "no sampler"),
        ({"random_effects": ["store"], "rule_only": ["store"]}, "hidden from the network"),
        ({"random_effects": "store", "rules": 'y is higher for store == "s1" than for "s2"'}, "s1"),
    ],
)
def test_what_cannot_be_done_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        BNNRegressor(**settings).check_rules(X, Y)


def test_without_a_sampler_the_rare_labels_are_merged_with_a_warning():
    with pytest.warns(DataWarning, match="100 commonest"):
        BNNRegressor(**TRIVIAL).check_rules(X, Y)
