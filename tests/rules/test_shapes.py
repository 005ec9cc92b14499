"""Random mixes of hard rules hold in every draw and prediction, as plain NumPy states them."""

import numpy as np
import pandas as pd
import pytest
from support import FUZZ, TRIVIAL, estimator_for, ignoring, outcome, swap_default, with_rules

import handrail
from handrail import BNNRegressor, ConvergenceWarning, RuleError, RuleWarning
from handrail.methods import MCLMC

NUMBERS = ("normal", "student", "mixture", "count", "amount")
FAMILIES = (*NUMBERS, "binary", "categorical", "ordered", "survival")
ALWAYS_MIXED = ("normal", "count", "binary", "ordered", "survival")  # one for each link
SUBJECTS = {
    "binary": "P(y == true)",
    "categorical": 'P(y == "worst")',
    "survival": "risk",
}
GRADES = ["C", "A", "B"]
# Each sentence's direction below 0.5 and above it, and its curvature.
SHAPES = {
    "{y} increases with {x}": (1, 1, 0),
    "{y} decreases with {x} by at most 100": (-1, -1, 0),
    "if {x} <= 0.5 then {y} increases with {x}": (1, 0, 0),
    "{y} has one peak in {x} at 0.5": (1, -1, 0),
    "{y} has one dip in {x} at 0.5": (-1, 1, 0),
    "{y} is concave in {x}": (0, 0, -1),
    "{y} is convex in {x}": (0, 0, 1),
    "{y} saturates with {x}": (1, 1, -1),
    "{y} is convex in {x}\n{y} decreases with {x}": (-1, -1, 1),
}
# Too short to learn the rules, so that only the structure and the guard can keep them.
BARELY = MCLMC(chains=2, warmup=20, steps=20, draws=5, optimizer_steps=20)


def table(family, rows, seed):
    X, y = outcome("ordered" if family == "binary" else family, rows, seed)
    rng = np.random.default_rng(seed)
    X = X.assign(
        z=rng.normal(size=rows),
        top=rng.uniform(1, 9, rows),
        bottom=rng.uniform(1, 9, rows),
        grade=rng.choice(GRADES, rows),
        gap=np.where(rng.random(rows) < 0.3, np.nan, rng.random(rows)),
    )
    return X, (y == "mild") if family == "binary" else y


def mix(family, rng):
    """The rules; the shapes of `x` and `z`; and the floor where `gap` is missing, and the cap."""
    y = SUBJECTS.get(family, "y")
    menu = [text for text, shape in SHAPES.items() if not shape[2] or family != "survival"]
    chosen = dict(zip("xz", rng.choice(menu, 2), strict=True))
    rules = [line for x, text in chosen.items() for line in text.format(y=y, x=x).splitlines()]
    rules += [
        f"{y} decreases with top / bottom",
        'grade is ordered "C" < "A" < "B"',
        f"{y} increases with grade",
        "do not use shoe",
    ]
    bounds = {"count": (1, 12), "amount": (20, 400)}
    floor, cap = bounds.get(family, (8, 13) if family in NUMBERS else (0.2, 0.9))
    if family == "survival" or rng.random() < 0.3:
        floor, cap = -np.inf, np.inf
    else:
        bounded = 'P(y == "worst")' if family == "ordered" else y
        rules += [f"if gap is missing then {bounded} >= {floor}", f"{bounded} <= {cap}"]
    return rules, {x: SHAPES[text] for x, text in chosen.items()}, floor, cap


def answers(model, family, X):
    """The prediction and then each draw, x rows x the quantities that a shape speaks of."""
    dist = model.predict_dist(X)
    if family == "survival":
        return np.stack([model.predict_risk(X, at=t) for t in (2, 30)], axis=1)[None]
    if family in NUMBERS:
        return np.vstack([model.predict(X), dist.draws])[..., None]
    proba, classes = np.concatenate([model.predict_proba(X)[None], dist.draws]), model.classes_
    sets = {"binary": [[True]], "categorical": [["worst"]]}.get(
        family, [["worst"], ["worst", "bad"]]
    )
    return np.stack([proba[..., np.isin(classes, each)].sum(axis=-1) for each in sets], axis=-1)


def far_out(family, rng):
    X = table(family, 240, 9)[0]
    for name in ("x", "z", "top", "bottom"):
        X[name] *= 10.0 ** rng.choice([0, 0, 0, 0, 0, 0, 1, 2, 5], len(X))
    return X


def check(model, family, shapes, floor, cap, rng, linear_from):
    X = far_out(family, rng)
    here, steps = answers(model, family, X), 10 ** rng.uniform(-5, 2, len(X))
    slack = 0 if family in NUMBERS else 1e-12  # a sum of probabilities is rounded

    def at(**cells):
        return answers(model, family, X.assign(**cells))

    assert (here[:, X.gap.isna(), 0] >= floor - slack).all()
    assert (here[..., 0] <= cap + slack).all()
    assert (at(shoe=1e9) == here).all()
    assert (at(top=X.top + steps) <= here + slack).all()
    assert (at(bottom=X.bottom + steps) >= here - slack).all()
    assert (np.diff([at(grade=grade) for grade in GRADES], axis=0) >= -slack).all()
    for name, (below, above, curvature) in shapes.items():
        wide = X[name].abs() * rng.uniform(0.1, 2, len(X)) + steps
        left, right = at(**{name: X[name] - wide}), at(**{name: X[name] + wide})
        for end, after in (
            (X[name] + wide, right),
            (X[name] + steps, at(**{name: X[name] + steps})),
        ):
            sign = np.select([end <= 0.5, X[name] >= 0.5], [below, above], below * (below == above))
            assert (sign[:, None] * (after - here) >= -slack).all()
        assert (right != left).any()
        if curvature:
            lowest = max(floor, linear_from) if curvature < 0 else floor
            check_curvature(np.stack([left, here, right]), curvature, family, lowest, cap)


def check_curvature(three, curvature, family, lowest, cap):
    """It is promised wherever no bound holds the answer."""
    is_free = ((three[..., 0] > lowest + 1e-9) & (three[..., 0] < cap - 1e-9)).all(axis=0)
    if family not in NUMBERS:
        is_free &= ((three > 1e-9) & (three < 1 - 1e-9)).all(axis=(0, 3))
        three = np.clip(three, 1e-9, 1 - 1e-9)
        three = np.log(three / (1 - three))
    bend = curvature * (three[0] + three[2] - 2 * three[1])
    assert is_free.sum() > 50
    assert (bend >= -1e-4 * (1 + np.abs(three).max(axis=0)))[is_free].all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "seed"),
    [
        (family, n % 4 + 4 * k)
        for n, family in enumerate(FAMILIES)
        for k in range(FUZZ // 100 + (family in ALWAYS_MIXED))
    ],
)
def test_no_mix_of_hard_rules_is_ever_broken(family, seed, monkeypatch, tmp_path):
    rng = np.random.default_rng([seed, FAMILIES.index(family)])
    rules, *meaning = mix(family, rng)
    swap_default(monkeypatch, (8, 8), BARELY)
    X, y = table(family, 150, seed)
    kind = "categorical" if family == "binary" else family
    with ignoring():
        model = estimator_for(kind, rules, random_state=seed).fit(X, y)
        linear_from = 0.051 * y.mean() if family in ("count", "amount") else -np.inf
        check(model, family, *meaning, rng, linear_from)
        X_held, y_held = table(family, 300, 5)
        model.calibrate(X_held, y_held * 2 if family in NUMBERS else y_held).save(tmp_path / "m")
        loaded = handrail.load(tmp_path / "m")
        shift = np.exp(loaded.fitted_model_.calibration.shift[0]) if linear_from > 0 else 1
        check(loaded, family, *meaning, rng, shift * linear_from)
        if family in ("normal", "binary"):  # the audit's search takes as long as all the rest
            assert loaded.audit(points=100).holds


def hill(rows=150):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": rng.uniform(0, 20, rows), "rain": rng.uniform(1, 5, rows)})
    return X, (30 - (X.dose - 12) ** 2 / 5 + X.rain + rng.normal(0, 0.5, rows)).rename("crop")


def test_the_audit_tells_true_shapes_from_false_ones():
    X, y = hill()
    with ignoring():
        model = BNNRegressor(
            "crop is concave in dose\ncrop increases with rain", likelihood="normal", **TRIVIAL
        ).fit(X, y)
    assert [rule.guaranteed for rule in model.audit(points=100).rules] == [True, True]
    assert model.predict(X.assign(dose=12)).mean() == pytest.approx(33, abs=0.5)
    claims = {
        "crop has one peak in dose": True,
        "crop has one dip in dose": False,
        "prefer crop is convex in dose": False,
        "prefer crop saturates with dose": False,
        "prefer crop has one peak in dose at 5": False,
        "prefer if dose <= 9 then crop increases with dose": True,
        "prefer crop increases with rain by at most 2": True,
        "prefer crop increases with rain by at most 0.5": False,
    }
    audited = with_rules(model, claims).audit(points=200).rules
    assert {rule.text: rule.holds for rule in audited} == claims
    assert not any(rule.guaranteed for rule in audited)


def test_curvature_is_not_called_guaranteed_where_a_bound_can_bend_it():
    with ignoring():
        model = BNNRegressor(
            "crop is concave in dose\ncrop >= 0", likelihood="normal", **TRIVIAL
        ).fit(*hill())
    assert model.predict(pd.DataFrame({"dose": [-500, -400], "rain": 1})) == pytest.approx(0)
    assert [rule.guaranteed for rule in model.audit(points=100).rules] == [False, True]


def test_a_row_outside_a_ratios_domain_is_flagged_and_referred():
    X, y = hill()
    with ignoring():
        model = BNNRegressor("crop decreases with dose / rain", likelihood="normal", **TRIVIAL).fit(
            X, y
        )
    with pytest.warns(RuleWarning, match=r"row 2\), rule not checked.*rain > 0"):
        decided = model.decide(pd.DataFrame({"dose": 10, "rain": [2, -0.01]}))
    assert decided["refer"].tolist() == [False, True]


@pytest.mark.parametrize(
    ("family", "rules", "message"),
    [
        ("normal", "y is convex in x\ny is concave in x", "Only a straight line"),
        ("normal", "y saturates with x\ny decreases with x", "contradict"),
        ("normal", "y increases with site", "have an order"),
        ("normal", "y increases with x * (1 - x)", "cannot tell which way"),
        ("survival", "risk is convex in x", "prefer risk is convex in x"),
        ("categorical", 'P(y == "bad") >= 0.6\nP(y == "mild") >= 0.6', "contradict"),
    ],
)
def test_what_cannot_be_built_is_refused_before_fitting(family, rules, message):
    with ignoring(RuleWarning), pytest.raises(RuleError, match=message):
        estimator_for(family, rules).fit(*outcome(family, 60))


def test_a_partial_trend_that_cannot_be_built_in_is_audited_with_a_warning():
    rules = "crop increases with dose\nif dose >= 12 then crop decreases with dose"
    with ignoring(ConvergenceWarning), pytest.warns(RuleWarning) as caught:
        model = BNNRegressor(rules, likelihood="normal", **TRIVIAL).fit(*hill())
    assert any("is only audited" in str(each.message) for each in caught)
    assert [rule.guaranteed for rule in model.audit(points=100).rules] == [True, False]
