"""A Parquet file's columns, with the types that it states."""

from __future__ import annotations

import io

import pandas as pd

from handrail.tables.dtypes import convertible
from handrail.tables.frames import as_frame
from handrail.tables.reading.options import require_shape
from handrail.tables.reading.sources import parsing, require_size


def parquet_frame(content: bytes) -> pd.DataFrame:
    """A level of pandas' index becomes a column if it has a name that no column has."""
    import pyarrow.parquet

    with parsing("Parquet"):
        file = pyarrow.parquet.ParquetFile(io.BytesIO(content))
        about = file.metadata
        require_shape(about.num_columns, about.num_columns * about.num_rows)
        require_size(sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups)))
        table = file.read(use_threads=False)
        fields = [field.with_type(convertible(field.type)) for field in table.schema]
        frame = table.cast(pyarrow.schema(fields, table.schema.metadata)).to_pandas()
        frame.attrs = {}
        levels = [name for name in frame.index.names if name is not None and name not in frame]
        frame = (frame.reset_index(levels) if levels else frame).reset_index(drop=True)
    return as_frame(frame)[0].rename(columns=str.strip)
