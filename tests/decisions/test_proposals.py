import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import pdist
from support import QUICK, ignoring, patients

from handrail import BNNRegressor, DataWarning, InputError
from handrail.decisions.acquisition import Doubt, Improvement

X = patients()[0]


def test_improvement_is_the_closed_form_and_a_twin_adds_nothing():
    mean, std = np.array([0.0, 0.8, -2.0]), np.array([1.0, 0.1, 3.0])
    draws = mean + std * np.random.default_rng(0).normal(size=(200_000, 3))
    exact = (mean - 1) * stats.norm.sf(1, mean, std) + std**2 * stats.norm.pdf(1, mean, std)
    np.testing.assert_allclose((gain := Improvement(1, 1.0)).scores(draws)[0], exact, atol=0.005)
    np.testing.assert_allclose(Improvement(-1, -1.0).scores(-draws), gain.scores(draws))
    gain.add(draws[:, 2])
    assert gain.scores(draws)[0].argmax() == 0
    assert gain.scores(draws)[0, 2] == 0


def test_doubt_is_the_conditional_variance():
    draws = np.random.default_rng(0).normal(size=(50, 3)) @ [[1, 1, 0], [0, 1, 2], [0, 0, 1]]
    (doubt := Doubt()).add(draws[:, 1])
    covariance = np.cov(draws.T, ddof=0)
    exact = np.diag(covariance) - covariance[1] ** 2 / covariance[1, 1]
    np.testing.assert_allclose(doubt.scores(draws)[0], exact, atol=1e-12)


def test_a_batch_is_varied_allowed_and_familiar(regressor):
    found = regressor.propose(4, where="weight + age <= 150 and lactate <= 3")
    assert list(found) == [*X, "prediction", "low", "high"]
    assert (found.eval("weight + age <= 150.000001") & (found["lactate"] <= 3)).all()
    assert (found.dtypes[["age", "pregnant"]] == X.dtypes[["age", "pregnant"]]).all()
    assert found["ward"].isin(X["ward"]).all()
    assert not regressor.decide(found)["refer"].any()
    np.testing.assert_allclose(found["prediction"], regressor.predict(found))
    np.testing.assert_allclose(
        found[["low", "high"]].T, regressor.predict_dist(found).interval(0.9)
    )
    assert found["prediction"].min() > np.quantile(regressor.predict(X), 0.9)
    numbers = ["weight", "age", "lactate"]
    scaled = found[numbers] / (X[numbers].max() - X[numbers].min())
    coded = scaled.join(pd.get_dummies(found[["ward", "pregnant"]])).astype(float)
    assert pdist(coded, "chebyshev").min() >= 0.05


def test_other_columns_get_typical_values(regressor):
    found = regressor.propose(2, "minimize", {"weight": (50, 70)}, 'ward == "icu"')
    assert found["weight"].iloc[0] == 50
    assert regressor.propose(2, vary={"weight": (50, 70)})["weight"].between(50, 70).all()
    assert (found["ward"] == "icu").all()
    assert found["age"].between(*X["age"].quantile([0.35, 0.65])).all()


def test_candidates_keep_their_index_and_their_other_columns(classifier):
    rows = X[:60].assign(note="kept").set_axis(range(500, 560))
    found = classifier.propose(3, where="age < 80", candidates=rows)
    pd.testing.assert_frame_equal(found[rows.columns], rows.loc[found.index])
    assert found.index.is_unique
    assert (found["age"].between(65, 79) & ~found["pregnant"]).all()
    with pytest.warns(DataWarning, match="Only 2 different rows"):
        assert len(classifier.propose(3, candidates=rows.iloc[[0, 1, 1]])) == 2


@pytest.mark.slow
def test_it_explores_a_gap_and_climbs_a_hill():
    def fitted(x):
        with ignoring():
            return BNNRegressor(**QUICK).fit(pd.DataFrame({"x": x}), np.sin(3 * x))

    x = np.r_[np.linspace(-1, -0.2, 12), np.linspace(1.2, 1.5, 6)]
    assert 0 < fitted(x).propose(1, "explore")["x"].item() < 1
    for _ in range(2):
        x = np.append(x, fitted(x).propose(2)["x"])
    assert np.sin(3 * x).max() > 0.98


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"n": 0}, "n must"),
        ({"goal": "maximise"}, "maximize"),
        ({"where": "age > 200"}, "meets where='age > 200'"),
        ({"where": "age > 200", "candidates": X}, "among the candidates"),
        ({"vary": ["age"], "candidates": X}, "leave out vary"),
        ({"candidates": X[:0]}, "no rows"),
    ],
)
def test_bad_questions(regressor, changes, message):
    with pytest.raises(InputError, match=message):
        regressor.propose(**{"n": 2} | changes)
