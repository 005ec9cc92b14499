"""Contrasts, additive effects, values for blanks and gated rules hold in every draw."""

import numpy as np
import pandas as pd
import pytest
from exported import Exported, assert_agrees
from support import TRIVIAL, estimator_for, outcome

from handrail import BNNRegressor, RuleError, RuleWarning, load
from handrail.methods import MCLMC, Laplace

pytestmark = pytest.mark.filterwarnings("ignore::handrail.HandrailWarning")
# Draws that have hardly left the prior, so that only the structure can keep a rule.
BARELY = MCLMC(chains=2, warmup=20, steps=20, draws=5)
FAMILIES = ["normal", "student", "mixture", "count", "amount", "categorical", "ordered", "survival"]


def wider(family, rows=200, seed=0):
    X, y = outcome(family, rows, seed)
    rng = np.random.default_rng(seed + 1)
    more = {name: rng.normal(size=rows) for name in ("dose", "age", "assets", "er")}
    X = X.assign(**more, home=rng.choice(["own", "rent", "parents", "other"], rows))
    return X.assign(assets=X["assets"].mask(X["assets"] > 1)), y


def draws(model, X):
    """Draws x rows, of the mean, the risk or the probability of the worst class."""
    dist = model.predict_dist(X)
    if hasattr(dist, "proba"):
        return dist.draws[..., list(model.classes_).index("worst")]
    return dist.expectation_draws


def on_link_scale(model, X):
    dist, family = model.predict_dist(X), model.likelihood_
    if family == "categorical":
        return np.log(dist.draws[..., 0] / dist.draws[..., 1])
    if family == "survival":  # early on, the risk is in proportion to the first stretch's hazard
        return np.log(-np.log1p(-dist.risk_draws(1e-3)))
    found = draws(model, X)
    if family == "ordered":
        return np.log(found / (1 - found))
    return np.log(found) if family in ("count", "amount") else found


def fitted(family, **settings):
    target = "risk" if family == "survival" else "y"
    subject = "P(worst)" if family == "categorical" else target
    rules = [
        f'{subject} is higher for home == "rent" than for "own"',
        f'{subject} is lower for home == "parents" than for "rent"',
        f"{target} is additive in age",
        "missing assets counts as 0",
        f'if site == "north" then {subject} decreases with x',
        f"if er < 0 then {target} ignores dose",
    ]
    return estimator_for(family, rules, random_state=0, **settings).fit(*wider(family))


def assert_all_hold(model):
    X = wider("normal", 60, seed=5)[0]
    X = X.assign(x=3 * X["x"], site=np.resize(["north", "north", None, "east"], 60))

    def at(**cells):
        return draws(model, X.assign(**cells))

    assert (at(home="rent") >= np.maximum(at(home="own"), at(home="parents"))).all()
    np.testing.assert_array_equal(at(assets=np.nan), at(assets=0))
    assert (at(x=X["x"] + 0.5) <= at()).all()
    for er in (-1, np.nan):
        np.testing.assert_array_equal(at(er=er, dose=3), at(er=er, dose=np.nan))
    assert (at(er=1, dose=3) != at(er=1, dose=0)).any()
    X = X.assign(x=X["x"] / 3)
    effect = on_link_scale(model, X.assign(age=1)) - on_link_scale(model, X.assign(age=-1))
    assert np.ptp(effect, axis=1).max() < 1e-3 * np.abs(effect).max()
    assert all(rule.guaranteed for rule in model.audit(X, points=100).rules)


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_they_hold_in_every_draw_of_every_family(family):
    assert_all_hold(fitted(family, method=BARELY))


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"hidden": (8,), "method": BARELY},
        TRIVIAL,
        {"hidden": (8,), "method": Laplace(steps=100, draws=6)},
    ],
    ids=["plain", "linear", "laplace"],
)
def test_they_hold_for_other_networks_and_methods(settings):
    settings = {name: value for name, value in settings.items() if name != "random_state"}
    assert_all_hold(fitted("normal", noise=1, **settings))


@pytest.mark.slow
def test_they_survive_saving_and_export(tmp_path):
    model = fitted("normal", method=BARELY)
    model.save(tmp_path / "model")
    assert_all_hold(loaded := load(tmp_path / "model"))
    loaded.export(tmp_path / "model.onnx")
    X = wider("normal", 40, seed=5)[0].assign(site=np.resize(["north", "south", None, "x"], 40))
    assert_agrees(Exported(tmp_path / "model.onnx"), model, X)
    assert model.decide(X[:4].assign(er=1.0))["reason"].str.contains("rule not").tolist() == [
        False,
        False,
        True,
        True,
    ]


@pytest.mark.slow
def test_curves_and_free_parts_are_still_learnt():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-2, 2, (600, 2)), columns=["a", "b"])
    X["site"], X["size"] = (
        rng.choice(["n", "s"], 600),
        rng.choice(["low", "mid", "high", "unknown"], 600),
    )
    truth = (
        X["a"] ** 2
        + np.where(X["site"] == "n", X["b"], -X["b"])
        + X["size"].map({"low": 0, "mid": 1, "high": 2, "unknown": 0.5})
    )
    rules = [
        "y is additive in a",
        "if site is n then y increases with b",
        "size is ordered low < mid < high",
        "y increases with size",
    ]
    y = truth.to_numpy() + rng.normal(0, 0.2, 600)
    model = BNNRegressor(rules, likelihood="normal", random_state=0).fit(X[:400], y[:400])
    assert np.sqrt(np.mean((model.predict(X[400:]) - truth[400:]) ** 2)) < 0.2
    assert all(rule.guaranteed for rule in model.audit(points=200).rules)


def test_a_condition_on_a_column_with_a_hard_shape_leaves_its_rule_audited():
    rules = [
        "y increases with er",
        "if er < 0 then y ignores dose",
        "if site is north then y increases with x",
    ]
    with pytest.warns(RuleWarning, match="only audited, since the effect of 'er'"):
        assert BNNRegressor(rules).check_rules(*wider("normal"))["hard"].tolist() == [
            True,
            False,
            True,
        ]


def test_a_guard_that_reads_the_ignored_column_voids_the_promise():
    rules = ["if er < 0 then y ignores dose", "if dose > 1 then y <= 30"]
    with pytest.warns(RuleWarning, match="can undo"):
        assert BNNRegressor(rules).check_rules(*wider("normal"))["hard"].tolist() == [False, True]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (["y is higher for own than rent", "y is lower for own than rent"], "in a circle"),
        (["y is higher for home == own"], "which other label"),
        (["y is higher for x == 1 than for 0"], "is a number"),
        (["prefer y is additive"], "takes no 'if' or 'prefer'"),
        (["missing assets counts as age"], "one plain value"),
        (["missing assets counts as 0", "missing assets counts as 1"], "says otherwise"),
        (["missing assets counts as 0", "if assets is missing then y > 0"], "never missing"),
        (['home is ordered "own" < "rnet"'], "Did you mean 'rent'"),
    ],
)
def test_what_cannot_be_meant_is_refused(rules, message):
    with pytest.raises(RuleError, match=message):
        BNNRegressor(rules).check_rules(*wider("normal"))
