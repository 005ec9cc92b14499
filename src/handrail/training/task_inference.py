"""Which task a table poses, where the user has not chosen an estimator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from handrail.errors import InputError
from handrail.rules.language.syntax import (
    Chance,
    Compare,
    Ignoring,
    Name,
    Order,
    Parity,
    Proportion,
    Statement,
)
from handrail.tables.schema import find_name

_MAX_NUMBERED_CLASSES = 10


def stated_task(
    task: str | None,
    arguments: Mapping[str, Any],
    statements: Sequence[Statement],
    targets: list[str],
) -> str | None:
    """The task that the options and rules imply, if they imply one."""
    implied = {task: "--task"} if task else {}
    for option in sorted({"likelihood", "exposure"} & arguments.keys()):
        implied["regression"] = f"--{option}"
    if "positive_class" in arguments:
        implied["classification"] = "--positive"
    if "threshold" in arguments:
        implied["classification"] = "--threshold"
    if len(targets) > 1:
        implied["survival"] = "--event"
    elif options := sorted({"censored", "cause", "horizon"} & arguments.keys()):
        raise InputError(f"--{options[0]} is for a time until an event, so it needs --event.")
    for statement in statements:
        match statement.demand:
            case Proportion():
                implied["regression"] = f"the rule {statement.text!r}"
            case Order(Name(name)) if find_name(name, [*targets, "y"]):
                implied["classification"] = f"the rule {statement.text!r}"
    if len(implied) > 1:
        reasons = " and ".join(f"{source} is for {each}" for each, source in implied.items())
        raise InputError(f"These cannot go together: {reasons}. Leave one out.")
    return next(iter(implied), None)


def _is_of_a_number(statement: Statement, target: str) -> bool:
    """Whether the rule gives the target a trend, a shape or a bound, as classes have none."""
    demand = statement.demand
    subjects = (
        [getattr(demand, "subject", None)] if not isinstance(demand, Ignoring | Parity) else []
    )
    for node, _ in demand.walk():
        if isinstance(node, Compare) and node.operator not in ("==", "!="):
            subjects += [node.left, node.right]
    return any(isinstance(each, Name) and find_name(each.value, [target, "y"]) for each in subjects)


def task_for(y: pd.Series, statements: Sequence[Statement]) -> str:
    """Labels or two whole values are classes. A few numbers from 0 or 1 could be either."""
    if y.dtype.kind not in "iuf":
        return "classification"
    values = np.unique(y)
    if np.any(values != np.round(values)) or len(values) == 1 or len(y) <= len(values):
        return "regression"
    if len(values) == 2:
        return "classification"
    numbered = values[0] in (0, 1) and values[-1] - values[0] == len(values) - 1
    if numbered and len(values) <= _MAX_NUMBERED_CLASSES and len(y) >= 5 * len(values):
        if any(isinstance(n, Chance) for each in statements for n, _ in each.walk()):
            return "classification"
        if any(_is_of_a_number(each, str(y.name)) for each in statements):
            return "regression"
        raise InputError(
            f"{y.name!r} holds the whole numbers from {values[0]:g} to {values[-1]:g}. For a count "
            "or a score, give --task regression; for the codes of classes, --task classification."
        )
    return "regression"
