import datetime
import gzip
import io
import unicodedata

import openpyxl
import pandas as pd
import pytest
from support import TRIVIAL, ignoring

from handrail import BNNRegressor, DataWarning, InputError, read_table
from handrail.tables.reading import options as limits
from handrail.tables.reading import sources

CLEAN = (
    "seen,café,dose,ok\n2024-01-31,thé,1234.5,true\n2024-02-01,lait,,false\n"
    "2024-03-02,thé,-0.25,true\n"
)
EXPECTED = {
    "seen": [pd.Timestamp(day) for day in ("2024-01-31", "2024-02-01", "2024-03-02")],
    "café": ["thé", "lait", "thé"],
    "dose": [1234.5, None, -0.25],
    "ok": [True, False, True],
}
EUROPEAN = CLEAN.replace(",", ";").replace("1234.5", "1.234,5").replace("0.25", "0,25")


def cells(content, **options):
    frame = read_table(
        io.BytesIO(content.encode() if isinstance(content, str) else content), **options
    )
    return {
        name: [None if pd.isna(cell) else cell for cell in column] for name, column in frame.items()
    }


def dated(*days):
    text = CLEAN
    for old, new in zip(("2024-01-31", "2024-02-01", "2024-03-02"), days, strict=True):
        text = text.replace(old, new)
    return text


QUIET = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "gzip": gzip.compress(CLEAN.encode()),
    "separate accents": unicodedata.normalize("NFD", CLEAN),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "declared separator": "sep=;\n" + EUROPEAN,
    "padding": CLEAN.replace(",", " , "),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "question mark": CLEAN.replace(",,", ",?,"),
    "excel error": CLEAN.replace(",,", ",#DIV/0!,"),
    "currency": CLEAN.replace("1234.5", '"$1,234.50"').replace("-0.25", "($0.25)"),
    "spaces and signs": EUROPEAN.replace("1.234,5", "1\u202f234,5 €").replace("-0,25", "−0,25 €"),
    "percent": CLEAN.replace("1234.5", "1234.5%").replace("0.25", "0.25 %"),
    "day first": dated("31/01/2024", "01/02/2024", "02/03/2024"),
    "month first": dated("1/31/24", "2/1/24", "3/2/24 12:00 AM"),
    "dots and names": dated("31.01.2024", "1-Feb-24", '"March 2, 2024"'),
}
WARNED = {
    "latin-1": CLEAN.encode("latin-1"),
    "title": "Doses, by ward\nExported 2024-05-01\n\n" + CLEAN,
    "padded title": "Doses,,,\n,,,\n" + CLEAN,
    "two headers": ",X1,X2,X3\n" + CLEAN,
    "units": CLEAN.replace("ok\n", "ok\nday,,mg,\n"),
    "dashes": CLEAN.replace("ok\n", "ok\n----,,-,\n"),
    "full stop": CLEAN.replace("thé,-", "thé.,-"),
    "repeated header": CLEAN.replace("false\n", "false\nSecond ward\nseen,café,dose,ok\n"),
    "empty rows": CLEAN + ",,,\n,,,\n",
    "total": CLEAN + "Total,,1234.25,\n",
    "cased labels": CLEAN.replace("thé,-", "THÉ ,-"),
}


@pytest.mark.parametrize("name", QUIET)
def test_an_ordinary_file_reads_like_a_clean_one(name):
    assert cells(QUIET[name]) == EXPECTED


@pytest.mark.parametrize("name", WARNED)
def test_whatever_is_skipped_or_guessed_is_said(name):
    with pytest.warns(DataWarning):
        assert cells(WARNED[name]) == EXPECTED


def test_workbooks_and_parquet_read_like_the_csv(tmp_path):
    book = openpyxl.Workbook()
    for row in [list(EXPECTED), *zip(*EXPECTED.values(), strict=True)]:
        book.active.append(
            [cell.to_pydatetime() if isinstance(cell, pd.Timestamp) else cell for cell in row]
        )
    book.save(tmp_path / "table.xlsx")
    pd.DataFrame(EXPECTED).to_parquet(tmp_path / "table.parquet")
    for name in ("table.xlsx", "table.parquet"):
        assert cells((tmp_path / name).read_bytes()) == EXPECTED
    other = book.create_sheet("shares")
    for row in (["share", "ratio"], [0.45, 1.234]):
        other.append(row)
    other["A2"].number_format = "0%"
    book.save(tmp_path / "table.xlsx")
    assert cells((tmp_path / "table.xlsx").read_bytes(), sheet="shares") == {
        "share": [45],
        "ratio": [1.234],
    }
    with pytest.warns(DataWarning, match="--sheet"):
        read_table(tmp_path / "table.xlsx")


MANY = "a,b\n" + "".join(f"{i},{i}.5\n" for i in range(20))


@pytest.mark.parametrize(
    ("content", "message", "options", "last"),
    [
        ("a;b\n1;2\n3;1.234\n", "line 3, column 'b'.*--decimal", {"decimal": ","}, 1234),
        ('a,b\n1,2\n3,"1,234"\n', "line 3, column 'b'.*--decimal", {"decimal": ","}, 1.234),
        (
            "a,b\n1,01/02/2024\n",
            "line 2, column 'b'.*--date-order",
            {"date_order": "mdy"},
            datetime.datetime(2024, 1, 2),
        ),
        ("1,2\n3,4\n", "no header.*--no-header", {"header_line": 0}, 4),
        ("2023,2024\n3,4\n", "--header-line 1", {"header_line": 1}, 4),
        (MANY + "7\n", "line 22 has 1 cell.*--bad-lines skip", {"bad_lines": "skip"}, 19.5),
        (MANY + "7\n", "--bad-lines pad", {"bad_lines": "pad"}, None),
        (
            MANY + "7,trace\n",
            "line 22, column 'b', holds 'trace'.*--missing",
            {"missing": ["trace"]},
            None,
        ),
        (MANY + "7,12a\n", "--text", {"text": ["b"]}, "12a"),
        (MANY + "7,inf\n", "line 22, column 'b'.*not finite", {"missing": "inf"}, None),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(content, message, options, last):
    with pytest.raises(InputError, match=message):
        cells(content)
    with ignoring():
        assert list(cells(content, **options).values())[-1][-1] == last


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a;b\n1;1\n1;1e999\n", "not finite"),
        ("a;b\n1;1.5\n2;2,5\n", "line 3, column 'b'.*one format"),
        ("a,b\n1,45%\n2,0.3\n", "one unit"),
        ("a,b\n1,$4\n2,€3\n", "one unit"),
        ("a,b\n1,13/01/2024\n2,01/13/2024\n", "one format"),
        ('a,b\n1,"x\n2,y\n3,z\n', "line 2 opens a quote"),
        (gzip.compress(MANY.encode(), mtime=0)[:-9], "damaged gzip"),
        (b"PK\x03\x04 and so on", "not a readable xlsx"),
        (b"PAR1\xff and so on", "not a readable Parquet"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(1, 99)), "not a text table"),
    ],
)
def test_a_faulty_file_is_refused(content, message):
    with ignoring(), pytest.raises(InputError, match=message):
        cells(content)


def test_text_is_kept_where_it_is_text():
    with pytest.warns(DataWarning, match="'NA' was read as a missing value"):
        read = cells('name,note\nNone,"a, b\nc"\nunknown,NA\n')
    assert read == {"name": ["None", "unknown"], "note": ["a, b c", None]}
    assert cells("region,n\nNA,1\nEU,2\n", text=["region"])["region"] == ["NA", "EU"]
    assert cells("x\n1\n\n3\n") == {"x": [1, None, 3]}
    with pytest.warns(DataWarning, match="More than one column"):
        assert list(cells("a,a,\n1,2,3\n")) == ["a", "a.1", "unnamed_3"]


def test_a_one_row_file_is_read_like_the_training_file():
    rows = "".join(
        f"{day}/01/2024;1.{day}0,5;{'AB'[day % 2]};{day}%;{day}\n" for day in range(10, 30)
    )
    table = read_table(io.StringIO("day;amount;code;share;y\n" + rows + "30/01/2024;5;007;1%;30\n"))
    with ignoring():
        model = BNNRegressor(**TRIVIAL).fit(table.drop(columns="y"), table["y"])
    one = "Code;amount;day;share\n007;1.234;01/02/2024;5%\n"
    assert cells(one, like=model) == {
        "Code": ["007"],
        "amount": [1234],
        "day": [pd.Timestamp("2024-02-01")],
        "share": [5],
    }
    with pytest.raises(InputError, match="same unit"):
        cells(one.replace("5%", "0.05"), like=model)
    with pytest.raises(InputError, match="line 2, column 'amount'"):
        cells(one.replace("1.234", "lots"), like=model)


def test_limits_are_enforced(monkeypatch):
    with pytest.raises(InputError, match="10,000 columns"):
        cells("a," * 10_001)
    monkeypatch.setattr(sources, "MAX_BYTES", 10_000)
    with pytest.raises(InputError, match="once unpacked"):
        cells(gzip.compress(b"1,2\n" * 10_000))
    monkeypatch.setattr(limits, "MAX_CELLS", 10)
    with pytest.raises(InputError, match="cells"):
        cells(MANY)


@pytest.mark.parametrize(
    "name", ["uci/concrete.csv", "uci/naval.csv", "compas/compas.csv", "icu/mimic4_demo_hourly.csv"]
)
def test_clean_real_files_read_as_pandas_reads_them(data_folder, name):
    ours, theirs = (
        read_table(data_folder / name),
        pd.read_csv(data_folder / name),
    )
    pd.testing.assert_frame_equal(ours, theirs, check_dtype=False, check_exact=True)
