"""A table's columns, and its rows as one float64 matrix in the user's units."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from handrail.arrays import Floats
from handrail.errors import DataWarning, InputError, listing, suggestion, warn
from handrail.tables.columns import Column, Label, spelling


@dataclass(frozen=True)
class Schema:
    """The columns of `X` in training order, and the target."""

    columns: tuple[Column, ...]
    target: Column
    named: bool = True

    @classmethod
    def of(cls, frame: pd.DataFrame, target: Column, named: bool = True) -> Schema:
        """Describe a training table."""
        return cls(tuple(Column.of(str(name), cells) for name, cells in frame.items()), target, named)

    @property
    def names(self) -> list[str]:
        """The names of the columns of `X`."""
        return [column.name for column in self.columns]

    @property
    def classes(self) -> tuple[Label, ...]:
        """The target's classes; empty for regression."""
        return self.target.categories

    def align(self, frame: pd.DataFrame, named: bool, owner: str) -> pd.DataFrame:
        """Give a table the training names, by position where either side has none."""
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
        rows = np.full((len(frame), len(self.columns)), np.nan)
        unclaimed = set(frame.columns) - set(self.names)
        missing = []
        for index in range(len(self.columns)) if needed is None else sorted(needed):
            column = self.columns[index]
            found = column.name if column.name in frame else find_name(column.name, unclaimed)
            if found is None:
                missing.append(column.name)
            else:
                rows[:, index] = column.values(frame[found])
        if missing:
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


def find_name(name: str, names: Collection[str]) -> str | None:
    """`name` itself, or the only one of `names` that differs from it in padding or case."""
    if name in names:
        return name
    matches = [other for other in names if spelling(other) == spelling(name)]
    return matches[0] if len(matches) == 1 else None
