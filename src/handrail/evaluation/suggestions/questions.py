"""Regions where the model is least sure, so that an expert's word would remove the most doubt."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from handrail.evaluation.suggestions.result import Suggestion
from handrail.evaluation.suggestions.topic import Topic
from handrail.rules.language.printer import label_text, name_text
from handrail.tables.columns import Column
from handrail.utils.arrays import Bools, Floats

_MAX_QUESTIONS = 3
_TAILS = (0.05, 0.15)
_MIN_ROWS, _MAX_SHARE = 5, 0.3
_MIN_EXCESS = 1.5  # a region's share of the doubt, over its share of the rows
_MAX_OVERLAP = 0.5
_MAX_LABELS = 50


def _rounded(value: float, width: float, upward: bool) -> float:
    """To two digits of `width`."""
    digits = 1 - math.floor(math.log10(width))
    return round((math.ceil if upward else math.floor)(value * 10.0**digits) / 10.0**digits, digits)


def _regions(column: Column, values: Floats) -> Iterator[tuple[str, Bools]]:
    name, present = name_text(column.name), values[~np.isnan(values)]
    if column.kind == "boolean" or 0 < len(column.categories) <= _MAX_LABELS:
        for code, label in enumerate(column.categories or (False, True)):
            yield f"{name} == {label_text(label)}", values == code
    elif column.kind == "number" and len(present) and (spread := present.std()):
        for tail in _TAILS:
            low, high = np.quantile(present, [tail, 1 - tail], method="nearest").tolist()
            low, high = _rounded(low, spread, True), _rounded(high, spread, False)
            yield f"{name} <= {label_text(float(low))}", values <= low
            yield f"{name} >= {label_text(float(high))}", values >= high


def questions(topic: Topic, rows: Floats, y: Floats) -> Iterator[Suggestion]:
    """Each states the widest range that is plausible now, for the expert to narrow."""
    draws = topic.at(rows)[0]
    doubt, (low, high) = draws.var(axis=0), np.quantile(draws, [0.025, 0.975], axis=0)
    if topic.is_number:
        low, high = np.minimum(low, y), np.maximum(high, y)
    regions = [
        (doubt[inside].sum() / doubt.sum(), condition, inside, position)
        for position in (topic.model.encoder.columns if doubt.any() else ())
        for condition, inside in _regions(topic.model.schema.columns[position], rows[:, position])
        if _MIN_ROWS <= inside.sum() <= _MAX_SHARE * len(rows)
    ]
    regions.sort(key=lambda region: region[2].mean() - region[0])
    asked, columns = np.zeros(len(rows), bool), set[int]()
    for share, condition, inside, position in regions:
        is_new = position not in columns and asked[inside].mean() <= _MAX_OVERLAP
        if share < _MIN_EXCESS * inside.mean() or not is_new or len(columns) == _MAX_QUESTIONS:
            continue
        asked, columns = asked | inside, columns | {position}
        least, most = float(low[inside].min()), float(high[inside].max())
        ends = [_rounded(least, most - least, False), _rounded(most, most - least, True)]
        span = f" <= {topic.text} <= ".join(label_text(float(end)) for end in ends)
        evidence = (
            f"These {inside.mean():.0%} of the rows hold {share:.0%} of the model's doubt. The "
            "range is all that it finds plausible there, so narrow it to what you know."
        )
        yield Suggestion(f"prefer if {condition} then {span}", "question", evidence)
