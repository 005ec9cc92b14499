"""Between the user's units and the network's: scaling, one-hot codes and missing values."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from handrail.errors import InputError
from handrail.tables.columns import Column
from handrail.tables.robust import Distinct
from handrail.tables.schema import Schema
from handrail.utils.arrays import Bools, Floats
from handrail.utils.symbolic import looked_up

# Rarer categories share the all-zero code, which keeps the first layer a workable size.
MAX_ENCODED_CATEGORIES = 100
# Far beyond any data, and far enough below float32's limit that no layer overflows.
_MAX_INPUT = 1e12
_NUMBERS_AT_ONCE, _MIN_BLOCK_ROWS = 2**21, 2**11
_CYCLES_IN_DAYS = (365.2425, 7.0, 1.0)
# The longer a column's tail, the sooner it is compressed, to bring the tail within this value.
_KNEES, _MAX_TAIL = np.array([0.5, 0.75, 1, 1.5, 2, 3, 4]), 3.5

SLOT_STEP = 2.0**-24  # a slot's input stays below 1, and is exact in single precision

INPUT_KINDS = ("value", "ramps", "code")


class InputGroup(NamedTuple):
    """Consecutive inputs that matter, or do not, together. `kind` is one of `INPUT_KINDS`."""

    kind: str
    size: int = 1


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
class Piece:
    """An input that rises with a number from `low` to `high`, and is level elsewhere.

    Attributes:
        low, high: None where it goes on rising.
        kind: One of `INPUT_KINDS`.
        knee: As in `Feature`; but only above the centre if `side` is 1, or below if -1.
        offset: Taken off last, to centre it.
    """

    low: float | None
    high: float | None
    scaling: Scaling
    kind: str = "ramps"
    knee: float = 0.0
    side: int = 0
    offset: float = 0.0

    @property
    def curvature(self) -> int:
        """Of a piece made for a curved column: 1 if it is convex, and -1 if concave."""
        return -self.side or (1 if self.high is None else -1)

    def value(self, values: Floats, limit: float) -> Floats:
        """The input, before any rounding."""
        ends = -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high
        z = np.clip(self.scaling.apply(np.clip(values, *ends)), -limit, limit)
        if self.knee:
            z = np.where(self.side * z >= 0, self.knee * np.arcsinh(z / self.knee), z)
        return z - self.offset


@dataclass(frozen=True)
class Feature:
    """How one column becomes inputs of the network.

    A category gives one input for each of `levels`. Anything else gives its scaled value first,
    with `fill` where it is missing; then its ramps; then a sine and cosine for each of a date's
    `cycles`.

    Attributes:
        knee: Unless it is 0, the scaled value z becomes knee x asinh(z / knee), which grows like
            a logarithm far from the centre.
        knots: In the user's units. A ramp rises by 1 between each two, and is level elsewhere.
        pieces: Where rules give the column a shape, these stand for its value and its ramps.
        ranks: For a category that is taken as a number, each code's place in the order.
        upper_sets: For categories that rules order only in part, each with all that lie above it.
            Each set gives an input, before those of `levels`.
        muted_by: The keys of the encoder's `gates` under which all of its inputs are 0.
    """

    column: int
    scaling: Scaling = Scaling()
    fill: float = 0.0
    levels: tuple[int, ...] = ()
    cycles: tuple[float, ...] = ()
    marks_missing: bool = False
    knee: float = 0.0
    knots: tuple[float, ...] = ()
    pieces: tuple[Piece, ...] = ()
    ranks: tuple[int, ...] = ()
    upper_sets: tuple[tuple[int, ...], ...] = ()
    muted_by: tuple[int, ...] = ()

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

    def made_robust(self, distinct: Distinct, ramps: int) -> Feature:
        """A copy with a scale that wild values do not move, and up to so many ramps."""
        if len(distinct) < 2:
            return self
        if len(distinct) == 2:  # as a one-hot code is: a rare value must not look extreme
            low, high = distinct.values.tolist()
            return dataclasses.replace(self, scaling=Scaling(self.fill, high - low))
        tame = distinct[~distinct.wild]
        knots = np.union1d(tame.knots(ramps), distinct.values[[0, -1]]) if ramps else np.zeros(0)
        scaling = Scaling(*tame.centre_and_spread)
        furthest = np.abs(np.clip(scaling.apply(distinct.values[[0, -1]]), -1e100, 1e100)).max()
        fits = _KNEES * np.arcsinh(furthest / _KNEES) <= _MAX_TAIL
        return dataclasses.replace(
            self,
            scaling=scaling,
            fill=float(np.average(tame.values, weights=tame.counts)),
            knee=float(_KNEES[fits].max(initial=_KNEES[0])),
            knots=tuple(knots.tolist()) if len(knots) > 2 else (),
        )

    @property
    def is_coded(self) -> bool:
        """Whether it is a category whose inputs are all 0 or 1."""
        return bool(self.levels or self.upper_sets)

    @property
    def rising(self) -> int:
        """How many of its first inputs never fall as the column rises."""
        return len(self.upper_sets) if self.is_coded else len(self.pieces) or 1 + self.ramps

    @property
    def ramps(self) -> int:
        """The number of stretches between the `knots`."""
        return max(len(self.knots) - 1, 0)

    @property
    def width(self) -> int:
        """The number of inputs."""
        return self.rising + len(self.levels) + 2 * len(self.cycles) + self.marks_missing

    @property
    def groups(self) -> list[InputGroup]:
        """Its inputs in order. The ramps are one group."""
        if self.is_coded:
            return [InputGroup("code")] * self.width
        kinds = [piece.kind for piece in self.pieces] or ["value", *["ramps"] * self.ramps]
        groups = []
        for kind, run in itertools.groupby(kinds + ["value"] * (self.width - len(kinds))):
            size = len(list(run))
            groups += [InputGroup(kind, size)] if kind == "ramps" else [InputGroup(kind)] * size
        return groups

    def value(self, values: Floats, limit: float) -> Floats:
        """A number's first input."""
        scaled = np.clip(self.scaling.apply(values), -limit, limit)
        return self.knee * np.arcsinh(scaled / self.knee) if self.knee else scaled

    def original(self, values: Floats) -> Floats:
        """The inverse of `value`."""
        with np.errstate(over="ignore"):
            return self.scaling.undo(
                self.knee * np.sinh(values / self.knee) if self.knee else values
            )

    def inputs(self, values: Floats, limit: float) -> Iterator[np.ndarray]:
        """Its inputs in order, cut to `limit` in size. Each array is some inputs x rows."""
        values = values[None]
        missing = np.isnan(values)
        if self.is_coded:
            yield from (np.isin(values, codes) for codes in self.upper_sets)
            yield values == np.array(self.levels)[:, None]
        elif self.pieces:
            numbers = looked_up(self.ranks, values) if self.ranks else values
            filled = np.where(np.isnan(numbers), self.fill, numbers)
            yield from (piece.value(filled, limit) for piece in self.pieces)
        else:
            filled, knots = np.where(missing, self.fill, values), np.array(self.knots)[:, None]
            yield self.value(filled, limit)
            if self.ramps:
                low, high, steps = knots[:-1], knots[1:], np.arange(self.ramps)[:, None]
                ramps = (np.clip(filled, low, high) - low) / (high - low)
                yield ramps - 1 + (steps + 0.5) / self.ramps
        for days in self.cycles:
            angle = 2 * np.pi * (values % days) / days
            yield np.nan_to_num(np.concatenate([np.sin(angle), np.cos(angle)]))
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
class Effect:
    """A column of labels that each have a random effect. Its one input is the label's slot."""

    column: int
    labels: int

    @property
    def slots(self) -> int:
        """One for each label, one for a blank, and one for any new label."""
        return self.labels + 2

    def slot(self, rows: Floats) -> Floats:
        """(rows,): whole numbers."""
        codes = rows[:, self.column]
        return np.where(np.isnan(codes), self.labels, np.where(codes < 0, self.labels + 1, codes))


@dataclass(frozen=True)
class Encoder:
    """Rows in the user's units to the network's inputs, and then the log of any exposure.

    Attributes:
        straight: Numbers that `features` compress, again in proportion. Their inputs come next.
        effects: Their inputs come last.
        gates: Tests of rows, which mute some features. They come from the rules, and are not saved.
    """

    features: tuple[Feature, ...]
    max_input: float = _MAX_INPUT
    exposure: Exposure | None = None
    straight: tuple[Feature, ...] = ()
    gates: Mapping[int, Callable[[Floats], Bools]] = field(default_factory=dict, compare=False)
    effects: tuple[Effect, ...] = ()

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
        singly = dict.fromkeys(feature.column for feature in self.features)
        return [*singly, *(effect.column for effect in self.effects)]

    @property
    def sources(self) -> list[Feature]:
        """The feature that each input comes from."""
        return [f for f in (*self.features, *self.straight) for _ in range(f.width)]

    @property
    def read_columns(self) -> list[int]:
        """The `columns`, and the exposure."""
        return [*self.columns, *([self.exposure.column] if self.exposure else [])]

    @property
    def width(self) -> int:
        """The number of inputs. Without any feature there is one, always zero."""
        widths = (feature.width for feature in (*self.features, *self.straight))
        return max(1, sum(widths)) + len(self.effects)

    @property
    def groups(self) -> tuple[InputGroup, ...]:
        """The inputs of the `features`, in groups."""
        groups = tuple(group for feature in self.features for group in feature.groups)
        return groups or (InputGroup("value"),)

    @property
    def straightened(self) -> Encoder:
        """With each number as one input, in proportion to it, and without the effects."""
        features = (
            dataclasses.replace(f, knee=0.0, knots=(), pieces=f.pieces if f.ranks else ())
            for f in self.features
        )
        return dataclasses.replace(self, features=tuple(features), straight=(), effects=())

    def inputs(self, rows: Floats) -> Floats:
        """float32, inputs x rows: the layout in which the network's products run fastest."""
        encoded = np.zeros((self.width + bool(self.exposure), len(rows)), np.float32)
        if self.exposure:
            encoded[-1] = np.log(np.clip(self.exposure.relative(rows), 1e-12, 1e12))
        step = max(_NUMBERS_AT_ONCE // self.width, _MIN_BLOCK_ROWS)
        for start in range(0, len(rows), step):
            block = slice(start, start + step)
            np.concatenate([*self.parts(rows[block])], out=encoded[: self.width, block])
        return encoded

    def parts(self, rows: Floats) -> Iterator[np.ndarray]:
        """The inputs but the exposure, before they are rounded. Each array is some x rows."""
        if not self.features:
            yield np.zeros_like(rows[:, :1]).T
        is_met = {gate: test(rows) for gate, test in self.gates.items()}
        for feature in (*self.features, *self.straight):
            for part in feature.inputs(rows[:, feature.column], self.max_input):
                gates = (is_met[gate] for gate in feature.muted_by if gate in is_met)
                yield functools.reduce(lambda kept, met: np.where(met, 0.0, kept), gates, part)
        yield from (effect.slot(rows)[None] * SLOT_STEP for effect in self.effects)
