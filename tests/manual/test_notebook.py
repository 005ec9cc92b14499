"""Results as a notebook shows them."""

import html
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from support import patients, with_rules

from handrail import InputError

pytestmark = pytest.mark.filterwarnings("ignore::handrail.HandrailWarning")
X, DOSE, DRUG = patients(100, seed=1)


@pytest.mark.slow
def test_the_example_notebook_runs_and_every_result_reads_well(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbformat.read(Path(__file__).parents[2] / "examples" / "tour.ipynb", 4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    results = [each["data"] for each in outputs if each["output_type"] == "execute_result"]
    assert len(results) >= 6
    assert all("text/html" in each and len(each["text/plain"]) < 1500 for each in results)
    assert "Purpose" in html.unescape(results[-1]["text/html"])
    assert not list(tmp_path.glob("*.html"))


def test_each_result_is_short_has_html_and_keeps_text_as_text(regressor):
    model = with_rules(regressor, ["dose >= 0  # <b>"])
    tables = {
        "audit": (model.audit(X, points=100), "dose &gt;= 0"),
        "scores": (model.evaluate(X, DOSE, by=np.where(X.age > 50, "<b>", "young")), "&lt;b&gt;"),
        "explanation": (model.explain(X[:2].set_axis(["<b>", "other"])), "&lt;b&gt;"),
        "plan": (model.plan_, "budget"),
        "distribution": (model.predict_dist(X[:2]), "epistemic_std"),
        "verdict": (model.verdict(X, DOSE), "cannot be broken"),
    }
    others = {"total": (model.total(X), "90% interval"), "fit": (model.diagnose(), "R-hat")}
    for name, (result, text) in (tables | others).items():
        assert len(repr(result)) < 800, name
        assert text in result._repr_html_(), name
        assert "<b>" not in result._repr_html_(), name
        assert name in others or len(result.to_frame()), name
    scores = tables["scores"][0]
    assert scores.to_frame().loc["rmse", "young"] == scores["groups"]["young"]["rmse"]


def test_a_long_audit_shows_its_broken_rule_first(regressor):
    rules = [f"dose <= {100 + n}" for n in range(20)]
    audit = with_rules(regressor, [*rules, "prefer dose < 1"]).audit(points=20)
    lines = repr(audit).splitlines()
    assert lines[:2] == ["21 rules: 20 guaranteed, 1 broken.", "  prefer dose < 1: BROKEN"]
    assert len(lines) < len(rules)
    assert audit.to_frame()["holds"].tolist() == [True] * 20 + [False]


def test_return_std_gives_the_spread_of_the_outcome(regressor):
    dist = regressor.predict_dist(X)
    np.testing.assert_array_equal(regressor.predict(X, return_std=True), [dist.mean, dist.std])


def test_a_table_in_the_place_of_the_reports_path_is_refused(regressor):
    with pytest.raises(InputError, match="X=X, y=y"):
        regressor.report(X, DOSE)
