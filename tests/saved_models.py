"""Small models that between them hold everything that a file can, and the answers that they give.

`python tests/saved_models.py FOLDER` saves them with the installed release. Run it once for each
new format version, into `tests/saved/vN`. It uses the public interface only, so that any release
can run it.
"""

import dataclasses
import io
import json
import sys
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

import handrail
from handrail import BNNClassifier, BNNRegressor, Rule, methods
from handrail.priors import Conditional, Variational

INPUTS = np.cos(np.arange(120.0) ** 2 % 17).reshape(40, 3).astype("f4")
NEW_INPUTS = 2 * np.sin(np.arange(15.0)).reshape(5, 3).astype("f4")
CLASSES, NUMBERS = np.digitize(INPUTS[:, 0], [-0.4, 0.4]), INPUTS @ [1, -1, 0.5]

NEW_ROWS = """\
weight;age;ward;pregnant;lactate;admitted
70,5;30;icu;true;1,2;05/03/2024
110,25;85;day;false;;28/11/2024
45;50;attic;false;3,5;01/01/2024
900;61;surgery;true;2;17/06/2024
;44;icu;false;0,7;09/09/2025
"""


def new_rows(model):
    """Written unlike ISO dates and plain numbers, so that the saved formats are needed."""
    if not hasattr(model, "feature_names_in_"):
        return NEW_INPUTS
    return handrail.read_table(io.StringIO(NEW_ROWS), like=model)


def training_table(seed=0, rows=120):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "weight": rng.uniform(40, 120, rows).round(2),
            "age": rng.integers(18, 90, rows),
            "ward": rng.choice(["icu", "day", "surgery"], rows),
            "pregnant": rng.random(rows) < 0.3,
            "lactate": np.where(rng.random(rows) < 0.1, np.nan, rng.uniform(1, 4, rows).round(1)),
            "admitted": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(rng.integers(0, 365, rows), "D"),
        }
    )
    text = table.to_csv(index=False, sep=";", decimal=",", date_format="%d/%m/%Y")
    X = handrail.read_table(io.StringIO(text))
    dose = (5 + X["weight"] / 6 + 3 * (X["ward"] == "icu") + rng.normal(0, 1, rows)).rename("dose")
    score = X["age"] + rng.normal(0, 5, rows)
    drug = np.where(score < 40, "none", np.where((score < 65) | X["pregnant"], "aspirin", "statin"))
    return X, dose, pd.Series(drug, name="drug")


def _perceptron(params, x, key=None):
    hidden = params["gain"] * jnp.tanh(x @ params["w1"] + params["b1"])
    if key is not None:
        # A mask from the key's own bits, which no change to JAX's generators can move.
        hidden = hidden * (jnp.cos(jnp.arange(4) + jax.random.key_data(key)[-1] % 1000) > -0.5)
    return hidden @ params["w2"] + params["b2"]


def network(outputs, shift=0):
    shapes = {"w1": (3, 4), "b1": (4,), "gain": (4,), "w2": (4, outputs), "b2": (outputs,)}
    return _perceptron, {
        name: ((np.arange(np.prod(shape)).reshape(shape) * 5 + shift) % 7 / 4 - 0.75).astype("f4")
        for name, shape in shapes.items()
    }


def estimators():
    """Each name with a function that fits it."""
    (X, dose, drug), (held, held_dose, held_drug) = training_table(), training_table(1, 80)
    chain = {"chains": 2, "warmup": 200, "steps": 100, "draws": 4}
    steps = {"steps": 300}

    def regressor(rules=None, **settings):
        return BNNRegressor(rules, **{"hidden": (3,), "random_state": 0} | settings)

    def classifier(rules=None, **settings):
        return BNNClassifier(rules, **{"hidden": (3,), "random_state": 0} | settings)

    def learnt_prior():
        prior = Variational(steps=100, shrink=2.0)
        return regressor(["dose >= 0"], rule_prior=prior, method=methods.MAP(**steps)).fit(X, dose)

    every_kind = [
        "dose >= 0",
        'if ward == "icu" and weight > 60 then dose <= 18 or dose == 25',
        'if admitted >= "2024-11-01" then dose <= 22',
        "dose increases with weight",
        "dose decreases with lactate",
        Rule("if age > 80 then dose is about 15 within 5", 2),
        "prefer P(dose > 30) is about 0.01 with weight 0.5",
        "dose ignores pregnant",
    ]
    return {
        "mclmc": lambda: (
            regressor(every_kind, hidden=(6, 4), method=methods.MCLMC(**chain))
            .fit(X, dose)
            .calibrate(held, held_dose, by="ward")
        ),
        "gates": lambda: regressor(
            [
                "dose is additive in admitted",
                'dose is higher for ward == "icu" than for "day"',
                "missing lactate counts as 2",
                "if pregnant then dose increases with weight",
                "if age > 70 then dose ignores lactate",
            ],
            method=methods.MCLMC(**chain),
        ).fit(X, dose),
        "proportion": lambda: regressor(
            ["dose <= 22"],
            likelihood="proportion",
            random_effects=["age"],
            method=methods.MCLMC(**chain),
        ).fit(X, dose.clip(upper=22)),
        "causes": lambda: handrail.BNNSurvival(
            ["if pregnant then risk <= 0.1"],
            cause="statin",
            censored="none",
            horizon=4,
            hidden=(3,),
            method=methods.MCLMC(**chain),
            random_state=0,
        ).fit(X, pd.DataFrame({"years": dose // 5, "drug": drug})),
        "hmc": lambda: regressor(
            method=methods.HMC(leapfrog_steps=5, **chain), likelihood="student", activation="tanh"
        ).fit(X, dose),
        "nuts": lambda: regressor(
            method=methods.NUTS(max_depth=3, **chain), noise=0.3, prior_std=1.0, standardize=False
        ).fit(INPUTS, NUMBERS),
        "sgld": lambda: (
            classifier(
                ['if pregnant then drug != "statin"', 'P(drug == "statin") increases with age'],
                method=methods.SGLD(**chain),
                rule_prior=Conditional(points=32, margin=0.5),
            )
            .fit(X, drug)
            .calibrate(held, held_drug, by="class", max_error=0.3)
        ),
        "sghmc": lambda: regressor(method=methods.SGHMC(**chain)).fit(X, dose.round()),
        "bbb": lambda: classifier(method=methods.BBB(draws=6, **steps), activation="rbf").fit(
            X, (drug == "none").to_numpy()
        ),
        "svgd": lambda: classifier(
            ["P(y == 2) has parity across pregnant within 0.2"],
            method=methods.SVGD(particles=3, **steps),
            rule_only=["pregnant"],
        ).fit(X, pd.factorize(drug, sort=True)[0]),
        "dropout": lambda: regressor(
            ["dose <= 20"], method=methods.Dropout(draws=6, **steps), guard=False, conflicts="drop"
        ).fit(X, dose),
        "ensemble": lambda: classifier(method=methods.Ensemble(members=2, **steps)).fit(
            X, drug.to_numpy(str), groups=X["age"] // 8
        ),
        "laplace-full": lambda: regressor(
            ["if age > 80 then dose <= 15"], method=methods.Laplace(draws=6, **steps)
        ).fit(X, dose),
        "laplace-kron": lambda: (
            classifier(method=methods.Laplace(curvature="kron", draws=6, **steps))
            .fit(X, drug)
            .calibrate(held, held_drug)
        ),
        "laplace-diag": lambda: regressor(
            method=methods.Laplace(curvature="diag", draws=6, **steps), likelihood="student"
        ).fit(X, dose),
        "laplace-last": lambda: regressor(
            method=methods.Laplace(curvature="kron", weights="last_layer", draws=6, **steps),
            noise="varying",
            activation="relu",
        ).fit(X, dose),
        "auto": lambda: regressor(hidden=(), n_jobs=1).fit(INPUTS, NUMBERS.round(1)),
        "variational": learnt_prior,
        "reused-prior": lambda: BNNRegressor(
            rule_prior=learnt_prior().rule_prior_, method="map", random_state=0
        ).fit(held, held_dose),
        "count": lambda: regressor(
            "visits is proportional to weight", method=methods.Laplace(draws=6, **steps)
        ).fit(X, (dose // 6).rename("visits")),
        "amount": lambda: (
            regressor("dose <= 25", likelihood="amount", method=methods.MCLMC(**chain))
            .fit(X, (dose - 16).clip(lower=0), sample_weight=X["age"] / 50)
            .calibrate(held, (held_dose - 16).clip(lower=0), sample_weight=held["age"] / 50)
        ),
        "mixture": lambda: regressor(likelihood="mixture", method=methods.MCLMC(**chain)).fit(
            X, dose
        ),
        "ordered": lambda: classifier(
            ['drug is ordered "none" < "aspirin" < "statin"', "drug increases with age"],
            method=methods.MCLMC(**chain),
        ).fit(X, drug),
        "survival": lambda: handrail.BNNSurvival(
            "risk decreases with weight",
            method=methods.MCLMC(**chain | {"draws": 2}),
            random_state=0,
        ).fit(X, pd.DataFrame({"days": dose, "died": drug != "none"})),
        "shapes": lambda: BNNRegressor(
            [
                "dose saturates with weight",
                "dose has one peak in age at 50",
                'ward is ordered "day" < "surgery" < "icu"',
                "dose rises with ward and admitted",
                "if lactate is missing then dose is at most 22",
            ],
            method=methods.MCLMC(**chain | {"draws": 2}),
            random_state=0,
        ).fit(X, dose),
        "floors": lambda: classifier(
            ["P(statin) >= 0.4 when age > 60", "P(statin) falls with weight / lactate"],
            method=methods.MAP(**steps),
        ).fit(X, drug),
        "threshold": lambda: classifier(
            threshold=0.2, method=methods.MCLMC(**chain | {"draws": 50, "energy_variance": 0.3})
        ).fit(X, (drug == "none").rename("untreated")),
        "own-network": lambda: BNNClassifier(
            network=network(3), method=methods.Laplace(draws=6, **steps), random_state=0
        ).fit(INPUTS, CLASSES),
    }


# For each file of `handrail.deep`: the network or networks, and how its posterior is made.
DEEP = {
    "deep-kron": (
        network(3),
        lambda net: handrail.deep.laplace(net, INPUTS, CLASSES, draws=6).calibrate(INPUTS, CLASSES),
    ),
    "deep-full": (
        network(1),
        lambda net: handrail.deep.laplace(net, INPUTS, NUMBERS, "regression", "all", "full"),
    ),
    "deep-last": (
        network(1),
        lambda net: handrail.deep.laplace(
            net, INPUTS, CLASSES > 0, weights="last_layer", curvature="diag"
        ),
    ),
    "deep-sampled": (
        network(3),
        lambda net: handrail.deep.laplace(net, INPUTS, CLASSES, prediction="monte_carlo", draws=6),
    ),
    "deep-dropout": (
        network(1),
        lambda net: handrail.deep.dropout(net, INPUTS, NUMBERS, "regression", draws=6),
    ),
    "deep-ensemble": ([network(3), network(3, 2)], lambda nets: handrail.deep.ensemble(nets)),
    "deep-temperature": (network(3), lambda net: handrail.deep.temperature(net, INPUTS, CLASSES)),
}


def load(path):
    if path.stem in DEEP:
        return handrail.deep.load(path, DEEP[path.stem][0])
    return handrail.load(path, **({"network": network(3)} if path.stem == "own-network" else {}))


def _plain(argument):
    if isinstance(argument, methods.Method | Conditional):
        return {"class": type(argument).__name__, **dataclasses.asdict(argument)}
    return repr(argument)


def answers(model):
    """What must stay the same: `numbers` within rounding, and the rest exactly."""
    if isinstance(model, handrail.VOCP):
        numbers = {"mean": model.mean, "std": model.std}
        exact = {"rules": model.rules, "settings": _plain(model.settings)}
    else:
        is_estimator = hasattr(model, "decide")
        rows = new_rows(model)
        dist = model.predict_dist(rows)
        numbers, exact = {"draws": dist.draws[:3]}, {}
        if hasattr(dist, "proba"):
            numbers["proba"] = dist.proba
            exact["sets"] = dist.prediction_set(0.8).tolist()
            exact["prediction"] = model.predict(rows).tolist()
        else:
            numbers |= {"mean": dist.mean, "std": dist.std, "interval": dist.interval(0.8)}
            numbers["sample"] = dist.sample(1)
        for name in ("temperature_", "log_evidence_", "likelihood_power_", "prior_precision"):
            if getattr(model, name, None) is not None:
                numbers[name] = getattr(model, name)
        if is_estimator:
            exact |= model.decide(rows)[["refer", "reason"]].to_dict("list")
            exact["diagnosis"] = model.diagnose().to_dict()
            exact["arguments"] = {
                name: _plain(value)
                for name, value in model.get_params().items()
                if name != "network"
            }
    return {
        "numbers": {name: np.asarray(v).tolist() for name, v in numbers.items()},
        "exact": exact,
    }


def save_all(folder):
    folder.mkdir(exist_ok=True)
    makers = estimators() | {"prior": lambda: estimators()["variational"]().rule_prior_}
    makers |= {name: lambda net=net, make=make: make(net) for name, (net, make) in DEEP.items()}
    expected = {}
    for name, make in makers.items():
        try:
            make().save(folder / f"{name}.handrail")
        except (AttributeError, TypeError, handrail.InputError) as error:
            print(f"This release cannot make {name}: {error}")
        else:
            expected[name] = answers(load(folder / f"{name}.handrail"))
    lines = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in expected.items())
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore", handrail.HandrailWarning)
    save_all(Path(sys.argv[1]))
