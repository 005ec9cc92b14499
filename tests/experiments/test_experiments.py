"""Two quick experiments and the data's preparation. `handrail reproduce all` runs the rest."""

import json

import pytest
from support import ignoring

from handrail import InputError, read_table
from handrail.cli import reproduce
from handrail.experiments.applications import prepare_compas

pytestmark = pytest.mark.slow


def test_preparing_propublicas_file_gives_the_reference_table(data_folder):
    with ignoring():
        prepared = prepare_compas(
            read_table(data_folder / "compas" / "compas-scores-two-years.csv")
        )
    assert (
        prepared.to_csv(index=False, lineterminator="\n")
        == (data_folder / "compas" / "compas.csv").read_text()
    )


@pytest.mark.parametrize("name", ["fair-hiring", "two-modes"])
def test_an_experiment_shows_its_claims_and_writes_its_files(name, tmp_path):
    with ignoring():
        reproduce.run(name, [], tmp_path)
    result = json.loads((tmp_path / "results.json").read_text())[name]
    assert set(result["shows"].values()) == {True}
    assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("name", "message"),
    [("recidivism", "propublica"), ("clinical", "physionet"), ("cubik", "Did you mean 'cubic'")],
)
def test_without_its_data_an_experiment_says_where_to_get_it(name, message, tmp_path):
    with pytest.raises(InputError, match=message):
        reproduce.run(name, [], tmp_path)
