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
MAX_RECORD_CHARACTERS = 2**22

_NAME = re.compile(r"(?i)\.(json|jsonl|ndjson)(\.gz)?$")
_SURE_START = re.compile(rb"""\s*(\{\s*["'}]|\[\s*(\{|\[|\]\s*$))""")
_POSSIBLE_START = re.compile(rb"\s*[\[{/`]")
_SPACE = re.compile(r"[ \t\r\n]*")
# A record up to its first bracket outside quotes, so that nothing deep or huge is ever parsed.
_FLAT = re.compile(r'\{(?:[^"{}\[\]]++|("(?:[^"\\]++|\\.)*+"?))*+')
_IN_PLACE_OF_A_RECORD = {
    "": "No record follows the comma; the file may be cut short",
    "]": "A comma follows the last record",
    ",": "A comma is not expected here",
    "/": "JSON has no comments",
    "`": "A Markdown code fence is not JSON",
}
_SHAPE = 'Give a list of flat records, or one a line, such as {"age": 40, "ward": "icu"}.'


@dataclass(frozen=True, eq=False)
class Records(Sheet):
    """The same cells as text, and with JSON's own types in `values`."""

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
    try:
        for record in _records(text):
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
    except json.JSONDecodeError as error:
        problem = error.msg.removesuffix(" at").removesuffix(" starting")
        raise InputError(
            f"it is not valid JSON at line {error.lineno}, column {error.colno} ({problem}). "
            "Correct it."
        ) from None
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


def _records(text: str) -> Iterator[dict[str, Any]]:
    """Those of one list, or those that follow each other."""
    decoder, at, count = json.JSONDecoder(object_pairs_hook=list), _next(text, 0), 0
    if in_list := text.startswith("[", at):
        at = _next(text, at + 1)
    while at < len(text) and not (in_list and text[at] == "]"):
        if in_list and count:
            if text[at] != ",":
                raise json.JSONDecodeError("Expecting ',' or ']'", text, at)
            at = _next(text, at + 1)
        record, end = _record(decoder, text, at, count := count + 1)
        yield record
        at = _next(text, end)
    if in_list and at == len(text):
        raise json.JSONDecodeError("The list never closes; the file may be cut short", text, at)
    if in_list and (at := _next(text, at + 1)) < len(text):
        raise json.JSONDecodeError("Text follows the list", text, at)


def _next(text: str, at: int) -> int:
    return match.end() if (match := _SPACE.match(text, at)) else at


def _record(
    decoder: json.JSONDecoder, text: str, at: int, number: int
) -> tuple[dict[str, Any], int]:
    """The record that starts here, and where it ends."""

    def refusal(problem: str) -> InputError:
        line = text.count("\n", 0, at) + 1
        return InputError(f"record {number:,} (line {line:,}) {problem}")

    if (flat := _FLAT.match(text, at, at + MAX_RECORD_CHARACTERS)) is None:
        if problem := _IN_PLACE_OF_A_RECORD.get(text[at : at + 1]):
            raise json.JSONDecodeError(problem, text, at)
        raise refusal(f"is not an object: it starts with {text[at : at + 20]!r}. {_SHAPE}")
    if (end := flat.end()) - at >= MAX_RECORD_CHARACTERS - 1:
        raise refusal(f"is longer than {MAX_RECORD_CHARACTERS:,} characters. Shorten it.")
    if text.startswith(("{", "["), end) and text[at:end].rstrip().endswith(":"):
        raise refusal(
            f"has a nested value under {(flat[1] or '')[:60]}. {_SHAPE} From pandas, that is "
            'to_json(orient="records").'
        )
    try:
        pairs, end = decoder.raw_decode(text, at)
    except json.JSONDecodeError:
        raise
    except ValueError:
        raise refusal("has a number with thousands of digits. Correct it.") from None
    if len(record := dict(pairs)) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise refusal(f"has the key {key[:60]!r} twice. Keep one.")
    return record, end
