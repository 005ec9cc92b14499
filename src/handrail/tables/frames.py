"""Taking whatever the user passes as `X` and `y` into pandas."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from handrail.errors import InputError, listing
from handrail.tables.dtypes import frame_from_arrow, from_arrow, plain
from handrail.tables.labels import spelling


def _is_polars(value: object) -> bool:
    return type(value).__module__.partition(".")[0] == "polars"


def _from_polars(series: Any) -> pd.Series:
    is_beyond_arrow = str(series.dtype) in ("Object", "Int128", "UInt128")
    cells = pd.Series(series.to_list()) if is_beyond_arrow else from_arrow(series.to_arrow(), False)
    return cells.rename(series.name or None)


def require_one_spelling(key_sets: Collection[tuple[Any, ...]]) -> None:
    """Refuse records that call a column now "age" and now "Age": it would seem to have gaps.

    `key_sets` are the records' distinct sets of keys. Two keys of one record are two columns.
    """
    first: dict[str, Any] = {}
    for key in dict.fromkeys(itertools.chain.from_iterable(key_sets)):
        other = first.setdefault(spelling(key), key)
        if other is not key and not any(key in keys and other in keys for keys in key_sets):
            raise InputError(
                f"{other!r} is written {key!r} in some records. Use one spelling; or, for two "
                "columns, give both keys in one record."
            )


def _from_records(records: Sequence[Any]) -> pd.DataFrame:
    """A key that a record lacks is a missing value."""
    for number, record in enumerate(records, 1):
        if not isinstance(record, Mapping):
            raise InputError(
                f"Row {number} of X is a {type(record).__name__}, and others are dicts. Make "
                "every row a dict of column names and values."
            )
    if not (names := dict.fromkeys(name for record in records for name in record)):
        raise InputError(
            'X holds no values. Give a table, or one dict for each row, such as {"age": 40}.'
        )
    require_one_spelling(dict.fromkeys(map(tuple, records)))
    columns = {}
    for name in names:
        cells = [record.get(name) for record in records]
        for cell in dict(zip(map(type, cells), cells, strict=True)).values():
            if types.is_list_like(cell):
                raise InputError(
                    f"{name!r} holds a {type(cell).__name__}, where a row needs one number or "
                    "text. Give one flat dict for each row; or, for columns, pandas.DataFrame(X)."
                )
        # As objects first, so that a 32-bit 1.2 among other numbers keeps its digits.
        columns[name] = pd.Series(plain(pd.Series(cells, dtype=object)).tolist())
    return pd.DataFrame(columns, index=pd.RangeIndex(len(records)))


def _from_array(table: Any) -> pd.DataFrame:
    from scipy import sparse  # these two are slow to import, and no command needs them
    from sklearn.utils import check_array

    if sparse.issparse(table):
        raise InputError("Sparse input is not supported. Pass X.toarray().")
    try:
        if isinstance(table, np.ma.MaskedArray):
            table = np.ma.filled(table.astype(float), np.nan)
        elif isinstance(table, list | tuple) and np.asarray(table).dtype.kind in "US":
            table = np.array(table, dtype=object)  # or NumPy turns the numbers into text too
        return pd.DataFrame(check_array(table, dtype=None, ensure_all_finite=False))
    except (TypeError, ValueError) as error:
        raise InputError(f"X must be a table of rows and columns. {error}") from error


def as_frame(table: Any) -> tuple[pd.DataFrame, bool]:
    """The table with text for column names, and whether those names came from the user."""
    if _is_polars(table) and hasattr(table, "get_columns"):
        frame = pd.DataFrame({series.name: _from_polars(series) for series in table.get_columns()})
    elif isinstance(table, pa.Table | pa.RecordBatch):
        frame = frame_from_arrow(pa.table(table))
    elif isinstance(table, Mapping) and not hasattr(table, "toarray"):  # as a sparse one can be
        frame = _from_records([table])
    elif isinstance(table, list | tuple) and (
        not table or any(isinstance(row, Mapping) for row in table)
    ):
        frame = _from_records(table)
    elif isinstance(table, Iterator):
        raise InputError(f"X is a {type(table).__name__}, which can be read once. Pass list(X).")
    else:
        frame = table if isinstance(table, pd.DataFrame) else _from_array(table)
    named = list(frame.columns) != list(range(frame.shape[1]))
    names = pd.Index([str(name) if named else f"x{name}" for name in frame.columns])
    if names.has_duplicates:
        repeated = listing(names[names.duplicated()].unique())
        raise InputError(f"More than one column is called {repeated}. Rename or drop one.")
    frame = frame.set_axis(names, axis="columns")
    for position, dtype in enumerate(frame.dtypes):
        if dtype == np.dtype(object) or isinstance(dtype, pd.ArrowDtype | pd.SparseDtype):
            frame.isetitem(position, plain(frame.iloc[:, position]))
    return frame, named


def as_series(target: Any, rows: int) -> pd.Series:
    """The target as one column of length `rows`, keeping its name if it has one."""
    if target is None:
        raise InputError("This model requires y to be passed, but the target y is None.")
    if _is_polars(target):
        target = as_frame(target)[0] if hasattr(target, "get_columns") else _from_polars(target)
    elif isinstance(target, np.ma.MaskedArray) and np.ma.is_masked(target):
        target = pd.Series(target.data.ravel()).mask(np.ravel(target.mask))
    if isinstance(target, pd.DataFrame) and target.shape[1] == 1:
        target = target.iloc[:, 0]
    if not isinstance(target, pd.Series):
        from sklearn.utils import column_or_1d

        values = np.asarray(target)
        if values.ndim == 2 and values.shape[1] > 1:
            raise InputError(f"y has {values.shape[1]} columns. Fit one model for each target.")
        try:
            values = column_or_1d(values, warn=True)
        except (TypeError, ValueError) as error:
            raise InputError(f"y must be one column of values. {error}") from error
        target = pd.Series(values)
    if len(target) != rows:
        raise InputError(f"X has {rows:,} rows but y has {len(target):,}. They must match.")
    return plain(target)


def require_aligned(X: Any, **others: Any) -> None:
    """Rows are paired by position, so the same index labels in another order are a slip."""
    for name, other in others.items() if isinstance(X, pd.DataFrame) else ():
        index = other.index if isinstance(other, pd.Series | pd.DataFrame) else X.index
        if not index.equals(X.index) and len(index) == len(X) and index.isin(X.index).all():
            raise InputError(
                f"X and {name} have the same index labels in different orders. To pair rows by "
                f"label, pass {name}.loc[X.index]; by position, {name}.reset_index(drop=True) and "
                "X.reset_index(drop=True)."
            )


def frame_digest(*tables: Any) -> str:
    """The SHA-256 of some frames' names and cells."""
    digest = hashlib.sha256()
    for frame in map(pd.DataFrame, tables):
        digest.update(repr(list(frame.columns)).encode(errors="backslashreplace"))
        for _, cells in frame.items():
            is_plain = isinstance(cells.dtype, np.dtype) and cells.dtype.kind != "O"
            text = "" if is_plain else repr(cells.astype(object).tolist())
            digest.update(
                cells.to_numpy().tobytes() if is_plain else text.encode(errors="backslashreplace")
            )
    return digest.hexdigest()
