"""What the files that get shared hold of the training table."""

import base64
import io
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import TRIVIAL, ignoring

from handrail import BNNRegressor, DataWarning, load
from handrail.storage.checkpoint import Checkpoint
from handrail.tables.columns import Column
from handrail.training.identifiers import reason_to_leave_out

SETTINGS = TRIVIAL | {"noise": 1.0}
NUMBERS = ["salary", "weight", "debt"]


def people(rows, visits=1):
    rng, count = np.random.default_rng(rows), rows // visits

    def words():
        return ["".join(rng.choice([*"bdgklmnoaeiu"], 8)).title() for _ in range(count)]

    persons = pd.DataFrame(
        {
            "who": [f"{first} {last}" for first, last in zip(words(), words(), strict=True)],
            "ssn": rng.integers(10**8, 10**9, count),
            "contact": [f"{word}@example.org" for word in words()],
        }
    )
    X = persons.loc[persons.index.repeat(visits)].reset_index(drop=True)
    X[NUMBERS] = rng.uniform([2e4, 50, 1e3], [9e4, 110, 9e3], (len(X), 3)).round(2)
    X["ward"] = np.resize(["icu", "day"], len(X))
    return X, pd.Series(X.weight / 10 + rng.normal(size=len(X)), name="dose")


def unpacked(path):
    content = path.read_bytes()
    images = re.findall(rb"base64,([\w+/=]+)", content)
    return b"".join([content, *map(base64.b64decode, images)])


def holds(content, number):
    forms = np.float64(number).tobytes(), repr(number).encode(), f"{number:,}".encode()
    return any(re.search(rb"(?<![\d.])%s(?!\d)" % re.escape(f), content) for f in forms[1:]) or (
        forms[0] in content
    )


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "visits"), [(5, 1), (16, 1), (40, 2), (180, 3), (200, 1)])
def test_no_file_holds_a_name_an_identifier_or_a_row(rows, visits, tmp_path, monkeypatch):
    X, y = people(rows, visits)
    monkeypatch.setattr(Checkpoint, "finish", lambda _: None)
    with ignoring():
        model = BNNRegressor(checkpoint=tmp_path / "kept", checkpoint_seconds=0, **SETTINGS)
        model.fit(X, y).save(tmp_path / "model")
        model.export(tmp_path / "model.onnx")
        model.report(tmp_path / "report.html", X, y)
    assert model.fitted_model_.training.grouped_by == (None if visits == 1 else "ssn")
    paths = list(tmp_path.iterdir())
    assert len(paths) == 4
    # A column's range is kept, and a row in the middle of it must not be.
    inner = X[NUMBERS].where((X[NUMBERS] > X[NUMBERS].min()) & (X[NUMBERS] < X[NUMBERS].max()))
    assert holds(unpacked(tmp_path / "model"), float(X.salary.max()))
    for content in map(unpacked, paths):
        assert not [text for text in (*X.who, *X.contact) if text.encode() in content]
        assert not [number for number in X.ssn.tolist() if holds(content, number)]
        assert not [number for number in inner.salary.dropna().tolist() if holds(content, number)]
        assert not any(
            all(holds(content, v) for v in row) for row in X[NUMBERS].to_numpy().tolist()
        )


def test_no_made_up_row_is_anyones_even_in_a_table_of_labels():
    X = pd.DataFrame(np.random.default_rng(0).choice([*"abc"], (16, 4)), columns=[*"pqrs"])
    with ignoring():
        fitted = BNNRegressor(**SETTINGS).fit(X, np.arange(16.0)).fitted_model_
    assert not {*map(tuple, fitted.training.background.rows)} & {*map(tuple, fitted.rows(X))}


def test_the_sums_say_nothing_of_a_target():
    X, y = people(40)
    with ignoring():
        fits = [BNNRegressor(**SETTINGS).fit(X[NUMBERS], each) for each in (y, y[::-1].to_numpy())]
    np.testing.assert_array_equal(*(fit.fitted_model_.training.overlap.sketch for fit in fits))


def test_an_identifier_is_an_input_only_if_it_is_named():
    X, y = people(40)
    X = X[["ssn", "weight"]]
    with pytest.warns(DataWarning, match="'ssn' was left out"):
        assert BNNRegressor(**SETTINGS).fit(X, y).fitted_model_.needed_columns == {1}
    assert BNNRegressor(use=["ssn"], **SETTINGS).fit(X, y).fitted_model_.needed_columns == {0, 1}


@pytest.mark.parametrize(
    ("name", "values", "is_left_out"),
    [
        ("PatientID", range(15), True),
        ("subject", range(300, 330), True),
        ("surname", ["Ode", "Ash", "Kim"], True),
        ("code", [f"P{n:04}" for n in range(30)], True),
        ("phone", range(5550100, 5550160), True),
        ("phone", ["yes", "no"], False),
        ("customer", ["new", "returning", "business"], False),
        ("email", range(40), False),
        ("education", ["High School", "Some College", "Graduate Degree"], False),
        ("diagnosis", [f"{letter}{n}" for letter in "EIJ" for n in range(100, 110)], False),
        ("ward_id", range(3), False),
    ],
)
def test_what_identifies_and_what_describes(name, values, is_left_out):
    cells = pd.Series(np.resize(list(values), 120).tolist())
    assert bool(reason_to_leave_out(Column.of(name, cells), cells)) == is_left_out


def test_saving_a_released_model_again_drops_the_sums_of_its_targets(tmp_path):
    path = Path(__file__).parents[1] / "saved" / "v3" / "count.handrail"
    old = load(path)
    old.save(tmp_path / "again")
    assert old.fitted_model_.training.overlap.has_targets
    with zipfile.ZipFile(tmp_path / "again") as archive:
        arrays = [np.load(io.BytesIO(archive.read(n))) for n in archive.namelist() if ".npy" in n]
    assert not any(np.array_equal(a, old.fitted_model_.training.overlap.sketch) for a in arrays)
    assert load(tmp_path / "again").fitted_model_.training.overlap is None
