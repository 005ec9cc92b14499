"""`drift` names what changed, and keeps quiet when nothing did."""

import dataclasses
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import TRIVIAL, cases, estimator_for, ignoring, outcome, patients

from handrail import BNNRegressor, HandrailWarning, InputError, ModelFileError, load
from handrail.calibration.histogram import Histogram
from handrail.evaluation.drift import statistics

X, DOSE, _ = patients()
NEW = patients(500, seed=1)[0]
SAVED = Path(__file__).parents[1] / "saved"


def flagged(model, rows, **options):
    """The table's own columns that are flagged, with what changed."""
    found = model.drift(rows, **options)
    return {
        name: text for name, text in found["change"][found["drifted"]].items() if name[0] != "("
    }


def shop(rows, seed):
    rng = np.random.default_rng(seed)
    region = rng.choice(["east", "west"], rows)
    table = pd.DataFrame(
        {
            "income": rng.lognormal(10, 0.5, rows),
            "debt": rng.lognormal(5, 0.3, rows) * (rng.random(rows) < 0.3),
            "region": region,
            "rain": rng.normal(size=rows) + (region == "west"),
            "day": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 730, rows), "D"),
            "<b>sex</b>": rng.choice(["f", "m"], rows),
        }
    )
    return table, pd.Series(np.log(table["income"]) + rng.normal(0, 0.1, rows), name="spend")


@pytest.fixture(scope="module")
def shopper():
    return BNNRegressor(["spend ignores `<b>sex</b>`"], noise=0.1, **TRIVIAL).fit(*shop(1000, 0))


def test_the_tests_agree_with_scipy():
    old, new = np.array([40.0, 90, 60, 10]), np.array([12.0, 25, 31, 12])
    _, p = statistics.chi_squared_test(old, new)
    assert p == pytest.approx(stats.chi2_contingency([old, new]).pvalue)
    before, after = (np.repeat(np.arange(4), each.astype(int)) for each in (old, new))
    ranks = stats.mannwhitneyu(after, before, use_continuity=False)
    assert statistics.rank_test(old, new) == pytest.approx((ranks.statistic / 16e3, ranks.pvalue))
    exact = stats.fisher_exact([[12, 68], [10, 190]], "greater").pvalue
    assert statistics.chance_of_rise(old[3:], 200, new[3:], 80) == pytest.approx([exact])


def test_psi_is_the_textbooks(regressor):
    rows = NEW.assign(ward=NEW["ward"].where(NEW.index > 150, "icu"))
    p, q = (each["ward"].value_counts(normalize=True) for each in (X, rows))
    assert regressor.drift(rows).loc["ward", "psi"] == pytest.approx(
        ((q - p) * np.log(q / p)).sum()
    )
    assert regressor.drift(X)["psi"].tolist() == pytest.approx([0] * 7, abs=1e-12)


def test_unchanged_rows_are_seldom_flagged_however_many_they_are(shopper):
    sizes = [50, 100, 300, 1000, 5000] * 4
    alarms = [shopper.drift(shop(n, 1 + i)[0])["drifted"].any() for i, n in enumerate(sizes)]
    assert sum(alarms) <= 1


def test_many_columns_bring_no_more_false_alarms():
    rng = np.random.default_rng(0)
    model = BNNRegressor(noise=1, **TRIVIAL).fit(rng.normal(size=(300, 60)), rng.normal(size=300))
    found = model.drift(rng.normal(size=(60, 60)))[:60]
    assert (found["psi"] > 0.2).sum() > 10  # the usual threshold would flag these
    assert not found["drifted"].any()


@pytest.mark.parametrize(
    ("column", "spoil", "words"),
    [
        ("income", lambda cells: cells * 1.5, "are above"),
        ("debt", lambda cells: cells * 1.5, "are above"),
        ("income", lambda cells: cells * np.nan, "100% are missing, against 0% in training"),
        ("region", lambda cells: cells.where(cells.index > 49), "10% are missing"),
        ("region", lambda cells: cells.replace("east", "E"), "have new labels: 'E'"),
        ("region", lambda cells: cells.map({"east": "west", "west": "east"}), "swapped"),
        ("<b>sex</b>", lambda cells: cells.where(cells.index > 199, "f"), "in training"),
        ("day", lambda cells: cells + pd.Timedelta(days=9000), "outside the training dates"),
        ("day", lambda cells: cells.where(cells.isna()), "100% are missing"),
    ],
)
def test_a_spoilt_column_is_named_and_no_other(shopper, column, spoil, words):
    rows = shop(500, 99)[0]
    found = flagged(shopper, rows.assign(**{column: spoil(rows[column])}))
    assert list(found) == [column]
    assert words in found[column]


def test_a_few_fractions_in_a_column_of_whole_numbers_are_drift(regressor):
    rows = NEW[:100].assign(age=NEW["age"] + 0.5 * (NEW.index < 4))
    assert flagged(regressor, rows) == {
        "age": "4.0% are not whole numbers, as all were in training"
    }


def test_the_next_month_is_no_drift(shopper):
    assert not flagged(shopper, shop(500, 99)[0].assign(day=pd.Timestamp("2025-01-15")))


def test_predictions_referrals_and_new_labels_are_reported(regressor):
    found = regressor.drift(NEW.assign(weight=NEW["weight"] * 1.5, ward="new"))
    assert found.loc[["(prediction)", "(referrals)"], "drifted"].all()
    assert found.loc["(referrals)", "change"].startswith("100% are referred")
    assert found.loc["ward", "new_labels"] == ["new"]
    shares = [each["lactate"].isna().mean() for each in (NEW, X)]
    assert found.loc["lactate", ["missing", "missing_in_training"]].tolist() == pytest.approx(
        shares
    )


def test_an_absent_column_is_a_finding_if_the_model_needs_it(shopper):
    rows = shop(500, 99)[0]
    assert flagged(shopper, rows.drop(columns="rain")) == {"rain": "the table lacks this column"}
    found = shopper.drift(rows.drop(columns="<b>sex</b>"))
    assert not found["drifted"].any()
    assert found.loc["<b>sex</b>", "change"].startswith("not compared")
    with pytest.raises(InputError, match="none of the model's columns"):
        shopper.drift(NEW)
    with pytest.raises(InputError, match="no rows"):
        shopper.drift(rows[:0])


def test_few_rows_do_not_pass_for_evidence(regressor):
    with pytest.warns(HandrailWarning, match="10 rows can show only gross changes"):
        assert not flagged(regressor, NEW[:10])


def test_weights_count_in_training_and_now(regressor):
    def weights(rows):
        return np.where(rows["ward"] == "icu", 5, 1)

    assert list(flagged(regressor, NEW, sample_weight=weights(NEW))) == ["ward"]
    model = BNNRegressor(noise=1, **TRIVIAL).fit(X, DOSE, sample_weight=weights(X))
    assert not flagged(model, NEW, sample_weight=weights(NEW))
    with pytest.warns(HandrailWarning, match="were weighted"):
        assert list(flagged(model, NEW)) == ["ward"]


def test_rows_in_groups_count_for_less():
    rng, groups = np.random.default_rng(0), np.arange(2000) // 20
    copies, free = (
        Histogram.of(values, np.ones(2000), groups=groups).design_effect
        for values in (rng.normal(size=100)[groups], rng.normal(size=2000))
    )
    assert copies == pytest.approx(20)
    assert 1 <= free < 1.5


FAMILIES = ["student", "mixture", "count", "amount", "categorical", "ordered", "survival"]


@pytest.mark.parametrize("family", cases(FAMILIES, []))
def test_each_family_compares_its_predictions(family):
    with ignoring():
        model = estimator_for(family, **TRIVIAL).fit(*outcome(family))
    rows = outcome(family, 500, seed=1)[0]
    assert not model.drift(rows)["drifted"].any()
    assert model.drift(rows.assign(x=rows["x"] + 2)).loc[["x", "(prediction)"], "drifted"].all()


def test_the_file_keeps_summaries_and_no_rows_own_value(shopper, tmp_path):
    shopper.save(tmp_path / "model")
    rows = shop(500, 99)[0].assign(region="east")
    assert load(tmp_path / "model").drift(rows).equals(shopper.drift(rows))
    with zipfile.ZipFile(tmp_path / "model") as archive:
        stored = json.loads(archive.read("model.json"))["model"]["training"]["profile"]
    income = stored["columns"][0]
    assert income["counts"] == pytest.approx([100] * 10)
    assert not set(income["edges"]) & set(shop(1000, 0)[0]["income"])
    assert len(json.dumps(stored)) < 3000


def test_a_file_whose_summaries_do_not_fit_is_refused(regressor, tmp_path):
    state = regressor.fitted_model_
    profile = dataclasses.replace(
        state.training.profile, columns=state.training.profile.columns[1:]
    )
    broken = BNNRegressor()
    broken._adopt(
        dataclasses.replace(state, training=dataclasses.replace(state.training, profile=profile))
    )
    broken.save(tmp_path / "model")
    with pytest.raises(ModelFileError, match="do not fit"):
        load(tmp_path / "model")


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_released_file_gets_the_checks_of_its_ranges_and_a_note(version):
    model = load(SAVED / f"{version}-regression.handrail")
    schema = model.fitted_model_.schema
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {c.name: rng.choice([c.cell(c.low), c.cell(c.high)], 200) for c in schema.columns}
    )
    number, label = (
        next(c.name for c in schema.columns if c.kind == kind) for kind in ("number", "category")
    )
    with pytest.warns(HandrailWarning, match="earlier release"):
        found = model.drift(rows)
    assert not found["drifted"].any()
    assert found["psi"].isna().all()
    with ignoring():
        for change in ({number: rows[number] * 1.5}, {number: np.nan}, {label: "new"}):
            assert list(flagged(model, rows.assign(**change))) == list(change)


def test_the_command_exits_1_on_drift(handrail, regressor):
    regressor.save("model")
    NEW.to_csv("same.csv", index=False)
    assert handrail("drift", "model", "same.csv").out.startswith("No drift was found in 500 rows.")
    rows = NEW.assign(ward="\x1b[2J")
    rows.to_json("changed.json", orient="records", double_precision=15)
    printed = handrail("drift", "model", "changed.json", status=1).out
    assert printed.startswith("Drift was found in 'ward'")
    assert "\x1b" not in printed
    found = json.loads(handrail("drift", "model", "changed.json", "--json", status=1).out)
    assert (found["drifted"], found["rows"]) == (True, 500)
    assert found["columns"]["ward"]["psi"] == regressor.drift(rows).loc["ward", "psi"]
    assert "--weight" in handrail("drift", "model", "same.csv", "--weight", "w", status=2).err


@pytest.mark.slow
def test_the_report_shows_drift_with_users_text_as_text(regressor, tmp_path):
    with ignoring():
        regressor.report(tmp_path / "page.html", NEW[:60].assign(ward="<script>x</script>"))
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "Drift was found in &#39;ward&#39;" in page
    assert "&lt;script&gt;x" in page
    assert "<script>x" not in page
