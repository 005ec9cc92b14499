"""Version 4 adds the plan, the sampler's temperature, and the default network's straight inputs.

That network's intercept is no longer multiplied by the scale of its output. Rules gain gates,
partial orders, additive columns and values for blanks, and their grammar has more words. The
summary of the training table gains leaks, the grouping, weights for its made-up rows and for the
draws, bounds for the exposure, and scores; it and the calibration name their files. The schema
gains the outcome, and survival gains jumps and causes. A trained network's Gaussian gains the shift
of its mean.
"""

from __future__ import annotations

import itertools
import re
from typing import Any

import numpy as np

Record = dict[str, Any]

_TIE_MARGIN = 2e-6  # so that the row which set a limit is answered, however its risk is rounded
_NO_LIMIT = 1e300
_TOKEN = re.compile(
    r"""(?P<kept>`(?:[^`]|``)+`|"(?:[^"]|"")*"|'(?:[^']|'')*'|“[^”]*”|‘[^’]*’|#.*|"""
    r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|is\s+(?:not\s+)?missing\b|by\s+at\s+most\b|do\s+not\s+use\b)"
    r"|(?P<word>[^\W\d][\w.]*)(?P<call>\s*\()?|[-,]",
    re.IGNORECASE,
)
_KEYWORDS = """prefer if then or and not in increases decreases with weight ignores is about within
has parity across ordered proportional to convex concave saturates one peak dip at""".split()


def migrate(kind: str, content: Record) -> Record:
    """Give the new fields the values that version 3 behaved by."""
    _nested(content)
    if kind == "prior":
        _learnt_prior(content)
    elif kind == "deep":
        if content["laplace"]:
            content["laplace"]["shift"] = None
        if content["calibration"]:
            content["calibration"]["source"] = None
    elif kind != "checkpoint":
        model = content["model"]
        model["plan"], model["diagnosis"]["temperature"] = {"choices": []}, None
        model["predictor"]["encoder"] |= {"straight": [], "effects": []}
        model["predictor"]["sampling_seed"] = model["predictor"]["seed"]
        _training(model["training"], model["predictor"]["encoder"]["exposure"])
        _posterior(model["predictor"]["posterior"])
        if calibration := model["calibration"]:
            calibration["source"] = None
            if calibration["risk_limit"] is not None:
                calibration["risk_limit"] += _TIE_MARGIN
        for prior in (model["learnt_prior"], model["arguments"]["rule_prior"]):
            if isinstance(prior, dict) and "encoder" in prior:
                _learnt_prior(prior)
    return content


def _nested(part: Any) -> None:
    """Schemas, columns, families, formats, features and statements, wherever they are."""
    if isinstance(part, dict):
        if {"columns", "target", "named"} == part.keys():
            _schema(part)
        elif {"kind", "categories", "observed_as"} <= part.keys():
            del part["observed_as"]
            part |= {"missing_as": None, "missing_codes": [], "has_integer_type": False}
        elif {"log_rates", "loadings", "starts"} <= part.keys():
            _survival(part)
        elif {"kind", "style", "unit"} == part.keys():
            part["missing"] = []
        elif {"levels", "marks_missing", "ranks"} <= part.keys():
            part |= {"upper_sets": [], "muted_by": []}
        elif {"text", "source", "is_audited"} <= part.keys():
            part |= {"source": _TOKEN.sub(_unmistakable, part["source"]), "is_gated": False}
    if isinstance(part, dict | list | tuple):
        for each in part.values() if isinstance(part, dict) else part:
            _nested(each)


def _schema(schema: Record) -> None:
    target = schema.pop("target")
    task = "classification" if target["categories"] else "regression"
    schema["outcome"] = {
        "task": "survival" if target["observed_as"] else task,
        "target": target,
        "columns": target["observed_as"] or [target["name"]],
        "censored": None,
        "causes": [],
        "horizon": None,
        "ends": [None, None],
        "threshold": None,
    }
    for column in schema["columns"]:
        if column["zone"] == "unrecorded":  # saved again from version 1 or 2, which read UTC
            column["zone"] = "UTC"


def _survival(family: Record) -> None:
    """It has one cause, and no jumps."""
    cells, outputs = family["loadings"].shape
    family |= {"whole": np.zeros(cells, np.float32), "is_jump": np.zeros(cells, bool)}
    family |= {"cells": [cells], "cause_outputs": [outputs], "causes": []}
    family["has_proportional_trends"] = False
    family |= dict.fromkeys(["unit", "fitted_horizon"], family["horizon"])


def _unmistakable(token: re.Match[str]) -> str:
    """So that no name is read as a new word, nor 2024-01-31 as a date, nor 1,500 as one number."""
    if token["kept"] or token["call"] or (token["word"] or "").lower() in _KEYWORDS:
        return token[0]
    return f"`{token[0]}`" if token["word"] else f" {token[0]} "


def _training(training: Record, exposure: Record | None) -> None:
    training |= {"leaks": [], "grouped_by": None, "draw_weight": None, "scores": [], "source": None}
    limit = training["familiarity"]["spread_limit"]
    limits = dict.fromkeys(
        ["spread_limit", "new_label_limit"], _NO_LIMIT if limit is None else limit
    )
    training["familiarity"] |= limits
    training["overlap"]["has_targets"] = True
    if (rows := training["background"]) is not None:
        count = len(rows["values"])
        training["background"] = {"rows": rows, "weight": np.full(count, 1 / count)}
    if exposure is not None:
        bounds = training["familiarity"]["bounds"] = np.array(training["familiarity"]["bounds"])
        bounds[exposure["column"]] *= [0, 2]


def _learnt_prior(prior: Record) -> None:
    prior["encoder"] |= {"straight": [], "effects": []}


def _posterior(posterior: Record) -> None:
    network = posterior["model"]["network"]
    if network["kind"] != "adaptive_mlp":
        return
    network |= {"straight": 0, "shape_outputs": 0, "additive": []}
    body = network["body"]
    inputs, outputs = body["inputs"], body["outputs"]
    widths = itertools.pairwise([inputs, *body["hidden"], outputs])
    body_size = sum((entering + 1) * units for entering, units in widths)
    scales = body_size + outputs * inputs + 2 * len(network["groups"])
    weights = posterior["weights"] = np.array(posterior["weights"])
    weights[:, body_size - outputs : body_size] *= np.exp(weights[:, scales : scales + outputs])
