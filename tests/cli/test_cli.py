import csv
import io
import json
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from support import patients, with_rules

from handrail import load

X, DOSE, DRUG = patients()


def frame(text):
    return pd.read_csv(io.StringIO(text), keep_default_na=False)


def test_help_imports_nothing_heavy():
    program = (
        "import sys, handrail.cli\ntry: handrail.cli.main(['fit', '--help'])\nfinally: "
        "print(*sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "--target" in printed
    assert not {"jax", "pandas", "sklearn", "numpy"} & set(printed)


@pytest.mark.slow
def test_concrete_from_fit_to_audit(handrail, data_folder):
    table = data_folder / "uci" / "concrete.csv"
    fitted = handrail(
        "fit", table, "--target", "strength", "--rule", "strength >= 0", "-o", "model"
    )
    assert "1,030 rows" in fitted.out
    assert not fitted.err
    predicted = frame(handrail("predict", "model", table, "--level", 0.8, "--keep", "age").out)
    assert list(predicted.columns[:5]) == ["prediction", "std", "epistemic_std", "lower", "upper"]
    rows = pd.read_csv(table)
    np.testing.assert_allclose(
        predicted[["lower", "upper"]].T, load("model").predict_dist(rows).interval(0.8), rtol=1e-14
    )
    assert predicted["age"].equals(rows["age"])
    assert predicted["refer"].mean() <= 0.05
    assert json.loads(handrail("evaluate", "model", table, "--json").out)["rmse"] < 5
    assert (
        json.loads(handrail("audit", "model", table, "--json").out)["rules"][0]["guarantee"]
        == "guard"
    )


@pytest.mark.slow
def test_compas_from_fit_to_referral(handrail, data_folder):
    rows = pd.read_csv(data_folder / "compas" / "compas.csv")
    for name, part in (("train", rows[:1000]), ("held", rows[1000:3500]), ("new", rows[3500:])):
        part.to_csv(name, index=False)
    handrail("fit", "train", "--target", "high_risk", "-o", "model")
    handrail("calibrate", "model", "held", "--by", "race", "--max-error", 0.05, "-o", "model")
    handrail("predict", "model", "new", "-o", "out.csv")
    predicted = pd.read_csv("out.csv")
    assert list(predicted.columns[:5]) == ["prediction", "p_0", "p_1", "refer", "reason"]
    assert (predicted.prediction != rows.high_risk[3500:].to_numpy())[
        ~predicted.refer
    ].mean() <= 0.05
    assert predicted.refer.mean() < 2 / 3
    handrail("report", "model", "new", "-o", "report.html")
    assert "The limit set for that is 5%" in Path("report.html").read_text("utf-8")
    assert "African-American" in handrail("evaluate", "model", "new", "--by", "race").out


@pytest.mark.parametrize(
    ("name", "target", "rows", "used", "options", "left_out"),
    [
        ("auto_mpg.csv", "mpg", 398, 398, [], ["car name"]),
        ("student_maths.csv", "G3", 395, 395, [], []),
        ("bank_marketing.csv", "y", 4119, 4119, [], []),
        ("seoul_bikes.csv", "Rented Bike Count", 8760, 8760, [], []),
        ("taiwan_credit.csv", "default payment next month", 30_000, 30_000, [], ["ID"]),
        ("german_credit.csv", "x20", 1000, 1000, ["--no-header"], []),
        ("algerian_fires.csv", "Classes", 243, 243, ["--bad-lines", "skip"], ["year"]),
        ("real estate.xlsx", "Y house price of unit area", 414, 414, [], ["No"]),
        ("ames.csv", "SalePrice", 2930, 2930, [], ["unnamed_1", "Order", "PID"]),
        ("penguins.csv", "Body Mass (g)", 344, 342, [], ["Region", "Stage", "Individual ID"]),
        ("nfl_fandom.csv", "Trump 2016 Vote%", 207, 207, [], ["DMA"]),
    ],
)
@pytest.mark.usefixtures("brief")
@pytest.mark.slow
def test_real_files_as_they_were_published(
    handrail, data_folder, name, target, rows, used, options, left_out
):
    command = ["fit", data_folder / "tables" / name, "--target", target, "-o", "model"]
    if options:
        assert " ".join(options) in handrail(*command, status=2).err
    summary = handrail(*command, *options).out
    assert f"Using {used:,} rows" in summary
    assert [
        line.split("  left out")[0].strip() for line in summary.splitlines() if "  left out" in line
    ] == left_out
    predicted = frame(handrail("predict", "model", command[1], *options).out)
    assert len(predicted) == rows
    assert predicted["flags"].str.contains("unseen").sum() <= rows - used


@pytest.mark.usefixtures("brief")
def test_fit_says_what_it_understood(handrail):
    table = X.assign(
        patient_id=X.index + 500, site="a", leak=2 * DOSE, dose=DOSE.where(X.index > 2)
    )
    table.to_csv("table.csv", index=False)
    result = handrail(
        "fit",
        "table.csv",
        "--target",
        "DOSE",
        "--drop",
        "ward",
        "--rule",
        'if ward == "icu" then dose < 99',
        "-o",
        "model",
    )
    described = {line.split()[0]: " ".join(line.split()[1:]) for line in result.out.splitlines()}
    assert described["Using"].startswith("197 rows")
    assert described["Target:"] == "dose. Task: regression."
    assert described["age"].startswith("number 18 to 89")
    assert described["ward"] == "for rules only dropped"
    assert described["patient_id"] == "left out an ID"
    assert described["site"] == "left out constant"
    assert "Skipped 3 rows" in result.err
    assert "'leak' gives the target away" in result.err
    assert "weight" not in result.err


@pytest.mark.usefixtures("brief")
def test_gaps_in_the_target_do_not_rename_its_classes(handrail):
    X.assign(old=(X.age + X.weight > 130).astype("Int64").where(X.index > 0)).to_csv(
        "table.csv", index=False
    )
    handrail("fit", "table.csv", "--target", "old", "-o", "model")
    assert handrail("predict", "model", "table.csv").out.startswith("prediction,p_0,p_1,")


@pytest.mark.usefixtures("brief")
def test_a_cell_that_spells_the_targets_name_is_not_taken_for_the_header(handrail):
    X.assign(y=np.where(X.age + X.weight > 130, "y", "n")).to_csv("table.csv")
    assert "Using 200 rows" in handrail("fit", "table.csv", "--target", "y", "-o", "model").out


def test_output_keeps_every_row_flags_gaps_and_runs_no_formula(handrail, classifier, monkeypatch):
    classifier.save("model")
    notes = ["=1+1", "@SUM(A1)", "-2.5", "a\rb"]
    table = X[:4].assign(
        note=notes,
        ward=["icu", "moon", "day", "day"],
        pregnant=[True, False, None, False],
        lactate=1.0,
        junk=[1, 2, "x", 3],
    )
    monkeypatch.setattr(
        sys,
        "stdin",
        SimpleNamespace(
            buffer=io.BytesIO(
                table.iloc[:, ::-1].to_csv(index=False, quoting=csv.QUOTE_ALL).encode()
            )
        ),
    )
    result = handrail("predict", "model", "-", "--keep", "note")
    rows = list(csv.DictReader(io.StringIO(result.out, newline="")))
    assert [row["note"] for row in rows] == ["'=1+1", "'@SUM(A1)", "-2.5", "a\rb"]
    assert [row["refer"] for row in rows] == ["False", "True", "True", "False"]
    assert rows[1]["flags"] == "unseen category in ward"
    assert "rule not checked" in rows[2]["flags"]
    assert float(rows[0]["p_statin"]) == 0
    assert result.err.count("warning:") == 3


def test_audit_exits_1_for_a_broken_rule(handrail, regressor):
    with_rules(regressor, ["prefer dose < 10"]).save("model")
    assert "BROKEN" in handrail("audit", "model", status=1).out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit table.csv --target dos -o new", "Did you mean 'dose'"),
        ("fit absent.csv --target dose -o new", "No such file"),
        ("fit table.csv --target dose -o nowhere/new", "Cannot write nowhere/new"),
        ("fit table.csv --target dose -o table.csv", "replace one of the inputs"),
        ("fit table.csv --target dose --rule dose>>0 -o new", "^"),
        ("fit table.csv --target dose --rule wieght>dose -o new", "Did you mean 'weight'"),
        ("fit table.csv --target dose --rules absent.txt -o new", "rules file"),
        ("fit table.csv --target dose --method nutz -o new", "Did you mean 'nuts'"),
        ("fit table.csv --target ward --task regression -o new", "needs a finite number"),
        ("predict table.csv table.csv", "not a handrail file"),
        ("predict model short.csv", "lacks 'age'"),
        ("predict model table.csv --level 90", "between 0 and 1"),
        ("predict model table.csv --keep nothing", "--keep"),
        ("evaluate model short.csv", "no column 'dose'"),
        ("evaluate model table.csv --by nothing", "to group by"),
        ("demo -o table.csv", "Cannot make the folder"),
    ],
)
def test_bad_input_exits_2_with_one_message(
    handrail, regressor, tmp_path, monkeypatch, command, message
):
    monkeypatch.setattr(
        "handrail.methods.runtime.Run.iterate", lambda *_: pytest.fail("fitting began")
    )
    X.assign(dose=DOSE).to_csv("table.csv", index=False)
    X.drop(columns="age").to_csv("short.csv", index=False)
    regressor.save("model")
    error = handrail(*command.split(), status=2).err
    assert error.startswith("error: ")
    assert message in error
    assert {path.name for path in tmp_path.iterdir()} == {"table.csv", "short.csv", "model"}


@pytest.mark.parametrize("option", ["--target", "--task", "--sep", "-o"])
def test_a_single_option_given_twice_is_refused(handrail, option):
    X.assign(dose=DOSE).to_csv("table.csv", index=False)
    value = {"--target": "age", "--task": "regression", "--sep": ",", "-o": "model"}[option]
    arguments = ["--target", "dose", "--task", "regression", "--sep", ",", "-o", "first"]
    assert "2 times" in handrail("fit", "table.csv", *arguments, option, value, status=2).err


@pytest.mark.usefixtures("brief")
def test_a_target_of_decimals_is_a_number(handrail):
    X.assign(dose=[Decimal(f"{dose:.2f}") for dose in DOSE]).to_parquet("table.parquet")
    handrail("fit", "table.parquet", "--target", "dose", "-o", "model")
    assert load("model").score(X, DOSE) > 0.8
