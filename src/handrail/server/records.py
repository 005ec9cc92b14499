"""From the body of a request to the model's rows."""

from __future__ import annotations

import contextlib
import math
import re
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from handrail.errors import InputError, suggestion
from handrail.fitted.inputs import typed_for
from handrail.fitted.model import FittedModel
from handrail.server.fields import Field
from handrail.tables import times
from handrail.tables.columns import Column
from handrail.tables.labels import truth_of
from handrail.tables.reading.cells import is_value
from handrail.tables.reading.formats import require_same_unit
from handrail.tables.reading.json_records import flat_records, json_records
from handrail.tables.reading.options import ReadOptions
from handrail.tables.reading.reader import RawTable
from handrail.tables.schema import find_name
from handrail.utils.arrays import Floats, Ints

Record = dict[str, Any]

_NAME = "the request"
_PLAIN_DATE = re.compile(r"(19|20)\d\d-\d\d-\d\d(T\d\d:\d\d(:\d\d)?)?", re.ASCII)
_ADVICE_ON_OPTIONS = re.compile(r"(; or give| Give) --.*$")


class TooLargeError(InputError):
    """A request is past one of the stated limits."""


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"Cannot read {_NAME}: {error}") from error


class RecordReader:
    """It refuses keys and types that cannot be meant, and reads the rest as `predict` does."""

    def __init__(self, model: FittedModel, fields: list[Field]) -> None:
        self._model, self._fields = model, fields
        self._columns = {field.name: field.column for field in fields}
        # A row of the training table may be sent as it is, with its target and unused columns.
        self._keys = {*self._columns, *model.schema.names, *model.schema.outcome.columns}
        self._codes = {
            field.name: {label: code for code, label in enumerate(field.column.categories)}
            for field in fields
        }
        self._are_words = {
            name: not any(is_value(str(label)) or truth_of(label) is not None for label in codes)
            for name, codes in self._codes.items()
        }

    def records(self, body: bytes, max_rows: int) -> list[Record]:
        """The records of a JSON list."""
        records: list[Record] = []
        with _reading():
            try:
                text = body.decode("utf-8-sig")
            except UnicodeError:
                raise InputError("it is not JSON in UTF-8.") from None
            if not text.lstrip().startswith("["):
                raise InputError("it is not a JSON list. Send a list with a record for each row.")
            for record in flat_records(text):
                if len(records) == max_rows:
                    raise TooLargeError(f"it has more than {max_rows:,} rows. Send fewer at once.")
                records.append(record)
                for key, cell in record.items():
                    self._check(key, cell, len(records))
        return records

    def _check(self, key: str, cell: Any, number: int) -> None:
        if (name := find_name(key, self._keys)) is None:
            raise InputError(
                f"record {number:,} has the key {key[:60]!r}, which is no column of the model. "
                f"{suggestion(key, self._columns)}"
            )
        if name not in self._columns or cell is None or isinstance(cell, str):
            return
        if cell == cell and (wanted := self._wanted_instead(self._columns[name], cell)):
            raise InputError(
                f"record {number:,} has {str(cell).lower()[:60]} under {name!r}, which needs "
                f"{wanted}, or null."
            )

    def _wanted_instead(self, column: Column, cell: float) -> str | None:
        """What the column needs, if a number or a truth value will not do."""
        if column.kind == "number":
            is_finite = not isinstance(cell, bool) and abs(cell) <= sys.float_info.max
            return None if is_finite else "a finite number"
        if column.kind == "boolean":
            return None if cell in (0, 1) else "true or false"
        if column.kind == "date":
            return 'a date such as "2024-01-31"'
        return "a label in quotes" if self._are_words[column.name] else None

    def rows(self, body: bytes, max_rows: int) -> tuple[Floats, Ints | None]:
        """Rows x columns, and the rows' calibration groups."""
        model = self._model
        records = self.records(body, max_rows)
        if (plain := self._plain_rows(records)) is not None:
            return plain
        with _reading():
            content = json_records(body.decode("utf-8-sig").encode(), self._columns)
        try:
            X = typed_for(model, RawTable(_NAME, ReadOptions(), content))
        except InputError as error:  # a request has no options
            raise InputError(_ADVICE_ON_OPTIONS.sub(".", str(error)).replace("..", ".")) from error
        return model.rows(X), model.calibration_groups(X)

    def _plain_rows(self, records: list[Record]) -> tuple[Floats, Ints | None] | None:
        """`rows`, if no cell needs interpreting. The reader takes longer than a prediction."""
        model, names, groups = self._model, self._columns.keys(), None
        if not records or any(not names <= record.keys() <= self._keys for record in records):
            return None
        rows = np.full((len(records), len(model.schema.columns)), np.nan, order="F")
        for field in self._fields:
            cells = [self._plain_value(field, record[field.name]) for record in records]
            if None in cells:
                return None
            values = field.column.with_blanks_read(np.array(cells, float))
            if field.unit == "%":
                require_same_unit(field.column, "%", "", values)
            if field.index is not None:
                rows[:, field.index] = values
        if model.calibration and (name := model.group_column):
            labels = [record.get(name) for record in records]
            known = model.calibration.conformal.groups.categories
            if not set(labels) <= set(known):
                return None
            groups = np.array([known.index(label) for label in labels])
        model.require_sound_exposure(rows)
        return rows, groups

    def _plain_value(self, field: Field, cell: Any) -> float | None:
        if cell is None:
            return math.nan
        if field.column.kind == "category":
            return self._codes[field.name].get(cell) if type(cell) in (str, int) else None
        if not isinstance(cell, str):
            return float(cell)
        if field.column.kind == "date" and _PLAIN_DATE.fullmatch(cell):
            with contextlib.suppress(ValueError):  # such as a 13th month, which the reader names
                return int(np.datetime64(cell, "s").astype(np.int64)) / times.DAY
        return None
