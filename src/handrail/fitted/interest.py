"""Which class the scores, plots and explanations speak of."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from handrail.errors import InputError, listing, require_between
from handrail.rules.language.syntax import TARGET
from handrail.rules.ruleset import RuleSet
from handrail.tables.columns import Column
from handrail.tables.labels import as_label
from handrail.tables.outcome import Threshold


def class_code(target: Column, label: Any, argument: str) -> int:
    """The position of a class that the user has named."""
    code = target.codes([as_label(label)])[0] if np.ndim(label) == 0 else -1
    if not code >= 0:
        raise InputError(
            f"{argument} names {label!r}, but the classes are {listing(target.categories)}."
        )
    return int(code)


def class_of_interest(given: Any, rules: RuleSet, shares: Sequence[float]) -> int:
    """The one that was given; or the only one that the rules name; or the rarest."""
    if given is not None:
        return class_code(rules.schema.target, given, "positive_class")
    named = {code for rule in rules.rules for column, code in rule.named_labels if column == TARGET}
    if len(named) == 1:
        return named.pop()
    return len(shares) - 1 - int(np.argmin(shares[::-1])) if shares else 0


def threshold_for(target: Column, positive: int, probability: Any) -> Threshold | None:
    """The estimator's argument `threshold`, checked."""
    if probability is None:
        return None
    require_between("threshold", probability, 0, 1)
    if len(target.categories) != 2:
        raise InputError(
            f"A threshold is for two classes, but {target.name!r} has {len(target.categories)}. "
            "Leave it out, and give costs to decide."
        )
    return Threshold(positive, float(probability))
