"""What workbooks, Parquet and text files hold is read as what it means."""

import csv
import datetime
import io
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import TRIVIAL, ignoring
from test_reader import cells

from handrail import BNNRegressor, DataWarning, InputError, read_table
from handrail.tables.reading import options as limits
from handrail.tables.reading import reader
from handrail.tables.reading.grids import text_grid


def workbook(rows, formats=None, merged=()):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for column, number_format in (formats or {}).items():
        for cell in book.active[column][1:]:
            cell.number_format = number_format
    for area in merged:
        book.active.merge_cells(area)
    book.save(stream)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("number_format", "value"),
    [("0.0_%", 7.5), ('0.0" %"', 7.5), ("0.0\\%", 7.5), ("0.0*%", 7.5), ("0.0%", 750)],
)
def test_only_a_true_percent_format_scales_a_cell(number_format, value):
    assert cells(workbook([["a", "b"], [7.5, 1]], {"A": number_format}))["a"] == [value]


def test_merged_cells_are_filled():
    rows = [["site", "n"], ["north", 1], [None, 2], [None, 3], ["south", 4]]
    with ignoring():
        assert cells(workbook(rows, merged=["A2:A4"]))["site"] == ["north"] * 3 + ["south"]


def test_a_formula_without_a_value_is_reported():
    with pytest.warns(DataWarning, match="formula"):
        assert cells(workbook([["a", "b"], [1, 2], [3, "=A3*2"]]))["b"] == [2, None]


@pytest.mark.parametrize(
    "content",
    [
        "wait,n\n49:15:00,1\n0:45:00,2\n",
        "wait,n\n2 days 01:15:00,1\n0 days 00:45:00,2\n",
        workbook([["wait", "n"], [49.25 / 24, 1], [0.75 / 24, 2]], {"A": "[h]:mm"}),
        pd.DataFrame({"wait": pd.to_timedelta([49.25, 0.75], "h")}).to_parquet(),
    ],
    ids=["clock", "pandas", "xlsx", "parquet"],
)
def test_durations_are_hours(content):
    with pytest.warns(DataWarning, match="in hours"):
        assert cells(content)["wait"] == [49.25, 0.75]


def test_zero_padded_codes_are_labels_unless_named_as_numbers():
    text = "zip,dose\n02134,0.5\n94110,0.25\n00501,0\n"
    with ignoring():
        assert cells(text) == {"zip": ["02134", "94110", "00501"], "dose": [0.5, 0.25, 0]}
    assert cells(text, numbers="zip")["zip"] == [2134, 94110, 501]


@pytest.mark.parametrize(
    "index", [{"keys": "id", "drop": False}, {"keys": "id"}, {"keys": [[5, 6], ["a", "b"]]}]
)
def test_parquet_keeps_a_named_index_once_and_drops_an_unnamed_one(index):
    frame = pd.DataFrame({"id": [7, 9], "x": [0.5, 1.5]})
    keys = index["keys"] if index["keys"] == "id" else [np.array(key) for key in index["keys"]]
    assert cells(frame.set_index(**index | {"keys": keys}).to_parquet()) == frame.to_dict("list")


def test_unusual_column_types_are_read():
    x = np.arange(40)
    X = pd.DataFrame(
        {
            "kind": pd.arrays.ArrowExtensionArray(pa.array(["a", "b"] * 20).dictionary_encode()),
            "empty": pd.arrays.ArrowExtensionArray(pa.nulls(40)),
            "price": [3, *(Decimal(int(n)) / 4 for n in x[1:])],
        }
    )
    with ignoring():
        model = BNNRegressor(noise=0.1, **TRIVIAL).fit(X, 2 * X["price"].astype(float).values)
        assert model.predict(X[:1].assign(price=Decimal("5.1")))[0] == pytest.approx(10.2, abs=0.1)


def test_exact_text_keeps_its_padding():
    assert cells("k,n\nb ,1\nb,2\nB,3\n", text="k")["k"] == ["b ", "b", "B"]


def test_a_word_for_missing_among_codes_like_it_is_a_label():
    assert cells("ion,n\nCa,1\nNa,2\nMg,3\n")["ion"] == ["Ca", "Na", "Mg"]
    assert cells("land,n\nNA,1\nZA,2\nBW,3\n")["land"] == ["NA", "ZA", "BW"]
    with pytest.warns(DataWarning, match="'Null' was read as a missing value"):
        assert cells("name,n\nNull,1\nOkafor,2\n")["name"] == [None, "Okafor"]


def test_serial_dates_get_a_warning_where_name_and_range_suggest_them():
    with pytest.warns(DataWarning, match="44927 is 2023-01-01"):
        cells("visit_date,salary\n44927,45000\n45100,46000\n")
    assert cells("salary,day\n45000,3\n46000,4\n")["salary"] == [45000, 46000]


def test_a_file_of_too_many_cells_is_refused_before_it_is_loaded(tmp_path, monkeypatch):
    (path := tmp_path / "table.csv").write_text("a,b,c\n" + "1,2,3\n" * 400)
    monkeypatch.setattr(limits, "MAX_CELLS", 1000)
    monkeypatch.setattr(limits, "MAX_BYTES", 3000)
    monkeypatch.setattr(reader, "read_bytes", lambda _: pytest.fail("the file was loaded"))
    with pytest.raises(InputError, match="cells"):
        read_table(path)


ODD_LINES = ["", ",,", "n,label,day", "Total,,", "# note", '7,"a\nb",2024-01-02', "1,2", " 8 ,NA,"]
ODD_LINES += ['"9","x ""y""",2024-03-04', "1e3,é,", '1,"open,2024-01-01', "4,a,b,c", '5,5" nail,']


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.integers(0, 700), st.sampled_from(ODD_LINES)), max_size=3),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_cells_and_line_numbers_are_those_of_pythons_csv_module(changes, line_end):
    lines = [f"{n},w{n % 3},{datetime.date(2024, 1, 1 + n % 28)}" for n in range(600)]
    for position, line in changes:
        lines.insert(position, line)
    text = line_end.join(["n,label,day", *lines, ""])
    theirs, rows, ends = csv.reader(io.StringIO(text, newline=""), strict=True), [], [0]
    try:
        for row in theirs:
            rows.append(row or [""])
            ends.append(theirs.line_num)
    except csv.Error:
        with pytest.raises(InputError, match="never closes"):
            text_grid(text.encode(), ",")
        return
    grid = text_grid(text.encode(), ",")
    assert grid.rows(np.arange(len(grid.lines))) == rows
    assert grid.lines.tolist() == [end + 1 for end in ends[:-1]]
