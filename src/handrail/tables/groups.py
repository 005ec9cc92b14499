"""Dividing rows into groups, by a column's name or by labels given beside the table."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from handrail.errors import InputError, suggestion
from handrail.tables.columns import UNSEEN, Column
from handrail.tables.frames import as_frame, as_series
from handrail.tables.labels import Label, as_label, label_order
from handrail.tables.schema import find_name
from handrail.utils.arrays import Ints

MISSING_GROUP = "(missing)"


def _as_known(cells: pd.Series, column: Column) -> pd.Series:
    codes = column.values(cells)
    labels = np.array([*column.categories, None], object)[np.nan_to_num(codes, nan=-1).astype(int)]
    return pd.Series(np.where(codes == UNSEEN, cells.to_numpy(object), labels), dtype=object)


def group_codes(
    table: Any, by: Any, rows: int, known: Collection[Column] = ()
) -> tuple[list[Label], Ints]:
    """The groups' labels, sorted, and each row's position among them. None makes one group.

    A category among the `known` columns has its labels read as training read them.
    """
    if by is None:
        return [""], np.zeros(rows, int)
    if isinstance(by, str):
        frame = as_frame(table)[0]
        if (name := find_name(by, list(frame.columns))) is None:
            raise InputError(
                f"There is no column {by!r} to group by. {suggestion(by, list(frame.columns))}"
            )
        categories = {column.name: column for column in known if column.kind == "category"}
        ours = find_name(name, categories)
        by = frame[name] if ours is None else _as_known(frame[name], categories[ours])
    if np.shape(by)[:1] != (rows,):
        raise InputError(f"The groups need one label for each of the {rows:,} rows.")
    codes, distinct = pd.factorize(as_series(by, rows), use_na_sentinel=False)
    found = [MISSING_GROUP if pd.isna(value) else as_label(value) for value in distinct]
    labels = sorted(set(found), key=label_order)
    position = {label: code for code, label in enumerate(labels)}
    return labels, np.array([position[label] for label in found], int)[codes]
