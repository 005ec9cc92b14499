import hashlib
import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import QUICK, TRIVIAL, estimator_for, outcome

from handrail import BNNClassifier, BNNRegressor, InputError, load, validate
from handrail.evaluation.folds import forward_folds, shuffled_folds

pytestmark = pytest.mark.filterwarnings("ignore::handrail.ConvergenceWarning")


def test_folds_are_stratified_keep_groups_whole_and_look_only_back():
    y, groups = np.arange(100) < 10, np.arange(100) % 25
    assert [y[test].sum() for _, test in shuffled_folds(5, 1.0 * y, None)] == [2] * 5
    folds = shuffled_folds(5, 1.0 * y, groups)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(100))
    assert not any(set(groups[train]) & set(groups[test]) for train, test in folds)
    assert all(groups[train].max() < groups[test].min() for train, test in forward_folds(4, groups))


def test_scores_are_of_held_out_rows_beside_peers():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 40))
    model = BNNRegressor(noise=1.0, **TRIVIAL)
    found = validate(model, X, 3 * X[:, 0] + rng.normal(size=120), folds=3)
    rmse = found.scores.loc["rmse"]
    assert list(found.scores.columns) == ["model", "low", "high", "linear", "boosting"]
    # Least squares with 40 columns and 80 rows has an error of sqrt(2), against 0.8 in training.
    assert rmse["low"] < np.sqrt(2) < rmse["high"]
    assert rmse["linear"] < 1.7
    assert found.verdict.level != "pass"  # it claims a noise of 1
    assert not hasattr(model, "n_features_in_")
    assert (
        json.loads(json.dumps(found.to_dict(), allow_nan=False))["scores"]["crps"]["linear"] is None
    )


@pytest.mark.slow
def test_it_says_when_another_model_is_better_and_what_a_rule_costs():
    X, y = outcome("normal", 600)
    model = BNNRegressor("y ignores x", noise=3.0, **TRIVIAL)
    found = validate(model, X, y + 0.1 * (X["shoe"] - 40) ** 2, folds=2, each_rule=True)
    assert "It does worse than gradient boosting" in str(found.verdict)
    assert re.search("A regularised linear model .* is as good", str(found.verdict))
    assert found.rule_effects.loc["y ignores x", "high"] < 0


@pytest.mark.parametrize(
    "family", ["count", "amount", "proportion", "ordered", "causes", "centres"]
)
@pytest.mark.slow
def test_every_family(family, tmp_path):
    X, y = outcome(family)
    settings = QUICK if family == "centres" else TRIVIAL  # random effects need a sampler
    found = validate(estimator_for(family, **settings), X, y, folds=2, by="shoe")
    key = next(key for key in ("concordance", "auc", "r2") if key in found.scores.index)
    model, low, high, linear, boosting = found.scores.loc[key]
    assert low < model < high
    assert linear > low
    assert boosting > 0.6 * model
    found.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert found.verdict.headline in page
    assert len(re.findall(r"<tr><td>[\d.]+ to [\d.]+</td><td>100<", page)) == 4  # bins of shoe


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.* rows are duplicates")
def test_groups_widen_the_intervals():
    X, y = outcome("normal", 60)
    patient = np.repeat(np.arange(60), 8)
    y = y[patient] + np.linspace(0, 0.01, 480)  # exact copies would be grouped anyway
    model = BNNRegressor(noise=1.0, **TRIVIAL)
    widths = [
        np.ptp(validate(model, X.iloc[patient], y, 2, groups).scores.loc["rmse", ["low", "high"]])
        for groups in (None, patient)
    ]
    assert widths[1] > 2 * widths[0]


def test_mistakes_are_refused():
    X, y = outcome("categorical", 40)
    model = BNNClassifier(**TRIVIAL)
    for arguments, message in [
        ({"folds": 1}, "folds"),
        ({"folds": 30}, "60 rows or groups"),
        ({"by": "sight"}, "'site'"),
        ({"time": "site"}, "numbers or dates"),
        ({"y": y.where(X.index > 0, "unique")}, "no row of 'unique'"),
        ({"model": "forest"}, "needs a BNN"),
    ]:
        with pytest.raises(InputError, match=message):
            validate(**{"model": model, "X": X, "y": y} | arguments)


@pytest.mark.usefixtures("brief")
@pytest.mark.slow
def test_the_commands(handrail):
    X, y = outcome("normal")
    table = X.assign(loan=np.where(y > 11, "bad", "good"), day=np.arange(400) % 50)
    table.assign(loan=table["loan"].where(table["day"] < 25, table["loan"][::-1].values)).to_csv(
        "drift.csv", index=False
    )
    table.to_csv("t.csv", index=False)
    options = "--target loan --drop day --positive good".split()
    printed = handrail(
        "validate",
        "drift.csv",
        *options,
        *"--time day --folds 1 --json -o r.html".split(),
        status=1,
    )
    assert "forward in time: 200 rows" in json.loads(printed.out)["design"]
    page = Path("r.html").read_text("utf-8")
    assert hashlib.sha256(Path("drift.csv").read_bytes()).hexdigest() in page
    assert "The class of interest is loan = good" in page

    handrail("fit", "t.csv", *options, "-o", "m")
    rows = pd.read_csv(
        io.StringIO(handrail("predict", "m", "t.csv", "--cost", "bad=4", "--reasons", 2).out)
    )
    assert ((rows["prediction"] == "bad") == (rows["p_bad"] > 0.2)).all()
    assert rows["reason_1"].tolist() == load("m").explain(X).reasons(1)["reason_1"].tolist()
    assert "CLASS=NUMBER" in handrail("predict", "m", "t.csv", "--cost", "bad", status=2).err
    handrail("report", "m", "-o", "r.html")
    assert hashlib.sha256(Path("m").read_bytes()).hexdigest() in Path("r.html").read_text("utf-8")
