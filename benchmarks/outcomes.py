"""Counts, amounts, survival times and grades, beside the classical model for each."""

import numpy as np
import pandas as pd
from common import last_is_target, run_named, show, table, timed
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import log_loss, mean_tweedie_deviance

import handrail

PBC_INPUTS = "age sex ascites hepato spiders edema bili albumin platelet protime".split()


def split(rows):
    """Training rows and test rows: the file's own split, or else a random 30%."""
    if "split" in rows:
        is_test = rows.pop("split") == "test"
        return rows[~is_test], rows[is_test]
    order, cut = np.random.RandomState(0).permutation(len(rows)), int(0.3 * len(rows))
    return rows.iloc[order[cut:]], rows.iloc[order[:cut]]


def design(training, *tables):
    """Standardised dummies, with means for missing values."""
    known = pd.get_dummies(training, drop_first=True, dtype=float)
    for each in (training, *tables):
        dummies = pd.get_dummies(each, dtype=float).reindex(columns=known.columns, fill_value=0)
        yield ((dummies - known.mean()) / known.std()).fillna(0)


def beside_glm(name, target, power, exposure=None, drop=(), **settings):
    (X, y), (new, new_y) = (
        (part.drop(columns=[target, *drop]), part[target]) for part in split(table(name))
    )
    model = handrail.BNNRegressor(f"{target} >= 0", exposure=exposure, random_state=0, **settings)
    seconds, scores = timed(model.fit, X, y)[1], model.evaluate(new, new_y)
    total = model.predict(X).sum() / y.sum()
    years, new_years = (part.pop(exposure) if exposure else np.ones(len(part)) for part in (X, new))
    inputs, new_inputs = design(X, new)
    deviances = []
    for ridge in (1e-8, 1e-3):  # without one, a rare category that had no claim can ruin the GLM
        glm = TweedieRegressor(power=power, link="log", alpha=ridge, max_iter=1000)
        predicted = glm.fit(inputs, y / years, years).predict(new_inputs) * new_years
        deviances.append(mean_tweedie_deviance(new_y, predicted, power=power))
    show(
        f"{name}, {target}",
        likelihood=model.likelihood_,
        deviance=scores["deviance"],
        over_glm=scores["deviance"] / min(deviances),
        training_total=total,
        coverage=scores["coverage"],
        seconds=seconds,
    )


def counts():
    beside_glm("outcomes/doctor_visits.csv", "visits", 1)
    beside_glm("outcomes/car_claims.csv", "ClaimNb", 1, "Exposure", ["ClaimAmount"])


def amounts():
    beside_glm("outcomes/medical_costs.csv", "med", 1.5)
    beside_glm("outcomes/car_claims.csv", "ClaimAmount", 1.5, "Exposure", ["ClaimNb"])
    beside_glm("faults/mostly_zeros.csv", "paid", 1.5)


def survival():
    from sksurv.metrics import concordance_index_censored
    from statsmodels.duration.hazard_regression import PHReg

    for name in ("gbsg", "metabric", "support"):
        (X, y), (new, new_y) = (
            (part.drop(columns=["duration", "event"]), part[["duration", "event"]])
            for part in split(table(f"outcomes/{name}.csv"))
        )
        model, seconds = timed(handrail.BNNSurvival(random_state=0).fit, X, y)
        scores, (inputs, new_inputs) = model.evaluate(new, new_y), design(X, new)
        cox = new_inputs @ PHReg(y["duration"], inputs, y["event"], ties="efron").fit().params
        show(
            name,
            concordance=scores["concordance"],
            cox=concordance_index_censored(new_y["event"] > 0, new_y["duration"], cox)[0],
            expected_over_observed=1 / scores["observed_over_expected"],
            seconds=seconds,
        )


def grades():
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    pbc, wine = table("outcomes/pbc.csv").dropna(subset="stage"), last_is_target("uci/wine.csv")
    tables = {
        "pbc": pbc.drop(columns=["id", "time", "status"]),
        "pbc, ten inputs": pbc[[*PBC_INPUTS, "stage"]],
        "wine": wine[0].assign(stage=wine[1]),
    }
    for name, rows in tables.items():
        rows = rows.assign(stage=pd.Categorical(rows["stage"], ordered=True))
        (X, y), (new, new_y) = ((part.drop(columns="stage"), part["stage"]) for part in split(rows))
        model, (inputs, new_inputs) = handrail.BNNClassifier(random_state=0), design(X, new)
        peer = OrderedModel(y, inputs, distr="logit").fit(method="bfgs", maxiter=500, disp=False)
        show(
            name,
            log_loss=model.fit(X, y).evaluate(new, new_y)["log_loss"],
            ordinal_logistic=log_loss(new_y, peer.predict(new_inputs), labels=model.classes_),
        )


if __name__ == "__main__":
    run_named(counts, amounts, survival, grades)
