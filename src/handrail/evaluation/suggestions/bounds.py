"""Floors and ceilings that the targets press against."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtr

from handrail.evaluation.suggestions.result import Suggestion
from handrail.evaluation.suggestions.topic import Topic
from handrail.rules.language.printer import label_text
from handrail.utils.arrays import Floats

_NATURAL_FLOORS, _NATURAL_CEILINGS = (0.0,), (1.0, 100.0)
_MIN_ABSENT_ROWS = 5  # which a normal distribution would have put beyond the bound
_MAX_GAP = 0.5  # between a natural bound and the nearest target, in standard deviations
_MIN_PILE, _MIN_DISTINCT = 0.02, 20


def bounds(topic: Topic, rows: Floats, y: Floats) -> Iterator[Suggestion]:
    """The smallest value of a sample is no floor, unless it is a pile or stops short of 0."""
    allowed = topic.model.rules.allowed(rows, topic.model.rules.guards)
    distinct, spread = len(np.unique(y)), y.std()
    if not spread:
        return
    for sign, natural, stated, operator, side in (
        (1, _NATURAL_FLOORS, allowed.lower.min(), ">=", "below"),
        (-1, _NATURAL_CEILINGS, allowed.upper.max(), "<=", "above"),
    ):
        end = float(sign * np.min(sign * y))
        pile, evidence = int(np.sum(y == end)), ""
        bound = next((b for b in natural if 0 <= sign * (end - b) <= _MAX_GAP * spread), end)
        absent = len(y) * ndtr(sign * (bound - y.mean()) / spread)
        if pile >= max(_MIN_ABSENT_ROWS, _MIN_PILE * len(y)) and distinct >= _MIN_DISTINCT:
            evidence = f"{pile:,} of them are exactly {end:g}."
        elif bound in natural and absent >= _MIN_ABSENT_ROWS:
            evidence = f"a bell curve of their mean and spread would put {absent:,.0f} there."
        if evidence and sign * stated < sign * bound:
            yield Suggestion(
                f"{topic.text} {operator} {label_text(bound)}",
                "bound",
                f"None of the {len(y):,} targets is {side} {bound:g}, and {evidence}",
            )
