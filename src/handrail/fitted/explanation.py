"""Why each row got its prediction."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from handrail.calibration.background import Background, guessed_background
from handrail.errors import DataWarning, InputError, require_choice, require_count, suggestion, warn
from handrail.fitted.model import FittedModel
from handrail.fitted.shapley import Shapley
from handrail.tables.schema import find_name
from handrail.utils.arrays import Floats, Ints
from handrail.utils.display import Result

MAX_BACKGROUND_ROWS, MAX_COLUMNS = 200, 500
_SIGNS = {"up": 1, "down": -1}


@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Result):
    """`base` + `values.sum(axis=1)` is `prediction`. It describes the model, not causes.

    Attributes:
        values: Rows x columns: how far each value pushes the prediction, in its own units.
        std: The posterior's doubt about each push, as a standard deviation.
        base: The average prediction for the background rows. If rows explain different classes, it
            has one entry for each row.
        prediction: The predicted number or risk, or the probability of the class in `subject`.
        subject: For each row, what is explained, in words.
        cells: The rows' values, as the model read them.
    """

    values: pd.DataFrame
    std: pd.DataFrame
    base: Any
    prediction: pd.Series
    subject: pd.Series
    cells: pd.DataFrame

    @property
    def importance(self) -> pd.Series:
        """Each column's average push in either direction, the largest first."""
        return self.values.abs().mean().sort_values(ascending=False, kind="stable")

    def stated(self, row: int, column: int) -> str:
        """One cell, in words."""
        name, cell = self.cells.columns[column], self.cells.iat[row, column]
        if cell is None:
            return f"{name} missing or unknown"
        return f"{name} = {cell:.6g}" if isinstance(cell, float) else f"{name} = {cell}"

    def reasons(
        self, n: int = 3, direction: str | None = None, labels: Mapping[str, str] | None = None
    ) -> pd.DataFrame:
        """Rows x `n`: each row's largest pushes in words, or "" where it has no more.

        Args:
            direction: ``"up"`` or ``"down"``, for only the pushes that go that way.
            labels: Maps columns to a reason's wording, which then stands alone. The pushes of
                columns that have one wording are added up.
        """
        require_count("n", n)
        if n > MAX_COLUMNS:
            raise InputError(f"No row has more than {MAX_COLUMNS} reasons. Ask for fewer.")
        if direction is not None:
            require_choice("direction", direction, _SIGNS)
        # Each reason is a wording, or else the position of a column that has none.
        wordings = self._wordings(labels)
        codes, keys = pd.factorize(np.array(wordings, object))
        values = self.values.to_numpy() @ (codes[:, None] == np.arange(len(keys)))
        sizes = np.abs(values) if direction is None else _SIGNS[direction] * values
        words = np.full((len(values), n), "", object)
        for row, ranked in enumerate(np.argsort(-sizes, axis=1, kind="stable")[:, :n]):
            for rank, place in enumerate(ranked[sizes[row, ranked] > 0]):
                words[row, rank] = self._in_words(row, keys[place], values[row, place])
        return pd.DataFrame(words, self.values.index, [f"reason_{k + 1}" for k in range(n)])

    def _wordings(self, labels: Mapping[str, str] | None) -> list[str | int]:
        names = list(self.values.columns)
        wordings: list[str | int] = list(range(len(names)))
        if not isinstance(labels, Mapping | None):
            raise InputError("labels must map columns to the wording of their reason.")
        for name, wording in (labels or {}).items():
            if (found := find_name(str(name), names)) is None:
                raise InputError(f"labels names no column {name!r}. {suggestion(name, names)}")
            if not (isinstance(wording, str) and wording.strip()):
                raise InputError(f"The label of {name!r} must be some words, not {wording!r}.")
            wordings[names.index(found)] = wording
        return wordings

    def _in_words(self, row: int, reason: str | int, push: float) -> str:
        if isinstance(reason, str):
            return reason
        size = np.format_float_positional(abs(push), 3, fractional=False, trim="-")
        effect = f"{'raises' if push > 0 else 'lowers'} {self.subject.iloc[row]} by {size}"
        return f"{self.stated(row, reason)} {effect}"

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        frames = {"values": self.values.to_dict("list"), "std": self.std.to_dict("list")}
        lists = {"prediction": self.prediction.tolist(), "subject": self.subject.tolist()}
        return {"base": np.asarray(self.base).tolist(), **lists, **frames}

    def __str__(self) -> str:
        return f"Average size of each column's push:\n{self.importance.to_string()}"

    def to_frame(self) -> pd.DataFrame:
        """Rows x columns: a copy of `values`."""
        return self.values.copy()

    def _parts(self) -> Sequence[str | pd.DataFrame]:
        heading = "How far each column pushes each prediction. It describes the model, not causes."
        return [heading, self.values[self.importance.index]]


def background_for(model: FittedModel) -> Background:
    """The model's stored background; or else a guess, with a warning."""
    if model.training.background is not None:
        return model.training.background
    warn(
        "This model holds no typical rows, since its file is too old or its table too short. "
        "Explanations compare with rows guessed from each column's mean and range. Fit it again, "
        "or give explain a background.",
        DataWarning,
    )
    return Background.evenly(guessed_background(model.schema, model.encoder))


def explain(model: FittedModel, X: Any, background: Any = None) -> Explanation:
    """See `BNN.explain`."""
    typical = None
    if background is not None:
        typical = model.rows(background)
        if not 1 <= len(typical) <= MAX_BACKGROUND_ROWS:
            raise InputError(f"background needs 1 to {MAX_BACKGROUND_ROWS} rows. Take a sample.")
    index = X.index if isinstance(X, pd.DataFrame) else None
    return explain_rows(model, model.rows(X), typical, index)


def explain_rows(
    model: FittedModel, rows: Floats, background: Floats | None = None, index: Any = None
) -> Explanation:
    """`explain`, for rows that have been read."""
    if not len(rows):
        raise InputError("X holds no rows.")
    if len(model.needed_columns) > MAX_COLUMNS:
        raise InputError(f"Explanations take at most {MAX_COLUMNS} columns. Use plots.effect.")
    schema, target = model.schema, model.schema.target
    is_fixed = explains_one_class(model)
    outputs = np.full(len(rows), model.positive) if is_fixed else _likeliest_classes(model, rows)
    typical = background_for(model) if background is None else Background.evenly(background)
    found = Shapley(model, typical).of(rows, outputs)
    subjects = np.array(
        [f"P({target.name} = {c})" for c in schema.classes] or [target.name], object
    )
    cells = [list(schema.describe(row).values()) for row in rows]
    return Explanation(
        pd.DataFrame(found.values, index, schema.names),
        pd.DataFrame(found.std, index, schema.names),
        float(found.base[0]) if is_fixed else pd.Series(found.base, index),
        pd.Series(found.expectation, index),
        pd.Series(subjects[outputs], index),
        pd.DataFrame(cells, index, schema.names, dtype=object),
    )


def explains_one_class(model: FittedModel) -> bool:
    """Whether all rows explain the same figure, and not each its own likeliest class."""
    return len(model.schema.classes) <= 2 or model.arguments.get("positive_class") is not None


def _likeliest_classes(model: FittedModel, rows: Floats) -> Ints:
    return np.concatenate([each.expectation.argmax(axis=1) for _, each in model.blocks(rows)])
