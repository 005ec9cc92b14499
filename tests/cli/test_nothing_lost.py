"""No command or fit destroys what the user has."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import pandas as pd
import pytest
from support import TRIVIAL, patients

from handrail import BNNRegressor, DataWarning, InputError, ModelFileError, read_table
from handrail.cli import reproduce

X, DOSE, _ = patients(60)
TABLE = X.assign(dose=DOSE)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["fit", "predict"])
def test_the_table_on_standard_input_is_not_overwritten(command, handrail, tmp_path):
    TABLE.to_csv("d.csv", index=False)
    start = ["fit", "-", "--target", "dose"] if command == "fit" else ["predict", "m", "-"]
    with open("d.csv", "rb") as given:
        done = subprocess.run(
            [sys.executable, "-m", "handrail", *start, "-o", "d.csv"],
            stdin=given,
            capture_output=True,
            text=True,
            check=False,
        )
    assert "would replace one of the inputs" in done.stderr
    assert (tmp_path / "d.csv").read_text() == TABLE.to_csv(index=False)


def test_nor_one_that_is_reached_through_a_folder_that_is_not_there(handrail):
    TABLE.to_csv("d.csv", index=False)
    assert "would replace" in handrail("predict", "m", "d.csv", "-o", "no/../d.csv", status=2).err


@pytest.mark.parametrize("content", [b"PK\x03\x04 of another program", b"PK", b"\x80\x02weights"])
def test_another_programs_checkpoint_stays(content, tmp_path):
    (path := tmp_path / "torch.checkpoint").write_bytes(content)
    with pytest.raises(ModelFileError, match="not a checkpoint"):
        BNNRegressor(checkpoint=path, **TRIVIAL).fit(X, DOSE)
    assert path.read_bytes() == content


def test_the_checkpoint_outlives_a_failed_save(handrail, brief, tmp_path, monkeypatch):
    def full_disk(*_):
        raise InputError("No space left on device.")

    TABLE.to_csv("d.csv", index=False)
    command = "fit", "d.csv", "--target", "dose", "--checkpoint-seconds", 0, "-o", "m"
    with monkeypatch.context() as patch:
        patch.setattr(BNNRegressor, "save", full_disk)
        handrail(*command, status=2)
    assert (tmp_path / "m.checkpoint").exists()
    assert "resuming" in handrail(*command).err
    assert sorted(os.listdir()) == ["d.csv", "m"]


def test_like_sheets_are_not_chosen_among_and_notes_are_passed_over(tmp_path):
    def saved(**sheets):
        with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
            for name, frame in sheets.items():
                frame.to_excel(book, sheet_name=name, index=False)
        return path

    path = saved(spring=TABLE[:20], summer=TABLE[20:].assign(remark="x"))
    with pytest.raises(InputError, match=r"'spring'.*'summer'.*--sheet"):
        read_table(path)
    assert len(read_table(path, sheet="spring")) == 20
    codebook = pd.DataFrame({"column": TABLE.columns, "meaning": "see the protocol"})
    with pytest.warns(DataWarning, match="Only 'rows'"):
        assert len(read_table(saved(codebook=codebook, rows=TABLE))) == 60


def test_a_second_reproduction_keeps_the_first(tmp_path, monkeypatch):
    outcome = SimpleNamespace(figures={}, shows={}, ours={}, thesis={})
    monkeypatch.setattr(reproduce, "TOYS", dict.fromkeys(["one", "two"], lambda: outcome))
    for name in reproduce.TOYS:
        reproduce.run(name, [], tmp_path)
    assert list(json.loads((tmp_path / "results.json").read_text())) == ["one", "two"]


def test_standard_output_is_added_to(tmp_path):
    (log := tmp_path / "log").write_text("earlier\n")
    program = (
        "from handrail.utils.files import atomic_write\n"
        "with atomic_write('/dev/stdout') as stream: stream.write(b'later')"
    )
    with log.open("a") as stream:
        subprocess.run([sys.executable, "-c", program], stdout=stream, check=True)
    assert log.read_text() == "earlier\nlater"
