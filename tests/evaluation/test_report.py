import numpy as np
import pytest
from support import TRIVIAL, patients, with_rules

from handrail import BNNClassifier, BNNRegressor, InputError
from handrail.calibration.overlap import Overlap

X, DOSE, DRUG = patients()
NEW, NEW_DOSE, NEW_DRUG = patients(300, seed=1)


@pytest.fixture
def written(tmp_path):
    def write(model, *table, **options):
        model.report(tmp_path / "report.html", *table, **options)
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    return write


def test_a_sound_model_on_new_rows_passes(regressor, written):
    page = written(regressor, NEW, NEW_DOSE)
    assert "passed every check" in page
    assert f"{regressor.evaluate(NEW, NEW_DOSE)['rmse']:.4g}" in page
    assert page.index("The effect of weight") < page.index("The effect of ward")
    assert "<td>surgery</td>" in page
    assert "No drift was found" in page


def test_training_rows_and_the_lack_of_rows_are_cautions(classifier, written):
    assert "The scores come from training rows" in written(classifier, X[:80], DRUG[:80])
    assert "its accuracy was not checked" in written(classifier)


def test_a_broken_rule_or_overconfidence_is_a_problem(regressor, written):
    rows = NEW.assign(lactate=float("nan"))
    page = written(with_rules(regressor, ["prefer dose < 15"]), rows, NEW_DOSE + 3)
    assert "Drift was found in &#39;lactate&#39;" in page
    assert "Do not rely on this model yet" in page
    assert "“prefer dose &lt; 15” is broken" in page
    assert "It needs calibrating" in page


@pytest.mark.slow
def test_a_table_too_wide_to_explain_still_gets_its_main_effect(written):
    table = np.random.default_rng(0).normal(size=(800, 501))
    model = BNNRegressor(noise=1.0, use=["x40"], **TRIVIAL).fit(table, 5 * table[:, 40])
    assert written(model).split("The effect of ")[1].startswith("x40")
    with pytest.raises(InputError, match="at most 500 columns"):
        model.explain(table[:1])


def test_repeated_rows_are_not_mistaken_for_training_rows():
    rng = np.random.default_rng(0)
    rows, y = (
        rng.integers(16, size=(6000, 3)).astype(float),
        rng.integers(2, size=6000).astype(float),
    )
    overlap = Overlap.of(rows[:3000])
    assert overlap.includes_training(rows[:3000], y[:3000])
    assert overlap.includes_training(rows[3000:], y[3000:]) is False
    assert overlap.includes_training(rows[3000:3005], y[3000:3005]) is None


@pytest.mark.filterwarnings("ignore::handrail.HandrailWarning")
@pytest.mark.slow
def test_in_a_browser_the_page_fetches_nothing_and_users_text_stays_text(
    written, tmp_path, browser
):
    name, label = "<script>", '"><img src=absent.png onerror=document.write(1)>$\\x$'
    table = X.rename(columns={"age": name}).assign(ward=X.ward.replace("icu", label))
    y = DRUG.replace("none", label).rename("</title><b>")
    written(
        BNNClassifier([f"if `{name}` > 500 then y == 'statin'"], **TRIVIAL).fit(table, y),
        table,
        y,
        about={name: label, "title": y.name},
    )
    page = browser.new_page(viewport={"width": 375, "height": 700})
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert name in page.locator("#columns td").all_inner_texts()
    assert label in page.inner_text("body")
    assert page.locator("script, b").count() == 0
    assert page.evaluate(
        "document.images.length > 3 && [...document.images].every(i => i.naturalWidth)"
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert (page.title(), page.inner_text("#about dd")) == (y.name, label)
