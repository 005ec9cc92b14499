"""From rows in the user's units to a predictive distribution in the user's units."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from handrail.errors import DataWarning, HandrailWarning, InputError, RuleWarning
from handrail.families import Family
from handrail.methods.posterior import Posterior
from handrail.predictive.base import Predictive
from handrail.rules.ruleset import RuleSet
from handrail.tables.columns import UNSEEN
from handrail.tables.encoding import Encoder
from handrail.tables.schema import Schema
from handrail.utils.arrays import Bools, Floats
from handrail.utils.threads import in_order

_NUMBERS_AT_ONCE = 2**20
_MAX_THREADS = 8  # each holds a block in memory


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
        return {*self.encoder.columns, *guarded}

    def predictive(self, rows: Floats, guard: bool) -> Predictive:
        """The distribution for each row."""
        allowed, unchecked = (self.rules if guard else RuleSet((), self.schema)).guard(rows)
        draws = self.posterior.draws_at(self.encoder.inputs(rows))
        if not (finite := np.isfinite(draws.parameters).all(axis=(0, 1))).all():
            raise InputError(
                f"The network overflows at {self.schema.describe(rows[~finite][0])}, which is "
                "extremely far from the training data. Check that row's units."
            )
        return self.family.predictive(draws, allowed, unchecked, self.seed)

    def flags(self, rows: Floats, guard: bool) -> Iterator[Flag]:
        """Each reason to take some rows' predictions with care."""
        for rule in self.rules.guards if guard else []:
            if np.any(mask := rule.unchecked(rows)):
                advice = (
                    "A value that it needs is missing or undefined. Fill it in, or check those "
                    "rows by hand."
                )
                yield Flag(f"rule not checked: {rule.text}", mask, advice, RuleWarning)
        for index in sorted(self.needed_columns(guard)):
            column = self.schema.columns[index]
            if column.kind == "category" and np.any(mask := rows[:, index] == UNSEEN):
                advice = (
                    "It is treated as none of the known ones. Check the spelling, or fit again "
                    "with it."
                )
                yield Flag(f"unseen category in {column.name}", mask, advice, DataWarning)
        for feature in self.encoder.features:
            name, values = self.schema.columns[feature.column].name, rows[:, feature.column]
            if np.any(mask := np.isnan(values)):
                stand_in = "no category" if feature.levels else "the training mean"
                advice = (
                    f"No training row lacked it, so {stand_in} stands in, and the spread does not "
                    "allow for that."
                )
                yield Flag(
                    f"missing {name}", mask, advice, None if feature.marks_missing else DataWarning
                )

    def blocks(
        self, rows: Floats, guard: bool, threads: int = 1
    ) -> Iterator[tuple[slice, Predictive]]:
        """`predictive`, a block of rows at a time, so that memory stays level."""
        per_row = len(self.posterior.weights) * max(1, len(self.schema.classes))
        step = 128 * int(np.clip(_NUMBERS_AT_ONCE // per_row // 128, 1, 256))
        return in_order(
            lambda block: (block, self.predictive(rows[block], guard)),
            (slice(start, start + step) for start in range(0, max(len(rows), 1), step)),
            min(threads, _MAX_THREADS),
        )
