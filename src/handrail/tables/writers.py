"""Writing a table in the format that its file's name asks for."""

from __future__ import annotations

import gzip
import io
import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np
import pandas as pd
import pyarrow as pa

from handrail.errors import InputError
from handrail.tables.csv_writer import write_rows
from handrail.utils.files import atomic_write

Block = Sequence[tuple[str, Any]]  # some rows, as each column's name and cells


def rows_of(blocks: Iterable[Block]) -> Iterator[Sequence[Any]]:
    """The header, and then each row."""
    for position, block in enumerate(blocks):
        if position == 0:
            yield [name for name, _ in block]
        yield from zip(*(cells for _, cells in block), strict=True)


def write_table(path: Path, blocks: Iterable[Block]) -> None:
    """The whole file or nothing. An extension that is not known means CSV, and .gz packs it."""
    is_packed = path.suffix.lower() == ".gz"
    write = _WRITERS.get(Path(path.stem if is_packed else path).suffix.lower(), _write_csv)
    with atomic_write(path) as stream:
        if not is_packed:
            return write(stream, blocks)
        with gzip.GzipFile("", "wb", fileobj=stream, mtime=0) as packed:
            return write(cast(BinaryIO, packed), blocks)


def _write_csv(stream: BinaryIO, blocks: Iterable[Block]) -> None:
    text = io.TextIOWrapper(stream, "utf-8", "backslashreplace", newline="")
    write_rows(text, rows_of(blocks))
    text.detach()


def _by_name(block: Block) -> dict[str, Any]:
    if len(columns := dict(block)) < len(block):
        name = Counter(name for name, _ in block).most_common(1)[0][0]
        raise InputError(f"Two columns would be called {name!r}. Rename one, or write CSV.")
    return columns


def _json_value(cell: Any) -> Any:
    """JSON has no NaN, infinity or dates."""
    cell = cell.item() if isinstance(cell, np.number | np.bool_) else cell
    if isinstance(cell, float):
        return cell if math.isfinite(cell) else None
    if isinstance(cell, str | int):
        return cell
    if pd.isna(cell) is True:
        return None
    return cell.isoformat() if hasattr(cell, "isoformat") else str(cell)


def _json_records(blocks: Iterable[Block]) -> Iterator[bytes]:
    for columns in map(_by_name, blocks):
        for row in zip(*columns.values(), strict=True):
            yield json.dumps(dict(zip(columns, map(_json_value, row), strict=True))).encode()


def _write_json_lines(stream: BinaryIO, blocks: Iterable[Block]) -> None:
    stream.writelines(record + b"\n" for record in _json_records(blocks))


def write_json(stream: BinaryIO, blocks: Iterable[Block]) -> None:
    """A list with a record for each row."""
    stream.write(b"[")
    for position, record in enumerate(_json_records(blocks)):
        stream.write((b",\n" if position else b"\n") + record)
    stream.write(b"\n]\n")


def _arrow_column(parts: list[Any]) -> pa.Array:
    """One type for all the blocks. A column of mixed types becomes text."""
    if all(isinstance(part, np.ndarray) and part.dtype.kind in "biuf" for part in parts):
        return pa.array(np.concatenate(parts), from_pandas=True)
    cells = [cell for part in parts for cell in part]
    try:
        column = pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError, UnicodeError):
        texts = (None if pd.isna(cell) is True else str(cell) for cell in cells)
        column = pa.array([text and text.encode(errors="backslashreplace") for text in texts])
        return column.cast(pa.string())
    return column.cast(pa.string()) if pa.types.is_null(column.type) else column


def _write_parquet(stream: BinaryIO, blocks: Iterable[Block]) -> None:
    import pyarrow.parquet

    parts = [_by_name(block) for block in blocks]
    columns = {name: _arrow_column([part[name] for part in parts]) for name in parts[0]}
    pyarrow.parquet.write_table(pa.table(columns), stream)


_WRITERS = {
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
    ".json": write_json,
    ".parquet": _write_parquet,
}
