"""Version 4 adds the plan, the sampler's temperature, and the default network's straight inputs.

That network's intercept is no longer multiplied by the scale of its output.
"""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

Record = dict[str, Any]


def migrate(kind: str, content: Record) -> Record:
    """Give the new fields the values that version 3 behaved by."""
    if kind == "prior":
        _learnt_prior(content)
    elif kind not in ("checkpoint", "deep"):
        model = content["model"]
        model["plan"], model["diagnosis"]["temperature"] = {"choices": []}, None
        model["predictor"]["encoder"]["straight"] = []
        _posterior(model["predictor"]["posterior"])
        for prior in (model["learnt_prior"], model["arguments"]["rule_prior"]):
            if isinstance(prior, dict) and "encoder" in prior:
                _learnt_prior(prior)
    return content


def _learnt_prior(prior: Record) -> None:
    prior["encoder"]["straight"] = []


def _posterior(posterior: Record) -> None:
    network = posterior["model"]["network"]
    if network["kind"] != "adaptive_mlp":
        return
    network |= {"straight": 0, "shape_outputs": 0}
    body = network["body"]
    inputs, outputs = body["inputs"], body["outputs"]
    widths = itertools.pairwise([inputs, *body["hidden"], outputs])
    body_size = sum((entering + 1) * units for entering, units in widths)
    scales = body_size + outputs * inputs + 2 * len(network["groups"])
    weights = posterior["weights"] = np.array(posterior["weights"])
    weights[:, body_size - outputs : body_size] *= np.exp(weights[:, scales : scales + outputs])
