"""Tables that could be read in a wrong way without anyone noticing."""

import datetime
import io
import json

import numpy as np
import onnxruntime
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import TRIVIAL, ignoring

from handrail import (
    BNNClassifier,
    BNNRegressor,
    BNNSurvival,
    DataWarning,
    InputError,
    RuleError,
    read_table,
)
from handrail.tables.frames import as_frame

SETTINGS = TRIVIAL | {"noise": 1.0}
RNG = np.random.default_rng(0)
A, NOISE = RNG.uniform(20, 90, 200).round(1), RNG.normal(size=200)


def read(text, **options):
    return read_table(io.StringIO(text), **options)


def column(*cells, name="x", **options):
    return read("\n".join([f"{name}\tother", *(f"{cell}\t1" for cell in cells)]), **options)[name]


def through_csv(frame, **options):
    return read(frame.to_csv(index=False), **options)


def exported(model, tmp_path, **cells):
    model.export(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert {each.name for each in session.get_inputs()} == set(cells)
    answers = session.run(["prediction", "refer"], {k: np.array(v) for k, v in cells.items()})
    return [each.ravel() for each in answers]


def test_the_model_keeps_the_codes_for_missing(tmp_path):
    frame = pd.DataFrame({"a": np.where(NOISE > 1, 0, A).astype(object), "y": A + 5 * NOISE[::-1]})
    frame.loc[:2, "a"] = "refused"
    table = through_csv(frame, missing=["0", "refused"])
    model = BNNRegressor(**SETTINGS).fit(table[["a"]], table.y)
    (blank,) = model.predict({"a": None})
    np.testing.assert_allclose(model.predict(read("a\n0\nrefused\n", like=model)), blank)
    assert model.predict({"a": 0}) == blank
    assert exported(model, tmp_path, a=[0.0])[0] == pytest.approx(blank, rel=1e-5)


def test_a_code_for_unknown_is_missing_for_the_network_and_the_rules():
    unknown = NOISE > 1.3
    X = pd.DataFrame({"age": np.where(unknown, -999, A), "ward": np.resize(["a", "b"], 200)})
    X.loc[:9, "ward"] = "-999"
    X["until"] = np.where(unknown, "9999-12-31", np.resize(["2020-01-01", "2021-05-01"], 200))
    X["until"] = X.until.to_numpy("datetime64[s]")
    with pytest.warns(DataWarning, match="code for a missing one") as caught:
        model = BNNRegressor(["prefer if age < 18 then y <= 5"], **SETTINGS).fit(X, A / 9 + NOISE)
    assert len(caught) == 3
    assert np.isnan(model.fitted_model_.rows(X)).sum(axis=0).tolist() == [
        *(unknown.sum(), 10, unknown.sum())
    ]
    assert model.fitted_model_.schema.columns[0].low >= 20


@pytest.mark.parametrize("values", [[-1, 0, 1, 2], range(-20, 20), range(100), range(0, 1000, 9)])
def test_values_that_only_look_like_codes_are_kept(values):
    X = pd.DataFrame({"x": np.resize(list(values), 200)})
    assert (
        BNNRegressor(**SETTINGS).fit(X, NOISE).fitted_model_.schema.columns[0].missing_codes == ()
    )


@pytest.mark.slow
def test_an_exposure_in_another_unit_is_referred_and_none_at_all_is_refused(tmp_path):
    X = pd.DataFrame({"a": A, "years": np.linspace(0.2, 3, 200)})
    y = np.random.default_rng(1).poisson(X.years)
    model = BNNRegressor(likelihood="count", exposure="years", **TRIVIAL).fit(X, y)
    new = {"a": [50.0] * 3, "years": [0.01, 3.1, 1133]}
    assert model.decide(pd.DataFrame(new)).refer.tolist() == [False, False, True]
    assert exported(model, tmp_path, **new)[1].tolist() == [False, False, True]
    with pytest.raises(InputError, match="Nothing can happen without exposure"):
        model.calibrate(X.assign(a=A + 0.01, years=0.0), y + 1)


def test_shares_are_not_taken_for_percentages():
    table = through_csv(pd.DataFrame({"a": [f"{v}%" for v in A], "y": 2 * A + NOISE}))
    model = BNNRegressor(**SETTINGS).fit(table[["a"]], table.y)
    assert model.predict(read("a\n45\n90\n", like=model)) == pytest.approx([90, 180], abs=2)
    with pytest.raises(InputError, match="written with % in training"):
        read("a\n0.9\n0.45\n", like=model)
    with pytest.raises(InputError, match="written with % in training"):
        model.predict({"a": 0.9})


def test_a_file_gives_what_its_frame_gives():
    frame = pd.DataFrame({"gene": np.resize(["AA", "Aa", "aa"], 200)})
    frame["crp"] = [f"{value}" if value > 45 else "<45" for value in A]
    y = 10 * (np.arange(200) % 3) + A / 5 + NOISE
    models = [BNNRegressor(**SETTINGS).fit(X, y) for X in (frame, through_csv(frame))]
    np.testing.assert_allclose(*(model.predict(frame) for model in models))
    assert models[0].score(frame, y) > 0.95
    for X in (frame, through_csv(frame)):
        assert BNNRegressor("if crp < 45 then y <= 99").check_rules(X, y).rows[0] == sum(A <= 45)
        with pytest.raises(RuleError, match="either side"):
            BNNRegressor("if crp > 30 then y <= 99").check_rules(X, y)
    assert column("<5", "5-10", ">10", "<5").tolist() == ["<5", "5-10", ">10", "<5"]


@pytest.mark.slow
def test_north_america(handrail, brief):
    regions = np.resize(["NA", "EMEA", "APAC", "LATAM"], 200)
    pd.DataFrame({"region": regions, "a": A, "y": NOISE}).to_csv("t.csv", index=False)
    rule = 'if region is "NA" then y <= 9'
    assert " 50 " in handrail("rules", "t.csv", "--target", "y", "--rule", rule).out
    command = "fit", "t.csv", "--target", "region", "-o", "m"
    assert "--text region" in handrail(*command, status=2).err
    assert "Using 200 rows" in handrail(*command, "--text", "region").out


def test_points_and_zeros():
    with pytest.raises(InputError, match="--decimal"):
        column("950", "1.200", "12.500")
    assert column("950", "1.200", "12.500", decimal=",").tolist() == [950, 1200, 12500]
    assert column("1.234", "0.567").tolist() == [1.234, 0.567]
    assert column(*["345.1", "345.10", "250.0"] * 5).nunique() == 3
    assert column("1.5", "1.50", "2.25").tolist() == [1.5, 1.5, 2.25]


def test_centuries_months_and_durations():
    def years(*ahead):
        now = datetime.date.today().year
        found = column(*(f"3/25/{(now + n) % 100:02}" for n in ahead)).dt.year
        return (found - now).tolist()

    assert years(-61, -40, -25, -7) == [-61, -40, -25, -7]
    assert years(-2, 0, 5) == [-2, 0, 5]
    assert years(-85, -70, -60) == [-85, -70, -60]
    with pytest.raises(InputError, match="century"):
        years(-5, 10, 25)
    assert column("Jan-2018", "March 2019").dt.strftime("%F").tolist() == [
        "2018-01-01",
        "2019-03-01",
    ]
    with pytest.raises(InputError, match="three parts"):
        column(*(f"{minutes}:30" for minutes in range(45, 60)), "1:00:30")


@pytest.mark.parametrize("from_file", [False, True])
def test_readings_milliseconds_apart(from_file):
    X = pd.DataFrame({"at": pd.date_range("2024-01-01", periods=90, freq="10ms")})
    X, y = through_csv(X) if from_file else X, np.arange(90) + NOISE[:90]
    assert BNNRegressor(**SETTINGS).fit(X, y).score(X, y) > 0.99


def test_small_whole_numbers_need_a_task_or_a_rule(handrail, brief):
    pd.DataFrame({"a": A, "visits": np.arange(200) % 7}).to_csv("t.csv", index=False)
    command = "fit", "t.csv", "--target", "visits", "-o", "m"
    assert "--task regression" in handrail(*command, status=2).err
    assert "Task: regression" in handrail(*command, "--rule", "visits >= 0").out


def test_subtotals_are_skipped_only_if_they_are_sums():
    lines = "North,3,10\nNorth,4,20\nNorth Total,7,30\nTotal hip,1,8\nSouth,5,2\nSouth Total,6,10\n"
    with pytest.warns(DataWarning, match=r"2 lines \(4, 7\): a total"):
        table = read("region,beds,cost\n" + lines + "East,1,1\n" * 6)
    assert table.region[:4].tolist() == ["North", "North", "Total hip", "South"]


@pytest.mark.slow
def test_a_column_called_censored_is_not_taken_for_the_event():
    X, time = pd.DataFrame({"a": A}), np.exp(NOISE - A / 50)
    y = pd.DataFrame({"time": time, "censored": np.arange(200) % 4 // 3})
    with pytest.raises(InputError, match="censored=1"):
        BNNSurvival(**TRIVIAL).fit(X, y)
    told = BNNSurvival(censored=1, **TRIVIAL).fit(X, y)
    plain = BNNSurvival(**TRIVIAL).fit(X, np.column_stack([time, 1 - y.censored]))
    np.testing.assert_array_equal(told.predict(X), plain.predict(X))


def test_arguments_that_are_easily_mixed_up():
    X, y = pd.DataFrame(np.column_stack([A, NOISE, NOISE**2])), pd.Series(A + 9 * NOISE[::-1])
    model = BNNRegressor(**SETTINGS)
    with pytest.raises(TypeError, match="positional"):
        model.fit(X, y, np.ones(200))
    with pytest.raises(InputError, match=r"y\.loc\[X\.index\]"):
        model.fit(X.sort_values(0), y)
    with pytest.raises(InputError, match="y is missing"):
        model.fit(X, np.ma.masked_greater(y.to_numpy(), 80))
    np.testing.assert_array_equal(model.fit(X, y).predict(X[[2, 1, 0]]), model.predict(X))
    for check in (model.evaluate, model.score, model.verdict, model.calibrate):
        with pytest.raises(InputError, match="different orders"):
            check(X.sort_values(0), y)


def test_numbered_names_are_taken_in_order_only_if_that_is_their_order():
    X = pd.DataFrame({"0": A, "1": NOISE**2})
    model = BNNRegressor(**SETTINGS).fit(X, NOISE)
    with pytest.warns(DataWarning, match="taken in order"):
        np.testing.assert_array_equal(model.predict(X.to_numpy()), model.predict(X))
    with pytest.raises(InputError, match="in that order"):
        model.fit(X[["1", "0"]], NOISE).predict(X.to_numpy())


def parquet(table, **options):
    pq.write_table(table, stream := io.BytesIO(), **options)
    return stream.getvalue()


def test_parquets_far_dates_checksums_and_size():
    table = pa.table({"until": [datetime.datetime(9999, 12, 31)]})
    content = parquet(table, use_deprecated_int96_timestamps=True)
    assert read_table(io.BytesIO(content)).until[0].year == 9999
    options = {"compression": None, "use_dictionary": False, "write_statistics": False}
    content = parquet(pa.table({"x": [50.5]}), write_page_checksum=True, **options)
    with pytest.raises(InputError, match="not a readable Parquet"):
        read_table(io.BytesIO(content.replace(np.float64(50.5).tobytes(), bytes(8))))
    texts = pa.DictionaryArray.from_arrays(np.zeros(12_000, np.int32), ["x" * 100_000])
    with pytest.raises(InputError, match="1 GiB"):
        read_table(io.BytesIO(parquet(pa.table({"note": texts}), store_schema=False)))


def test_long_identifiers_are_kept_exactly(handrail, tmp_path):
    ids = [1234567890123456789, 1234567890123456788, None]
    frame = pl.DataFrame({"id": ids, "a": A[:3]})
    frame.write_parquet("new.parquet")
    BNNRegressor(**SETTINGS).fit(pd.DataFrame({"a": A}), NOISE).save("m")
    handrail("predict", "m", "new.parquet", "--keep", "id", "-o", "out.json")
    assert [row["id"] for row in json.loads((tmp_path / "out.json").read_text())] == ids
    assert as_frame(frame)[0].id.tolist()[:2] == ids[:2]


def test_frames_of_other_libraries():
    kinds = ["cat", "dog", "fish"]
    y = pl.Series("pet", np.resize(kinds, 200).tolist(), pl.Enum(kinds))
    model = BNNClassifier(**TRIVIAL).fit(pa.table({"a": A}), y)
    assert not model.fitted_model_.schema.target.order
    assert model.feature_names_in_.tolist() == ["a"]
    wide = pl.DataFrame({"a": [30, 40]}, {"a": pl.Int128})
    np.testing.assert_array_equal(
        model.predict_proba(wide), model.predict_proba([{"a": 30}, {"a": 40}])
    )


def test_a_workbooks_line_break(tmp_path):
    book = openpyxl.Workbook()
    for row in (["ward", "n"], ["day_x000D_\ncare", 1], ["icu", 2]):
        book.active.append(row)
    book.save(tmp_path / "book.xlsx")
    assert read_table(tmp_path / "book.xlsx").ward.tolist() == ["day care", "icu"]


def test_a_column_that_taught_nothing_may_hold_anything_and_is_not_exported(tmp_path):
    X = pd.DataFrame({"a": A, "plan": None, "afam": NOISE > 0})
    with ignoring():
        model = BNNRegressor(
            ["y has parity across afam within 0.05"], rule_only=["afam"], **SETTINGS
        )
        model.fit(X, A + NOISE)
    assert model.predict({"a": 50, "plan": "$70/mo"}) == pytest.approx(
        exported(model, tmp_path, a=[50.0])[0], rel=1e-5
    )


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-8-sig"])
def test_western_text(encoding):
    with ignoring():
        table = read_table(io.BytesIO("São,Niño\nção,1\nZürich,2\n".encode(encoding)))
    assert table.to_dict("list") == {"São": ["ção", "Zürich"], "Niño": [1, 2]}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("名前,年齢\n田中,30\n鈴木,41\n", "cp932"), ("шлюз,для\nлыжи,30\n", "cp1251")],
)
def test_other_code_pages_are_not_guessed(text, encoding):
    with pytest.raises(InputError, match="--encoding"):
        read_table(io.BytesIO(text.encode(encoding)))
