"""Files that a release saved open whole, and answer as they did then."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from saved_models import answers, load, network, new_rows

import handrail
from handrail.predictive.location_scale import LocationScalePredictive
from handrail.rules.language.grammar import parse
from handrail.storage.container import FORMAT_VERSION
from handrail.storage.migrations import to_version_4

pytestmark = pytest.mark.filterwarnings("ignore::handrail.HandrailWarning")
SAVED = Path(__file__).parents[1] / "saved"
FILES = sorted(SAVED.glob("v*/*.handrail"))


def assert_holds_all_of(found, expected):
    """A later release may add arguments and figures."""
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert_holds_all_of(found[name], value)
    else:
        assert found == expected


def without_point_mass(model, rows, level):
    """Before version 4, a normal or a Student distribution was only cut at a rule's bounds."""
    dist = model.predict_dist(rows)
    if not isinstance(dist, LocationScalePredictive) or dist._allowed.is_everything.all():
        return {}
    cut = dist._bounded.truncated
    numbers = {"std": cut.moments.std}
    if not hasattr(model, "temperature_"):
        levels = (1 - level) / 2, (1 + level) / 2
        numbers["interval"] = [cut.quantiles(np.full(len(dist), each)) for each in levels]
    return numbers


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}-{file.stem}")
def test_a_released_file_answers_as_before_and_survives_saving_again(file, tmp_path):
    expected = json.loads((file.parent / "answers.json").read_text())[file.stem]
    model = load(file)
    found = answers(model)
    # A date column of the first two formats now has a zone, which a reason names.
    exact = json.loads(json.dumps(found["exact"]).replace(" (UTC)", ""))
    assert_holds_all_of(exact, expected["exact"])
    # Before version 4, a blank let the last row escape a hard rule of this model.
    has_escaped = file.stem == "mclmc" and file.parent.name < "v4"
    if has_escaped:
        assert found["numbers"]["mean"][-1] <= 18
    numbers = found["numbers"]
    if file.parent.name < "v4" and "interval" in numbers:
        numbers = numbers | without_point_mass(model, new_rows(model), 0.8)
    rows = np.s_[..., :-1] if has_escaped else np.s_[...]
    for name, values in expected["numbers"].items():
        if name == "sample" and numbers.get("std") is not found["numbers"]["std"]:
            continue  # such a sample did not average to the mean
        # Networks compute in single precision, and each processor rounds in its own order.
        size = np.abs(values)[np.isfinite(values)].max(initial=0)
        pair = np.array([numbers[name], values])
        if name == "interval" and file.stem == "survival":  # a time past the follow-up is blank
            pair[1, pair[1] > model.fitted_model_.family.follow_up] = np.nan
        np.testing.assert_allclose(*pair[rows] if pair.ndim > 1 else pair, rtol=0, atol=1e-5 * size)
    model.save(tmp_path / file.name)
    np.testing.assert_equal(answers(load(tmp_path / file.name)), found)


def test_there_are_saved_files_for_each_format():
    def version(file):
        with zipfile.ZipFile(file) as archive:
            return f"v{json.loads(archive.read('manifest.json'))['format_version']}"

    assert all(version(file) == file.parent.name for file in FILES)
    assert set(map(version, FILES)) == {f"v{n}" for n in range(1, FORMAT_VERSION + 1)}


@pytest.mark.parametrize("file", sorted(SAVED.glob("*.handrail")), ids=lambda file: file.stem)
def test_released_files_with_larger_networks(file):
    expected, model = json.loads(file.with_suffix(".json").read_text()), handrail.load(file)
    assert model.rules == expected["rules"]
    rows = pd.DataFrame(expected["table"])
    dist = model.predict_dist(rows)
    if hasattr(dist, "proba"):
        got = dist.proba
    else:
        now = {"std": dist.std, "interval": dist.interval(0.9)}
        then = now | without_point_mass(model, rows, 0.9)
        got = [dist.mean, then["std"], *then["interval"]]
    np.testing.assert_allclose(got, expected["outputs"], rtol=1e-4, atol=1e-6)
    assert model.decide(rows)["refer"].tolist() == expected["refer"]


def test_released_files_on_a_users_network():
    folder = SAVED / "with_networks"
    expected = json.loads((folder / "v2.json").read_text())
    for name, model in {
        "deep": handrail.deep.load(folder / "v2-deep.handrail", network(3)),
        "estimator": handrail.load(folder / "v2-estimator.handrail", network=network(3)),
    }.items():
        np.testing.assert_allclose(model.predict_proba(expected["rows"]), expected[name], rtol=1e-4)


@pytest.mark.parametrize(
    ("source", "meaning"),
    [
        ("if day <= 2024-01-31 then y == 0-100", "if day <= 2024 - 1 - 31 then y == 0 - 100"),
        ("y <= min(x, 1,500) + 1e-3  # 1,500", "y <= min(x, 1, 500) + 0.001"),
        (
            'if usually or used and missing is missing then y != "1,500"',
            'if `usually` or `used` and `missing` is missing then y != "1,500"',
        ),
        (
            "prefer more increases with lower by at most 2",
            "prefer more increases with lower by at most 2",
        ),
    ],
)
def test_a_saved_rule_keeps_the_meaning_that_it_was_fitted_with(source, meaning):
    content = {"rule": {"text": source, "source": source, "is_audited": False}}
    migrated = to_version_4.migrate("checkpoint", content)["rule"]["source"]
    assert parse(migrated).source == parse(meaning).source
