"""JSON, JSON Lines and dicts are read like any table, and predictions can be written that way."""

import gzip
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import TRIVIAL, cases, estimator_for, ignoring, outcome, patients

from handrail import BNNRegressor, DataWarning, InputError, read_table
from handrail.tables.reading import json_records
from handrail.tables.writers import write_table

X, DOSE, DRUG = patients(60, seed=3)
RECORDS = X.astype(object).where(X.notna(), None).to_dict("records")


def lines_of(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def read(text, /, **options):
    return read_table(io.BytesIO(text.encode()), **options)


FORMS = {
    "list": json.dumps(RECORDS).encode(),
    "lines": lines_of(RECORDS).encode(),
    "indented records": "\n".join(json.dumps(record, indent=2) for record in RECORDS).encode(),
    "windows": ("\ufeff" + lines_of(RECORDS) + " \n").replace("\n", "\r\n").encode(),
    "utf-16": json.dumps(RECORDS).encode("utf-16"),
    "gzip": gzip.compress(lines_of(RECORDS).encode()),
    "NaN for null": json.dumps(X.to_dict("records")).encode(),
    "keys left out": lines_of(
        {key: cell for key, cell in reversed(record.items()) if cell is not None}
        for record in RECORDS
    ).encode(),
    "all as text": lines_of({k: str(v) for k, v in each.items()} for each in RECORDS).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_table_to_the_last_bit(form):
    found = read_table(io.BytesIO(FORMS[form]))
    assert found[X.columns].astype(object).equals(X.astype(object))


def test_text_may_hold_brackets_quotes_and_any_script():
    texts = ['a {"b": [1]}', "back\\slash\\", "two\nlines", "恍骇 ✅"]
    assert read(lines_of({"note": text} for text in texts), text="note")["note"].tolist() == texts


def test_a_csv_whose_header_starts_with_a_bracket_is_still_a_csv():
    assert read("[Na],[K]\n140,4\n").to_dict("list") == {"[Na]": [140], "[K]": [4]}


def test_numbers_keep_their_point_and_text_follows_the_training_file():
    rows = read("size;day;y\n" + "".join(f"{n},5;{n}.01.2024;{n % 7}\n" for n in range(1, 29)))
    model = BNNRegressor(noise=1, **TRIVIAL).fit(rows.drop(columns="y"), rows["y"])
    for size, expected in ((1.234, 1.234), ("1.234", 1234)):
        found = read(json.dumps({"size": size, "day": "02.01.2024"}), like=model).iloc[0]
        assert (found["size"], found["day"]) == (expected, pd.Timestamp("2024-01-02"))
    with pytest.raises(InputError, match=r"record 1, column 'day'.*not a date"):
        read('{"size": 1, "day": 1704153600000}', like=model)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1}\n{"a": 2,}', "not valid JSON at line 2"),
        ('[{"a": 1},]', "line 1, column 1[01]"),
        ('[{"a": 1}', "line 1, column 10"),
        ('[{"a": 1}] and more', "line 1, column 12"),
        ('{"a": "open', "Unterminated"),
        ("{'a': 1}", "double quotes"),
        ('{"a": 1}\nnull', "record 2 is not an object"),
        ("[[1, 2]]", "not an object"),
        ("[]", "no values"),
        ('{"a": 1}\n{"a": 2, "b": {"c": 3}}', 'record 2 has a nested value under "b"'),
        ('{"rows": [{"a": 1}]}', 'nested value under "rows"'),
        ('{"a": 1, "a": 2}', "'a' twice"),
        ('{"age": 1}\n{"Age": 2}', "'age' is written 'Age'"),
        ('{"a": 1e999}', "not finite"),
        ('{"a": 1.234}\n{"a": "2,5"}', "mixes JSON's numbers"),
        pytest.param("[" * 10**6, "nested", id="deep list"),
        pytest.param('{"a":' * 10**5, "nested", id="deep record"),
        pytest.param('{"a": %s}' % ("9" * 10**5), "thousands of digits", id="long number"),
        pytest.param(json.dumps(dict.fromkeys(range(10_001))), "10,000 keys", id="wide"),
    ],
)
def test_a_fault_is_named(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("start", ["// rows", "```json"])
def test_a_file_named_json_is_not_taken_for_csv(start, tmp_path):
    (tmp_path / "rows.json").write_text(f'{start}\n{{"a": 1}}')
    with pytest.raises(InputError, match="not valid JSON at line 1"):
        read_table(tmp_path / "rows.json")


@pytest.mark.parametrize(("limit", "message"), [("BYTES", "MiB of JSON"), ("CELLS", "times keys")])
def test_too_much_is_refused_before_the_rest_is_parsed(limit, message, monkeypatch):
    monkeypatch.setattr(json_records, f"MAX_JSON_{limit}", 100)
    with pytest.raises(InputError, match=message):
        read(lines_of({f"key {n}": n} for n in range(11)) + "never reached")


def test_dicts_are_answered_like_a_frame(regressor, classifier):
    assert regressor.decide(RECORDS).equals(regressor.decide(X))
    assert regressor.drift(RECORDS).equals(regressor.drift(X))
    assert regressor.evaluate(RECORDS, DOSE, by="ward") == regressor.evaluate(X, DOSE, by="ward")
    gap = int(X["lactate"].isna().argmax())
    for row in (0, gap):
        assert regressor.predict(RECORDS[row]) == regressor.predict(X)[row]
        assert (classifier.predict_proba(RECORDS[row]) == classifier.predict_proba(X)[row]).all()
    assert regressor.explain(RECORDS[0]).values.equals(regressor.explain(X[:1]).values)


@pytest.mark.parametrize("family", cases(["normal", "count", "ordered", "survival"], ["normal"]))
def test_dicts_fit_like_a_frame(family):
    rows, y = outcome(family, 100)
    rows["day"] = pd.date_range("2024-01-01", periods=100)
    with ignoring():
        one, other = (
            estimator_for(family, **TRIVIAL).fit(table, y)
            for table in (rows, rows.to_dict("records"))
        )
    as_sent = json.loads(rows.to_json(orient="records", date_format="iso", double_precision=15))
    np.testing.assert_array_equal(other.predict(rows), one.predict(rows))
    assert other.decide(as_sent)["prediction"].tolist() == pytest.approx(list(one.predict(rows)))


def test_a_key_that_some_dicts_lack_is_missing_and_warned_of(regressor):
    lacking = {key: cell for key, cell in RECORDS[1].items() if key != "age"}
    with pytest.warns(DataWarning, match=r"first: row 2\), missing age"):
        assert regressor.decide([RECORDS[0], lacking])["refer"].tolist() == [False, True]
    with pytest.raises(InputError, match="lacks 'age'"):
        regressor.predict(lacking)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([], "no values"),
        ({}, "no values"),
        (X.to_dict("list"), r"pandas.DataFrame\(X\)"),
        (RECORDS[0] | {"age": {"years": 3}}, "'age' holds a dict"),
        ([RECORDS[0], [1, 2]], "Row 2 of X is a list"),
        ([{"age": 1}, {"AGE": 2}], "'age' is written 'AGE'"),
        (iter(RECORDS), r"Pass list\(X\)"),
    ],
)
def test_dicts_of_another_shape_are_refused(regressor, table, message):
    with pytest.raises(InputError, match=message):
        regressor.predict(table)


def test_keys_that_differ_in_case_can_be_two_columns():
    assert list(read('{"t": 1, "T": null}\n{"T": 2}')) == ["t", "T"]


READERS = {
    "jsonl": lambda path: pd.read_json(path, lines=True, precise_float=True),
    "json": lambda path: pd.read_json(path, precise_float=True),
    "parquet": pd.read_parquet,
}


@pytest.mark.parametrize("name", ["out.jsonl", "out.json", "out.PARQUET", "out.jsonl.gz"])
def test_predictions_are_written_as_the_name_asks(handrail, regressor, name):
    regressor.save("model")
    ids = ["=1+1", *map("case {}".format, range(1, len(X)))]
    Path("rows").write_text(lines_of(r | {"id": i} for r, i in zip(RECORDS, ids, strict=True)))
    handrail("predict", "model", "rows", "-o", name, "--keep", "id", "--keep", "lactate")
    found, expected = READERS[name.split(".")[1].lower()](name), regressor.decide(X)
    assert found[expected.columns].to_dict("list") == expected.to_dict("list")
    assert found["refer"].dtype == bool
    assert found["id"].tolist() == ids
    assert found["lactate"].equals(X["lactate"])


def test_an_empty_list_gives_no_predictions(handrail, classifier):
    classifier.save("model")
    Path("rows.json").write_text("[]")
    for name in ("out.json", "out.parquet"):
        handrail("predict", "model", "rows.json", "-o", name)
    assert json.loads(Path("out.json").read_text()) == []
    assert pd.read_parquet("out.parquet").shape[0] == 0


def test_what_json_and_parquet_cannot_hold_is_converted(tmp_path):
    day, numbers = pd.Timestamp("2024-01-31"), np.array([np.inf, np.nan])
    blocks = [[("n", numbers), ("day", [day, pd.NaT]), ("mixed", [1, "\ud800"])]]
    write_table(tmp_path / "out.json", blocks)
    assert json.loads((tmp_path / "out.json").read_text(), parse_constant=pytest.fail) == [
        {"n": None, "day": "2024-01-31T00:00:00", "mixed": 1},
        {"n": None, "day": None, "mixed": "\ud800"},
    ]
    write_table(tmp_path / "out.parquet", blocks)
    assert pd.read_parquet(tmp_path / "out.parquet")["mixed"].tolist() == ["1", "\\ud800"]
    with pytest.raises(InputError, match="Two columns"):
        write_table(tmp_path / "twice.jsonl", [[("a", [1]), ("a", [2])]])
    assert not (tmp_path / "twice.jsonl").exists()


COMMANDS = {
    "evaluate": "evaluate model rows --json",
    "predict": "predict model rows",
    "drift": "drift model rows --json",
    "audit": "audit model rows --json",
    "calibrate": "calibrate model rows -o out",
    "fit": "fit rows --target dose --seed 0 -o out",
    "validate": "validate rows --target dose --seed 0 --folds 2 --json",
}


@pytest.mark.parametrize("command", cases(COMMANDS, ["evaluate", "predict", "drift", "calibrate"]))
def test_a_command_reads_json_as_it_reads_csv(handrail, brief, regressor, command):
    regressor.save("model")
    records = [record | {"dose": dose} for record, dose in zip(RECORDS, DOSE, strict=True)]
    printed = []
    for text in (X.assign(dose=DOSE).to_csv(index=False), lines_of(records)):
        Path("rows").write_text(text)
        printed.append(handrail(*COMMANDS[command].split()).out)
    assert printed[0] == printed[1] != ""
