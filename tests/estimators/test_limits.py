"""Large or odd requests get an answer, or a clear error."""

import io
import json
import os
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from support import TRIVIAL, ignoring

from handrail import BNNRegressor, InputError
from handrail.cli.cache import use_cache
from handrail.fitted.export.columns import Inputs
from handrail.methods import MAP
from handrail.methods.runtime.cluster import Cluster
from handrail.predictive.class_sets import ClassSets
from handrail.predictive.ordered import OrderedPredictive
from handrail.tables.csv_writer import write_rows

RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": RNG.normal(size=200), "years": RNG.uniform(1, 2, 200)})
Y = pd.Series(RNG.poisson(X.years * np.exp(X.a / 2)), name="claims")


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(scope="module")
def model():
    return BNNRegressor(likelihood="count", exposure="years", **TRIVIAL).fit(X, Y)


def test_ordered_classes_take_memory_in_proportion():
    limits, order = ClassSets(np.ones((64, 1000), bool)), tuple(range(1000))
    tracemalloc.start()
    OrderedPredictive(np.zeros((999, 64, 1)), order, np.arange(1000), limits, np.zeros(64, bool))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * 64 * 1000 * 8


def test_an_export_asks_once_which_columns_are_needed(monkeypatch):
    wide = RNG.normal(size=(60, 30))
    fitted = BNNRegressor(noise=1.0, **TRIVIAL).fit(wide, wide[:, :9].sum(axis=1)).fitted_model_
    inputs, asked = Inputs.of(fitted), []
    counting = property(lambda _: asked.append(1) or set(range(30)))
    monkeypatch.setattr(type(fitted), "needed_columns", counting)
    inputs.rows(dict(zip(fitted.schema.names, wide.T, strict=True)))
    assert len(asked) == 1


def test_many_like_rules_are_one_term(monkeypatch):
    class SeenError(Exception):
        pass

    def stop(method, problem, *_):
        raise SeenError(*(term.inputs.shape[1] for term in problem.model.terms))

    monkeypatch.setattr("handrail.training.pipeline.infer", stop)
    table = X.assign(z=[f"z{n % 20}" for n in range(200)])
    rules = [f"if z is z{n} then y <= 10" for n in range(20)]
    with pytest.raises(SeenError) as seen:
        BNNRegressor(rules, hidden=(), noise=1.0, method=MAP(steps=30)).fit(table, X.a + X.years)
    assert len(seen.value.args) == 1
    assert seen.value.args[0] <= 4 * 192


def test_absurd_numbers(handrail, model):
    model.save("m")
    X.assign(years=1e300, claims=Y).to_csv("t.csv", index=False)
    assert "too large in row 1" in handrail("evaluate", "m", "t.csv", "--json", status=2).err
    X.assign(years=1e99, claims=Y).to_csv("t.csv", index=False)
    assert json.loads(handrail("evaluate", "m", "t.csv", "--json").out)["rows"] == 200
    with pytest.raises(InputError, match="Ask for fewer"):
        model.explain(X[:2]).reasons(10**7)


def test_a_slow_download_is_not_cancelled():
    class Job:
        def exception(self, timeout):
            return None

        def result(self, timeout=None):
            assert timeout is None
            return "state"

    assert Cluster._result(None, Job()) == "state"


@pytest.mark.parametrize(("mode", "is_used"), [(0o755, True), (0o1777, True), (0o777, False)])
def test_the_cache_is_not_kept_where_others_could_swap_it(mode, is_used, tmp_path, monkeypatch):
    (shared := tmp_path / "shared").mkdir()
    shared.chmod(mode)
    monkeypatch.setattr(os, "environ", {"HANDRAIL_CACHE": str(shared / "mine")})
    monkeypatch.delitem(sys.modules, "jax")
    use_cache()
    assert ("JAX_COMPILATION_CACHE_DIR" in os.environ) == is_used


def test_a_terminal_gets_no_escape_codes_and_sees_progress(model, monkeypatch):
    write_rows(screen := Terminal(), [["\x1b[2Jgone"]])
    assert screen.getvalue() == "\\x1b[2Jgone\n"
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr("handrail.utils.progress._PATIENCE_SECONDS", 1e9)
    model.explain(X[:70])
    assert "Explaining" not in screen.getvalue()
    monkeypatch.setattr("handrail.utils.progress._PATIENCE_SECONDS", 0)
    model.explain(X[:70])
    model.effects(X, "a")
    model.propose(2)
    assert all(word in screen.getvalue() for word in ("Explaining", "Averaging", "Choosing"))


def test_a_name_with_a_line_break_is_suggested():
    table, y = X.rename(columns={"a": "blood\npressure"}), 3 * X.a + RNG.normal(size=200)
    found = (
        BNNRegressor(noise=1.0, **TRIVIAL | {"method": "laplace"})
        .fit(table, y)
        .suggest_rules(table, y)
    )
    assert any("`blood pressure`" in each for each in found)


def test_no_description_of_a_command_is_cut_off(handrail):
    assert "..." not in handrail("--help").out.partition("Commands:")[2]


def test_a_yes_or_no_column_drifts_in_plain_words():
    table = X.assign(smoker=np.arange(200) % 10 // 9)
    with ignoring():
        fit = BNNRegressor(noise=1.0, **TRIVIAL).fit(table, X.a + X.years)
        change = fit.drift(table.assign(smoker=np.arange(200) % 2)).loc["smoker", "change"]
    assert change.startswith(("50% are 1,", "50% are 0,"))
