"""The columns that a search may change, and the values that each may take."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from handrail.decisions.cells import read_values
from handrail.errors import InputError
from handrail.fitted.model import FittedModel
from handrail.predictive.intervals import Intervals
from handrail.rules.spans import Span, data_range
from handrail.tables.columns import Column
from handrail.utils.arrays import Floats

_DIGITS = 5  # of a column's width; answers are rounded to them, so that they can be read
_SECONDS_A_DAY = 86_400


@dataclass(frozen=True, eq=False)
class Dimension:
    """One column of a search.

    Attributes:
        index: Its position among the model's columns.
        scale: The change that counts as a distance of 1, as any change of label does.
        is_given: Whether the user gave its values, which may then lie far from the data.
    """

    index: int
    column: Column
    span: Span
    scale: float
    is_given: bool

    @property
    def is_label(self) -> bool:
        """Whether no value lies between two others."""
        return self.column.kind in ("category", "boolean")

    @property
    def width(self) -> float:
        """From its least value to its greatest."""
        return float(self.span.upper[-1] - self.span.lower[0])

    def snapped(self, values: Floats) -> Floats:
        """The nearest values that it may take."""
        if self.column.kind == "date":
            values = np.round(values * _SECONDS_A_DAY) / _SECONDS_A_DAY
        elif self.width:
            fineness = min(self.width, self.scale)
            values = np.round(values, _DIGITS - 1 - math.floor(math.log10(fineness)))
        return self.span.nearest(values)

    def distance(self, values: Floats, other: Floats | float, unit: float) -> Floats:
        """In multiples of `unit`. Another label, or a blank that is filled in, counts as 1."""
        gaps = np.abs(values - other)
        gaps = np.sign(gaps) if self.is_label else gaps / unit
        return np.where(np.isnan(gaps), np.isnan(values) != np.isnan(other), gaps)


def dimensions_of(model: FittedModel, vary: Any) -> list[Dimension]:
    """From a column's name, several names, or a mapping to `(low, high)` or to values."""
    if isinstance(vary, str):
        vary = [vary]
    if not isinstance(vary, Iterable):
        raise InputError(f"vary must list columns, or map them to ranges, not {vary!r}.")
    pairs = vary.items() if isinstance(vary, Mapping) else ((name, None) for name in vary)
    found: dict[int, Dimension] = {}
    for name, values in pairs:
        index = model.schema.position(name)
        column = model.schema.columns[index]
        if index in found:
            raise InputError(f"vary names {column.name!r} twice.")
        if column.kind == "unused":
            raise InputError(f"The model does not read {column.name!r}, so leave it out of vary.")
        span = _span(column, values)
        found[index] = Dimension(index, column, span, _scale(model, index), values is not None)
    if not found:
        raise InputError("vary names no column. Name those that may change.")
    return [found[index] for index in sorted(found)]


def _span(column: Column, given: Any) -> Span:
    is_label = column.kind in ("category", "boolean")
    is_whole = is_label or column.whole or column.has_integer_type
    if given is None:
        low, high = (0.0, 1.0) if column.kind == "boolean" else (column.low, column.high)
        return Span(np.array([low]), np.array([high]), is_whole)
    is_one = isinstance(given, str) or not isinstance(given, Iterable)
    values = read_values(column, [given] if is_one else list(given))
    if is_label or len(values) != 2 or isinstance(given, set | frozenset):
        listed = Intervals.of(values[None], values[None])
        return Span(listed.lower[0], listed.upper[0], False)
    low, high = (np.ceil(values[0]), np.floor(values[1])) if is_whole else values
    if low > high:
        problem = "holds no whole number" if values[0] <= values[1] else "is empty"
        raise InputError(f"The range of {column.name!r}, {given!r}, {problem}. Give (low, high).")
    return Span(np.array([low]), np.array([high]), is_whole)


def _scale(model: FittedModel, index: int) -> float:
    """The robust standard deviation; or, for a column that has none, its range."""
    features = *model.training.familiarity.features, *model.encoder.features
    column = model.schema.columns[index]
    scales = (f.scaling.scale for f in features if f.column == index and not f.is_coded)
    is_pair = column.high - column.low <= 1 and column.whole
    return data_range(column) if is_pair else float(next(scales, data_range(column)))
