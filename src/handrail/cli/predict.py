"""`handrail predict`."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from handrail.cli.inputs import check_output, open_fitted, open_table, typed_for
from handrail.cli.table_options import Reading
from handrail.errors import InputError, require_between
from handrail.families.tasks import REGRESSION, SURVIVAL
from handrail.fitted.model import Estimator
from handrail.fitted.referral import cost_vector, decisions, in_words, referrals
from handrail.tables.csv_writer import write_rows
from handrail.tables.writers import Block, rows_of, write_table

_ASKS = {"--above": (REGRESSION, "a model of a number"), "--at": (SURVIVAL, "a survival model")}


def prediction_blocks(
    model: Estimator,
    X: pd.DataFrame,
    level: float,
    kept: Mapping[str, Sequence[Any]],
    points: Sequence[float] = (),
    costs: Mapping[str, float] | None = None,
    reasons: int = 0,
    direction: str | None = None,
) -> Iterator[Block]:
    """The output's columns, for some rows of `X` at a time."""
    fitted = model.fitted_model_
    rows, cost_of_missing = fitted.rows(X), cost_vector(fitted, costs)
    if fitted.guard:
        fitted.rules.guard(rows)  # so that a refusal comes before any output
    flags = in_words(
        ((flag.note, flag.rows) for flag in fitted.predictor.flags(rows, fitted.guard)), len(rows)
    )
    for block, predictive in fitted.blocks(rows, fitted.calibration_groups(X)):
        reason = referrals(fitted, rows[block], predictive)
        columns: list[tuple[str, Any]] = [
            ("prediction", decisions(predictive, cost_of_missing)),
            *predictive.summary(level)[1:],
            ("refer", reason != ""),
            ("reason", reason),
            ("flags", flags[block]),
        ]
        last = predictive.further_summary(level, list(dict.fromkeys(points)))
        if reasons:
            from handrail.fitted.explanation import explain_rows

            words = (
                explain_rows(fitted, rows[block]).reasons(reasons, direction) if len(rows) else None
            )
            names = (f"reason_{rank + 1}" for rank in range(reasons))
            last += [(name, np.zeros(0) if words is None else words[name]) for name in names]
        taken = {name for name, _ in (*columns, *last)}
        columns += [
            (f"input_{name}" if name in taken else name, cells[block])
            for name, cells in kept.items()
        ]
        yield columns + last


def _costs(given: list[str]) -> dict[str, float] | None:
    costs = {}
    for label, sign, number in (text.rpartition("=") for text in given):
        try:
            costs[label] = float(number if sign else "")
        except ValueError:
            raise InputError(f"--cost needs CLASS=NUMBER, not {label + sign + number!r}.") from None
    if len(costs) < len(given):
        raise InputError("--cost names a class twice.")
    return costs or None


def run(
    model_path: Path,
    data: str,
    reading: Reading,
    output: Path | None,
    level: float,
    keep: list[str],
    points: Mapping[str, list[float]],
    costs: list[str],
    reasons: int,
    direction: str | None,
) -> None:
    """Predict every row. `points` has the values that were given for each of `_ASKS`."""
    require_between("--level", level, 0, 1)
    if direction and not reasons:
        raise InputError("--direction is that of the reasons, so it needs --reasons.")
    output = None if output == Path("-") else output
    if output is not None:
        check_output(output, model_path, data)
    model = open_fitted(model_path)
    for option, values in points.items():
        task, purpose = _ASKS[option]
        if values and model.fitted_model_.task is not task:
            raise InputError(f"{option} is for {purpose}, which this is not. Leave it out.")
        if not np.isfinite(values).all():
            raise InputError(f"{option} needs a finite number.")
    table = open_table(model, data, reading)
    kept = {name: table.verbatim(name) for name in (table.find(name, "--keep") for name in keep)}
    blocks = prediction_blocks(
        model,
        typed_for(model, table),
        level,
        kept,
        [*itertools.chain(*points.values())],
        _costs(costs),
        reasons,
        direction,
    )
    if output is None:
        write_rows(sys.stdout, rows_of(blocks))
    else:
        write_table(output, blocks)
