"""`handrail predict`."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from handrail.cli.inputs import check_output, open_fitted, open_table
from handrail.cli.table_options import Reading
from handrail.errors import InputError, require_between
from handrail.families.tasks import REGRESSION, SURVIVAL
from handrail.fitted.answers import prediction_blocks
from handrail.fitted.inputs import typed_for
from handrail.tables.csv_writer import write_rows
from handrail.tables.writers import rows_of, write_table

_ASKS = {"--above": (REGRESSION, "a model of a number"), "--at": (SURVIVAL, "a survival model")}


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
    X = typed_for(fitted := model.fitted_model_, table)
    blocks = prediction_blocks(
        fitted,
        fitted.rows(X),
        fitted.calibration_groups(X),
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
