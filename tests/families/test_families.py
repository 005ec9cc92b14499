"""One contract for every family. A new family is picked up by its name."""

import functools
import itertools

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from support import QUICK, SHORTER, estimator_for, outcome, swap_default, with_rules

from handrail import DataWarning, RuleError, load, plots
from handrail.families.base import FAMILIES
from handrail.families.tasks import CLASSIFICATION, REGRESSION, SURVIVAL
from handrail.methods.base import METHODS
from handrail.training.pipeline import encoded

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::handrail.ConvergenceWarning")]
BUILT_IN = {n: cls for n, cls in FAMILIES.items() if cls.__module__.startswith("handrail.")}
NUMBERS = [name for name, cls in BUILT_IN.items() if cls.task is REGRESSION]
# Beside the families themselves: competing risks in whole years, and a random effect.
KINDS = BUILT_IN | {"causes": BUILT_IN["survival"], "centres": BUILT_IN["normal"]}
every_family = pytest.mark.parametrize("family", KINDS)
SUBJECTS = {"survival": "risk", "causes": "risk", "categorical": 'P(y == "worst")'}
GUARDS = {
    REGRESSION: ["y >= 0", "if shoe > 60 then y <= 3"],
    CLASSIFICATION: ['if shoe > 60 then y != "bad"'],
    SURVIVAL: ["if shoe > 60 then 0.2 <= risk <= 0.5"],
}


@functools.cache
def fitted(family):
    """With the default network, on a short chain."""
    rules = [f"{SUBJECTS.get(family, 'y')} increases with x", *GUARDS[KINDS[family].task]]
    with pytest.MonkeyPatch.context() as patch:
        swap_default(patch, (8,), QUICK["method"])
        return estimator_for(family, rules, random_state=0).fit(*outcome(family))


def copy_of(model, folder):
    model.save(folder / "model.handrail")
    return load(folder / "model.handrail")


@every_family
def test_it_learns_and_beats_the_baseline(family):
    model = fitted(family)
    scores = model.evaluate(*outcome(family, 500, seed=1), by="site")
    assert model.likelihood_ == KINDS[family].name
    assert scores["log_likelihood"] > scores["baseline"]["log_likelihood"] + 0.1
    assert scores.get("coverage", 0.9) > 0.85
    assert scores.get("r2", 1) > 0.25  # the truth explains 0.35 or more in each
    assert sum(group["rows"] for group in scores["groups"].values()) == 500


@every_family
def test_training_and_prediction_use_the_same_density(family):
    model, (X, y) = fitted(family).fitted_model_, outcome(family, 16, seed=1)
    targets, inner = model.targets(y, rows := model.rows(X)), model.posterior.model
    data = encoded(rows, targets, model.encoder, model.family)
    each = [
        inner.family.log_prob(inner.parameters(weights, data.inputs), data.targets)
        for weights in model.posterior.weights
    ]
    in_training = np.log(np.mean(np.exp(each), axis=0)) - model.family.log_unit_of(targets)
    predicted = model.predictor.predictive(rows, guard=False).log_likelihood(targets)
    np.testing.assert_allclose(predicted, in_training, atol=1e-4)  # float32 against float64


@every_family
def test_hard_rules_hold_far_out_and_after_calibration(family, tmp_path):
    model = copy_of(fitted(family), tmp_path).calibrate(*outcome(family, 200, seed=2))
    audit = model.audit(outcome(family, 50)[0], points=300, margin=30)
    assert all(rule.holds and rule.guaranteed for rule in audit.rules), audit
    x = np.sinh(np.linspace(-12, 12, 97))
    dist = model.predict_dist(pd.DataFrame({"x": x, "shoe": 70.0, "site": "north", "ward": 3}))
    if KINDS[family].task is CLASSIFICATION:
        assert not dist.proba[:, list(model.classes_).index("bad")].any()
        rising = dist.draws[:, :, list(model.classes_).index("worst")]
    elif KINDS[family].task is SURVIVAL:
        assert 0.2 <= dist.expectation_draws.min() <= dist.expectation_draws.max() <= 0.5
        rising = np.concatenate([dist.risk_draws(at) for at in (0.5, 5, 25)])
    else:
        rising = dist.draws
        for values in (dist.mean, dist.sample(20), dist.interval(0.99)):
            assert 0 <= np.min(values) <= np.max(values) <= 3
    assert np.diff(rising, axis=1).min() > -1e-12


@every_family
def test_a_row_gets_one_answer_alone_in_a_batch_and_after_saving(family, tmp_path):
    model, (X, y) = fitted(family), outcome(family, 40, seed=1)
    twin = copy_of(model, tmp_path)
    np.testing.assert_array_equal(twin.predict_dist(X).draws, model.predict_dist(X).draws)
    np.testing.assert_array_equal(twin.predict(X[7:8]), model.predict(X)[7:8])
    assert twin.evaluate(X, y) == model.evaluate(X, y)
    assert (twin.likelihood_, twin.get_params()) == (KINDS[family].name, model.get_params())


@pytest.mark.parametrize("family", KINDS)
def test_calibration_corrects_the_level(family, tmp_path):
    X, y = outcome(family, 1200, seed=4)
    X["x"] -= 0.4  # so that every prediction is too low
    model = copy_of(fitted(family), tmp_path)
    before, after = (
        {finding.check: finding.level for finding in each().verdict(X, y).findings}["level"]
        for each in (lambda: model, lambda: model.calibrate(X, y))
    )
    assert (before, after) == ("fail", "pass")


@every_family
def test_explanations_add_up(family):
    model, X = fitted(family), outcome(family, 8, seed=1)[0]
    found = model.explain(X)
    expected = (
        model.predict_proba(X).max(axis=1) if hasattr(model, "classes_") else model.predict(X)
    )
    np.testing.assert_allclose(found.base + found.values.sum(axis=1), expected)
    assert found.importance.index[0] == "x"


@every_family
def test_decisions(family):
    model, X = fitted(family), outcome(family, 50, seed=1)[0]
    is_class = hasattr(model, "classes_")
    place = list(model.classes_).index(model.positive_class_) if is_class else None

    def expected(rows):
        return model.predict_proba(rows)[:, place] if is_class else model.predict(rows)

    effect = model.effects(X, "x", [-1, 1])
    averages = [expected(X.assign(x=x)).mean() for x in (-1, 1)]
    np.testing.assert_allclose(effect["mean"], averages)
    total = model.total(X)
    assert total.low < total.mean < total.high
    assert total.mean == pytest.approx(expected(X).sum())
    ends = X.loc[[0, 0]].assign(x=[-1.5, 0.5])
    row, wanted = ends.iloc[[expected(ends).argmin()]], expected(ends).max()
    subject = f"P({model.positive_class_})" if is_class else SUBJECTS.get(family, "y")
    found = model.counterfactuals(row, f"{subject} >= {wanted}", "x")
    assert found["found"].item()
    assert expected(found) == pytest.approx(wanted, rel=0.01)
    assert model.propose(1, vary="x")["prediction"].item() > min(averages)


@every_family
def test_unfamiliar_rows_are_referred(family):
    rows = pd.DataFrame({"x": [0, 50, 0], "shoe": 40, "site": ["north", "north", "moon"]})
    rows["ward"] = 3
    with pytest.warns(DataWarning, match="unseen category"):
        assert fitted(family).decide(rows)["refer"].tolist() == [False, True, True]


@every_family
def test_whole_weights_count_as_repeated_rows(family, tmp_path):
    model, (X, y) = fitted(family), outcome(family, 90, seed=3)
    weight = np.arange(90) % 4
    repeated = [part.iloc[np.repeat(np.arange(90), weight)] for part in (X, y)]

    def log_density(X, y, weight=None):
        state = model.fitted_model_
        rows = state.rows(X)
        data = encoded(rows, state.targets(y, rows, weight), state.encoder, state.family)
        return float(state.posterior.model.log_density(state.posterior.weights[0], data))

    assert log_density(X, y, weight) == pytest.approx(log_density(*repeated), rel=1e-5)
    ours, theirs = model.evaluate(X, y, sample_weight=weight), model.evaluate(*repeated)
    for name in ours.keys() - {"rows", "baseline", "reliability", "crps"}:  # CRPS is sampled
        assert ours[name] == pytest.approx(theirs[name]), name
    first = copy_of(model, tmp_path).calibrate(X, y, sample_weight=weight)
    second = copy_of(model, tmp_path).calibrate(*repeated)
    assert first.temperature_ == pytest.approx(second.temperature_, rel=0.02)
    if family in NUMBERS:
        np.testing.assert_allclose(*(m.predict_dist(X).interval(0.8) for m in (first, second)))


@pytest.mark.parametrize("family", NUMBERS)
def test_samples_moments_and_quantiles_describe_one_distribution(family):
    dist = fitted(family).predict_dist(outcome(family, 6, seed=1)[0])
    samples = dist.sample(count := 20_000, random_state=0)
    assert np.all(np.abs(samples.mean(axis=0) - dist.mean) < 4 * dist.std / np.sqrt(count))
    np.testing.assert_allclose(samples.std(axis=0), dist.std, rtol=0.1)
    for level in (0.1, 0.5, 0.9):
        at = dist.quantile(level)
        np.testing.assert_allclose((samples <= at).mean(axis=0), dist.cdf(at), atol=0.015)
        assert np.all(dist.cdf(at - 1e-6) <= level + 1e-9)
        assert np.all(dist.cdf(at) >= level - 1e-9)
    at = dist.quantile(0.2 if family == "proportion" else 0.9)  # away from the pile at 100
    step = 1 if family == "count" else 1e-6
    slope = (dist.cdf(at) - dist.cdf(at - step)) / step
    np.testing.assert_allclose(np.exp(dist.log_prob(at)), slope, rtol=1e-3)


@pytest.mark.parametrize("family", NUMBERS)
@pytest.mark.parametrize("rule", ["y <= {high}", "y >= {low}", "y == 0 or y >= {low}"])
def test_the_guard_leaves_one_distribution(family, rule):
    row = pd.DataFrame({"x": [1.0], "shoe": 40, "site": "north"})
    free = fitted(family).predict_dist(row)
    ends = {"low": np.floor(0.9 * free.mean[0]), "high": np.ceil(1.05 * free.mean[0])}
    dist = with_rules(fitted(family), [rule.format(**ends)]).predict_dist(row)
    samples = dist.sample(count := 20_000, random_state=0)
    assert pd.eval(rule.format(**ends), local_dict={"y": samples.ravel()}).all()
    assert abs(samples.mean() - dist.mean) < 4 * dist.std / np.sqrt(count)
    assert samples.std() == pytest.approx(dist.std[0], rel=0.1)
    assert np.mean(samples <= dist.mean) == pytest.approx(dist.cdf(dist.mean)[0], abs=0.015)


@pytest.mark.parametrize("family", NUMBERS)
def test_calibrated_intervals_have_the_conformal_rank(family, tmp_path):
    """Each end leaves out floor(0.1 (n + 1)) - 1 of the n scores, which is the guarantee's rank."""
    X, y = outcome(family, 199, seed=2)
    lower, upper = copy_of(fitted(family), tmp_path).calibrate(X, y).predict_dist(X).interval(0.8)
    ties_at_the_top = family == "proportion"
    assert (y > upper).sum() == 19 or ((y > upper).sum() < 19 and ties_at_the_top)
    assert (y < lower).sum() == 19 or ((y < lower).sum() < 19 and (y == 0).any())  # zeros tie


@pytest.mark.parametrize("family", KINDS)
def test_plots_and_the_report(family, tmp_path):
    model, (X, y) = fitted(family), outcome(family, 150, seed=1)
    curve = plots.effect(model, X, "x", ax=Figure().subplots()).lines[-1].get_ydata()
    assert curve[-1] > curve[0]
    assert plots.traces(model, X, ax=Figure().subplots()).lines
    model.report(tmp_path / "report.html", X, y)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f"<code>{KINDS[family].name}</code>" in page
    assert "cannot be broken by any input" in page
    assert "<td>nan</td>" not in page


@pytest.mark.parametrize(
    ("family", "rule"),
    [
        ("survival", "risk <= 50"),
        ("survival", "P(risk > 0.5) <= 0.1"),
        ("causes", "risk is about 30 within 5"),
        ("proportion", "y is concave in x"),
        ("proportion", "P(y == 50) is about 0.1"),
        ("centres", "y ignores ward"),
        ("survival", "risk is proportional to shoe"),
        ("ordered", "y is proportional to shoe"),
        ("categorical", "y increases with x"),
        ("amount", "P(y == 5) is about 0.1"),
        ("count", "P(0.2 < y < 0.8) is about 0.1"),
        ("count", "y is ordered 0 < 1 < 2"),
    ],
)
def test_a_rule_that_makes_no_sense_is_refused_by_name(family, rule):
    with pytest.raises(RuleError) as error:
        estimator_for(family, [rule], **QUICK).fit(*outcome(family, 60))
    assert rule in str(error.value)


@pytest.mark.parametrize(
    ("family", "method"),
    list(itertools.product(BUILT_IN, METHODS)),
)
def test_every_method(family, method):
    rules, method = (
        GUARDS[KINDS[family].task],
        METHODS[method](**SHORTER.get(method, {"steps": 1000})),
    )
    model = estimator_for(family, rules, method=method, hidden=(8,), random_state=0)
    scores = model.fit(*outcome(family)).evaluate(*outcome(family, 500, seed=1))
    assert scores["log_likelihood"] > scores["baseline"]["log_likelihood"] + 0.1
    assert scores.get("coverage", 0.9) > 0.8
    assert scores.get("r2", 1) > 0.25
