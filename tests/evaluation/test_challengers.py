"""The user's challengers, and the report's evidence for signing, against scikit-learn and SciPy."""

import hashlib
import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.linear_model import BayesianRidge, LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sksurv.linear_model import CoxPHSurvivalAnalysis
from support import QUICK, TRIVIAL, ignoring, outcome, swap_default

from handrail import BNNClassifier, BNNRegressor, BNNSurvival, InputError, load, validate
from handrail.evaluation.assessment import Assessment
from handrail.evaluation.report import class_tables
from handrail.evaluation.uncertainty import score_tables

pytestmark = pytest.mark.filterwarnings("ignore::handrail.HandrailWarning")


def loans(seed):
    X, grade = outcome("categorical", 600, seed)
    return X, grade.where(grade == "worst", "good").replace("worst", "bad")


X, Y = loans(1)
TRUTH = stats.logistic.cdf(1.6 * X.x + 0.8 * (X.site == "north") - 1.5)


@pytest.fixture(scope="module")
def lender():
    with ignoring():
        return BNNClassifier(threshold=0.3, **TRIVIAL).fit(*loans(0))


def assessed(model, weight=None, **challengers):
    return Assessment.of(model.fitted_model_, X, Y, None, weight, challengers)


def words(page):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def test_differences_are_paired(lender):
    found = assessed(lender, weak=(weak := stats.logistic.cdf(0.5 * X.x + X.shoe / 20 - 3)))
    table = score_tables(found.forecasts, {}, found.rivals)[1].loc["weak"]
    ours, is_bad = lender.predict_proba(X)[:, 0], (Y == "bad").to_numpy()
    paired = stats.ttest_rel((ours - is_bad) ** 2, (weak - is_bad) ** 2).confidence_interval()
    np.testing.assert_allclose(table.loc["brier", ["low", "high"]], paired)

    # DeLong's variance of a difference of two AUCs.
    wins = np.subtract(*(1.0 * (p[is_bad, None] > p[~is_bad]) for p in (ours, weak)))
    error = np.sqrt(sum(wins.mean(axis).var() / wins.shape[1 - axis] for axis in (0, 1)))
    assert table.loc["auc", "difference"] == pytest.approx(wins.mean())
    # The jackknife's 50 parts leave its width a relative error of 10%.
    assert table.loc["auc", "high"] - wins.mean() == pytest.approx(2 * error, rel=0.25)
    [finding] = (each for each in found.verdict.findings if each.check == "challenger")
    assert "It does better than “weak”" in finding.text
    assert f"lower by {-table.loc['brier', 'difference']:.3g}" in finding.text


def test_a_better_challenger_is_a_caution(lender):
    verdict = assessed(lender, oracle=0.05 + 0.9 * (Y == "bad")).verdict
    assert verdict.level != "pass"
    assert "Caution: It does worse than “oracle”" in str(verdict)


@pytest.mark.parametrize(
    ("challenger", "cause"),
    [
        (1 - TRUTH, "give 1 minus it"),
        (600 + 100 * TRUTH, "the class 'bad', from 0 to 1"),
        (np.where(X.index == 4, np.nan, TRUTH), "no prediction in row 5"),
        (TRUTH[:9], "each of the 600 rows"),
        (Y, "holds '(good|bad)' in row 1"),
        (pd.Series(TRUTH)[::-1], "different orders"),
        (LogisticRegression(), "'card' could not be scored"),
    ],
)
def test_a_challenger_that_cannot_be_meant_is_refused(lender, challenger, cause):
    with pytest.raises(InputError, match=cause):
        assessed(lender, card=challenger)


def test_the_confusion_matrix_and_the_cut_offs_are_scikit_learns(lender):
    weight = 1 + X.index % 3
    forecasts, fitted = assessed(lender, weight).forecasts, lender.fitted_model_
    matrix = class_tables.confusion(forecasts, fitted.schema.classes, ())
    counts = [[int(cell.text) for cell in list(line.values())[1:]] for line in matrix]
    assert counts == metrics.confusion_matrix(Y, lender.predict(X), sample_weight=weight).tolist()
    lines = class_tables.cut_offs(forecasts, 0, fitted.schema.outcome.threshold)
    assert [line["Cut-off"].text for line in lines if line["Cut-off"].aside] == ["0.3"]
    assert len(lines) == 10
    for line in lines:
        flagged = lender.predict_proba(X)[:, 0] >= float(line["Cut-off"].text)
        precision, recall, *_ = metrics.precision_recall_fscore_support(
            Y == "bad", flagged, sample_weight=weight
        )
        names = "Specificity", "Sensitivity", "Rate if flagged", "Rate if not"
        wanted = *recall, precision[1], 1 - precision[0]
        assert [line[name].text for name in names] == [f"{each:.1%}" for each in wanted]


def test_training_scores_are_kept_rounded_until_a_setting_outdates_them(lender, tmp_path):
    lender.save(tmp_path / "model")
    model, scores = load(tmp_path / "model"), lender.evaluate(*loans(0))
    for name in "auc", "brier", "accuracy":
        assert model.fitted_model_.training.scores[name] == float(f"{scores[name]:.3g}")
    kept = model.set_params(threshold=0.6).fitted_model_.training.scores
    assert "auc" in kept
    assert "accuracy" not in kept


@pytest.mark.slow
def test_an_estimator_gets_the_same_folds_and_its_coverage():
    X, y = outcome("normal")
    X, weight = X[["x", "shoe"]], 1 + X.index % 2
    rivals = {"ridge": make_pipeline(StandardScaler(), BayesianRidge()), "model": 10 + 0 * y}
    model = BNNRegressor(likelihood="normal", **TRIVIAL)
    found = validate(model, X, y, 2, time=np.arange(400), sample_weight=weight, challengers=rivals)
    # Forward folds score the latest rows.
    scored = len(found._assessment.forecasts)
    assert found.scores.loc["rmse", "model (yours)"] == pytest.approx(
        metrics.root_mean_squared_error(y[-scored:], [10] * scored, sample_weight=weight[-scored:])
    )
    ridge = found.scores["ridge"]
    # Both are linear and normal, so on the same folds they nearly agree.
    for name in "rmse", "crps", "log_likelihood", "coverage":
        assert ridge[name] == pytest.approx(found.scores.loc[name, "model"], rel=0.03), name
    assert np.isnan(found.scores.loc["coverage", "model (yours)"])
    assert found.differences.loc[("model (yours)", "rmse"), "high"] < 0
    assert set(found.to_dict()["differences"]) == {"ridge", "model (yours)"}
    assert "Beside “ridge”" in words(found.report().html)
    assert len(repr(found)) < 1000 < len(found._repr_html_())


@pytest.mark.slow
def test_a_negative_prediction_of_a_count_is_judged_by_its_squared_error():
    model, (X, y) = BNNRegressor(likelihood="count", **TRIVIAL), outcome("count", seed=1)
    fitted = model.fit(*outcome("count")).fitted_model_
    line = np.polyval(np.polyfit(X.x, y, 1), X.x)
    rivals = {"line": line, "floored": np.maximum(line, 0.1)}
    found = str(Assessment.of(fitted, X, y, None, None, rivals).verdict)
    assert f"“line” (whose squared error is {metrics.mean_squared_error(y, line):.4g}" in found
    deviance = metrics.mean_poisson_deviance(y, rivals["floored"])
    assert f"“floored” (whose deviance is {deviance:.4g}" in found


@pytest.mark.slow
def test_a_density_is_not_set_beside_a_pile_on_a_bound():
    X, y = outcome("normal")
    X, y = X[["x", "shoe"]], y.clip(upper=11)
    fitted = BNNRegressor("y <= 11", likelihood="normal", **TRIVIAL).fit(X, y).fitted_model_
    found = Assessment.of(fitted, X, y, None, None, {"ridge": BayesianRidge().fit(X, y)})
    compared = score_tables(found.forecasts, {}, found.rivals)[1].loc["ridge"].index
    assert "crps" in compared
    assert "log_likelihood" not in compared


@pytest.mark.slow
def test_a_cox_model_can_challenge():
    X, y = outcome("survival")
    cox = {"cox": CoxPHSurvivalAnalysis()}
    found = validate(BNNSurvival(horizon=5, **TRIVIAL), X[["x", "shoe"]], y, 2, challengers=cox)
    assert found.scores.loc["concordance", "cox"] > 0.65
    assert abs(found.differences.loc[("cox", "brier"), "difference"]) < 0.01


@pytest.mark.slow
def test_the_commands_name_their_files_and_score_a_scorecard(handrail, monkeypatch, data_folder):
    swap_default(monkeypatch, (8,), QUICK["method"], trials=False)
    table = pd.read_csv(data_folder / "tables/german_credit.csv", header=None).add_prefix("x")
    X, y = table.iloc[:, :-1], table["x20"]
    encoder = (OneHotEncoder(handle_unknown="ignore"), list(X.select_dtypes(exclude="number")))
    steps = make_column_transformer(encoder, remainder=StandardScaler()), LogisticRegression()
    table["card"] = cross_val_predict(make_pipeline(*steps), X, y, method="predict_proba")[:, 1]
    Path("home").mkdir()
    table[:500].drop(columns="card").to_csv("home/old.csv", sep=";", index=False)
    table[500:700].to_csv("more.csv", index=False)
    table[700:].to_csv("new rows.csv", index=False)
    fitting = "--target", "x20", "--task", "classification", "--seed", 0
    handrail("fit", "home/old.csv", "--sep", ";", *fitting, "-o", "model")
    handrail("calibrate", "model", "more.csv", "-o", "model")
    options = "--challenger", "card", "--about", "Owner=a=b", "-o", "report.html"
    handrail("report", "model", "new rows.csv", *options)
    page = words(Path("report.html").read_text("utf-8"))
    for role, path in (
        ("Fitted to old.csv, read with '--sep=;'", "home/old.csv"),
        ("Calibrated on more.csv", "more.csv"),
        ("Checked on new rows.csv", "new rows.csv"),
    ):
        assert f"{role} SHA-256: {hashlib.sha256(Path(path).read_bytes()).hexdigest()}" in page
    assert "home/" not in page
    assert "Owner a=b" in page
    scores = load("model").fitted_model_.training.scores
    assert re.search(rf"1 is perfect\) \S+ \S+ to \S+ {scores['auc']:.3f} 0.500 ", page)
    assert "Command handrail report model 'new rows.csv' --challenger card" in page
    is_bad = y[700:] == 2
    theirs = metrics.brier_score_loss(is_bad, table["card"][700:])
    ours = metrics.brier_score_loss(is_bad, load("model").predict_proba(X[700:])[:, 1])
    assert f"“card” (whose Brier score is {theirs:.4g}, against {ours:.4g})" in page
    assert f"{'lower' if ours < theirs else 'higher'} by {abs(ours - theirs):.3g}" in page

    table[["x1", "x4", "x20", "card"]].to_csv("few.csv", index=False)
    found = handrail("validate", "few.csv", *fitting, "--folds", 2, *options)
    assert re.search(r"card +not an input +a challenger", found.out)
    assert "It does worse than “card”" in words(Path("report.html").read_text("utf-8"))
    found = handrail("validate", "few.csv", *fitting, "--challenger", "x20", status=2)
    assert "is the target" in found.err
    assert "KEY=TEXT" in handrail("report", "model", "--about", "x", "-o", "r", status=2).err
