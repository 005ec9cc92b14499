"""JSON and JSON Lines: flat records, each of which is a row."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from handrail.errors import InputError
from handrail.tables.frames import require_one_spelling
from handrail.tables.reading.layout import Sheet
from handrail.tables.reading.options import MAX_COLUMNS

MAX_JSON_BYTES = 2**28  # Python's objects take ten times as much
MAX_JSON_CELLS = 25_000_000  # with those left out, so that a small file cannot ask for many

_NAME = re.compile(r"(?i)\.(json|jsonl|ndjson)(\.gz)?$")
_SURE_START = re.compile(rb"""\s*(\{\s*["'}]|\[\s*(\{|\[|\]\s*$))""")
_POSSIBLE_START = re.compile(rb"\s*[\[{/`]")
_NOT_SPACE = re.compile(r"\S")
_SHAPE = 'Give a list of flat records, or one a line, such as {"age": 40, "ward": "icu"}.'


@dataclass(frozen=True, eq=False)
class Records(Sheet):
    """A sheet whose cells are text, with JSON's own types in `values`."""

    place = "record"

    values: dict[str, list[Any]]

    @property
    def with_numbers(self) -> set[str]:
        """The columns that hold JSON's numbers, whose point is a decimal point in any country."""
        return {name for name, cells in self.values.items() if _has_numbers(cells)}


def _has_numbers(cells: list[Any]) -> bool:
    if any(type(cell) is float and cell == cell for cell in cells):
        return True
    return not any(isinstance(cell, str) for cell in cells)


def is_json(content: bytes, name: str, has_separator: bool) -> bool:
    """By its start. A CSV header may begin with a bracket too, so the name settles any doubt."""
    if _NAME.search(name):
        return bool(_POSSIBLE_START.match(content))
    return not has_separator and bool(_SURE_START.match(content))


def json_records(content: bytes, expected: Collection[str]) -> Records:
    """A key that a record lacks is a missing value. An empty list has the `expected` columns."""
    if len(content) > MAX_JSON_BYTES:
        raise InputError(
            f"it holds more than {MAX_JSON_BYTES // 2**20} MiB of JSON. Split it, or save it as "
            "Parquet or CSV."
        )
    text, rows = content.decode(), 0
    columns: dict[str, list[Any]] = {}
    key_sets: dict[tuple[str, ...], None] = {}
    for record in flat_records(text):
        key_sets[tuple(record)] = None
        for key, cell in record.items():
            if len(cells := columns.setdefault(key, [])) < rows:
                cells += [None] * (rows - len(cells))
            cells.append(cell)
        rows += 1
        if len(columns) > MAX_COLUMNS or max(len(columns), 1) * rows > MAX_JSON_CELLS:
            raise InputError(
                f"it has more than {MAX_COLUMNS:,} keys, or {MAX_JSON_CELLS:,} cells (records "
                "times keys). Split it, or save it as Parquet or CSV."
            )
    if not columns and (rows or not expected):
        raise InputError(f"it holds no values. {_SHAPE}")
    values = {
        _encodable(key).strip(): cells + [None] * (rows - len(cells))
        for key, cells in (columns or {name: [] for name in expected}).items()
    }
    if len(values) < len(columns):
        name = Counter(_encodable(key).strip() for key in columns).most_common(1)[0][0]
        raise InputError(f"the key {name!r} is written with and without padding. Use one spelling.")
    require_one_spelling(key_sets)
    texts = {name: pa.chunked_array([_texts(cells)]) for name, cells in values.items()}
    return Records(texts, 1 + np.arange(rows), values)


def _encodable(text: str) -> str:
    """An escape can spell half of a character, which UTF-8 cannot hold."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _texts(cells: list[Any]) -> pa.Array:
    texts = (
        _encodable(cell) if type(cell) is str else "" if cell is None or cell != cell else str(cell)
        for cell in cells
    )
    return pa.array(texts, pa.string(), size=len(cells))


def flat_records(text: str) -> Iterator[dict[str, Any]]:
    """Each record in turn. An error's message goes on from "Cannot read the file:"."""
    try:
        yield from _records(text)
    except json.JSONDecodeError as error:
        problem = error.msg.removesuffix(" at").removesuffix(" starting")
        raise InputError(
            f"it is not valid JSON at line {error.lineno}, column {error.colno} ({problem}). "
            "Correct it."
        ) from None
    except InputError:
        raise
    except RecursionError:
        raise InputError(f"it has a deeply nested value. {_SHAPE}") from None
    except ValueError:
        raise InputError("it has a number with thousands of digits. Correct it.") from None


def _records(text: str) -> Iterator[dict[str, Any]]:
    """The records of one list, or records that follow each other."""
    decoder, end, number = json.JSONDecoder(object_pairs_hook=_Pairs), 0, 0
    while start := _NOT_SPACE.search(text, end):
        value, end = decoder.raw_decode(text, start.start())
        for pairs in value if type(value) is list else [value]:
            number += 1
            if not isinstance(pairs, _Pairs):
                raise InputError(f"record {number:,} is not an object. {_SHAPE}")
            if nested := [key for key, cell in pairs if isinstance(cell, list)]:
                name = json.dumps(nested[0][:60], ensure_ascii=False)
                raise InputError(
                    f"record {number:,} has a nested value under {name}. {_SHAPE} From "
                    'pandas, that is to_json(orient="records").'
                )
            if len(record := dict(pairs)) < len(pairs):
                key = Counter(key for key, _ in pairs).most_common(1)[0][0]
                raise InputError(f"record {number:,} has the key {key[:60]!r} twice. Keep one.")
            yield record


class _Pairs(list[tuple[str, Any]]):
    """An object's keys and values, in which a key may come twice."""
