import io
import json
import pickle
import subprocess
import sys
import zipfile
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from support import TRIVIAL, patients

from handrail import BNNRegressor, HandrailWarning, InputError, ModelFileError, Rule, load
from handrail.storage import container
from handrail.utils.codecs import INTEGER, record

X, DOSE, DRUG = patients()


@pytest.fixture
def path(regressor, tmp_path):
    regressor.save(tmp_path / "model.handrail")
    return tmp_path / "model.handrail"


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rezip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.slow
def test_a_model_loaded_in_a_new_process_predicts_identically(regressor, path):
    program = (
        "import sys, pickle, handrail; X = pickle.load(sys.stdin.buffer); d = "
        "handrail.load(sys.argv[1]).predict_dist(X);pickle.dump([d.mean, d.std, "
        "*d.interval(0.9), *d.sample(2)], sys.stdout.buffer)"
    )
    theirs = pickle.loads(
        subprocess.check_output([sys.executable, "-c", program, path], input=pickle.dumps(X))
    )
    ours = regressor.predict_dist(X)
    np.testing.assert_array_equal(
        theirs, [ours.mean, ours.std, *ours.interval(0.9), *ours.sample(2)]
    )


def test_loading_restores_the_arguments_so_that_the_fit_can_be_repeated(tmp_path):
    (tmp_path / "rules.txt").write_text("# floor\ndose >= 0\n")
    model = BNNRegressor(
        [tmp_path / "rules.txt", Rule("dose < 99", weight=2)], **TRIVIAL | {"random_state": None}
    ).fit(X, DOSE)
    model.set_params(guard=False).save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.rules == ["dose >= 0", Rule("dose < 99", 2)]
    assert loaded.guard is False
    assert list(loaded.feature_names_in_) == list(X.columns)
    repeated = clone(loaded).set_params(guard=True).fit(X, DOSE)  # as the first was fitted
    np.testing.assert_array_equal(repeated.set_params(guard=False).predict(X), model.predict(X))
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "model").read_bytes()


def test_the_file_holds_json_and_arrays_and_no_training_rows(path):
    members = members_of(path)
    assert {Path(name).suffix for name in members} == {".json", ".npy"}
    arrays = [
        np.load(io.BytesIO(data), allow_pickle=False)
        for name, data in members.items()
        if name.endswith(".npy")
    ]
    assert not any(len(X) in array.shape for array in arrays)
    assert (
        sum(repr(value).encode() in members["model.json"] for value in X.weight.tolist()) == 2
    )  # its range


def test_truncated_foreign_and_absent_files_get_a_clear_error(path):
    whole = path.read_bytes()
    for content in (b"", whole[: len(whole) // 2], whole[:-1], pickle.dumps({}), b"a,b\n1,2\n"):
        path.write_bytes(content)
        with pytest.raises(ModelFileError, match="damaged, or is not a handrail file"):
            load(path)
    with pytest.raises(ModelFileError, match="No such file"):
        load(path.with_name("absent"))


def test_altered_newer_and_oversized_files_get_a_clear_error(path):
    members = members_of(path)
    for change, message in (
        ({"model.json": members["model.json"].replace(b"dose >= 0", b"dose >= 9")}, "altered"),
        (
            {
                "manifest.json": members["manifest.json"].replace(
                    b'"format_version": ', b'"format_version": 99'
                )
            },
            "Upgrade",
        ),
        ({"arrays/99.npy": bytes(50_000_000)}, "unpacks to more"),
    ):
        rezip(path, members | change)
        with pytest.raises(ModelFileError, match=message):
            load(path)


class Trap:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return Path.touch, (self.marker,)


def test_loading_runs_no_code_even_with_a_matching_checksum(path):
    members, marker, buffer = members_of(path), path.with_name("ran"), io.BytesIO()
    del members["manifest.json"]
    np.save(buffer, np.array([Trap(marker)]), allow_pickle=True)
    for change in (
        {"arrays/0.npy": buffer.getvalue()},
        {
            "model.json": json.dumps(
                {"state": {"type": "pathlib.Path.touch", "self": str(marker)}}
            ).encode()
        },
        {"model.json": members["model.json"].replace(b'"inputs": 8', b'"inputs": 8000000000')},
    ):
        container.write_members(path, "regression", members | change)
        with pytest.raises(ModelFileError):
            load(path)
    assert not marker.exists()


def test_a_failed_write_leaves_the_previous_file_and_nothing_else(regressor, path, monkeypatch):
    before = path.read_bytes()

    def disk_full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(InputError, match="No space left"):
        regressor.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def edited(path, change):
    members = members_of(path)
    del members["manifest.json"]
    change(content := json.loads(members["model.json"]))
    container.write_members(
        path, "regression", members | {"model.json": json.dumps(content).encode()}
    )
    return path


def test_a_method_setting_that_this_release_lacks_does_not_cost_the_model(regressor, path):
    def rename(content):
        settings = content["model"]["arguments"]["method"]["settings"]
        settings["burn_in"] = settings.pop("warmup")

    with pytest.warns(HandrailWarning, match="'burn_in', which this release does not know"):
        loaded = load(edited(path, rename))
    np.testing.assert_array_equal(loaded.predict(X), regressor.predict(X))


def test_predictions_follow_the_files_constants_and_not_the_codes(regressor, path):
    def widen(content):
        content["model"]["predictor"]["posterior"]["model"]["family"]["offset"] += 1

    before, after = (
        m.predict_dist(X).aleatoric_std for m in (regressor, load(edited(path, widen)))
    )
    assert (after > 1.5 * before).all()


def test_a_renamed_attribute_keeps_its_key_in_the_file():
    codec = record(Fraction, top=INTEGER.held_as("numerator"), denominator=INTEGER)
    assert codec.encode(Fraction(1, 3)) == {"top": 1, "denominator": 3}
    assert codec.decode({"top": 1, "denominator": 3}) == Fraction(1, 3)
