"""Numbers between two ends, and piles on a rule's bound."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from support import QUICK, TRIVIAL, outcome

from handrail import BNNRegressor, InputError
from handrail.families import Proportion
from handrail.families.proportion import InflatedBeta
from handrail.predictive.intervals import Intervals
from handrail.training.arguments import request_for
from handrail.training.family_choice import supported
from handrail.training.trainer import checked_table

pytestmark = pytest.mark.filterwarnings("ignore::handrail.ConvergenceWarning")
X, Y = outcome("proportion")


def test_the_distribution_is_a_beta_with_a_point_mass_on_each_end():
    each = InflatedBeta(*np.reshape([40, 0.25, 0.5, 6], (4, 1, 1)), (10.0, 60.0))
    # The mean is 0.6 of the range, so the ends have 0.1 and 0.3, and the beta's own mean is 0.5.
    beta = stats.beta(3, 3, 10, 50)
    found = [each.log_prob(np.array(y)).item() for y in (10.0, 25.0, 60.0)]
    assert np.exp(found) == pytest.approx([0.1, 0.6 * beta.pdf(25), 0.3], rel=1e-6)
    assert each.cdf(np.array(25.0)) == pytest.approx(0.1 + 0.6 * beta.cdf(25))
    assert each.smooth_cdf(np.array(25.0)) == pytest.approx(each.cdf(np.array(25.0)), abs=0.01)

    def moment(power, y):
        inside = integrate.quad(lambda t: (t - 40) ** power * beta.pdf(t), 10, y)[0]
        return 0.1 * (-30) ** power + 0.6 * inside

    assert each.partial_mean(np.array(45.0)) == pytest.approx(moment(1, 45))
    assert each.partial_variance(np.array(45.0)) == pytest.approx(moment(2, 45))
    assert each.variance == pytest.approx(moment(2, 60) + 0.3 * 20**2)


@pytest.mark.parametrize(
    ("rules", "y", "is_candidate"),
    [
        (None, Y, True),
        (None, Y / 100, True),
        (None, 0.9 * Y, False),  # it only happens to stay under 100
        ("0 <= y <= 90", 0.9 * Y, True),
        ("y is concave in x", Y, False),
        (None, Y - 70, False),
    ],
)
def test_it_competes_only_where_its_ends_are_known(rules, y, is_candidate):
    model = BNNRegressor(rules)
    request = request_for(model.get_params(), model._task)
    table = checked_table(model.get_params(), request, model._task, X, y)[1]
    assert (Proportion in supported(request, table)[0]) == is_candidate


def test_its_ends_come_from_a_rule_and_a_target_outside_them_is_refused():
    model = BNNRegressor("-50 <= y <= 250", likelihood="proportion", **TRIVIAL).fit(X, 3 * Y - 50)
    dist = model.predict_dist(X)
    assert dist.quantile([0, 1])[:, 0].tolist() == [-50, 250]
    assert np.exp(dist.log_prob(250)).mean() == pytest.approx(np.mean(Y == 100), abs=0.03)
    family = model.fitted_model_.family
    lower, upper = family.encode_event(Intervals(np.full((1, 1), 250.0), np.full((1, 1), 250.0)))
    assert lower < upper == 1
    with pytest.raises(InputError, match="from 0 to 100, but y is not"):
        BNNRegressor(likelihood="proportion").check_rules(X, 3 * Y)


@pytest.mark.slow
@pytest.mark.parametrize(("family", "sign"), [("normal", 1), ("mixture", -1), ("amount", 1)])
def test_a_pile_on_a_bound_gets_a_point_mass_in_other_families(family, sign):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=3000)})
    y = sign * np.minimum(90 + 12 * rows["x"] + rng.normal(0, 11, 3000), 100).rename("y")
    rule = "y <= 100" if sign > 0 else "y >= -100"
    model = BNNRegressor(rule, likelihood=family, **QUICK).fit(rows[:600], y[:600])
    on_bound = model.predict_dist(rows[600:]).sample(20) == sign * 100
    assert on_bound.mean() == pytest.approx(np.mean(y == sign * 100), abs=0.08)
    assert model.evaluate(rows[600:], y[600:])["coverage"] >= 0.87
