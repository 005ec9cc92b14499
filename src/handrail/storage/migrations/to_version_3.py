"""Version 3 has a schema of its own, where version 2 held each object under its class's tag.

It also holds the constants that predictions depend on, which version 2 left in the code.
"""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

Record = dict[str, Any]

_UNSHAPED = {"knee": 0.0, "knots": [], "pieces": [], "ranks": []}
_NEW_VARIATIONAL = {"conditional": True, "initial_mean": None}


def migrate(kind: str, content: Record) -> Record:
    """Rearrange a model, a learnt prior or a trained network's posterior."""
    if kind == "checkpoint":
        return content
    if kind == "prior":
        return _learnt_prior(content["prior"])
    if kind == "deep":
        return _deep(content["state"])
    live = dict(content["live"]["items"])
    return {"model": _fitted(content["state"], bool(live["guard"])), "live": live}


def _untagged(value: Any) -> Any:
    if isinstance(value, list):
        return [_untagged(item) for item in value]
    if not isinstance(value, dict):
        return value
    record = {key: _untagged(item) for key, item in value.items() if key != "type"}
    if record.keys() == {"text", "weight"}:  # a rule. No trend after `if` was built in.
        has_condition = re.match(r"if(?![\w.])", record["text"], re.I)
        return record | {"source": record["text"], "is_audited": bool(has_condition)}
    return record


def _kinded(record: Record) -> Record:
    return {"kind": record["type"], **_untagged(record)}


def _fitted(state: Record, guard: bool) -> Record:
    arguments, predictor = dict(state["arguments"]["items"]), state["predictor"]
    rules = predictor["rules"]
    if isinstance(method := arguments["method"], dict):
        arguments["method"] = _method(method)
    if isinstance(prior := arguments["rule_prior"], dict):
        arguments["rule_prior"] = _rule_prior(prior)
    return {
        "arguments": _untagged(arguments),
        "method": _method(state["method"]),
        "predictor": {
            "rules": _untagged(rules) | {"schema": _schema(rules["schema"])},
            "encoder": _encoder(predictor["encoder"]),
            "posterior": _posterior(predictor),
            "seed": predictor["seed"],
        },
        "diagnosis": _untagged(state["diagnosis"]),
        "training": {
            "rows": state["rows"],
            "baseline": _baseline(state["baseline"]),
            "margin": state["margin"],
            "familiarity": _familiarity(state["familiarity"], rules["schema"]["columns"]),
            "overlap": _untagged(state["overlap"]),
            "formats": _untagged(state["formats"]["items"]),
            "likelihood_power": state["likelihood_power"],
            "is_weighted": False,
            "background": None,
            "profile": None,
            "log_unit": state["rows"] * math.log(predictor["encoder"]["target"]["scale"]),
        },
        "learnt_prior": state["vocp"] and _learnt_prior(state["vocp"]),
        "calibration": _calibration(state["calibration"], guard),
    }


def _familiarity(familiarity: Record, columns: list[Record]) -> Record:
    """Columns were on their own scales, with room of a quarter of their range."""
    ranges = np.array([[column["low"], column["high"]] for column in columns], float)
    plain = {"scaling": {"centre": 0.0, "scale": 1.0}, "fill": 0.0, "levels": [], "cycles": []}
    plain |= {"marks_missing": False, **_UNSHAPED}
    return {
        **{key: familiarity[key] for key in ("mean", "whitening", "limit")},
        "bounds": ranges + [-0.25, 0.25] * np.diff(ranges),
        "features": [{"column": column, **plain} for column in familiarity["columns"]],
        "spread_limit": None,
    }


def _column(column: Record) -> Record:
    zone = "UTC" if column["kind"] == "date" else ""  # the clock that the fit read times on
    return {**_untagged(column), "zone": zone, "unit": "", "order": [], "observed_as": []}


def _schema(schema: Record) -> Record:
    return {
        "columns": [_column(column) for column in schema["columns"]],
        "target": _column(schema["target"]),
        "named": schema["named"],
    }


def _calibration(tagged: Record | None, guard: bool) -> Record | None:
    if tagged is None:
        return None
    calibration: Record = _untagged(tagged)
    calibration["conformal"]["groups"] = _column(tagged["conformal"]["groups"])
    calibration["conformal"]["ranks"] = None
    return calibration | {"guard": guard, "shift": [], "sides": []}


def _method(method: Record) -> Record:
    return {"name": method["type"].removeprefix("method_"), "settings": _untagged(method)}


def _encoder(encoder: Record) -> Record:
    features = [feature | _UNSHAPED for feature in _untagged(encoder["features"])]
    return {"features": features, "max_input": 1e12, "exposure": None}


def _baseline(baseline: Record) -> Record:
    if baseline["shares"]:
        return {"kind": "shares", "shares": baseline["shares"]}
    return {"kind": "normal", "mean": baseline["mean"], "std": baseline["std"]}


def _rule_prior(prior: Record) -> Record:
    if prior["type"] == "vocp":
        return {"kind": "learnt", **_learnt_prior(prior)}
    return _kinded(prior) | (_NEW_VARIATIONAL if prior["type"] == "variational" else {})


def _learnt_prior(prior: Record) -> Record:
    return _untagged(prior) | {
        "settings": _untagged(prior["settings"]) | _NEW_VARIATIONAL,
        "schema": _schema(prior["schema"]),
        "encoder": _encoder(prior["encoder"]),
        "network": _network(prior["network"]),
        "target_scaling": _untagged(prior["encoder"]["target"]),
    }


def _network(network: Record) -> Record:
    if network["type"] != "monotone_mlp":
        return _kinded(network)
    towers = network["towers"]
    has_free_inputs = not np.any(towers, axis=0).all()
    return _kinded(network) | {
        "free_units": [
            min(width // 2, width - len(towers)) if has_free_inputs else 0
            for width in network["hidden"]
        ],
        "curved": [],
        "input_gain": math.sqrt(network["inputs"]) / 2,
    }


def _family(likelihood: Record, predictor: Record) -> Record:
    if likelihood["type"] == "categorical":
        labels = _untagged(predictor["classes"])
        return {"name": "categorical", "classes": likelihood["classes"], "labels": labels}
    return {
        "name": likelihood["shape"],
        "scaling": _untagged(predictor["encoder"]["target"]),
        "scale": likelihood["scale"],
        "noise": likelihood["noise"],
        # A constant noise did not use the stored floor.
        "floor": likelihood["floor"] if likelihood["noise"] == "varying" else np.array(3e-4, "f4"),
        "offset": -1.0,
        "gain": 0.3,
    }


def _posterior(predictor: Record) -> Record:
    posterior, model = predictor["posterior"], predictor["posterior"]["model"]
    gaussian = posterior["gaussian"]
    return _untagged(posterior) | {
        "model": {
            "network": _network(model["network"]),
            "family": _family(model["likelihood"], predictor),
            "prior": _untagged(model["prior"]),
        },
        "gaussian": gaussian and _untagged(gaussian) | {"basis": _basis(gaussian["basis"])},
    }


def _basis(basis: Record) -> Record:
    if basis["type"] == "dense_basis":
        rotation = {"left": basis["vectors"], "right": np.ones((1, 1), "f4")}
        return {"positions": [np.arange(len(basis["vectors"]))[:, None]], "rotations": [rotation]}
    positions, rotations, start = [], [], 0
    # Each layer's stretch of the vector is its weights, row by row, and then its biases.
    for left, right in zip(basis.get("outputs", ()), basis.get("inputs", ()), strict=True):
        units, stretch = len(left), start + np.arange(len(left) * len(right))
        positions.append(np.column_stack([stretch[:-units].reshape(units, -1), stretch[-units:]]))
        rotations.append({"left": left, "right": right})
        start += len(stretch)
    return {"positions": positions, "rotations": rotations}


def _deep(tagged: Record) -> Record:
    state: Record = _untagged(tagged)
    state["task"] = "classification" if state.pop("classifies") else "regression"
    state["baseline"] = state["baseline"] and _baseline(state["baseline"])
    state["calibration"] = _calibration(state["calibration"], True)
    for block in state["laplace"]["blocks"] if state["laplace"] else ():
        block["rotation"] = {side: block.pop(side) for side in ("left", "right")}
    return state
