import os
import pickle
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import metrics
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from support import QUICK, TRIVIAL, compilations, ignoring, patients

from handrail import BNNClassifier, BNNRegressor, DataWarning, InputError, RuleWarning

X, DOSE, DRUG = patients()
NEW, NEW_DOSE, NEW_DRUG = patients(300, seed=1)


def test_regression_is_accurate_and_its_scores_match_scikit_learns(regressor):
    scores, dist = regressor.evaluate(NEW, NEW_DOSE, by="ward"), regressor.predict_dist(NEW)
    assert scores["rmse"] == pytest.approx(metrics.root_mean_squared_error(NEW_DOSE, dist.mean))
    assert scores["r2"] == pytest.approx(regressor.score(NEW, NEW_DOSE))
    assert scores["log_likelihood"] == pytest.approx(dist.log_prob(NEW_DOSE).mean())
    assert scores["rmse"] < 1.2 < 3 < scores["baseline"]["rmse"]
    assert 0.84 < scores["coverage"] < 0.96
    icu = NEW.ward == "icu"
    assert scores["groups"]["icu"]["mae"] == pytest.approx(
        regressor.evaluate(NEW[icu], NEW_DOSE[icu])["mae"]
    )
    assert dist.draws.shape == (100, 300)
    assert dist.sample(7).shape == (7, 300)


def test_classification_is_accurate_and_its_scores_match_scikit_learns(classifier):
    scores, proba, predicted = (
        classifier.evaluate(NEW, NEW_DRUG),
        classifier.predict_proba(NEW),
        classifier.predict(NEW),
    )
    assert scores["accuracy"] == np.mean(predicted == NEW_DRUG) > 0.8
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(NEW_DRUG, proba))
    assert scores["auc"] == pytest.approx(metrics.roc_auc_score(NEW_DRUG, proba, multi_class="ovr"))
    assert scores["f1"] == pytest.approx(metrics.f1_score(NEW_DRUG, predicted, average="macro"))
    assert scores["brier"] == pytest.approx(metrics.brier_score_loss(NEW_DRUG, proba))
    assert scores["baseline"]["auc"] == 0.5
    assert classifier.predict_dist(NEW).draws.shape == (100, 300, 3)


def test_rows_whose_target_a_rule_forbids_are_counted_in_evaluation(regressor):
    with pytest.warns(RuleWarning, match="In 1 row"):
        scores = regressor.evaluate(NEW[:9], np.append(-1, NEW_DOSE[1:9]))
    assert scores["rule_conflicts"] == 1
    assert scores["log_likelihood"] == regressor.evaluate(NEW[1:9], NEW_DOSE[1:9])["log_likelihood"]


def test_a_fits_warning_points_at_the_callers_line():
    with pytest.warns(RuleWarning, match="is broken by") as caught:
        BNNRegressor("dose <= 20", noise=1.0, **TRIVIAL).fit(X, DOSE)
    assert caught[0].filename == __file__


def test_a_rows_prediction_does_not_depend_on_its_batch_or_the_call(regressor, classifier):
    def outputs(rows):
        dist = regressor.predict_dist(rows)
        return np.column_stack(
            [regressor.predict(rows), dist.std, *dist.interval(0.9), classifier.predict_proba(rows)]
        )

    whole = outputs(NEW)
    for part in ([0], [131], [299, 5, 170], list(range(299, -1, -1))):
        np.testing.assert_array_equal(outputs(NEW.iloc[part]), whole[part])
    np.testing.assert_array_equal(
        regressor.predict_dist(NEW).sample(3), regressor.predict_dist(NEW).sample(3)
    )
    assert outputs(NEW[:0]).shape == (0, 7)


@pytest.mark.slow
def test_a_second_fit_compiles_nothing_and_the_seed_alone_decides_the_model(regressor):
    with compilations() as first:
        clone(regressor).set_params(random_state=5, hidden=(7,)).fit(X, DOSE).predict(X)
    with compilations() as second:
        clone(regressor).set_params(hidden=(7,)).fit(*patients(seed=2)[:2]).predict(NEW[:17])
    assert first
    assert not second
    again = clone(regressor).set_params(n_jobs=1).fit(X, DOSE)
    np.testing.assert_array_equal(again.predict(NEW), regressor.predict(NEW))
    assert not np.array_equal(
        again.set_params(random_state=1).fit(X, DOSE).predict(NEW), regressor.predict(NEW)
    )


@pytest.mark.slow
def test_the_users_double_precision_setting_changes_nothing():
    program = (
        "import support, handrail; X, y, _ = support.patients();"
        "print(handrail.BNNRegressor(['dose >= 0'], **support.QUICK).fit(X, "
        "y).predict(X[:1]).item())"
    )
    environment = os.environ | {
        "JAX_ENABLE_X64": "1",
        "PYTHONPATH": os.path.dirname(os.path.dirname(__file__)),
    }
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment)
    assert float(printed) == BNNRegressor(["dose >= 0"], **QUICK).fit(X, DOSE).predict(X[:1])[0]
    assert not jax.config.jax_enable_x64


def test_columns_are_matched_by_name_whatever_their_order_or_library(regressor):
    expected = regressor.predict(NEW)
    shuffled = NEW.iloc[:, ::-1].assign(note="extra").rename(columns={"age": " AGE "})
    for table in (
        shuffled,
        pl.from_pandas(NEW),
        NEW.convert_dtypes(),
        NEW.astype({"ward": "category"}),
        NEW.astype(object),
    ):
        np.testing.assert_array_equal(regressor.predict(table), expected)
    with pytest.warns(DataWarning, match="taken in order"):
        np.testing.assert_array_equal(regressor.predict(NEW.to_numpy()), expected)
    with pytest.raises(InputError, match=r"lacks 'weight'.*Did you mean 'wieght'"):
        regressor.predict(NEW.rename(columns={"weight": "wieght"}))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(regressor)).predict(NEW), expected)


def test_a_polars_table_fits_like_a_pandas_one():
    models = [
        BNNRegressor("dose >= 0", **TRIVIAL).fit(a, b)
        for a, b in ((X, DOSE), (pl.from_pandas(X), pl.from_pandas(DOSE)))
    ]
    np.testing.assert_array_equal(models[0].predict(NEW), models[1].predict(NEW))


@pytest.mark.parametrize(
    ("change", "note"),
    [({"ward": "moon"}, "unseen category in ward"), ({"age": np.nan}, "missing age")],
)
def test_unseen_and_missing_values_are_handled_and_flagged(classifier, change, note):
    with pytest.warns(DataWarning, match=note):
        assert np.isfinite(classifier.predict_proba(NEW.assign(**change))).all()


def test_an_unseen_category_is_flagged_in_a_column_that_only_a_rule_reads():
    rule = 'if ward == "icu" then dose < 99'
    model = BNNRegressor(rule, rule_only=["ward"], likelihood="normal", **TRIVIAL).fit(X, DOSE)
    with pytest.warns(DataWarning, match="unseen category in ward"), ignoring(RuleWarning):
        assert model.decide(NEW.assign(ward="icuu")).refer.all()


@pytest.mark.parametrize("labels", [[False, True], [3, 7], [-0.5, 0.5], ["no", "yes"]])
def test_labels_come_back_as_they_went_in(labels):
    y = np.array(labels)[(X.age > 50).astype(int)]
    with ignoring():
        model = BNNClassifier([f"if x0 > 500 then y == {labels[1]!r}"], **TRIVIAL).fit(
            X[["age"]].to_numpy(), y
        )
    predicted = model.predict([[20], [600]])
    assert predicted.dtype == y.dtype
    assert predicted.tolist() == labels


@pytest.mark.parametrize(
    ("activation", "noise"),
    [("silu", "varying"), ("tanh", "constant"), ("relu", 0.4), ("rbf", "auto")],
)
@pytest.mark.slow
def test_every_activation_and_noise_model_learns_the_curve_and_its_noise(activation, noise):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (400, 1))
    varies = noise in ("varying", "auto")
    y = 100 + 3 * np.abs(x[:, 0]) + rng.normal(size=400) * (0.4 + 0.15 * x[:, 0] * varies)
    dist = (
        BNNRegressor(activation=activation, noise=noise, likelihood="normal", **QUICK)
        .fit(x, y)
        .predict_dist([[-1.5], [1.5]])
    )
    np.testing.assert_allclose(dist.mean, 104.5, atol=0.3)
    np.testing.assert_allclose(dist.aleatoric_std, [0.175, 0.625] if varies else 0.4, rtol=0.25)


def test_the_student_likelihood_shrugs_off_outliers():
    y = DOSE + 60 * (np.arange(len(X)) % 20 == 0)
    with ignoring():  # neither family reproduces such targets
        models = [BNNRegressor(likelihood=n, **TRIVIAL).fit(X, y) for n in ("normal", "student")]
    normal, student = (model.evaluate(NEW, NEW_DOSE)["rmse"] for model in models)
    assert student < 1.2 < 2.5 < normal


def test_values_near_a_billion_keep_their_differences():
    shifted = BNNRegressor(**TRIVIAL).fit(X.assign(weight=1e9 + X.weight / 100), 1e9 + DOSE / 100)
    predicted = (shifted.predict(NEW.assign(weight=1e9 + NEW.weight / 100)) - 1e9) * 100
    np.testing.assert_allclose(
        predicted, BNNRegressor(**TRIVIAL).fit(X, DOSE).predict(NEW), atol=0.01
    )


@pytest.mark.slow
def test_hard_tables_get_a_sound_result():
    rng = np.random.default_rng(0)
    with ignoring():
        constant = BNNRegressor(**QUICK).fit(X, np.full(len(X), 7.0)).predict_dist(NEW)
        two = BNNRegressor(**QUICK).fit([[0.0], [1.0]], [0.0, 1.0]).predict_dist([[0.5]])
        wide = (
            BNNRegressor(**QUICK)
            .fit(rng.normal(size=(10, 60)), rng.normal(size=10))
            .predict_dist(rng.normal(size=(5, 60)))
        )
        tailed = (
            BNNRegressor(**QUICK)
            .fit(X.assign(lactate=rng.standard_cauchy(200) ** 3), DOSE)
            .predict(NEW)
        )
        rare = BNNClassifier(**QUICK).fit(X, DRUG.where(X.index > 0, "rare"))
    np.testing.assert_allclose(constant.mean, 7, atol=0.02)
    assert two.interval(0.9)[0] < 0.5 < two.interval(0.9)[1]
    assert (wide.std > 0.3).all()
    assert np.abs(tailed - NEW_DOSE).mean() < 1.1
    assert rare.score(NEW, NEW_DRUG) > 0.8


def test_free_text_is_left_out_with_a_warning_and_is_not_needed_later():
    with pytest.warns(DataWarning, match="'name' was left out"):
        model = BNNRegressor(**TRIVIAL).fit(X.assign(name=[f"patient {i}" for i in X.index]), DOSE)
    np.testing.assert_array_equal(
        model.predict(NEW), BNNRegressor(**TRIVIAL).fit(X, DOSE).predict(NEW)
    )
    assert b"patient 1" not in pickle.dumps(model)


def test_dates_carry_their_weekday():
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=214)})
    y = np.cos(2 * np.pi * days.day.dt.day_of_week / 7)
    np.testing.assert_allclose(
        BNNRegressor(noise=0.1, **TRIVIAL).fit(days[:200], y[:200]).predict(days[200:]),
        y[200:],
        atol=0.05,
    )


@pytest.mark.parametrize(
    ("model", "table", "y", "message"),
    [
        (BNNRegressor(), X.assign(age=np.inf), DOSE, "'age' holds inf in row 1"),
        (BNNRegressor(), X, DOSE.where(X.index != 3), "first: row 4"),
        (BNNRegressor(), X, DRUG, "needs a finite number"),
        (BNNRegressor(), X, DOSE[:5], "must match"),
        (BNNRegressor(), X, np.ones((200, 2)), "one model for each target"),
        (BNNRegressor(), X.assign(dose=DOSE), DOSE, "X holds the target"),
        (BNNRegressor(), X[["age", "age"]], DOSE, "More than one column"),
        (BNNRegressor(), X[:1], DOSE[:1], "at least 2 rows"),
        (BNNClassifier(), X, ["a"] * 200, "1 class"),
        (BNNClassifier(), X, DOSE, "continuous"),
        (BNNRegressor(method="nutz"), X, DOSE, "Did you mean 'nuts'"),
        (BNNRegressor(hidden=(0,)), X, DOSE, "hidden"),
        (BNNRegressor(activation="gelu"), X, DOSE, "activation"),
        (BNNRegressor(noise=-1), X, DOSE, "noise"),
        (BNNRegressor(prior_std=np.nan), X, DOSE, "prior_std"),
        (BNNRegressor(guard="no"), X, DOSE, "guard"),
        (BNNRegressor(rule_only=["wards"]), X, DOSE, "Did you mean 'ward'"),
        (BNNRegressor(n_jobs=0), X, DOSE, "n_jobs"),
    ],
)
def test_bad_input_gets_a_clear_error(model, table, y, message):
    with pytest.raises(InputError, match=message):
        model.fit(table, y)
    with pytest.raises(NotFittedError):
        model.predict(table)


def test_progress_goes_to_standard_error_only_when_asked(capsys):
    BNNRegressor(noise=1.0, **TRIVIAL).fit(X, DOSE)
    assert capsys.readouterr() == ("", "")
    BNNRegressor(noise=1.0, verbose=True, **TRIVIAL).fit(X, DOSE)
    printed = capsys.readouterr()
    assert "100%" in printed.err
    assert not printed.out
