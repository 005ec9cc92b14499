"""Version 2 adds three arguments, the method as "auto" resolved it, and a floor for the noise."""

from __future__ import annotations

from typing import Any

import numpy as np


def migrate(kind: str, content: dict[str, Any]) -> dict[str, Any]:
    """Give the new fields the values that version 1 behaved by."""
    if kind not in ("regression", "classification"):
        return content
    state = content["state"]
    arguments = dict(state["arguments"]["items"])
    arguments |= {"network": None, "scheduler": None, "time_budget": None}
    state["arguments"]["items"] = sorted(arguments.items())
    method = arguments["method"]
    if isinstance(method, str):
        method = {"type": "method_" + method.lower().replace("auto", "mclmc")}
    state["method"] = method
    if kind == "regression":
        state["predictor"]["posterior"]["model"]["likelihood"]["floor"] = np.array(3e-4, "f4")
    return content
