"""Between the user's units and the network's: scaling, one-hot codes and missing values."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from handrail.errors import InputError
from handrail.tables.columns import Column
from handrail.tables.schema import Schema
from handrail.utils.arrays import Floats

# Rarer categories share the all-zero code, which keeps the first layer a workable size.
MAX_ENCODED_CATEGORIES = 100
# Far beyond any data, and far enough below float32's limit that no layer overflows.
_MAX_INPUT = 1e12
_CYCLES_IN_DAYS = (365.2425, 7.0, 1.0)


@dataclass(frozen=True)
class Scaling:
    """z = (value - centre) / scale, always worked in float64."""

    centre: float = 0.0
    scale: float = 1.0

    @classmethod
    def of(cls, name: str, values: Floats, weight: Floats | None = None) -> Scaling:
        """The mean and standard deviation of the values that are present."""
        weight = None if weight is None else weight[~np.isnan(values)]
        values = values[~np.isnan(values)]
        if not len(values) or values.min() == values.max():
            return cls(float(values[0]) if len(values) else 0.0)
        size = float(np.abs(values).max())
        if size > 1e150:
            raise InputError(f"Column {name!r} holds a value as large as {size:g}. Rescale it.")
        mean = np.average(values, weights=weight)
        variance = np.average(((values - mean) / size) ** 2, weights=weight)
        return cls(float(mean), float(np.sqrt(variance)) * size)

    def apply(self, values: Floats) -> Floats:
        """To the network's units."""
        with np.errstate(over="ignore"):
            return (values - self.centre) / self.scale

    def undo(self, values: Floats) -> Floats:
        """To the user's units."""
        return self.centre + self.scale * values.astype(float)


@dataclass(frozen=True)
class Feature:
    """How one column becomes inputs of the network.

    A category gives one input for each of `levels`. Anything else gives its scaled value first,
    with `fill` where it is missing, then a sine and cosine for each of a date's `cycles`.
    """

    column: int
    scaling: Scaling = Scaling()
    fill: float = 0.0
    levels: tuple[int, ...] = ()
    cycles: tuple[float, ...] = ()
    marks_missing: bool = False

    @classmethod
    def of(
        cls, index: int, column: Column, values: Floats, standardize: bool, weight: Floats | None
    ) -> Feature:
        """Learn the encoding from training values."""
        present = values[~np.isnan(values)]
        marks_missing = len(present) < len(values)
        if column.kind == "category":
            counts = np.bincount(
                present.astype(int), None if weight is None else weight[~np.isnan(values)]
            )
            commonest = np.argsort(-counts, kind="stable")[:MAX_ENCODED_CATEGORIES]
            return cls(index, levels=tuple(sorted(commonest.tolist())), marks_missing=marks_missing)
        moments = Scaling.of(column.name, values, weight)
        cycles = tuple(
            days
            for days in _CYCLES_IN_DAYS
            if column.kind == "date" and len(present) and np.ptp(present % days) > 0
        )
        scaling = moments if standardize or column.kind == "date" else Scaling()
        return cls(index, scaling, moments.centre, (), cycles, marks_missing)

    @property
    def width(self) -> int:
        """The number of inputs."""
        return (len(self.levels) or 1) + 2 * len(self.cycles) + self.marks_missing

    def inputs(self, values: Floats, limit: float) -> Iterator[np.ndarray]:
        """Each input in turn, for all rows, cut to `limit` in size."""
        missing = np.isnan(values)
        if self.levels:
            yield from (values == level for level in self.levels)
        else:
            scaled = self.scaling.apply(np.where(missing, self.fill, values))
            yield np.clip(scaled, -limit, limit)
        for days in self.cycles:
            angle = 2 * np.pi * (values % days) / days
            yield from np.nan_to_num([np.sin(angle), np.cos(angle)])
        if self.marks_missing:
            yield missing


@dataclass(frozen=True)
class Exposure:
    """The column that the mean is proportional to, and its training mean."""

    column: int
    typical: float

    def relative(self, rows: Floats) -> Floats:
        """Each row's, as a multiple of the typical one, which stands in where it is missing."""
        return np.maximum(np.nan_to_num(rows[:, self.column] / self.typical, nan=1.0), 0)


@dataclass(frozen=True)
class Encoder:
    """Rows in the user's units to the network's inputs, and then the log of any exposure."""

    features: tuple[Feature, ...]
    max_input: float = _MAX_INPUT
    exposure: Exposure | None = None

    @classmethod
    def of(
        cls,
        schema: Schema,
        rows: Floats,
        used: Iterable[int],
        standardize: bool,
        weight: Floats | None = None,
        exposure: Exposure | None = None,
    ) -> Encoder:
        """Learn the encoding of the columns in `used` from training rows."""
        features = (Feature.of(i, schema.columns[i], rows[:, i], standardize, weight) for i in used)
        return cls(tuple(features), exposure=exposure)

    @property
    def columns(self) -> list[int]:
        """The columns that the network sees."""
        return [feature.column for feature in self.features]

    @property
    def read_columns(self) -> list[int]:
        """Those, and the exposure."""
        return [*self.columns, *([self.exposure.column] if self.exposure else [])]

    @property
    def width(self) -> int:
        """The number of inputs. Without any feature there is one, always zero."""
        return max(1, sum(feature.width for feature in self.features))

    def position(self, column: int) -> int:
        """The first input that comes from a column."""
        return sum(feature.width for feature in self.features[: self.columns.index(column)])

    def inputs(self, rows: Floats) -> Floats:
        """float32, inputs x rows: the layout in which the network's products run fastest."""
        encoded = np.zeros((self.width + bool(self.exposure), len(rows)), np.float32)
        if self.exposure:
            encoded[-1] = np.log(np.clip(self.exposure.relative(rows), 1e-12, 1e12))
        lines = (
            line for f in self.features for line in f.inputs(rows[:, f.column], self.max_input)
        )
        for position, line in enumerate(lines):
            encoded[position] = line
        return encoded
