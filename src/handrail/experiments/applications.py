"""The two applications (thesis, sections 2.6 and 2.7), on files that the user brings."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.model_selection import GroupShuffleSplit, train_test_split

from handrail.estimators import BNNClassifier
from handrail.experiments.common import TOY, Result, panels
from handrail.methods import SVGD
from handrail.plots.style import COLOURS
from handrail.priors import Variational

COMPAS_COLUMNS = (
    "age two_year_recid priors_count c_jail_in c_jail_out c_charge_degree sex race score_text "
    "days_b_screening_arrest is_recid"
).split()
ICU_FEATURES = "map urine weight creatinine fio2 hr lactate fio2_ind lactate_ind".split()
ICU_COLUMNS = ["patient_id", *ICU_FEATURES, "action"]
# Appendix E.2's settings, and the published runs' where it is silent.
_RECIDIVISM_PRIOR = Variational(
    objective="linearised",
    optimizer="adagrad",
    learning_rate=0.1,
    steps=50,
    points=30,
    placement="uniform",
    initial_mean=0,
    anchor=0,
    shrink=35,
    conditional=False,
)
_STARTS = 5
_TABLES_LARGEST_GAP = 0.064


def prepare_compas(raw: pd.DataFrame) -> pd.DataFrame:
    """ProPublica's own filter, and the thesis's columns."""
    kept = raw[
        raw["days_b_screening_arrest"].between(-30, 30)
        & (raw["is_recid"] != -1)
        & (raw["c_charge_degree"] != "O")
        & raw["score_text"].notna()
    ].reset_index(drop=True)
    return kept[["age", "two_year_recid", "priors_count"]].assign(
        length_of_stay=(kept["c_jail_out"] - kept["c_jail_in"]).dt.days,
        charge_degree=np.where(kept["c_charge_degree"] == "F", "felony", "misdemeanor"),
        sex=kept["sex"],
        race=kept["race"].where(kept["race"] == "African-American", "Other"),
        high_risk=(kept["score_text"] == "High").astype(int),
    )


def _scores(model: BNNClassifier, rows: pd.DataFrame, target: str) -> dict[str, Any]:
    scores = model.evaluate(rows, rows[target])
    return {name: scores[name] for name in ("accuracy", "f1", "auc")} | {
        "baseline_accuracy": scores["baseline"]["accuracy"]
    }


def _bars(title: str, values: dict[str, dict[str, float]]) -> Figure:
    figure, [ax] = panels(title)
    figure.set_figwidth(8)
    pd.DataFrame(values).T[::-1].plot.barh(ax=ax, color=COLOURS)
    for bars in ax.containers:
        ax.bar_label(bars, fmt=" %.2f")  # type: ignore[arg-type]
    ax.margins(x=0.15)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure


def _fairness_claims(results: dict[str, dict[str, Any]]) -> dict[str, bool]:
    """The table's claims, on training rows as it makes them. Its caption compares by ratio."""
    rates = {name: sorted(result["high_risk_share"].values()) for name, result in results.items()}
    gaps = {name: result["gap"] for name, result in results.items()}
    claims: dict[str, bool] = {}
    for case in ("with race", "without race"):
        plain, ruled = f"{case}, BNN", f"{case}, OC-BNN"
        (plain_low, plain_high), (low, high) = rates[plain], rates[ruled]
        claims |= {
            f"{case}, the rule calls 30 to 60% of each group high risk": 0.3 <= low <= high <= 0.6,
            f"{case}, it lowers the ratio of their rates": high * plain_low < plain_high * low,
            f"{case}, it lowers the difference of their rates": gaps[ruled] < gaps[plain],
            f"{case}, it lowers accuracy and F1": all(
                results[ruled][score] < results[plain][score] for score in ("accuracy", "f1")
            ),
        }
    worst = max(gaps["with race, OC-BNN"], gaps["without race, OC-BNN"])
    return claims | {
        f"it leaves no larger a difference than the table's {_TABLES_LARGEST_GAP}": (
            worst <= _TABLES_LARGEST_GAP
        ),
        "nor does a parity rule": gaps["parity rule"] <= _TABLES_LARGEST_GAP,
    }


def _near_the_average(rows: pd.DataFrame) -> str:
    """Where the published runs learn the rule: within a fifth of a standard deviation."""
    numbers = rows[["age", "priors_count", "length_of_stay"]]
    return " and ".join(
        f"abs({name} - {column.mean():.2f}) <= {column.std() / 5:.2f}"
        for name, column in numbers.items()
    )


def _average(results: list[Any]) -> Any:
    """Of numbers, or of nested dictionaries of them."""
    if isinstance(results[0], dict):
        return {key: _average([result[key] for result in results]) for key in results[0]}
    return float(np.mean(results))


def _fairness(model: BNNClassifier, rows: pd.DataFrame) -> dict[str, Any]:
    shares = rows.assign(high=model.predict(rows)).groupby("race")["high"].mean()
    return _scores(model, rows, "high_risk") | {
        "high_risk_share": shares.to_dict(),
        "gap": shares.max() - shares.min(),
    }


def recidivism(raw: pd.DataFrame) -> Result:
    """Table 2.7.1, with held-out scores and a parity rule beside it."""
    train, test = train_test_split(prepare_compas(raw), test_size=0.25, random_state=0)

    def measured(**settings: Any) -> dict[str, Any]:
        model = BNNClassifier(**settings).fit(train.drop(columns="high_risk"), train["high_risk"])
        return {"train": _fairness(model, train), "test": _fairness(model, test)}

    # Adam: under AdaGrad, the last few batches decide how many rows are called high risk.
    svgd = SVGD(particles=50, steps=1000, batch_size=62)
    ruled = {
        "rules": [f"if {_near_the_average(train)} then P(high_risk == 1) is about two_year_recid"],
        "rule_prior": _RECIDIVISM_PRIOR,
        "method": dataclasses.replace(svgd, particles=10),  # so narrow a prior keeps them alike
    }
    ours, starts = {}, {}
    for case, hidden in (("with race", None), ("without race", ["race"])):
        plain = TOY | {"hidden": (100, 100), "standardize": True, "rule_only": hidden}
        ours[f"{case}, BNN"] = measured(**plain, method=svgd)
        # The prior's random start decides much, so the table has the average over several.
        starts[case] = [measured(**plain | ruled | {"random_state": i}) for i in range(_STARTS)]
        ours[f"{case}, OC-BNN"] = _average(starts[case])
    ours["parity rule"] = measured(
        rules=["P(high_risk == 1) has parity across race within 0.02"], random_state=0
    )
    shares = {name: result["test"]["high_risk_share"] for name, result in ours.items()}
    printed = [
        (0.818, 0.556, 0.365, 0.077),
        (0.568, 0.239, 0.395, 0.400),
        (0.806, 0.557, 0.350, 0.148),
        (0.525, 0.320, 0.544, 0.480),
    ]
    keys = "accuracy", "f1", "african_american_high_risk_share", "other_high_risk_share"
    return Result(
        _fairness_claims({name: result["train"] for name, result in ours.items()}),
        ours
        | {
            "each start of the OC-BNN": starts,
            "the rule, obeyed everywhere": train.groupby("race")["two_year_recid"].mean().to_dict(),
        },
        {"table": "2.7.1, on training rows"}
        | {
            name: dict(zip(keys, row, strict=True))
            for name, row in zip(ours, printed, strict=False)
        },
        {"recidivism": _bars("Share called high risk, on held-out rows", shares)},
    )


def clinical(rows: pd.DataFrame) -> Result:
    """Table 2.6.1, tested on other patients. It uses the default network and method."""
    split = next(
        GroupShuffleSplit(test_size=0.3, random_state=0).split(rows, groups=rows["patient_id"])
    )
    train, test = (rows.iloc[part] for part in split)
    ours: dict[str, dict[str, Any]] = {}
    parts = {"with the region's rows": train, "without them": train[train["map"] > 65]}
    inside, outside = test[test["map"] <= 65], test[test["map"] > 65]
    for part, seen in parts.items():
        for name, rules in (("BNN", None), ("OC-BNN", ["if map <= 65 then action == 1"])):
            model = BNNClassifier(rules, guard=False, random_state=0).fit(
                seen[ICU_FEATURES], seen["action"], groups=seen["patient_id"]
            )
            ours[f"{part}, {name}"] = _scores(model, test, "action") | {
                "violating": np.mean(model.predict(inside) == 0),
                "accuracy_outside": np.mean(model.predict(outside) == outside["action"]),
            }
    printed = {
        "filtered, BNN": (0.660, 0.746, 0.132),
        "filtered, OC-BNN": (0.665, 0.748, 0.126),
        "unfiltered, BNN": (0.647, 0.725, 0.117),
        "unfiltered, OC-BNN": (0.649, 0.736, 0.039),
    }
    pairs = [(ours[f"{part}, BNN"], ours[f"{part}, OC-BNN"]) for part in parts]

    def keeps(score: str) -> bool:
        return all(ruled[score] >= plain[score] - 0.02 for plain, ruled in pairs)

    return Result(
        {
            "with or without the region's rows, the rule cuts violations to a third or less": all(
                ruled["violating"] <= plain["violating"] / 3 for plain, ruled in pairs
            ),
            "it keeps accuracy, to 0.02": keeps("accuracy"),
            "it does so outside its region": keeps("accuracy_outside"),
        },
        ours,
        {"table": "2.6.1, on the full MIMIC-III, so not comparable"}
        | {
            name: dict(zip(("accuracy", "f1", "violating"), row, strict=True))
            for name, row in printed.items()
        },
        {
            "clinical": _bars(
                "On other patients",
                {
                    name: {key: result[key] for key in ("auc", "violating")}
                    for name, result in ours.items()
                },
            )
        },
    )
