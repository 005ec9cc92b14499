"""The two applications (thesis, sections 2.6 and 2.7), on files that the user brings."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.model_selection import GroupShuffleSplit, train_test_split

from handrail.cli.experiments.common import THESIS_SVGD, TOY, Outcome, panels
from handrail.estimators import BNNClassifier
from handrail.plots.style import COLOURS
from handrail.priors import Variational

COMPAS_COLUMNS = (
    "age two_year_recid priors_count c_jail_in c_jail_out c_charge_degree sex race score_text "
    "days_b_screening_arrest is_recid"
).split()
ICU_FEATURES = "map urine weight creatinine fio2 hr lactate fio2_ind lactate_ind".split()
ICU_COLUMNS = ["patient_id", *ICU_FEATURES, "action"]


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


def recidivism(raw: pd.DataFrame) -> Outcome:
    """Table 2.7.1, with held-out scores and a parity rule beside it."""
    train, test = train_test_split(prepare_compas(raw), test_size=0.25, random_state=0)
    rule = "P(high_risk == 1) is about two_year_recid"
    thesis_model = TOY | {
        "hidden": (100, 100),
        "standardize": True,
        "method": dataclasses.replace(THESIS_SVGD, batch_size=62, learning_rate=0.1),
    }
    ruled = thesis_model | {
        "rules": [rule],
        "rule_prior": Variational(shrink=35, conditional=False),
    }
    runs: dict[str, dict[str, Any]] = {
        "with race, BNN": thesis_model,
        "with race, OC-BNN": ruled,
        "without race, BNN": thesis_model | {"rule_only": ["race"]},
        "without race, OC-BNN": ruled | {"rule_only": ["race"]},
        "parity rule": {
            "rules": ["P(high_risk == 1) has parity across race within 0.02"],
            "random_state": 0,
        },
    }
    ours = {}
    for name, settings in runs.items():
        model = BNNClassifier(**settings).fit(train.drop(columns="high_risk"), train["high_risk"])
        ours[name] = {
            part: _scores(model, rows, "high_risk")
            | {
                "high_risk_share": rows.assign(high=model.predict(rows))
                .groupby("race")["high"]
                .mean()
                .to_dict()
            }
            for part, rows in (("train", train), ("test", test))
        }
    shares = {name: result["test"]["high_risk_share"] for name, result in ours.items()}
    gaps = {name: np.ptp(list(share.values())) for name, share in shares.items()}
    printed = [
        (0.818, 0.556, 0.365, 0.077),
        (0.568, 0.239, 0.395, 0.400),
        (0.806, 0.557, 0.350, 0.148),
        (0.525, 0.320, 0.544, 0.480),
    ]
    keys = "accuracy", "f1", "african_american_high_risk_share", "other_high_risk_share"
    return Outcome(
        {
            "the parity rule at least halves the gap between the groups": (
                gaps["parity rule"] <= gaps["with race, BNN"] / 2
            )
        },
        ours,
        {"table": "2.7.1, on training rows"}
        | {
            name: dict(zip(keys, row, strict=True))
            for name, row in zip(runs, printed, strict=False)
        },
        {"recidivism": _bars("Share called high risk, on held-out rows", shares)},
    )


def clinical(rows: pd.DataFrame) -> Outcome:
    """Table 2.6.1, tested on other patients. It uses the default network and method."""
    split = next(
        GroupShuffleSplit(test_size=0.3, random_state=0).split(rows, groups=rows["patient_id"])
    )
    train, test = (rows.iloc[part] for part in split)
    ours: dict[str, dict[str, Any]] = {}
    for part, seen in (
        ("with the region's rows", train),
        ("without them", train[train["map"] > 65]),
    ):
        for name, rules in (("BNN", None), ("OC-BNN", ["if map <= 65 then action == 1"])):
            model = BNNClassifier(rules, guard=False, random_state=0).fit(
                seen[ICU_FEATURES], seen["action"], groups=seen["patient_id"]
            )
            violating = np.mean(model.predict(test[test["map"] <= 65]) == 0)
            ours[f"{part}, {name}"] = _scores(model, test, "action") | {"violating": violating}
    printed = {
        "filtered, BNN": (0.660, 0.746, 0.132),
        "filtered, OC-BNN": (0.665, 0.748, 0.126),
        "unfiltered, BNN": (0.647, 0.725, 0.117),
        "unfiltered, OC-BNN": (0.649, 0.736, 0.039),
    }
    before, after = (ours[f"without them, {name}"]["violating"] for name in ("BNN", "OC-BNN"))
    return Outcome(
        {
            "without the region's rows, the rule cuts violations to a third or less": after
            <= before / 3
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
