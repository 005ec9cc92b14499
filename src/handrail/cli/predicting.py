"""`handrail predict`."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from handrail.cli.inputs import check_output, open_model, open_table, typed_for
from handrail.cli.reading import Reading
from handrail.errors import require_between
from handrail.estimators.base import BNN
from handrail.estimators.deciding import in_words
from handrail.files import atomic_write
from handrail.predictive import ClassPredictive
from handrail.rules.base import Predictive
from handrail.tables.writing import write_rows


def _figures(predictive: Predictive, level: float) -> list[tuple[str, Any]]:
    if isinstance(predictive, ClassPredictive):
        each = zip(predictive.classes.tolist(), predictive.proba.T, strict=True)
        return [
            ("prediction", predictive._prediction),
            *((f"p_{label}", proba) for label, proba in each),
        ]
    lower, upper = predictive.interval(level)
    spreads = [("std", predictive.std), ("epistemic_std", predictive.epistemic_std)]
    return [("prediction", predictive.mean), *spreads, ("lower", lower), ("upper", upper)]


def prediction_rows(
    model: BNN, X: pd.DataFrame, level: float, kept: Mapping[str, Sequence[Any]]
) -> Iterator[Sequence[Any]]:
    """The header, and then a row for each of `X`."""
    rows, predictor, start = model._rows(X), model._fitted.predictor, 0
    if model.guard:
        predictor.rules.guard(rows)  # so that a refusal comes before any output
    flags = in_words(
        ((flag.note, flag.rows) for flag in predictor.flags(rows, model.guard)), len(rows)
    )
    for predictive, reason in model._decisions(X, rows, conformal=not predictor.schema.classes):
        stretch = slice(start, start + len(reason))
        columns = [
            *_figures(predictive, level),
            ("refer", reason != ""),
            ("reason", reason),
            ("flags", flags[stretch]),
        ]
        taken = {name for name, _ in columns}
        columns += [
            (f"input_{name}" if name in taken else name, cells[stretch])
            for name, cells in kept.items()
        ]
        if start == 0:
            yield [name for name, _ in columns]
        yield from zip(*(cells for _, cells in columns), strict=True)
        start = stretch.stop


def write_csv(path: Path, rows: Iterator[Sequence[Any]]) -> None:
    """Write the whole file or nothing."""
    with atomic_write(path) as stream:
        text = io.TextIOWrapper(stream, "utf-8", "backslashreplace", newline="")
        write_rows(text, rows)
        text.detach()


def run(
    model_path: Path,
    data: str,
    reading: Reading,
    output: Path | None,
    level: float,
    keep: list[str],
) -> None:
    """Predict every row."""
    require_between("--level", level, 0, 1)
    output = None if output == Path("-") else output
    if output is not None:
        check_output(output, model_path, data)
    model = open_model(model_path)
    table = open_table(model, data, reading)
    kept = {name: table.verbatim(name) for name in (table.find(name, "--keep") for name in keep)}
    rows = prediction_rows(model, typed_for(model, table), level, kept)
    if output is None:
        write_rows(sys.stdout, rows)
    else:
        write_csv(output, rows)
