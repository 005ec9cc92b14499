"""A Parquet file's columns, with the types that it states."""

from __future__ import annotations

import io

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from handrail.tables.dtypes import frame_from_arrow
from handrail.tables.frames import as_frame
from handrail.tables.reading.options import require_shape
from handrail.tables.reading.sources import parsing, require_size


def parquet_frame(content: bytes) -> pd.DataFrame:
    """A level of pandas' index becomes a column if it has a name that no column has."""
    import pyarrow.parquet

    with parsing("Parquet"):
        about = pyarrow.parquet.read_metadata(io.BytesIO(content))
        require_shape(about.num_columns, about.num_columns * about.num_rows)
        groups = [about.row_group(i) for i in range(about.num_row_groups)]
        require_size(sum(group.total_byte_size for group in groups))
        # A dictionary holds a repeated text once, so its full size is known before it is unpacked.
        chunks = [group.column(i) for group in groups for i in range(about.num_columns)]
        coded = {c.path_in_schema for c in chunks if c.has_dictionary_page}
        table = pyarrow.parquet.ParquetFile(
            io.BytesIO(content),
            read_dictionary=list(coded),
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
        ).read(use_threads=False)
        require_size(sum(map(_unpacked_size, table.columns)))
        stated = pyarrow.parquet.ParquetFile(io.BytesIO(content), coerce_int96_timestamp_unit="us")
        frame = frame_from_arrow(table.cast(stated.schema_arrow))
        frame.attrs = {}
        levels = [name for name in frame.index.names if name is not None and name not in frame]
        frame = (frame.reset_index(levels) if levels else frame).reset_index(drop=True)
    return as_frame(frame)[0].rename(columns=str.strip)


def _unpacked_size(cells: pa.ChunkedArray) -> int:
    if not pa.types.is_dictionary(cells.type) or pa.types.is_primitive(cells.type.value_type):
        return int(cells.nbytes)
    lengths = (pc.binary_length(part.dictionary).take(part.indices) for part in cells.chunks)
    return sum(pc.sum(each).as_py() or 0 for each in lengths)
