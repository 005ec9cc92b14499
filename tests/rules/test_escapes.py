"""Ways in which a row, or a wrapper round the model, might get past a hard rule."""

import copy
import itertools

import numpy as np
import pandas as pd
import pytest
from exported import unchecked
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import TRIVIAL, ignoring, with_rules

from handrail import BNNClassifier, BNNRegressor, InputError, RuleError, RuleWarning, load

pytestmark = pytest.mark.filterwarnings("ignore::handrail.HandrailWarning")
RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "f": RNG.uniform(0, 3, 120).round(1),
        "income": RNG.uniform(20, 120, 120),
        "pregnant": RNG.choice(["yes", "no"], 120),
        "ward": RNG.choice(["icu", "day", "surgery"], 120),
    }
)
LIMIT = (30 + X["income"] / 2 + RNG.normal(size=120)).rename("limit")
DRUG = pd.Series(np.where(X["pregnant"] == "yes", "none", "statin"), name="drug")
DRUG[::7] = "aspirin"
STATIN = 'if pregnant == "yes" then drug != "statin"'


@pytest.fixture(scope="module")
def drugs():
    return BNNClassifier(STATIN, **TRIVIAL).fit(X, DRUG)


@pytest.fixture(scope="module")
def limits():
    return BNNRegressor(noise=1, likelihood="normal", **TRIVIAL).fit(X, LIMIT)


def test_a_blank_or_an_unknown_label_meets_the_condition_and_is_referred(drugs, tmp_path, handrail):
    new = X[:7].assign(pregnant=[None, "Y", "true", "Yes", "yes ", "no", "NO"])
    drugs.save("model")
    new.to_csv("new.csv", index=False)
    handrail("predict", "model", "new.csv", "-o", "out.csv")
    written, exported = pd.read_csv("out.csv"), unchecked(drugs)(new)
    for statin, refer in (
        (load("model").predict_proba(new)[:, 2], drugs.decide(new)["refer"]),
        (exported["probabilities"][:, 2], exported["refer"]),
        (written.filter(like="statin").iloc[:, 0], written["refer"]),
    ):
        assert (np.asarray(statin) > 0).tolist() == [False] * 5 + [True] * 2
        assert refer.tolist() == [True] * 3 + [False] * 4


def test_another_word_for_yes_in_the_training_rows_is_held_to_the_rule():
    mixed = X.assign(pregnant=X["pregnant"].mask(DRUG.index % 5 == 0, "Y"))
    with pytest.warns(RuleWarning, match="'Y'.*held to it too"):
        model = BNNClassifier(STATIN, **TRIVIAL).fit(mixed, DRUG)
    assert not model.predict_proba(mixed[::5])[:, 2].any()


def test_the_user_can_exempt_blanks(drugs):
    blank = X[:1].assign(pregnant=None)
    exempt = with_rules(drugs, [STATIN.replace("if", "if pregnant is not missing and")])
    assert exempt.predict_proba(blank)[0, 2] > 0
    filled = BNNClassifier([STATIN, "missing pregnant counts as no"], **TRIVIAL).fit(X, DRUG)
    assert filled.decide(blank).iloc[0].tolist() == ["statin", False, ""]


@pytest.mark.parametrize(
    "rules",
    [
        ["limit <= income + 50"],
        ["if income < 70 then limit < 70", "if income >= 70 then limit >= 70"],
    ],
)
def test_a_blank_that_leaves_no_answer_is_refused_as_a_contradiction_is(limits, rules):
    blank, model = X[:2].assign(income=[np.nan, 50]), with_rules(limits, rules)
    with pytest.raises(RuleError, match="'income is not missing'"):
        model.predict(blank)
    with pytest.raises(RuleError, match="missing income counts as"):
        BNNRegressor(rules).check_rules(pd.concat([X, blank]), np.append(LIMIT, [50, 50]))
    exported = unchecked(model)(blank)
    assert np.isnan(exported["prediction"]).tolist() == exported["refer"].tolist() == [True, False]


@pytest.mark.parametrize("sign", ["<=", "<", ">", ">=", "=="])
def test_a_widened_float32_is_read_as_the_float32_is(limits, sign):
    model = with_rules(limits, [f"if f {sign} 1.2 or f + 0.5 {sign} 1.8 then limit <= 4.5"])
    written = X[:3].assign(f=[1.2, 1.3, 1.1])
    single = written.astype({"f": "float32"})
    wanted = model.decide(written)
    for found in (
        model.decide(single),
        model.decide(single.astype({"f": float})),
        unchecked(model)(single),
    ):
        np.testing.assert_allclose(found["prediction"], wanted["prediction"], rtol=1e-5)
        assert found["refer"].tolist() == wanted["refer"].tolist()


def test_rounding_lets_no_row_out_of_a_condition(limits):
    row = X[:1].assign(f=0.1 + 0.2)
    for sign in ("<=", "==", ">"):
        model = with_rules(limits, [f"if f {sign} 0.3 then limit <= 4.5"])
        for found in (model.decide(row), unchecked(model)(row)):
            assert (found["prediction"].item(), found["refer"].item()) == (4.5, False)


TESTS = {
    "f <= 1.2": lambda r: r["f"] <= 1.2,
    "f > 2.1": lambda r: r["f"] > 2.1,
    "not (f == 0.7)": lambda r: r["f"] != 0.7,
    'pregnant == "yes"': lambda r: r["pregnant"] == "yes",
    'pregnant != "no"': lambda r: r["pregnant"] != "no",
    'ward in ["icu", "day"]': lambda r: r["ward"] != "surgery",
    'ward not in ["icu"]': lambda r: r["ward"] != "icu",
}
DEMANDS = {
    "limit <= 50": lambda r, y: y <= 50,
    "limit >= 45": lambda r, y: y >= 45,
    "limit < 40 or limit > 70": lambda r, y: y < 40 or y > 70,
    "limit <= 60 + f": lambda r, y: y <= 60 + r["f"] + 1e-6,
    'drug != "statin"': lambda r, y: y != "statin",
    'drug in ["statin", "none"]': lambda r, y: y != "aspirin",
    'drug == "none" or f > 2.1': lambda r, y: y == "none" or r["f"] > 2.1,
}
# What a cell holds, and each value that it might have had.
CELLS = {
    "f": {
        np.nan: [-99, 0.7, 1.2, 2.1, 99],
        **{float(np.float32(v)): [v] for v in (0.7, 1.2, 2.1)},
        2.5: [2.5],
    },
    "pregnant": {
        None: ["yes", "no"],
        "Y": ["yes", "no"],
        "YES": ["yes"],
        " yes": ["yes"],
        "no": ["no"],
    },
    "ward": {
        "n/a": ["icu", "day", "surgery"],
        "ITU": ["icu", "day", "surgery"],
        "Icu.": ["icu"],
        "day": ["day"],
    },
}
ROWS = pd.DataFrame(itertools.product(*CELLS.values()), columns=list(CELLS)).assign(income=70.0)
MEANINGS = list(itertools.product(*(each.values() for each in CELLS.values())))
RULES = st.tuples(
    st.lists(st.sampled_from(list(TESTS)), min_size=1, max_size=2),
    st.sampled_from([all, any]),
    st.integers(0, 11),
)


@settings(max_examples=40)
@given(st.lists(RULES, min_size=1, max_size=2), st.booleans())
@pytest.mark.slow
def test_no_answer_is_forbidden_for_any_value_that_a_cell_might_have_had(
    limits, drugs, drawn, is_class
):
    demands = [each for each in DEMANDS if each.startswith("drug") == is_class]
    rules = [(tests, join, demands[index % len(demands)]) for tests, join, index in drawn]
    texts = [f"if {(' and ' if j is all else ' or ').join(t)} then {d}" for t, j, d in rules]
    model = with_rules(drugs if is_class else limits, texts)
    ruleset = model.fitted_model_.rules
    has_answer = ~ruleset.allowed(ruleset.schema.rows(ROWS), ruleset.guards).is_empty
    dist, exported = model.predict_dist(ROWS[has_answer]), unchecked(model)(ROWS)
    if is_class:
        ours = [model.classes_[each > 0] for each in dist.proba]
        its = [model.classes_[each > 0] for each in exported["probabilities"]]
    else:
        ours = np.vstack([dist.mean, *dist.interval(0.99), dist.sample(3)]).T
        its = [[] if np.isnan(each) else [each] for each in exported["prediction"]]
    for index, answers in [*zip(np.flatnonzero(has_answer), ours, strict=True), *enumerate(its)]:
        for values in itertools.product(*MEANINGS[index]):
            row = dict(zip(CELLS, values, strict=True))
            for tests, join, demand in rules:
                if join(TESTS[test](row) for test in tests):
                    assert all(DEMANDS[demand](row, y) for y in answers), (texts, row)
    assert has_answer.any()


def test_a_trend_carries_a_ceiling_to_every_row_below_it():
    rules = ["limit increases with income", 'if income > 80 and pregnant == "yes" then limit <= 40']
    model, is_bounded = BNNRegressor(rules, noise=1, **TRIVIAL), X["pregnant"] == "yes"
    broken = int((LIMIT[is_bounded] > 40).sum())
    with pytest.warns(
        RuleWarning, match=f'every row where pregnant == "yes".* {broken} training rows'
    ):
        assert model.check_rules(X, LIMIT)["conflicts"].tolist() == [0, broken]
    assert model.fit(X, LIMIT).predict(X[is_bounded]).max() <= 40
    assert (
        np.diff(model.predict(X.iloc[[0] * 200].assign(income=np.arange(200), pregnant="yes"))) >= 0
    ).all()
    assert [rule.guaranteed for rule in model.audit(X, points=300).rules] == [True, True]


@pytest.mark.parametrize(
    "bound",
    [
        "if 60 <= income <= 80 then 50 <= limit <= 55",
        "if income is not missing and income == 70 or f > 2 then limit == 60",
        'if ward == "icu" then 50 <= limit <= 55',
    ],
)
def test_a_bound_on_both_sides_is_carried_both_ways(bound):
    rules = [
        "limit increases with income",
        "ward is ordered day < icu < surgery",
        "limit decreases with ward",
    ]
    model = BNNRegressor([*rules, bound], noise=1, **TRIVIAL).fit(X, LIMIT)
    assert all(rule.guaranteed for rule in model.audit(X, points=500).rules)


TRENDS = [
    "limit increases with income",
    "if f <= 2 then limit decreases with f",
    "limit is higher for icu than for day",
]
PARTS = [
    "income > 60",
    "income <= 90",
    "income != 70",
    "f >= 1",
    "f < 2.5",
    "f == 0.5",
    "income / f > 40",
    "ward == icu",
    "ward != day",
    "pregnant",
    "f is not missing",
]
BOUNDS = [
    "limit <= 55",
    "limit >= 65",
    "50 < limit < 70",
    "limit == 60",
    "limit <= 20 * f",
    "limit < 50 or limit > 70",
]


@pytest.fixture(scope="module")
def trending():
    return BNNRegressor(TRENDS, noise=1, **TRIVIAL).fit(
        X, LIMIT - 5 * X["f"].rename("limit") + 9 * (X["ward"] == "icu").rename("limit")
    )


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from(PARTS), min_size=1, max_size=3),
    st.sampled_from([" and ", " or "]),
    st.sampled_from(BOUNDS),
)
def test_a_trend_that_is_promised_beside_any_bound_holds_on_a_grid(trending, parts, joint, bound):
    model = with_rules(trending, [*TRENDS, f"if {joint.join(parts)} then {bound}"])
    axes = [10, 60, 61, 70, 90, 91, 150], [0.2, 0.5, 0.7, 1, 2], ["day", "icu"], ["yes", "no", None]
    grid = pd.DataFrame(itertools.product(*axes), columns=["income", "f", "ward", "pregnant"])
    answers, fitted = model.predict(grid).reshape(*map(len, axes)), model.fitted_model_
    for axis, (rule, sign) in enumerate(zip(fitted.rules.rules, (1, -1, 1), strict=False)):
        if fitted.promise(rule).guarantee:
            assert (sign * np.diff(answers, axis=axis) >= 0).all(), rule.text
        else:
            assert " / " in "".join(parts) or "*" in bound or " or " in bound


def test_a_widened_float32_target_on_a_bound_does_not_break_it():
    y = np.minimum(X["f"], 1.2).astype("float32").astype(float).rename("y")
    assert BNNRegressor("y <= 1.2").check_rules(X, y)["conflicts"].item() == 0


@pytest.mark.slow
def test_a_floor_on_a_ratio_leaves_the_trend_in_that_ratio_hard():
    rules = ["bad increases with f / income", "if f / income > 0.05 then P(bad) >= 0.6"]
    model = BNNClassifier(rules, **TRIVIAL)
    y = np.where(X["f"] / X["income"] > 0.03, "bad", "good")
    assert model.check_rules(X, y)["hard"].all()
    trend = model.fit(X, y).audit(X, points=300).rules[0]
    # It is not for every input, since a ratio turns round where its divisor is negative.
    assert (trend.holds, trend.guaranteed, trend.scope) == (
        True,
        False,
        "wherever income > 0 and f >= 0",
    )


@pytest.mark.parametrize(
    "wrapped",
    [
        lambda model, *table: cross_val_predict(
            make_pipeline(model), *table, method="predict_proba"
        ),
        lambda model, *table: VotingClassifier([("ours", model)]).fit(*table),
        lambda model, *table: BaggingClassifier(model, 2).fit(*table),
    ],
)
def test_classes_that_scikit_learn_has_recoded_are_refused(wrapped):
    model = BNNClassifier("if x1 < 18 then y is not 2", **TRIVIAL)
    with pytest.raises(RuleError, match="recoded the classes 1, 2, 3 as 0, 1, 2"):
        wrapped(model, X[["f", "income"]].to_numpy(), np.resize([1, 2, 3], 120))


def test_classes_that_keep_their_numbers_are_not_refused():
    model, y = BNNClassifier("if income < 50 then y is not 2", **TRIVIAL), np.resize([1, 2, 3], 120)
    proba = cross_val_predict(model, X, y - 1, method="predict_proba", cv=2)
    assert not proba[X["income"] < 50, 2].any()
    assert np.isfinite(cross_val_score(model, X, y, cv=2)).all()


def test_a_rule_in_raw_units_is_refused_behind_a_scaler():
    numbers, scaler = X[["f", "income"]], StandardScaler().set_output(transform="pandas")
    with pytest.raises(RuleError, match="'income' has been standardised"):
        make_pipeline(scaler, BNNRegressor("if income > 100 then y <= 80")).fit(numbers, LIMIT)
    for rule in ("y <= 80", "y >= 0"):
        with pytest.raises(RuleError, match="'y' has been standardised"):
            TransformedTargetRegressor(BNNRegressor(rule), transformer=StandardScaler()).fit(
                X, LIMIT
            )
    with ignoring():
        found = BNNRegressor("if income > 1 then y <= 80").check_rules(
            scaler.fit_transform(numbers), LIMIT
        )
    assert found["rows"].item() > 0


def test_only_false_turns_the_guard_off(drugs, tmp_path):
    model = copy.deepcopy(drugs)
    with pytest.raises(InputError, match="guard must be True or False"):
        model.set_params(guard=None)
    model.guard = 0
    for use in (lambda: model.predict(X), lambda: model.save(tmp_path / "model")):
        with pytest.raises(InputError, match="guard must be True or False"):
            use()
