"""From rows in the user's units to a predictive distribution in the user's units."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from handrail.calibration.level import Shiftable
from handrail.errors import DataWarning, HandrailWarning, InputError, RuleWarning
from handrail.families import Family
from handrail.families.base import Draws
from handrail.methods.posterior import Posterior
from handrail.predictive.base import Predictive
from handrail.rules.ruleset import RuleSet
from handrail.tables.columns import UNSEEN
from handrail.tables.encoding import Encoder
from handrail.tables.schema import Schema
from handrail.utils.arrays import Bools, Floats
from handrail.utils.symbolic import may_hold
from handrail.utils.threads import in_order

T = TypeVar("T")

_NUMBERS_AT_ONCE = 2**20
_NUMBERS_IN_FLIGHT = 2**23  # each thread holds a block
_MAX_THREADS = 8
_MAX_BLOCK_ROWS = 2**15


class Flag(NamedTuple):
    """A note on some rows. It is also warned of, unless `category` is None."""

    note: str
    rows: Bools
    advice: str
    category: type[HandrailWarning] | None


@dataclass(frozen=True, eq=False)
class Predictor:
    """Everything that a prediction needs."""

    encoder: Encoder
    rules: RuleSet
    posterior: Posterior
    seed: int
    sampling_seed: int  # of this model alone, or two with one `seed` would draw the same noise

    @property
    def schema(self) -> Schema:
        """The table that the model was fitted to."""
        return self.rules.schema

    @property
    def family(self) -> Family:
        """The family of the target."""
        return self.posterior.model.family

    def needed_columns(self, guard: bool) -> set[int]:
        """The columns that a prediction reads."""
        guarded = (column for rule in self.rules.guards for column in rule.columns if guard)
        gating = (column for rule in self.rules.gated.values() for column in rule.condition.columns)
        return {*self.encoder.read_columns, *guarded, *gating}

    def predictive(self, rows: Floats, guard: bool) -> Predictive:
        """The distribution for each row."""
        return self.shiftable(rows, guard)(())

    def shiftable(self, rows: Floats, guard: bool) -> Shiftable:
        """`predictive` for any correction of its level. The network is evaluated only once."""
        allowed, unchecked = self.enforced(guard).guard(rows)
        inputs = self.encoder.inputs(rows)
        draws = self.posterior.draws_at(inputs[: self.encoder.width])
        if not (finite := np.isfinite(draws.parameters).all(axis=(0, 1))).all():
            raise InputError(
                f"The network overflows at {self.schema.describe(rows[~finite][0])}, which is "
                "extremely far from the training data. Check that row's units."
            )
        return self.guarded(draws, rows, allowed, unchecked)

    def enforced(self, guard: bool) -> RuleSet:
        """The rules that the guard enforces, which are none if it is off."""
        return self.rules if guard else RuleSet((), self.schema)

    def guarded(self, draws: Draws, rows: Floats, allowed: Any, unchecked: Bools) -> Shiftable:
        """`shiftable`, given the network's draws at the rows and the outputs that each allows."""
        if exposure := self.encoder.exposure:
            draws = draws._replace(exposure=exposure.relative(rows))

        def predictive(shift: tuple[float, ...]) -> Predictive:
            moved = self.family.shifted(draws, np.array(shift)) if any(shift) else draws
            found = self.family.predictive(moved, allowed, unchecked, self.sampling_seed)
            found.threshold = self.schema.outcome.threshold
            if not self.rules.curves:
                return found
            # Averaging after the link or the guard would not keep the curvature.
            return found.centred_on(
                self.family.predictive(moved.average, allowed, unchecked, self.sampling_seed)
            )

        return predictive

    def flags(self, rows: Floats, guard: bool) -> Iterator[Flag]:
        """Each reason to take some rows' predictions with care."""
        for rule in [*(self.rules.guarded if guard else ()), *self.rules.gated.values()]:
            if may_hold(mask := self.rules.unchecked(rule, rows)):
                advice = (
                    "A value that it needs is blank, undefined or an unknown label, so its "
                    "condition was taken as met. Correct that, or check those rows by hand."
                )
                yield Flag(f"rule not checked: {rule.text}", mask, advice, RuleWarning)
        for shape in self.rules.shapes:
            if may_hold(mask := ~shape.defined(rows)):
                advice = f"It holds only {shape.scope}. Check those rows by hand."
                yield Flag(f"rule not checked: {shape.text}", mask, advice, RuleWarning)
        pooled = {effect.column for effect in self.encoder.effects}  # a new label is expected
        for index in sorted(self.needed_columns(guard) - pooled):
            column = self.schema.columns[index]
            if column.kind == "category" and may_hold(mask := rows[:, index] == UNSEEN):
                advice = (
                    "It is treated as none of the known ones. Check the spelling, or fit again "
                    "with it."
                )
                yield Flag(f"unseen category in {column.name}", mask, advice, DataWarning)
        if (exposure := self.encoder.exposure) and may_hold(
            mask := np.isnan(rows[:, exposure.column])
        ):
            advice = f"The training mean, {exposure.typical:.4g}, stands in for that exposure."
            yield Flag(f"missing {self.schema.names[exposure.column]}", mask, advice, DataWarning)
        for feature in {each.column: each for each in self.encoder.features}.values():
            name, values = self.schema.columns[feature.column].name, rows[:, feature.column]
            if may_hold(mask := np.isnan(values)):
                stand_in = "no category" if feature.is_coded else "the training mean"
                advice = (
                    f"No training row lacked it, so {stand_in} stands in, and the spread does not "
                    "allow for that."
                )
                yield Flag(
                    f"missing {name}", mask, advice, None if feature.marks_missing else DataWarning
                )

    @property
    def numbers_per_row(self) -> int:
        """The size of the largest array that one row's prediction takes."""
        drawn = len(self.posterior.weights) * self.family.numbers_per_draw
        return max(drawn, self.encoder.width // 2)  # inputs are float32

    def block_rows(self, also_per_row: int = 0) -> int:
        """How many rows fit in a block, if each needs so many more numbers."""
        unit = self.posterior.block
        fitting = _NUMBERS_AT_ONCE // max(self.numbers_per_row, also_per_row)
        return unit * int(np.clip(fitting, unit, _MAX_BLOCK_ROWS) // unit)

    def blocks(
        self,
        rows: Floats,
        guard: bool,
        finish: Callable[[slice, Shiftable], T],
        threads: int = 1,
        also_per_row: int = 0,
    ) -> Iterator[tuple[slice, T]]:
        """What `finish` makes of each block of rows, so that memory stays level."""
        step = self.block_rows(also_per_row)
        return in_order(
            lambda block: (block, finish(block, self.shiftable(rows[block], guard))),
            (slice(start, start + step) for start in range(0, max(len(rows), 1), step)),
            min(threads, _MAX_THREADS, max(1, _NUMBERS_IN_FLIGHT // (step * self.numbers_per_row))),
        )
