"""The plan records each choice, and naming one setting leaves the others alone."""

import json

import numpy as np
import pytest
from support import QUICK, ignoring, outcome, swap_default

import handrail
from handrail import BNNRegressor, DataWarning
from handrail.methods import MCLMC
from handrail.priors import Conditional
from handrail.training import budget


@pytest.fixture(scope="module")
def fitted():
    """Counts, one of them mistyped, fitted with the given settings."""
    X, y = outcome("count")
    y[5] = 40_000

    def fit(**settings):
        with pytest.MonkeyPatch.context() as patch, ignoring(DataWarning):
            swap_default(patch, (8,), QUICK["method"])
            return BNNRegressor("y >= 0", random_state=0, **settings).fit(X, y)

    return fit


def choices(model, part):
    return [each["choice"] for each in model.plan_.to_dict()[part]]


@pytest.mark.slow
def test_the_plan_gives_a_reason_for_each_part_and_is_saved(fitted, tmp_path):
    model = fitted()
    assert choices(model, "data") == ["1 row left out"]
    assert choices(model, "family")[0] == model.likelihood_ == "count"
    assert {choice.part for choice in model.plan_} == {"data", "family", "network", "budget"}
    assert all(choice.reason in str(model.plan_) for choice in model.plan_)
    assert "held-out rows" in json.dumps(model.plan_.to_dict())
    model.save(tmp_path / "model.handrail")
    assert handrail.load(tmp_path / "model.handrail").plan_ == model.plan_


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "part"),
    [
        ({"hidden": (6,)}, "network"),
        ({"activation": "tanh"}, "network"),
        ({"method": MCLMC(chains=2, warmup=600, steps=600)}, "budget"),
        ({"rule_prior": Conditional(margin=0.5)}, None),
    ],
)
def test_naming_one_setting_changes_that_part_alone(fitted, setting, part):
    default, named = fitted(), fitted(**setting)
    for each in ("data", "family", "network", "budget"):
        assert (choices(named, each)[0] != choices(default, each)[0]) == (each == part)


def test_a_longer_table_never_gets_fewer_steps_on_minibatches():
    methods = [budget.budget_for(int(n), int(n), 50).method for n in np.geomspace(3100, 1e7, 200)]
    steps = [method.chains * (method.warmup + method.steps) for method in methods]
    assert steps == sorted(steps)
