"""Each kind of rule shapes the posterior by itself, with the guard off."""

import subprocess
import sys
from contextlib import nullcontext

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from support import QUICK, THESIS_TOY, ignoring, line, patients, quartic

from handrail import (
    BNNClassifier,
    BNNRegressor,
    ConvergenceWarning,
    FunctionRule,
    InputError,
    ModelFileError,
    Rule,
    RuleError,
    RuleWarning,
    load,
)
from handrail.methods import HMC, SVGD
from handrail.priors import Conditional, Variational

pytestmark = pytest.mark.slow

BAND = "if -0.3 <= x <= 0.3 then 2.5 < y < 3"
X, DOSE, DRUG = patients()
NEW = patients(300, seed=1)[0]


def share_in_band(model):
    return np.mean((np.abs(model.predict_dist(line(-0.3, 0.3)).draws - 2.75) < 0.25).all(axis=1))


def test_the_narrow_band_keeps_its_draws_and_stays_unsure_elsewhere():
    plain, ruled = (BNNRegressor(rules, **THESIS_TOY).fit(*quartic()) for rules in (None, [BAND]))
    assert share_in_band(plain) < 0.2
    assert share_in_band(ruled) >= 0.95
    assert (
        ruled.predict_dist(line(-4, 4, 2)).epistemic_std
        > 0.5 * plain.predict_dist(line(-4, 4, 2)).epistemic_std
    ).all()
    np.testing.assert_allclose(ruled.predict(quartic()[0]), quartic()[1], atol=0.3)
    # One run's share varies by 0.014, so several are pooled.
    priors = (ruled.set_params(random_state=seed).fit_prior(*quartic()) for seed in range(4))
    assert np.mean([share_in_band(prior) for prior in priors]) >= 0.95


def test_the_thesiss_own_penalty_and_points_are_an_option():
    as_printed = Conditional(penalty="thesis", placement="uniform", points=32)
    with ignoring():
        model = BNNRegressor(
            [BAND], rule_prior=as_printed, method=HMC(chains=8), **THESIS_TOY
        ).fit_prior(*quartic())
    # Its penalty is flat far from the band, so only the chains that start near it are drawn in.
    assert share_in_band(model) > 0.1


def test_a_weight_decides_between_two_rules_as_for_gaussians():
    rules = [
        "if 10 <= x <= 11 then y is about 0 within 0.5",
        Rule("if 10 <= x <= 11 then y is about 4 within 0.5", weight=3),
    ]
    assert BNNRegressor(rules, **THESIS_TOY).fit(*quartic()).predict(
        line(10.5, 10.5, 1)
    ) == pytest.approx(3, abs=0.15)


def test_a_gaussian_rule_is_followed_far_from_the_data():
    model = BNNRegressor(
        ["if 3.4 <= x <= 4.4 then y is about 5 * cos(x / 1.7) within 0.5"], **THESIS_TOY
    ).fit(*quartic())
    np.testing.assert_allclose(
        model.predict(line(3.4, 4.4)), 5 * np.cos(line(3.4, 4.4).x / 1.7), atol=0.5
    )


def test_a_mixture_rule_keeps_both_of_its_values():
    with ignoring():
        model = BNNRegressor(
            ["if -0.1 <= x <= 0.1 then y is about [-2, 2] within 0.5"], **THESIS_TOY
        ).fit_prior(*quartic())
    draws = model.predict_dist(line(0, 0, 1)).draws
    assert np.abs(np.abs(draws) - 2).max() < 0.5
    assert 0 < np.mean(draws > 0) < 1


@pytest.mark.parametrize("penalty", ["slope", "thesis"])
def test_a_class_rule_moves_the_draws(penalty):
    rule, beyond = (
        'prefer if weight > 140 then drug in ["none", "statin"]',
        NEW.assign(weight=145.0),
    )
    model = BNNClassifier([rule], rule_prior=Conditional(penalty=penalty), **QUICK).fit(X, DRUG)
    assert 0 < model.predict_dist(beyond).draws[:, :, 0].mean() < 0.02


def hiring():
    table = pd.DataFrame(
        {"skill": np.tile(np.arange(1, 11) / 10, 2), "group": np.repeat(["a", "b"], 10)}
    )
    return table, (table.skill > np.where(table.group == "a", 0.2, 0.8)).astype(int).rename("hired")


@pytest.mark.parametrize(
    "rule_prior", ["conditional", "variational", Variational(conditional=False)]
)
def test_a_probabilistic_rule_overrides_biased_data(rule_prior):
    table, hired = hiring()
    model = BNNClassifier(["P(hired == 1) is about skill"], rule_prior=rule_prior, **QUICK)
    is_alone = isinstance(rule_prior, Variational)  # then it may stray past the rule's 0.1
    with ignoring(RuleWarning) if is_alone else nullcontext():
        model.fit(table, hired)
    np.testing.assert_allclose(model.predict_proba(table)[:, 1], table.skill, atol=0.15)


def test_the_thesiss_variational_recipe_gives_both_groups_one_threshold():
    table, hired = hiring()
    recipe = Variational(
        objective="linearised",
        optimizer="adagrad",
        learning_rate=0.1,
        anchor=0,
        shrink=35,
        conditional=False,
    )
    model = BNNClassifier(["P(hired == 1) is about skill"], rule_prior=recipe, **QUICK).fit(
        table, hired
    )
    thresholds = table.skill[model.predict(table) == 1].groupby(table.group).min()
    assert np.ptp(thresholds) < 0.11


def test_the_linearised_objective_learns_range_and_gaussian_rules():
    rules = ["if -3 <= x <= -2 then y <= -1", "if 2 <= x <= 3 then y is about 2 within 0.5"]
    model = BNNRegressor(
        rules, rule_prior=Variational(objective="linearised", shrink=35), **THESIS_TOY
    )
    low, high = model.fit_prior(*quartic()).predict(line(-2.5, 2.5, 2))
    assert low < -1
    assert high == pytest.approx(2, abs=0.5)


def test_a_probabilistic_rule_on_a_number_includes_the_noise():
    model = BNNRegressor(
        ["if weight >= 170 then P(dose > 20) is about 0.2"], likelihood="normal", **QUICK
    ).fit(X, DOSE)
    assert 1 - model.predict_dist(NEW.assign(weight=174.0)).cdf(20).mean() == pytest.approx(
        0.2, abs=0.07
    )


@pytest.mark.parametrize(
    "rule",
    ["prefer dose decreases with weight", "prefer if weight > 90 then dose decreases with weight"],
)
def test_soft_monotone_rules_go_through_the_prior(rule):
    model = BNNRegressor([rule], noise=2.0, **QUICK).fit(X, DOSE)
    at = {weight: model.predict(NEW.assign(weight=float(weight))) for weight in (50, 80, 95, 115)}
    assert np.mean(at[115] <= at[95]) > 0.97
    # The data rise by 3.3 and by 5. The rule flattens that, and the sign of what is left is chance.
    assert np.max(at[115] - at[95]) < 0.15
    rise = at[80] - at[50]
    assert np.min(rise) > 1 if " if " in rule else np.max(rise) < 0.15


def test_a_preferred_ignoring_shrinks_the_columns_effect():
    model = BNNRegressor(["prefer dose ignores ward"], likelihood="normal", **QUICK).fit(X, DOSE)
    assert (
        np.abs(model.predict(NEW.assign(ward="icu")) - model.predict(NEW.assign(ward="day"))).mean()
        < 0.6
    )  # from 3


def test_parity_holds_among_three_groups_that_the_network_is_not_shown():
    def applicants(rows, seed):
        rng = np.random.default_rng(seed)
        group = rng.integers(3, size=rows)
        table = pd.DataFrame(
            {
                "group": np.array(["a", "b", "c"])[group],
                "proxy": rng.normal(group, 1),
                "merit": rng.normal(size=rows),
            }
        )
        return table, pd.Series(table.proxy + table.merit + rng.normal(size=rows) > 1, name="hired")

    def gap(model, table):
        decided = pd.Series(model.predict(table[["proxy", "merit"]]))
        return np.ptp(decided.groupby(table.group).mean())

    table, y = (each[:1500] for each in applicants(6000, seed=0))
    population, hired = applicants(60_000, seed=1)
    blind, fair = (
        BNNClassifier(rule, rule_only=["group"], **QUICK).fit(table, y)
        for rule in ("hired ignores group", "P(hired == 1) has parity across group within 0.05")
    )
    assert gap(fair, table) <= 0.05
    # The limit is 0.05, plus the sampling error of a gap between the training rows' groups.
    assert gap(fair, population) < 0.08 < 0.4 < gap(blind, population)
    assert np.mean(fair.predict(population) == hired) > 0.63
    found = fair.audit(table).rules[0]
    assert found.holds
    assert not found.guaranteed
    rates = [rate for rate in found.groups if rate.measure == "decision_rate"]
    assert [rate.value for rate in rates] == pytest.approx(
        pd.Series(fair.predict(table)).groupby(table.group).mean().tolist()
    )
    assert all(rate.lower < rate.value < rate.upper for rate in found.groups)


def test_parity_for_a_number():
    model = BNNRegressor(
        ["dose has parity across ward within 0.5"], likelihood="normal", **QUICK
    ).fit(X, DOSE)
    assert (
        np.ptp(pd.Series(model.predict(X)).groupby(X.ward).mean())
        < 0.5
        < 2
        < np.ptp(DOSE.groupby(X.ward).mean())
    )


def below_a_curve(X, y):
    return y - jnp.sqrt(X["weight"]) - 5


def test_a_function_is_a_rule_and_saving_explains_what_to_do(tmp_path):
    model = BNNRegressor(
        [FunctionRule(below_a_curve, where="weight > 150")], likelihood="normal", **QUICK
    ).fit(X, DOSE)
    assert model.predict(NEW.assign(weight=155.0)).max() < np.sqrt(155) + 5
    assert model.audit(points=500).rules[0].violation_rate == 0
    with pytest.raises(ModelFileError, match="Write the rule as text"):
        model.save(tmp_path / "model.handrail")
    assert not list(tmp_path.iterdir())
    for function, message in (
        (lambda X, y: y > 0, "no direction"),
        (lambda X, y: np.sin(y), "jax.numpy"),
    ):
        with pytest.raises(RuleError, match=message):
            BNNRegressor([function]).fit(X, DOSE)


SAME_SIGN = pd.DataFrame({"x": [-7, -5, 2, 2.5]}), [-0.5, -1, 1, 0.7]
REUSE = """
import sys, handrail, pandas
settings = dict(prior_std=1.0, noise=0.1, guard=False, random_state=0)
model = handrail.BNNRegressor(rule_prior=handrail.load(sys.argv[1]), **settings)
model.fit(pandas.DataFrame({"x": [-7, -5, 2, 2.5]}), [-0.5, -1, 1, 0.7]).save(sys.argv[2])
"""


def violating_mass(model):
    grid = line(-3, 3, 60)
    below = model.predict_dist(grid).cdf(0)
    return np.where(grid.x > 0, below, 1 - below).mean()


@pytest.fixture(scope="module")
def same_sign_prior():
    model = BNNRegressor(
        ["if -3 <= x <= 3 then x * y >= 0"], rule_prior=Variational(conditional=False), **THESIS_TOY
    )
    return model.fit_prior(line(-3, 3, 5), np.arange(5.0)).rule_prior_


def test_a_variational_prior_learnt_once_serves_new_data_in_a_new_process(
    same_sign_prior, tmp_path
):
    same_sign_prior.save(tmp_path / "prior")
    subprocess.run(
        [sys.executable, "-c", REUSE, tmp_path / "prior", tmp_path / "model"], check=True
    )
    model = load(tmp_path / "model")
    assert violating_mass(model) <= 0.5 * violating_mass(BNNRegressor(**THESIS_TOY).fit(*SAME_SIGN))
    np.testing.assert_allclose(model.predict(SAME_SIGN[0]), SAME_SIGN[1], atol=0.15)
    np.testing.assert_array_equal(model.rule_prior_.mean, same_sign_prior.mean)


def test_a_variational_prior_is_extended_from_where_it_stood(same_sign_prior):
    model = BNNRegressor(["if 2 <= x <= 3 then y >= 4"], rule_prior=same_sign_prior, **THESIS_TOY)
    extended = model.fit_prior(line(-3, 3, 5), np.arange(5.0)).rule_prior_
    assert len(extended.rules) == 2
    assert np.corrcoef(extended.mean, same_sign_prior.mean)[0, 1] > 0.7
    assert np.mean(model.predict_dist(line(2, 3)).draws >= 4) > 0.9
    assert violating_mass(model) < 0.15
    with pytest.raises(InputError, match="learn a new prior"):
        model.set_params(hidden=(3,)).fit_prior(*SAME_SIGN)


def test_a_fit_that_breaks_a_learnt_rule_says_why_and_the_advice_works():
    table, y = pd.DataFrame({"x": [-3.5, -2, 2, 3.5]}), [-1, 0.25, 3.5, 4.5]

    def share_clear(**settings):
        model = BNNRegressor(
            ["if -1 <= x <= 1 then y <= 1 or y >= 2.5"],
            rule_prior=Variational(**settings),
            method=SVGD(particles=50),
            **THESIS_TOY,
        )
        with ignoring(ConvergenceWarning):
            draws = model.fit(table, y).predict_dist(line(-1, 1)).draws
        return np.mean(draws.max(axis=1) <= 1)

    with pytest.warns(RuleWarning, match=r"data outweighs.*conditional=True"):
        assert share_clear(conditional=False) < 0.5
    assert share_clear(conditional=True) >= 0.8


@pytest.mark.parametrize("fit", ["fit", "fit_prior"])
def test_a_prior_that_never_learnt_its_rule_says_so(fit):
    prior = Variational(steps=1, conditional=False)
    model = BNNRegressor(["if 3 <= x <= 4 then y >= 9"], rule_prior=prior, **THESIS_TOY)
    with ignoring(ConvergenceWarning), pytest.warns(RuleWarning, match="did not learn it"):
        getattr(model, fit)(*quartic())


def test_a_variational_prior_takes_more_than_two_classes():
    model = BNNClassifier(
        ['prefer if age > 70 then drug == "statin"', 'prefer if age < 20 then drug == "none"'],
        rule_prior="variational",
        **QUICK,
    )
    with ignoring():
        model.fit_prior(X, DRUG)
    assert model.predict_proba(NEW.assign(age=80))[:, 2].mean() > 0.9
    assert model.predict_proba(NEW.assign(age=18))[:, 1].mean() > 0.9
