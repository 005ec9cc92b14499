"""`handrail drift`."""

from __future__ import annotations

import json
from pathlib import Path

import pandas as pd

from handrail.cli.console import aligned, say
from handrail.cli.inputs import open_fitted, open_table
from handrail.cli.table_options import Reading
from handrail.errors import HandrailWarning, warn
from handrail.evaluation.drift.comparison import drift
from handrail.fitted.inputs import typed_for


def run(model_path: Path, data: str, reading: Reading, as_json: bool, weight: str | None) -> bool:
    """Print the comparison, and return whether anything has drifted."""
    model = open_fitted(model_path)
    fitted, table = model.fitted_model_, open_table(model, data, reading)
    if weight is not None:
        table.find(weight, "--weight")
    used = [column.name for column in fitted.schema.columns if column.kind != "unused"]
    X = typed_for(fitted, table, [*used, weight])
    found = drift(fitted, X, None if weight is None else X[weight])
    for note in found.notes:
        warn(note, HandrailWarning)
    if as_json:
        say(json.dumps(found.to_dict(), indent=2, allow_nan=False))
    else:
        lines = (
            [name, "" if pd.isna(psi) else f"{psi:.3f}", "yes" if drifted else "no", change]
            for name, psi, drifted, change, *_ in found.worst_first.itertuples()
        )
        say(f"{found.headline}\n{aligned([['column', 'psi', 'drifted', 'change'], *lines])}")
    return bool(found.drifted)
