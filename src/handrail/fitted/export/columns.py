"""The graph's inputs, and how they become rows as the rest of the package knows them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from handrail.errors import InputError
from handrail.fitted.export.graph import ML_DOMAIN
from handrail.fitted.export.tensor import Tensor, Value
from handrail.fitted.model import FittedModel
from handrail.tables.columns import UNSEEN, Column
from handrail.tables.groups import MISSING_GROUP
from handrail.tables.labels import MISSING, spelling
from handrail.tables.schema import find_name
from handrail.utils.arrays import Floats
from handrail.utils.symbolic import table_rows

# More spellings are found by a hash table, which only ONNX's machine learning operators have.
_MAX_COMPARED = 3000


@dataclass(frozen=True)
class Inputs:
    """The columns that an exported model takes.

    Attributes:
        columns: The columns that a prediction reads, and `grouped_by`.
        grouped_by: The column that the intervals were calibrated by, if there is one.
    """

    model: FittedModel
    columns: dict[str, Column]
    grouped_by: Column | None

    @classmethod
    def of(cls, model: FittedModel) -> Inputs:
        """A column that no prediction reads, such as an identifier, is no input."""
        needed = model.needed_columns
        columns = {c.name: c for index, c in enumerate(model.schema.columns) if index in needed}
        if (name := model.group_column) is None or model.schema.classes:
            return cls(model, columns, None)
        assert model.calibration is not None
        groups = model.calibration.conformal.groups
        known = [label for label in groups.categories if label != MISSING_GROUP]
        typed = {c.name: c for c in model.schema.columns if c.kind != "unused"}
        column = typed.get(find_name(name, typed) or name, Column.of_labels(name, known))
        columns[column.name] = column
        if column.kind == "date" or column.unit:
            raise InputError(
                f"A model that was calibrated by dates or times, as this was by {name!r}, cannot "
                "be exported. Calibrate it by a column of labels, such as months."
            )
        return cls(model, columns, column)

    def dtype(self, name: str) -> type:
        """Labels are strings, and all else is a double."""
        return object if self.columns[name].kind == "category" else float

    def rows(self, cells: Mapping[str, Tensor]) -> Value:
        """Rows x the schema's columns, with categories as codes: see `Schema.rows`."""
        needed, lines = self.model.needed_columns, list[Value]()
        for index, column in enumerate(self.model.schema.columns):
            if index not in needed:
                lines.append(np.array([np.nan]))
            elif column.kind == "category":
                lines.append(_coded(cells[column.name], spellings(column), UNSEEN))
            else:
                lines.append(cells[column.name])
            lines[-1] = column.with_blanks_read(lines[-1])
        # Every input goes in, so that those of unequal lengths are an error.
        read = {self.model.schema.columns[index].name for index in needed}
        spare = [each == each for name, each in cells.items() if name not in read]
        return np.stack([*lines, *spare]).T[:, : len(lines)]

    def groups(self, cells: Mapping[str, Tensor]) -> Value:
        """Each row's position among the groups of the calibration, or -1."""
        if (column := self.grouped_by) is None:
            return None
        assert self.model.calibration is not None
        groups, given = self.model.calibration.conformal.groups, cells[column.name]
        missing = groups.codes([MISSING_GROUP])[0]
        if column.kind == "category":
            labels = {text: column.cell(code) for text, code in spellings(column).items()}
            labels = {text: text for text in map(str, groups.categories)} | labels
            codes = groups.codes([MISSING_GROUP if v is None else v for v in labels.values()])
            return _coded(given, dict(zip(labels, codes, strict=True)), -1)
        numbers = [label for label in groups.categories if not isinstance(label, str)]
        by_value = dict(zip(map(float, numbers), groups.codes(numbers), strict=True))
        return np.where(np.isnan(given), missing, _coded(given, by_value, -1))


def spellings(column: Column) -> dict[str, float]:
    """Each string that is understood, with its code. The empty one, or one like NA, is missing.

    A graph cannot tidy text as Python does, so the usual other spellings of each label are listed.
    """
    texts = [str(label) for label in column.categories]
    if len(set(texts)) < len(texts):
        raise InputError(
            f"Column {column.name!r} has a number and a text that are written alike, which an "
            "exported model could not tell apart. Convert the column to text, and fit again."
        )
    # Other languages write 1.0 as "1", and True as "true".
    texts += [spelling(label) for label in column.categories if not isinstance(label, str)]
    texts += [f"{code:.12g}" for code in column.missing_codes]
    texts += ["NaN", *(form for word in sorted(MISSING) for form in (word, word.upper()))]
    cases = (str.lower, str.upper, str.capitalize, str.title, str.strip)
    texts += [case(text) for text in texts for case in cases]
    texts = list(dict.fromkeys(form for text in texts for form in (text, f" {text}", f"{text} ")))
    return dict(zip(texts, column.codes(texts), strict=True))


def _coded(
    cells: Tensor, codes: Mapping[str, float] | Mapping[float, float], other: float
) -> Value:
    if len(codes) > _MAX_COMPARED and cells.dtype == object:
        options = {"keys_strings": [*codes], "values_int64s": [*range(len(codes))]}
        found = cells.then("LabelEncoder", dtype=np.int64, domain=ML_DOMAIN, **options)
        return table_rows(np.array([*codes.values(), other], float), found)  # -1 if it is not found
    keys = np.array([*codes], cells.dtype)
    matches = np.concatenate([cells[:, None] == keys, np.ones((1, 1), bool)], axis=1)
    table: Floats = np.array([*codes.values(), other], float)
    return table_rows(table, matches.argmax(axis=1))
