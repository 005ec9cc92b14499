import pytest
from sklearn.compose import make_column_transformer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support import TRIVIAL, patients

from handrail import BNNClassifier, BNNRegressor


@pytest.mark.filterwarnings("ignore::handrail.HandrailWarning")
@pytest.mark.parametrize(
    "estimator",
    [BNNRegressor(noise=0.5, **TRIVIAL), BNNClassifier(**TRIVIAL)],
    ids=["regressor", "classifier"],
)
@pytest.mark.slow
def test_check_estimator(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}
    assert sum(r["status"] == "passed" for r in results) > 40


def test_rules_keep_their_names_through_a_pipeline_and_cross_validation():
    X, y, _ = patients()
    scale = make_column_transformer(
        (StandardScaler(), ["age"]), remainder="passthrough", verbose_feature_names_out=False
    )
    model = BNNRegressor(["if weight > 30 then dose >= 0"], likelihood="normal", **TRIVIAL)
    assert (
        cross_val_score(
            make_pipeline(scale.set_output(transform="pandas"), model), X, y, cv=2
        ).min()
        > 0.9
    )
