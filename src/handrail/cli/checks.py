"""`handrail evaluate`, `audit`, `suggest`, `calibrate` and `report`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from handrail.cli.console import say
from handrail.cli.inputs import (
    challenger_columns,
    check_output,
    open_model,
    open_table,
    source_of,
    with_target,
)
from handrail.cli.report_options import Reporting
from handrail.cli.table_options import Reading
from handrail.errors import InputError, counted
from handrail.estimators.base import BNN
from handrail.evaluation.report.cover import Cover
from handrail.evaluation.scores import evaluate as evaluate_model
from handrail.families.tasks import SURVIVAL
from handrail.fitted.inputs import typed_for


class Labelled(NamedTuple):
    """A table's rows, and their targets, weights and challengers if it has any."""

    X: pd.DataFrame | None
    y: Any = None
    sample_weight: pd.Series | None = None
    challengers: dict[str, pd.Series] | None = None


def _labelled(
    model: BNN,
    data: str | None,
    reading: Reading,
    by: str | None,
    weight: str | None,
    *,
    needs_target: bool = True,
    keeps_unlabelled: bool = False,
    challengers: Sequence[str] = (),
) -> Labelled:
    if data is None:
        if weight is not None or challengers:
            option = "--challenger" if challengers else "--weight"
            raise InputError(f"{option} names a column of DATA, so it needs DATA.")
        return Labelled(None)
    fitted, table = model.fitted_model_, open_table(model, data, reading)
    names = fitted.schema.outcome.columns
    for name in names if needs_target else ():
        table.find(name, "the target")
    if weight is not None:
        table.find(weight, "--weight")
    rivals = challenger_columns(table, challengers, names)
    in_rules = [] if needs_target else [fitted.schema.names[i] for i in fitted.rules.columns]
    X, y = typed_for(fitted, table, [*in_rules, *names, by, weight, *rivals]), None
    if needs_target or all(name in X and X[name].notna().any() for name in names):
        whole = X.drop(columns=list(names)), X[list(names)].squeeze("columns")
        X, y = whole if keeps_unlabelled else with_target(X, *names)
    return Labelled(X, y, None if weight is None else X[weight], dict(X[rivals].items()))


def evaluate(
    model_path: Path,
    data: str,
    reading: Reading,
    by: str | None,
    level: float,
    as_json: bool,
    weight: str | None,
    at: float | None,
) -> None:
    """Print the scores."""
    model = open_model(model_path)
    fitted = model.fitted_model_
    if at is not None and fitted.task is not SURVIVAL:
        raise InputError("--at is for a survival model, which this is not. Leave it out.")
    X, y, weights, _ = _labelled(model, data, reading, by, weight)
    groups = pd.DataFrame(y)[by] if by in fitted.schema.outcome.columns else by
    scores = evaluate_model(fitted, X, y, groups, level, weights, at)
    say(json.dumps(scores, indent=2, allow_nan=False) if as_json else scores)


def report(
    model_path: Path,
    data: str | None,
    reading: Reading,
    reporting: Reporting,
    by: str | None,
    output: Path,
    weight: str | None,
) -> None:
    """Write the report."""
    check_output(output, model_path, *filter(None, [data]))
    model = open_model(model_path)
    X, y, weights, rivals = _labelled(
        model, data, reading, by, weight, needs_target=False, challengers=reporting.challengers
    )
    source = None if data is None else source_of(data, reading)
    cover = Cover.of(reporting.about, source, reporting.command)
    model._report(output, cover, X, y, by, weights, rivals)  # noqa: SLF001
    say(f"Wrote {output}")


def audit(
    model_path: Path, data: str | None, reading: Reading, as_json: bool, weight: str | None
) -> bool:
    """Print the audit, and return whether every rule held."""
    model = open_model(model_path)
    X, y, weights, _ = _labelled(
        model, data, reading, None, weight, needs_target=False, keeps_unlabelled=True
    )
    found = model.audit(X, y, sample_weight=weights)
    say(json.dumps(found.to_dict(), indent=2, allow_nan=False) if as_json else found)
    return found.holds


def suggest(model_path: Path, data: str, reading: Reading, as_json: bool) -> None:
    """Print the suggestions as a rules file, or as JSON."""
    model = open_model(model_path)
    X, y, *_ = _labelled(model, data, reading, None, None)
    found = model.suggest_rules(X, y)
    say(json.dumps(found.to_dict(), indent=2) if as_json else str(found))


def calibrate(
    model_path: Path,
    data: str,
    reading: Reading,
    by: str | None,
    max_error: float | None,
    confidence: float,
    output: Path,
    weight: str | None,
) -> None:
    """Calibrate and save."""
    check_output(output, data)
    model = open_model(model_path)
    X, y, weights, _ = _labelled(model, data, reading, by, weight)
    model.calibrate(X, y, by, max_error, confidence=confidence, sample_weight=weights)
    model._name_calibration(source_of(data, reading)).save(output)  # noqa: SLF001
    say(f"Calibrated on {counted(len(y), 'row')}. Temperature: {model.temperature_:.3g}.")
    if max_error is not None:
        say(
            f"{model.decide(X)['refer'].mean():.0%} of these rows would be referred. With "
            f"{confidence:.0%} confidence, the error among the others is at most {max_error:g}."
        )
    say(f"Saved {output}")
