"""Reading how many rows each row counts as."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from handrail.errors import InputError, counted
from handrail.tables.columns import Column
from handrail.tables.frames import as_series
from handrail.utils.arrays import Floats


def read_weights(sample_weight: Any, rows: int) -> Floats | None:
    """One number for each row, or one for all, as in scikit-learn. None stays None."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, numbers.Real):
        sample_weight = np.full(rows, sample_weight)
    if not hasattr(sample_weight, "dtype"):
        sample_weight = np.asarray(sample_weight)
    if sample_weight.shape != (rows,):
        raise InputError(
            f"sample_weight needs one number for each of the {rows:,} rows, not the shape "
            f"{sample_weight.shape}."
        )
    weight = Column("sample_weight").values(as_series(sample_weight, rows))
    if (unusable := ~(weight >= 0)).any():
        raise InputError(
            f"sample_weight is negative or missing in {counted(int(unusable.sum()), 'row')} "
            f"(first: row {int(unusable.argmax()) + 1}). Weights are numbers from 0."
        )
    if rows and not weight.any():
        raise InputError("Every sample weight is zero, so no row counts. Give some a weight.")
    return weight
