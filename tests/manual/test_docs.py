"""The manual's examples run, on made-up tables with the columns that they mention."""

import re
import shlex
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from support import QUICK, swap_default

from handrail import BNNClassifier, BNNRegressor
from handrail.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::handrail.HandrailWarning")
ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
ON_REAL_TABLES = ROOT / "docs" / "decisions.md"


def blocks(page, language):
    return re.findall(
        rf"^```{language} ?(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S
    )


def made_up(target, seed=0):
    rng, rows = np.random.default_rng(seed), 150
    if target == "strength":
        X = pd.DataFrame(
            {
                "cement": rng.uniform(100, 500, rows),
                "age": rng.integers(1, 180, rows),
                "Water (kg)": rng.uniform(120, 240, rows),
                "curing": rng.choice(["steam", "air"], rows),
            }
        )
        y = X.cement / 15 + 4 * np.log(X.age) + rng.normal(0, 2, rows)
    elif target == "drug":
        X = pd.DataFrame(
            {"map": rng.uniform(50, 120, rows), "pregnant": rng.choice(["yes", "no"], rows)}
        )
        y = np.where(X["map"] < 68, "pressor", rng.choice(["statin", "warfarin", "none"], rows))
    else:
        X = pd.DataFrame(
            {"income": rng.uniform(10, 150, rows), "race": rng.choice(["a", "b"], rows)}
        )
        y = (X.income + rng.normal(0, 30, rows) < 50).astype(int)
    return X, pd.Series(y, name=target)


@pytest.mark.parametrize(("target", "text"), blocks(ROOT / "docs" / "rules.md", "rules"))
@pytest.mark.slow
def test_each_rule_in_the_guide_fits_and_is_kept(target, text):
    X, y = made_up(target)
    audit = (
        (BNNRegressor if target == "strength" else BNNClassifier)(text, **QUICK)
        .fit(X, y)
        .audit(X, points=200)
    )
    assert [rule.text for rule in audit.rules] == text.splitlines()
    for rule in audit.rules:
        is_only_searched = re.search(r"^prefer| is about |parity", rule.text)
        is_only_searched = is_only_searched or rule.scope  # such as a ratio, which may have no sign
        assert rule.guaranteed == (not is_only_searched), rule
        assert rule.holds or (is_only_searched and not rule.scope), rule
        assert rule.guaranteed if rule.violation_rate is None else rule.violation_rate < 0.2, rule


def run_examples(page, names):
    for _, code in blocks(page, "python"):
        exec(code, names)
    # A server never ends, so tests of its own run that.
    commands = (code for tag, code in blocks(page, "sh") if tag != "service")
    for line in (line for code in commands for line in code.splitlines()):
        if line.startswith("handrail "):
            with pytest.raises(SystemExit) as exit_:
                main(shlex.split(line, comments=True)[1:])
            assert not exit_.value.code, line


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "python") and page != ON_REAL_TABLES],
    ids=lambda page: page.name,
)
@pytest.mark.slow
def test_python_and_command_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    swap_default(monkeypatch, (8,), QUICK["method"], trials=False)
    monkeypatch.setattr("handrail.diagnostics.short_chains._MAX_ROUNDS", 1)
    (X, y), (X_new, y_new) = made_up("strength"), made_up("strength", 1)
    X.assign(strength=y).to_csv("mixes.csv", index=False)
    for name in ("new_mixes.csv", "calibration.csv"):
        X_new.assign(strength=y_new).to_csv(name, index=False)
    Path("rules.txt").write_text("strength >= 0\n")
    names = {
        "X": X,
        "y": y,
        "X_new": X_new,
        "y_new": y_new,
        "labels": y > 35,
        "labels_new": y_new > 35,
    }
    run_examples(page, names)
    assert len(names["model"].predict(X_new)) == len(X_new)


@pytest.mark.slow
def test_the_walk_throughs_give_what_they_say(data_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("outcomes/pbc.csv", "tables/german_credit.csv", "uci/concrete.csv"):
        shutil.copy(data_folder / name, tmp_path)
    run_examples(ON_REAL_TABLES, names := {})
    got = SimpleNamespace(**names)
    assert got.treatment["mean"].between(0.26, 0.34).all()
    assert (
        got.treatment.loc[True, "difference_low"] < 0 < got.treatment.loc[True, "difference_high"]
    )
    assert got.bilirubin.loc[3, "ratio"] > 2
    assert got.reasons["reason_1"].str.contains("Size of loan|Current account|raises").all()
    assert got.offers["found"].any()
    bad = (got.table["x20"][800:][~got.is_declined] == 2).sum()
    assert got.bad_loans.low <= bad <= got.bad_loans.high
    assert got.cheapest["found"].item()
    assert got.model.predict_dist(got.cheapest).cdf(40) <= 0.1
    assert got.cheapest["cement"].item() < 540 / 2
    assert (got.runs["high"] > got.y.max()).all()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w/.-]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / file if file else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
