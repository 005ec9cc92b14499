"""The average prediction if every row had one value of a column (Robins's g-formula, 1986)."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from handrail.decisions.cells import read_values, values_as_cells
from handrail.decisions.draw_weights import resampled_draws
from handrail.decisions.intervals import central_interval
from handrail.errors import DataWarning, InputError, listing, require_between, warn
from handrail.fitted.model import FittedModel
from handrail.tables.columns import Column
from handrail.utils.arrays import Floats
from handrail.utils.display import as_html
from handrail.utils.progress import long_work

CAUTION = (
    "These effects describe the model. They are causes only if nothing unrecorded drives both the "
    "column and the outcome,\nevery row could have had each value, and no other input is a "
    "consequence of the column."
)
_MAX_DISTINCT = 10  # a number with more values is shown at its percentiles
_PERCENTILES = (10, 25, 50, 75, 90)


class Effects(pd.DataFrame):
    """A frame that prints with what it may be taken to mean."""

    @property
    def _constructor(self) -> type[Effects]:
        return Effects

    def __repr__(self) -> str:
        with pd.option_context("display.max_columns", None):  # or the differences would be cut
            return f"{super().__repr__()}\n\n{CAUTION}"

    def _repr_html_(self) -> str | None:
        table = super()._repr_html_()
        return table and table + as_html(CAUTION)


def average_prediction(model: FittedModel, rows: Floats) -> tuple[Floats, Floats]:
    """Over the rows: (outputs,) for the model, and (draws, outputs) under each draw."""
    sums = [
        (
            np.atleast_3d(predictive.expectation[None]).sum(axis=1)[0],
            np.atleast_3d(predictive.expectation_draws).sum(axis=1),
        )
        for _, predictive in model.blocks(rows)
    ]
    mean, draws = (np.sum(each, axis=0) / len(rows) for each in zip(*sums, strict=True))
    return mean, draws


def with_value(rows: Floats, index: int, value: float) -> Floats:
    """A copy of rows x columns in which one column is the same throughout."""
    changed = rows.copy()
    changed[:, index] = value
    return changed


def effects(model: FittedModel, X: Any, column: str, values: Any, level: float) -> Effects:
    """See `BNN.effects`."""
    require_between("level", level, 0, 1)
    index = model.schema.position(column)
    described = model.schema.columns[index]
    if index not in {*model.needed_columns, *model.rules.ignored}:
        raise InputError(
            f"The model does not read {described.name!r}, so it knows nothing of its effect. To "
            "have it read, name it in use, and fit again."
        )
    if not len(rows := model.rows(X)):
        raise InputError("X holds no rows.")
    if values is None:
        tried = _default_values(described, rows[:, index])
    elif isinstance(values, str) or not isinstance(values, Iterable):
        raise InputError(f"values must list values of {described.name!r}, not {values!r}.")
    else:
        tried = read_values(described, list(values))
        _warn_if_far(model, index, tried)
    averages = []
    with long_work("Averaging", len(tried)) as advance:
        for value in tried:
            averages.append(average_prediction(model, with_value(rows, index, value)))
            advance(1)
    mean, draws = (np.array(each)[..., model.positive].T for each in zip(*averages, strict=True))
    labels = pd.Index(values_as_cells(described, tried), name=described.name)
    # The draws' weights correct their common level, which a contrast cancels.
    weighted = draws if len(draws) == 1 else draws[resampled_draws(model)]
    low, high = central_interval(weighted, mean, level)
    columns = {"mean": mean, "low": low, "high": high} | _contrasts(mean, draws, level)
    return Effects(columns, index=labels)


def _contrasts(mean: Floats, draws: Floats, level: float) -> dict[str, Floats]:
    """`mean` is (values,) and `draws` is (draws, values). Each draw is compared with itself."""
    columns: dict[str, Floats] = {}
    # A ratio to something that may be 0 or less has no meaning.
    unit = 1.0 if draws[:, 0].min() > 0 else np.nan
    for name, estimate, each in (
        ("difference", mean - mean[0], draws - draws[:, :1]),
        ("ratio", mean / (mean[0] * unit), draws / (draws[:, :1] * unit)),
    ):
        low, high = central_interval(each, estimate, level)
        columns |= {name: estimate, f"{name}_low": low, f"{name}_high": high}
    return columns


def _default_values(column: Column, cells: Floats) -> Floats:
    if column.kind == "category":
        codes = np.arange(len(column.categories), dtype=float)
        return codes[np.argsort(column.to_ranks(codes), kind="stable")]
    values = np.unique(known := cells[~np.isnan(cells)])
    if len(values) > _MAX_DISTINCT:
        values = np.unique(np.percentile(known, _PERCENTILES, method="inverted_cdf"))
    return values if len(values) > 1 else np.unique([column.low, column.high])


def _warn_if_far(model: FittedModel, index: int, values: Floats) -> None:
    column, (low, high) = model.schema.columns[index], model.training.familiarity.bounds[index]
    if len(far := values[(values < low) | (values > high)]):
        warn(
            f"{column.name!r} was {column.summary} in training, so its effect at "
            f"{listing(map(column.cell, far))} is a guess.",
            DataWarning,
        )
