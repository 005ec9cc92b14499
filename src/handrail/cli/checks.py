"""`handrail evaluate`, `audit`, `calibrate` and `report`."""

from __future__ import annotations

import json
from pathlib import Path

import pandas as pd

from handrail.cli.console import aligned, say
from handrail.cli.inputs import check_output, open_model, open_table, typed_for, with_target
from handrail.cli.table_options import Reading
from handrail.errors import counted
from handrail.estimators.base import BNN
from handrail.predictive.scores import Scores


def _labelled(
    model: BNN, data: str, reading: Reading, by: str | None
) -> tuple[pd.DataFrame, pd.Series]:
    table = open_table(model, data, reading)
    target = model.fitted_model_.schema.target.name
    table.find(target, "the target")
    return with_target(typed_for(model, table, [target, by]), target)


def scores_table(scores: Scores) -> str:
    """The model beside the baseline, and each group beside those."""
    columns = [
        ("model", scores),
        ("baseline", scores["baseline"]),
        *scores.get("groups", {}).items(),
    ]
    names = ["rows", *(name for name in scores["baseline"] if name != "reliability")]
    names += ["rule_conflicts"] if scores["rule_conflicts"] else []
    labels = {"coverage": f"coverage of {scores.get('level', 0):.0%} intervals"}
    rows = [
        [labels.get(name, name), *(figures.get(name) for _, figures in columns)] for name in names
    ]
    return aligned([["", *(title for title, _ in columns)], *rows])


def evaluate(
    model_path: Path, data: str, reading: Reading, by: str | None, level: float, as_json: bool
) -> None:
    """Print the scores."""
    model = open_model(model_path)
    X, y = _labelled(model, data, reading, by)
    scores = model.evaluate(X, y, by=y if by == y.name else by, level=level)
    say(json.dumps(scores, indent=2, allow_nan=False) if as_json else scores_table(scores))


def _rows_to_check(
    model: BNN, data: str | None, reading: Reading, by: str | None = None
) -> tuple[pd.DataFrame | None, str | None]:
    """The table, if there is one, and the target's name, if it has that column."""
    if data is None:
        return None, None
    schema, table = model.fitted_model_.schema, open_table(model, data, reading)
    in_rules = [schema.names[index] for index in model.fitted_model_.rules.columns]
    frame = typed_for(model, table, [*in_rules, schema.target.name, by])
    has_target = schema.target.name in frame and frame[schema.target.name].notna().any()
    return frame, schema.target.name if has_target else None


def report(
    model_path: Path, data: str | None, reading: Reading, by: str | None, output: Path
) -> None:
    """Write the report."""
    check_output(output, model_path, *filter(None, [data]))
    model = open_model(model_path)
    X, target = _rows_to_check(model, data, reading, by)
    X, y = with_target(X, target) if target else (X, None)
    model.report(output, X, y, by=by)
    say(f"Wrote {output}")


def audit(model_path: Path, data: str | None, reading: Reading, as_json: bool) -> bool:
    """Print the audit, and return whether every rule held."""
    model = open_model(model_path)
    X, target = _rows_to_check(model, data, reading)
    found = model.audit(X, X.pop(target) if X is not None and target else None)
    say(json.dumps(found.to_dict(), indent=2, allow_nan=False) if as_json else found)
    return found.holds


def calibrate(
    model_path: Path,
    data: str,
    reading: Reading,
    by: str | None,
    max_error: float | None,
    confidence: float,
    output: Path,
) -> None:
    """Calibrate and save."""
    check_output(output, data)
    model = open_model(model_path)
    X, y = _labelled(model, data, reading, by)
    model.calibrate(X, y, by, max_error, confidence=confidence).save(output)
    say(f"Calibrated on {counted(len(y), 'row')}. Temperature: {model.temperature_:.3g}.")
    if max_error is not None:
        say(
            f"{model.decide(X)['refer'].mean():.0%} of these rows would be referred. With "
            f"{confidence:.0%} confidence, the error among the others is at most {max_error:g}."
        )
    say(f"Saved {output}")
