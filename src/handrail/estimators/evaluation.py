"""Scoring a fitted model on a table, overall and for each group."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from handrail.arrays import Floats
from handrail.calibration.metrics import Scores, per_row, summarise
from handrail.errors import InputError, RuleWarning, counted, suggestion, warn
from handrail.estimators.state import FittedState
from handrail.tables.columns import Label, as_label
from handrail.tables.frames import as_frame, as_series
from handrail.tables.schema import find_name

MISSING_GROUP = "(missing)"


def group_labels(table: Any, by: Any, rows: int) -> list[Label]:
    """Each row's group, from a column's name or from the labels themselves."""
    if isinstance(by, str):
        frame = as_frame(table)[0]
        if (name := find_name(by, list(frame.columns))) is None:
            raise InputError(f"There is no column {by!r} to group by. {suggestion(by, list(frame.columns))}")
        by = frame[name]
    return [MISSING_GROUP if pd.isna(cell) else as_label(cell) for cell in as_series(by, rows)]


def evaluate(state: FittedState, guard: bool, table: Any, rows: Floats, y: Floats, by: Any, level: float) -> Scores:
    """See `BNN.evaluate`."""
    if not len(rows):
        raise InputError("There are no rows to evaluate.")
    labels = None if by is None else pd.Series(group_labels(table, by, len(rows)), dtype=object)
    parts = [per_row(predictive, y[stretch], level) for stretch, predictive in state.predictor.blocks(rows, guard)]
    ours = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    trivial = state.baseline.per_row(y, level)
    forbidden = ours["log_prob"] == -np.inf
    trivial["log_prob"][forbidden] = -np.inf  # so that both are scored on the same rows
    if forbidden.any():
        warn(
            f"In {counted(int(forbidden.sum()), 'row')} a hard rule forbids the observed target. The "
            "log-likelihood leaves those rows out; the other scores count them. Check the rule and the rows.",
            RuleWarning,
        )

    def scores(chosen: np.ndarray) -> Scores:
        own, baseline = (summarise({name: values[chosen] for name, values in f.items()}) for f in (ours, trivial))
        return {"rows": int(chosen.sum()), **own, "rule_conflicts": int(forbidden[chosen].sum()), "baseline": baseline}

    result = scores(np.ones(len(rows), bool)) | ({} if state.baseline.shares else {"level": level})
    if labels is not None:
        result["groups"] = {label: scores((labels == label).to_numpy()) for label in sorted(set(labels), key=str)}
    return result
