"""Every library's column types as a few plain ones, so that equal values are read alike."""

from __future__ import annotations

import math
import numbers
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from handrail.utils.arrays import Floats
from handrail.utils.symbolic import may_hold

_MAX_EXACT_POWER = 22  # of ten, in float64


def from_arrow(cells: pa.Array | pa.ChunkedArray, keeps_order: bool = True) -> pd.Series:
    """With NumPy's types, unless a gap would turn long whole numbers into rounded floats."""
    kind = cells.type
    if pa.types.is_dictionary(kind):  # older pyarrow cannot give pandas unsigned indices
        cells = cells.cast(pa.dictionary(pa.int32(), kind.value_type, kind.ordered and keeps_order))
    series = cells.to_pandas()
    if pa.types.is_integer(kind) and cells.null_count and series.abs().max() >= 2**53:
        return pd.Series(pd.array(cells.to_pylist()))
    return series


def frame_from_arrow(table: pa.Table) -> pd.DataFrame:
    """A table from pandas gets its index back. polars marks any `Enum` as ordered."""
    if table.schema.pandas_metadata:
        return table.to_pandas()
    columns = [
        from_arrow(cells, b"_PL_ENUM" not in b"".join(field.metadata or ())).rename(field.name)
        for field, cells in zip(table.schema, table.columns, strict=True)
    ]
    return pd.concat(columns, axis="columns") if columns else pd.DataFrame()


def plain(cells: pd.Series) -> pd.Series:
    """Without Arrow's and sparse types; and with numbers that were held as objects as floats."""
    if isinstance(cells.dtype, pd.SparseDtype):
        cells = cells.sparse.to_dense()
    elif isinstance(cells.dtype, pd.ArrowDtype):
        cells = from_arrow(pa.array(cells)).set_axis(cells.index).rename(cells.name)
    if cells.dtype != object or types.infer_dtype(cells) in ("string", "boolean", "integer"):
        return cells
    kinds = set(map(type, cells.dropna()))
    is_unusual = kinds & {Decimal, np.float32, np.float16}
    if is_unusual and all(issubclass(kind, numbers.Real | Decimal) for kind in kinds):
        # Text is the shortest way from each of these to the float64 with the same digits.
        return cells.map(lambda cell: np.nan if pd.isna(cell) else float(str(cell + 0)))
    return cells


def as_float64(cells: pd.Series) -> Floats:
    """Numbers with the decimals that they were given: a float32 1.2 still meets `x <= 1.2`."""
    values = cells.to_numpy(dtype=float, na_value=np.nan)
    stored = np.dtype(getattr(cells.dtype, "numpy_dtype", cells.dtype))
    if stored.kind != "f" or stored.itemsize >= 8:
        return np.asarray(values)
    values, pending = values.copy(), np.flatnonzero(np.isfinite(values) & (values != 0))
    for digits in range(np.finfo(stored).precision, 10):
        exact = values[pending]
        power = digits - 1 - np.floor(np.log10(np.abs(exact)))
        up, down = 10.0 ** np.maximum(power, 0), 10.0 ** np.maximum(-power, 0)
        rounded = np.round(exact * up / down) * down / up
        far = np.abs(power) > _MAX_EXACT_POWER
        rounded[far] = [float(f"{value:.{digits}g}") for value in exact[far]]
        with np.errstate(over="ignore"):
            fits = rounded.astype(stored) == exact
        values[pending[fits]], pending = rounded[fits], pending[~fits]
    return np.asarray(values)


def as_written(values: Any) -> Any:
    """A double that a float32 was widened to, as the shortest decimal which that stands for.

    It runs on an export's tensors too, which `as_float64` cannot.
    """

    def single(doubles: Any) -> Any:
        return doubles.astype(np.float32).astype(float)

    is_widened = (single(values) == values) & (np.floor(values) != values)
    if not may_hold(is_widened):
        return values
    written, exponent = values, np.floor(np.log(abs(values)) / math.log(10))
    for digits in (9, 8, 7, 6):
        scale = 10.0 ** (digits - 1 - exponent)
        rounded = np.floor(values * scale + 0.5) / scale
        written = np.where(is_widened & (single(rounded) == values), rounded, written)
    return written
