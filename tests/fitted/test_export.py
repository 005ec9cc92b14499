"""An exported model answers as Python does and keeps the hard rules; a wrong one is not written."""

import dataclasses
import hashlib
import json
import re
import subprocess
import sys
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import saved_models
from exported import Exported, assert_agrees, unchecked
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from random_rules import conditions, demands, inputs_near
from support import FUZZ, TRIVIAL, cases, estimator_for, outcome, patients, with_rules

from handrail import BNNClassifier, BNNRegressor, HandrailError, InputError, ModelFileError
from handrail.methods import MCLMC
from handrail.predictive.intervals import Intervals
from handrail.rules.language import solver
from handrail.rules.ruleset import RuleSet

onnx = pytest.importorskip("onnx")

from handrail.fitted.export import scoring  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::handrail.HandrailWarning")
SAVED = Path(__file__).parents[1] / "saved"


@pytest.fixture
def export(tmp_path):
    def write(model):
        model.export(tmp_path / "model.onnx")
        return Exported(tmp_path / "model.onnx")

    return write


def saved(name):
    return saved_models.load(SAVED / f"{name}.handrail")


@pytest.mark.parametrize(
    "name",
    cases(
        [
            f"{path.parent.name}/{path.stem}"
            for path in sorted(SAVED.glob("v*/*.handrail"))
            if not re.match("deep|prior", path.stem)
        ],
        "v1/mclmc v2/hmc v2/laplace-kron v3/shapes v3/floors v3/survival".split(),
    ),
)
def test_a_saved_model_exports_or_is_refused_by_name(name, export):
    model = saved(name)
    if model.fitted_model_.posterior.linearised:
        with pytest.raises(ModelFileError, match="Laplace"):
            export(model)
        return
    X = saved_models.new_rows(model)
    if isinstance(X, np.ndarray):
        X = pd.DataFrame(X, columns=["x0", "x1", "x2"])
    assert_agrees(export(model), model, X)


def table(family, rows, seed):
    """With an ordered label, a date, gaps, an exposure and a flag."""
    (X, y), rng = outcome(family, rows, seed), np.random.default_rng(seed + 100)
    return X.assign(
        grade=rng.choice(list("ABC"), rows),
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 700, rows), "D"),
        dose=np.where(rng.random(rows) < 0.1, np.nan, rng.uniform(1, 5, rows)),
        years=rng.uniform(0.2, 2, rows),
        flag=rng.random(rows) < 0.3,
    ), y


def shapes(subject):
    return [
        'grade is ordered "C" < "B" < "A"',
        f"{subject} increases with grade",
        f"{subject} has one peak in dose at 3",
        f'if day >= "2024-06-01" then {subject} increases with day',
    ]


RULES = {
    "normal": [
        *shapes("y"),
        "y saturates with x",
        "y increases with shoe / years",
        "if dose is missing then y <= 12",
        "y >= 7",
    ],
    "centres": ["y is convex in x", "y increases with x", "y <= 11 or y >= 12"],
    "proportion": ["y increases with x", "if flag then y <= 90", "if dose > 4 then y >= 50"],
    "mixture": ["y saturates with x", "if flag then y <= 11 or y == 12"],
    "count": ["y saturates with x", "y is proportional to years", "if flag then y <= 9"],
    "amount": [*shapes("y"), "y increases with x", "y is proportional to years", "y <= 2000"],
    "categorical": [
        'P(y == "worst") saturates with x',
        'if dose > 4 then P(y == "worst") >= 0.5',
        'P(y == "mild") <= 0.2 + dose / 10',
        'if flag and shoe < 40 then y != "bad"',
    ],
    "ordered": [
        "y increases with x",
        'if dose > 4 then P(y >= "bad") >= 0.7',
        'if flag then y != "bad"',
        'if shoe > 45 and not flag then P(y == "worst") <= 0.3',
    ],
    "causes": [*shapes("risk"), "risk increases with x", "if flag then 0.1 <= risk <= 0.4"],
}


@pytest.mark.slow
@pytest.mark.parametrize("family", RULES)
def test_each_family_exports_with_the_default_network_and_hard_rules(family, export):
    method = MCLMC(chains=1, warmup=100, steps=60, draws=12, optimizer_steps=100)
    model = estimator_for(family, RULES[family], method=method, random_state=0)
    model.fit(*table(family, 150, 0))
    X = table(family, 60, 2)[0]
    X.loc[:3, "years"], X.loc[4:5, "grade"], X.loc[6, "day"], X.loc[7, "x"] = 0, "?", None, 9
    assert_agrees(unchecked(model), model, X)
    options = {"max_error": 0.45} if hasattr(model, "classes_") else {"by": "site"}
    model.calibrate(*table(family, 200, 1), **({} if family == "causes" else options))
    assert_agrees(exported := export(model), model, X)
    found = exported(X.loc[np.repeat(X.index, 30)].assign(x=np.tile(np.linspace(-9, 9, 30), 60)))
    along = found["probabilities"][:, 2] if "probabilities" in found else found["prediction"]
    assert np.diff(along.reshape(60, 30)).min() >= -1e-12 * np.abs(along).max()


ORDER = 'drug is ordered "none" < "aspirin" < "statin"'


@pytest.mark.parametrize(
    ("name", "rules"),
    [
        ("amount", "dose <= 5 or dose >= 7"),
        ("count", "if pregnant then visits <= 3; visits is concave in age"),
        (
            "mixture",
            "if age > 50 then dose <= 15 + log(age) + cos(weight); dose is convex in weight",
        ),
        ("ordered", f'{ORDER}; if age > 50 then P(drug >= "aspirin") >= 0.9; drug != "aspirin"'),
        ("ordered", f'{ORDER}; P(drug == "aspirin") >= lactate / 5; drug saturates with age'),
        ("sgld", 'P(drug == "none") <= 0.3; if lactate is missing then P(drug == "statin") > 0.6'),
    ],
)
def test_the_other_families_export_under_other_rules(name, rules, export):
    model = with_rules(saved(f"v3/{name}"), rules.split("; "))
    as_draws = dataclasses.replace(model._fitted.posterior, linearised=False)
    predictor = dataclasses.replace(model._fitted.predictor, posterior=as_draws)
    model._adopt(dataclasses.replace(model._fitted, predictor=predictor))
    X, dose, drug = saved_models.training_table(2, 80)
    model.calibrate(X, {"count": dose // 6, "ordered": drug, "sgld": drug}.get(name, dose))
    assert_agrees(export(model), model, X)


@pytest.mark.slow
def test_no_exported_number_breaks_a_rule(regressor):
    @settings(max_examples=FUZZ or 30)
    @given(st.lists(st.tuples(conditions(), demands()), min_size=1, max_size=3), st.integers(0, 99))
    def holds(rules, seed):
        model = with_rules(regressor, [condition[1] + demand[0] for condition, demand in rules])
        model._adopt(dataclasses.replace(model._fitted, calibration=calibration))
        X = inputs_near([condition[0] for condition, _ in rules], seed)
        X, ruleset = X[X.weight.abs() > 1e-100], model.fitted_model_.rules
        is_stuck = ruleset.allowed(ruleset.schema.rows(X), ruleset.guards).is_empty
        assume(not is_stuck.all())
        found = unchecked(model)(X)
        outputs = np.array([found[name] for name in ("prediction", "lower", "upper")])
        assert (np.isfinite([*outputs, found["std"]]) == ~is_stuck).all()
        assert found["refer"][is_stuck].all()
        cells = {name: column.to_numpy() for name, column in X.items()}
        for (_, _, applies), (text, allows) in rules:
            assert allows(cells, outputs)[:, applies(cells) & ~is_stuck].all(), text

    calibration = with_rules(regressor, []).calibrate(*patients(100, 1)[:2])._fitted.calibration
    holds()


@pytest.mark.slow
def test_no_exported_class_breaks_a_rule(classifier):
    labels = st.sampled_from(["none", "aspirin", "statin"])

    @settings(max_examples=FUZZ or 30)
    @given(conditions(), st.sets(labels, min_size=1, max_size=2), st.integers(0, 99))
    def holds(condition, forbidden, seed):
        (edge, text, applies), kept = condition, min({*classifier.classes_} - forbidden)
        rules = [f"{text}drug not in {sorted(forbidden)}", f"P(drug == '{kept}') >= 0.{seed}"]
        X = inputs_near([edge], seed)
        found, inside = unchecked(with_rules(classifier, rules))(X), np.asarray(applies(X))
        proba = pd.DataFrame(found["probabilities"], columns=classifier.classes_)
        assert not np.isin(found["prediction"][inside], list(forbidden)).any()
        assert not proba.loc[inside, list(forbidden)].any(axis=None)
        assert (proba[kept] >= float(f"0.{seed}")).all()
        np.testing.assert_allclose(proba.sum(axis=1), 1)

    holds()


def _ignoring_doubts(monkeypatch):
    monkeypatch.setattr(RuleSet, "unchecked", lambda *_: False)


def _one_bit_over(monkeypatch):
    def step_outside(comparison, column, rows, bound, is_ceiling):
        return bound * np.where(is_ceiling, 1, 1 - 2**-51)

    monkeypatch.setattr(solver, "_step_inside", step_outside)


def _slightly_off(monkeypatch):
    drawn = scoring.drawn_parameters
    monkeypatch.setattr(scoring, "drawn_parameters", lambda *given: drawn(*given) * 1.0005)


def _answering_regardless(monkeypatch):
    monkeypatch.setattr(RuleSet, "allowed", lambda *_: Intervals.everything(np.ones(1, bool)))


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (_ignoring_doubts, "its 'refer' differs"),
        (_one_bit_over, "it breaks the rule 'dose >= weight / 9'"),
        (_slightly_off, "its 'prediction' differs"),
        (_answering_regardless, "it answers where Python refuses to"),
    ],
)
def test_a_wrong_graph_is_not_written(regressor, spoil, fault, monkeypatch, tmp_path):
    model = with_rules(regressor, ["if lactate > 2 then dose <= 17", "dose >= weight / 9"])
    honest = scoring._scored

    def spoiled(*arguments):
        with monkeypatch.context() as while_building:
            spoil(while_building)
            return honest(*arguments)

    monkeypatch.setattr(scoring, "_scored", spoiled)
    (path := tmp_path / "model.onnx").write_text("earlier")
    with pytest.raises(ModelFileError, match=fault):
        model.export(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


def test_a_bad_row_is_referred_and_leaves_the_others_alone(regressor, export):
    exported = export(with_rules(regressor, ["dose >= 0", "dose <= weight"]))
    X = patients(6)[0]
    bad = X.assign(
        weight=[-5, np.inf, np.nan, *X.weight[3:]], ward=[*X.ward[:3], "ITU", *X.ward[4:]]
    )
    found, clean = exported(bad), exported(X)
    assert found["refer"].tolist() == [True] * 4 + [False] * 2
    assert np.isnan(found["prediction"]).tolist() == [True] * 3 + [False] * 3
    np.testing.assert_array_equal(found["prediction"][4:], clean["prediction"][4:])
    assert exported(X[:0])["prediction"].shape == (0,)
    uneven = {name: np.zeros(2 + (name == "age")) for name in X} | {"ward": np.array(["icu"] * 2)}
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        exported.session.run(None, uneven)


@pytest.mark.parametrize("reason", ["draws disagree", "rule not checked"])
def test_a_reason_that_seldom_stands_alone_refers_the_same_rows(regressor, reason):
    X, dose, _ = patients(100, 1)
    model = with_rules(regressor, ["dose increases with log(age - 50)"] * ("rule" in reason))
    if "draws" in reason:
        state, limit = model._fitted, np.median(model.predict_dist(X).draws.std(axis=0))
        wary = dataclasses.replace(state.training.familiarity, spread_limit=limit)
        training = dataclasses.replace(state.training, familiarity=wary)
        model._adopt(dataclasses.replace(state, training=training))
    assert any(model.calibrate(X, dose + 2).fitted_model_.calibration.shift)
    assert 0.3 < model.decide(X)["reason"].str.contains(reason).mean() < 0.7
    assert_agrees(unchecked(model), model, X)


def test_a_long_table_keeps_its_order(classifier, monkeypatch):
    monkeypatch.setattr(scoring, "_BATCH_ROWS", 400)
    assert_agrees(unchecked(classifier), classifier, patients(1001, 3)[0])


def test_the_row_that_set_the_limit_on_risk_is_answered(classifier):
    for seed in range(1, 5):
        X, _, drug = patients(300, seed)
        model = with_rules(classifier, []).calibrate(X, drug, max_error=0.12)
        room = model.fitted_model_.calibration.risk_limit - model.predict_dist(X).uncalibrated.doubt
        assert 0 < room[room > 0].min() < 1e-5
        assert_agrees(unchecked(model), model, X)


def test_the_file_is_standard_and_says_what_it_came_from(handrail, export):
    source = SAVED / "v2/sgld.handrail"
    assert "model.onnx" in handrail("export", source, "-o", "model.onnx").out
    onnx.checker.check_model(written := onnx.load("model.onnx"), full_check=True)
    assert [each.domain for each in written.opset_import] == [""]
    facts = {each.key: each.value for each in written.metadata_props}
    assert facts["digest"] == hashlib.sha256(source.read_bytes()).hexdigest()
    assert facts["rules"].splitlines()[0] == 'if pregnant then drug != "statin"'
    assert json.loads(facts["classes"]) == ["aspirin", "none", "statin"]
    assert json.loads(facts["columns"])["ward"]["labels"] == ["day", "icu", "surgery"]
    assert "would replace" in handrail("export", "model.onnx", "-o", "model.onnx", status=2).err
    refused = handrail("export", SAVED / "v2/laplace-full.handrail", "-o", "other.onnx", status=2)
    assert "Laplace" in refused.err
    assert not Path("other.onnx").exists()


@pytest.mark.slow
def test_odd_names_and_labels_stay_text(export):
    labels = ['a "b"\n', "=1+1", "naïve ☃", "NA"]
    X = pd.DataFrame({"_0": np.arange(40.0), "a/b (ü)": labels * 10, "_1": [1, "x"] * 20})
    model = BNNClassifier(**TRIVIAL).fit(X, np.arange(40) % 4 * 10)
    assert_agrees(export(model), model, X)


@pytest.mark.slow
def test_a_users_network_exports_unless_an_operation_has_no_counterpart(export):
    X, y = saved_models.INPUTS, saved_models.NUMBERS
    settings = {"method": TRIVIAL["method"], "random_state": 0}
    model = BNNRegressor(network=saved_models.network(1), **settings).fit(X, y)
    assert_agrees(export(model), model, pd.DataFrame(X, columns=["x0", "x1", "x2"]))
    sorting = (lambda params, x: jnp.sort(x) @ params["w"]), {"w": np.ones((3, 1), "f4")}
    with pytest.raises(ModelFileError, match="it needs sort"):
        export(BNNRegressor(network=sorting, **settings).fit(X, y))
    with pytest.raises(InputError, match="column named 'std'"):
        export(BNNRegressor(**TRIVIAL).fit(pd.DataFrame({"std": X[:, 0]}), y))


def test_without_the_extra_the_error_says_what_to_install(regressor, monkeypatch, export):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(HandrailError, match="pip install onnx onnxruntime"):
        export(regressor)


@pytest.mark.slow
def test_predicting_does_not_import_onnx():
    script = (
        "import sys, handrail; handrail.load(sys.argv[1]).predict([[0, 1, 2]]);"
        "print([name for name in sys.modules if name.startswith('onnx')])"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, SAVED / "v2/auto.handrail"])
    assert printed.strip() == b"[]"
