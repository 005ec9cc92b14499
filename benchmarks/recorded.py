"""Tied times, competing risks, proportions and centres, each beside its classical estimate."""

import warnings

import numpy as np
import pandas as pd
from common import peak_gb, run_named, show, table, timed
from scipy import special

import handrail


def halves(rows, targets, share=0.7):
    order, cut = np.random.default_rng(0).permutation(len(rows)), round(share * len(rows))
    parts = rows.iloc[order[:cut]], rows.iloc[order[cut:]]
    return [(part.drop(columns=targets), part[targets]) for part in parts]


def tied_times():
    """The largest gap from Kaplan-Meier's curve of 5,000 new rows, on and beside each pile."""
    from statsmodels.duration.survfunc import SurvfuncRight

    def followed(kind, rows, seed):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc"))
        times, ends = rng.exponential(3 * np.exp(-0.6 * X["a"])), rng.uniform(1, 15, rows)
        chance = rng.random(rows)
        if kind == "whole years":
            times, ends = np.ceil(times), np.ceil(ends)
        times = np.where((kind == "time 0") & (chance < 0.1), 0, times)
        times = np.where((kind == "one date") & (chance < 1 / 3), 2.5, times)
        return X, pd.DataFrame({"time": np.minimum(times, ends), "event": times <= ends})

    def curve(y):
        fitted = SurvfuncRight(y["time"], y["event"])
        return (
            1 - np.append(1, fitted.surv_prob)[np.searchsorted(fitted.surv_times, times, "right")]
        )

    times = np.arange(0, 12.1, 0.5)
    times = np.concatenate([times, times[1:] - 1e-6, times + 1e-6])
    for seed, kind in enumerate(("whole years", "time 0", "one date") * 2):
        (X, y), (new, new_y) = followed(kind, 2000, seed), followed(kind, 5000, 100)
        dist = handrail.BNNSurvival(random_state=0).fit(X, y).predict_dist(new)
        gaps = [dist.risk(at).mean() for at in times], curve(y)
        ours, training = abs(gaps - curve(new_y)).max(axis=1)
        show(kind, largest_gap=ours, of_the_training_curve=training)


def competing_risks():
    from statsmodels.duration.survfunc import CumIncidenceRight

    rows = table("outcomes/mgus2.csv")
    (X, y), (new, _) = halves(rows, ["months", "status"])
    model = handrail.BNNSurvival(cause="progression", censored="censored", random_state=0).fit(X, y)
    codes = rows["status"].map({"censored": 0, "progression": 1, "death": 2})
    curves = {
        name: CumIncidenceRight(part["months"], codes[part.index].astype(int))
        for name, part in (("training", y), ("held_out", rows.loc[new.index]), ("all", rows))
    }
    for months in (120, 240):
        risks = [model.predict_risk(new, months, cause) for cause in ("progression", "death")]
        seen = {name: each.cinc[0][each.times <= months][-1] for name, each in curves.items()}
        show(f"mgus2 at {months}", ours=risks[0].mean(), **seen, largest_sum=sum(risks).max())


def proportions():
    import statsmodels.api as sm

    (X, y), (new, new_y) = halves(table("outcomes/k401k.csv"), "prate")
    model, seconds = timed(handrail.BNNRegressor(random_state=0).fit, X, y)
    peer = sm.GLM(y / 100, sm.add_constant(X.astype(float)), sm.families.Binomial()).fit()
    errors = 100 * peer.predict(sm.add_constant(new.astype(float))) - new_y
    scores = model.evaluate(new, new_y)
    show(
        f"k401k, {model.likelihood_}",
        rmse=scores["rmse"],
        fractional_logit=np.sqrt(np.mean(errors**2)),
        at_100=1 - model.predict_dist(new).cdf(100 - 1e-9).mean(),
        observed=np.mean(new_y == 100),
        coverage=scores["coverage"],
        seconds=seconds,
    )


def capped():
    """A score that stops at 100, in each family."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(4000, 3)), columns=list("abc"))
    rows["score"] = np.minimum(90 + 12 * rows["a"] + rng.normal(0, 11, 4000), 100)
    (X, y), (new, new_y) = halves(rows, "score", 0.25)
    for family in ("auto", "normal", "student", "mixture", "amount"):
        model = handrail.BNNRegressor(["score <= 100"], likelihood=family, random_state=0).fit(X, y)
        scores = model.evaluate(new, new_y)
        show(
            f"{family}, {model.likelihood_}",
            at_100=1 - model.predict_dist(new).cdf(100 - 1e-9).mean(),
            observed=np.mean(new_y == 100),
            **{name: scores[name] for name in ("coverage", "rmse")},
            ok=model.diagnose().ok,
        )


def contraception():
    from sklearn.metrics import log_loss
    from statsmodels.genmod.bayes_mixed_glm import BinomialBayesMixedGLM

    rows = table("outcomes/contraception.csv")
    (X, y), (new, new_y) = halves(rows, "use")
    model = handrail.BNNClassifier(random_effects=["district"], random_state=0).fit(X, y)
    fixed = pd.get_dummies(rows[["livch", "age", "urban"]], drop_first=True, dtype=float)
    fixed, labels = fixed.assign(one=1.0), pd.get_dummies(rows["district"], dtype=float)
    losses = {}
    for name, design in {
        "mixed": fixed,
        "with_age_squared": fixed.assign(sq=fixed.age**2 / 100),
    }.items():
        inputs = 1.0 * (y == "Y"), design.loc[X.index], labels.loc[X.index].to_numpy()
        peer = BinomialBayesMixedGLM(*inputs, np.zeros(labels.shape[1], int)).fit_vb()
        odds = design.loc[new.index] @ peer.fe_mean + labels.loc[new.index] @ peer.vc_mean
        losses[name] = log_loss(new_y == "Y", special.expit(odds))
    show("contraception", log_loss=model.evaluate(new, new_y)["log_loss"], **losses)


def stores(rows, labels, seed=0, first=0):
    """Each store's effect has a standard deviation of 3, and the noise one of 0.5."""
    rng, effects = (
        np.random.default_rng(seed),
        np.random.default_rng(9).normal(0, 3, first + labels),
    )
    store = first + rng.integers(labels, size=rows)
    X = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc"))
    y = 2 * X["a"] - X["b"] + effects[store] + rng.normal(0, 0.5, rows)
    return X.assign(store=[f"s{n}" for n in store]), y.rename("y")


def centres():
    import statsmodels.formula.api as smf

    X, y = stores(2000, 200)
    known, unknown = stores(2000, 200, 1), stores(4000, 2000, 1, first=200)
    peer = smf.mixedlm("y ~ a + b + c", X.assign(y=y), groups=X["store"]).fit()
    for hidden in ("auto", ()):
        model = handrail.BNNRegressor(hidden=hidden, random_state=0).fit(X, y)
        old, new = model.evaluate(*known), model.evaluate(*unknown)
        show(
            f"200 stores, hidden={hidden}",
            rmse=old["rmse"],
            coverage=old["coverage"],
            spread=float(model.predict_dist(unknown[0][:50]).epistemic_std.mean()),
            mixedlm=float(np.sqrt(peer.cov_re.iloc[0, 0])),
            new_coverage=new["coverage"],
            new_referred=model.decide(unknown[0])["refer"].mean(),
            ok=model.diagnose().ok,
        )


def many_labels():
    (X, y), known = stores(100_000, 10_000), stores(5000, 10_000, 1)
    model, seconds = timed(handrail.BNNRegressor(random_state=0).fit, X, y)
    peak, scores = peak_gb(), model.evaluate(*known)
    plain = timed(handrail.BNNRegressor(random_state=0).fit, X.drop(columns="store"), y)[1]
    show(
        "10,000 labels",
        seconds=seconds,
        without=plain,
        peak_gb=peak,
        **{name: scores[name] for name in ("rmse", "coverage")},
        new_coverage=model.evaluate(*stores(4000, 4000, 1, first=10_000))["coverage"],
        ok=model.diagnose().ok,
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", handrail.HandrailWarning)
    run_named(tied_times, competing_risks, proportions, capped, contraception, centres, many_labels)
