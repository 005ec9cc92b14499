"""A table's columns, and its rows as one float64 matrix in the user's units."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from handrail.errors import DataWarning, InputError, listing, suggestion, warn
from handrail.tables.columns import Column
from handrail.tables.labels import Label, spelling
from handrail.tables.outcome import Outcome
from handrail.utils.arrays import Floats


@dataclass(frozen=True)
class Schema:
    """The columns of `X` in training order, and the outcome."""

    columns: tuple[Column, ...]
    outcome: Outcome
    named: bool = True

    @property
    def target(self) -> Column:
        """What rules speak of: see `Outcome`."""
        return self.outcome.target

    def with_columns(self, columns: Sequence[Column]) -> Schema:
        """A copy with other descriptions of the columns of `X` and, last, of the target."""
        outcome = dataclasses.replace(self.outcome, target=columns[-1])
        return Schema(tuple(columns[:-1]), outcome, self.named)

    @property
    def names(self) -> list[str]:
        """The names of the columns of `X`."""
        return [column.name for column in self.columns]

    def position(self, name: object) -> int:
        """Where the column of `X` is that the user has named."""
        if (found := find_name(str(name), self.names)) is None:
            raise InputError(f"The model has no column {name!r}. {suggestion(name, self.names)}")
        return self.names.index(found)

    def column(self, position: int) -> Column:
        """A column of `X`; or for -1, the target."""
        return self.target if position == -1 else self.columns[position]

    @property
    def classes(self) -> tuple[Label, ...]:
        """The target's classes; empty for regression."""
        return self.target.categories

    def align(self, frame: pd.DataFrame, named: bool, owner: str) -> pd.DataFrame:
        """Give a table the training names, by position where either side has none."""
        numbers = {str(position) for position in range(len(self.columns))}
        if not self.named and set(frame.columns) == numbers:
            return frame.rename(columns="x{}".format)
        if not named and set(self.names) == numbers and self.names != sorted(numbers, key=int):
            raise InputError(
                f"The training columns were numbered {listing(self.names)}. Give X in that order."
            )
        if named and (self.named or set(frame.columns) & set(self.names)):
            return frame
        if frame.shape[1] != len(self.columns):
            raise InputError(
                f"X has {frame.shape[1]} features, but {owner} is expecting "
                f"{len(self.columns)} features as input."
            )
        if named != self.named:
            warn(
                f"Only one of X and the training table has column names, so columns are taken in "
                f"order as {listing(self.names)}. Use frames for both to match them by name.",
                DataWarning,
            )
        return frame.set_axis(self.names, axis="columns")

    def rows(self, frame: pd.DataFrame, needed: Collection[int] | None = None) -> Floats:
        """The table as rows x columns. Columns outside `needed` are not read, and come as NaN."""
        # Nearly everything reads a column at a time.
        rows = np.full((len(frame), len(self.columns)), np.nan, order="F")
        matched = match_names(self.names, frame.columns)
        missing = []
        for index in range(len(self.columns)) if needed is None else sorted(needed):
            column = self.columns[index]
            if column.name in matched:
                rows[:, index] = column.values(frame[matched[column.name]])
            else:
                missing.append(column.name)
        if missing:
            unclaimed = sorted(set(frame.columns) - set(matched.values()))
            hint = suggestion(missing[0], unclaimed) if unclaimed else ""
            hint = hint if hint.startswith("Did") else "Add it, even if its cells are empty."
            raise InputError(f"The table lacks {listing(missing)}, which the model needs. {hint}")
        return rows

    def describe(
        self, row: Floats, indices: Collection[int] | None = None
    ) -> dict[str, Label | None]:
        """One row as the user would write it."""
        chosen = range(len(self.columns)) if indices is None else sorted(indices)
        return {self.columns[i].name: self.columns[i].cell(float(row[i])) for i in chosen}


def match_names(wanted: Iterable[str], names: Collection[str]) -> dict[str, str]:
    """For each wanted name, itself; or the only spare one that differs in padding or case."""
    wanted, exact = list(wanted), set(names)
    found = {name: name for name in wanted if name in exact}
    if len(found) < len(wanted):
        spare: dict[str, list[str]] = {}
        for name in exact - set(found):
            spare.setdefault(spelling(name), []).append(name)
        for name in wanted:
            if name not in found and len(spare.get(spelling(name), ())) == 1:
                found[name] = spare.pop(spelling(name))[0]
    return found


def find_name(name: str, names: Collection[str]) -> str | None:
    """`match_names` for one name."""
    return name if name in names else match_names([name], names).get(name)
