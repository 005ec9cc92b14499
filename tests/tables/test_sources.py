"""One random table, written in every form, means the same to a model and to its rules."""

import unicodedata
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import TRIVIAL, cases

from handrail import BNNRegressor, read_table

pytestmark = pytest.mark.filterwarnings("ignore::handrail.HandrailWarning")
ROWS = 160
ZONES = [None, "America/New_York", "Asia/Kolkata", "Australia/Sydney", "UTC", "Europe/Berlin"]
SPELLINGS = [str.upper, str.title, " {}".format, "{} ".format, "{}\xa0".format]
SPELLINGS += [lambda label: unicodedata.normalize("NFD", label)]


def random_case(seed):
    """A clean table, its target, rules about it, and the greatest target that each row may have."""
    rng = np.random.default_rng(seed)
    start = pd.Timestamp(str(rng.choice(["2024-03-08", "2024-03-29", "2024-10-04"])), tz="UTC")
    zone, when = ZONES[seed % len(ZONES)], start + pd.to_timedelta(rng.integers(0, 120, ROWS), "h")
    X = pd.DataFrame(
        {
            "pregnant": rng.choice(["yes", "no", None], ROWS, p=[0.2, 0.75, 0.05]),
            "ward": rng.choice(["réa", "day case", "surgery"], ROWS),
            "district": rng.choice(["0870", "0042", "1200"], ROWS),
            "level": np.where(rng.random(ROWS) < 0.05, np.nan, rng.integers(1, 30, ROWS) / 10),
            "visits": rng.integers(0, 9, ROWS),
            "insured": rng.random(ROWS) < 0.5,
            "when": when.tz_convert(zone),
            "stay": pd.to_timedelta(30 * rng.integers(1, 100, ROWS), "min"),
        }
    )
    day, level = X["when"].dt.date.sort_values().iloc[ROWS // 2], X["level"].dropna().iloc[0]
    regions = {
        'pregnant == "yes"': X["pregnant"] != "no",  # a blank meets a condition
        'ward == "réa" and insured': (X["ward"] == "réa") & X["insured"],
        'district == "0870" and visits > 5': (X["district"] == "0870") & (X["visits"] > 5),
        f"level == {level}": X["level"].fillna(level) == level,
        f'when == "{day}"': X["when"].dt.date == day,
        "stay >= 45.5": X["stay"] >= pd.Timedelta(hours=45.5),
    }
    rules = [f"if {region} then y <= {top}" for top, region in enumerate(regions, 1)]
    tops = np.min([np.where(rows, top, np.inf) for top, rows in enumerate(regions.values(), 1)], 0)
    return X, np.minimum(rng.normal(20, 2, ROWS), tops - 0.5), rules, tops


def misspelt(X, rng):
    def respell(label):
        return rng.choice(SPELLINGS)(label) if rng.random() < 0.2 else label

    names = ("pregnant", "ward")
    return X.assign(**{name: X[name].map(respell, na_action="ignore") for name in names})


def through_file(write):
    def form(X, folder, like):
        write(X, folder / "table")
        return read_table(folder / "table", like=like)

    return form


def workbook(X, path):
    """Excel has no zones, so it gets the clock on the wall; and durations as fractions of a day."""
    with path.open("wb") as stream, pd.ExcelWriter(stream, engine="openpyxl") as writer:
        X.assign(when=X["when"].dt.tz_localize(None)).to_excel(writer, index=False)
        for cell in writer.sheets["Sheet1"]["H"][1:]:
            cell.number_format = "[h]:mm:ss"


def arrow(X):
    table = pa.Table.from_pandas(X.astype({"level": "float32", "ward": "category"}))
    return table.to_pandas(types_mapper=pd.ArrowDtype)


def objects(X):
    decimals = [None if np.isnan(value) else Decimal(str(value)) for value in X["level"]]
    return X.astype(object).assign(level=decimals, visits=X["visits"].map(Decimal))


FORMS = {
    "float32": lambda X, *_: X.astype({"level": "float32", "visits": "int8"}),
    "nullable": lambda X, *_: X.convert_dtypes().astype({"level": "Float32"}),
    "arrow": lambda X, *_: arrow(X),
    "sparse": lambda X, *_: X.astype({"level": "Sparse[float32]", "visits": "Sparse[int64]"}),
    "categorical": lambda X, *_: X.astype({"pregnant": "category", "district": "category"}),
    "objects": lambda X, *_: objects(X),
    "polars": lambda X, *_: pl.from_pandas(X).with_columns(
        pl.col("level").cast(pl.Float32), pl.col("ward").cast(pl.Categorical)
    ),
    "csv": through_file(lambda X, path: X.to_csv(path, index=False)),
    "european csv": through_file(
        lambda X, path: X.to_csv(path, index=False, sep=";", decimal=",", na_rep="N/A")
    ),
    "xlsx": through_file(workbook),
    "parquet": through_file(lambda X, path: X.astype({"level": "float32"}).to_parquet(path)),
}


def answers(model, X):
    decided = model.decide(X)
    return model.predict_dist(X).interval(0.999)[1], decided["prediction"], decided["refer"]


@pytest.mark.parametrize("seed", cases(range(6), quick=[0]))
def test_every_form_gives_the_same_answers_and_breaks_no_rule(seed, tmp_path):
    X, y, rules, tops = random_case(seed)
    model, rng = BNNRegressor(rules, noise=2, **TRIVIAL).fit(X, y), np.random.default_rng(seed)
    upper, prediction, refer = answers(model, X)
    assert (upper <= tops).all()
    assert (upper[np.isinf(tops)] > 6).all()  # no rule reaches outside its region
    assert refer[X["pregnant"].isna()].any()
    for name, form in FORMS.items():
        training = form(misspelt(X, rng), tmp_path, None)
        for fitted in (model, BNNRegressor(rules, noise=2, **TRIVIAL).fit(training, y)):
            found = answers(fitted, form(misspelt(X, rng), tmp_path, fitted))
            np.testing.assert_array_equal(found[0], upper, name)
            np.testing.assert_array_equal(found[1], prediction, name)
            np.testing.assert_array_equal(found[2], refer, name)
