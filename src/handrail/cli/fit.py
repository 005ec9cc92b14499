"""`handrail fit`."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from handrail.cli.console import aligned, say
from handrail.cli.inputs import check_output, with_target
from handrail.cli.table_options import Reading
from handrail.cli.task_inference import gives_away, reason_to_leave_out, task_for
from handrail.errors import DataWarning, InputError, counted, listing, warn
from handrail.estimators.loader import ESTIMATORS
from handrail.methods.base import choose_method
from handrail.rules.language.source import read_rules
from handrail.rules.language.syntax import Name
from handrail.tables.columns import Column
from handrail.tables.reading.options import ReadOptions
from handrail.tables.reading.reader import RawTable
from handrail.tables.schema import match_names


@dataclass(frozen=True)
class Roles:
    """The columns that the user named."""

    target: str
    drop: list[str]
    use: list[str]
    group: str | None


def run(
    data: str,
    reading: Reading,
    roles: Roles,
    rules: list[Path | str],
    task: str | None,
    arguments: dict[str, Any],
    output: Path,
) -> None:
    """Say what was understood, fit, and save."""
    check_output(output, data, *(source for source in rules if isinstance(source, Path)))
    choose_method(arguments["method"])
    statements = read_rules(rules)
    table = RawTable.open(data, ReadOptions(**reading), [roles.target])
    target = table.find(roles.target, "--target")
    group = None if roles.group is None else table.find(roles.group, "--group")
    hidden = {table.find(name, "--drop"): "dropped" for name in roles.drop} | (
        {group: "the group"} if group else {}
    )
    if target in hidden:
        raise InputError(f"{target!r} is the target, so it cannot be dropped or be the group.")
    names = {
        node.value
        for statement in statements
        for node, _ in statement.walk()
        if isinstance(node, Name)
    }
    in_rules = {found for name in names for found in match_names([name], table.names).values()}
    forced = {table.find(name, "--use") for name in roles.use}
    X, y = with_target(
        table.frame([n for n in table.names if n not in hidden or n in in_rules or n == group]),
        target,
    )
    X = X.astype({name: "category" for name in forced & set(X.columns) if X[name].dtype == object})
    columns = {name: Column.of(name, cells) for name, cells in X.items()}
    for position, (name, column) in enumerate(columns.items()):
        reason = reason_to_leave_out(column, X[name], is_first=position == 0 and len(columns) > 1)
        if reason and name not in in_rules | forced:
            hidden.setdefault(name, reason)
    guessed, task = task is None, task or task_for(y)
    say(_summary(table, X, y, columns, hidden, in_rules, task, guessed))
    features = [name for name in columns if name not in hidden]
    if not features:
        raise InputError("No column is left to predict from. Keep one with --use.")
    if y.nunique() == 1 and task == "regression":
        warn(
            f"{target!r} is the same in every row, so there is nothing to learn but that.",
            DataWarning,
        )
    for name in features if len(features) > 1 else []:
        if gives_away(columns[name], X[name], y, task):
            warn(
                f"Column {name!r} gives the target away. If it is not known at the time of "
                "prediction, leave it out with --drop.",
                DataWarning,
            )
    checkpoint = (
        output.with_name(f"{output.name}.checkpoint")
        if (output.is_file() or not output.exists()) and arguments["time_budget"] is None
        else None
    )
    if checkpoint and checkpoint.exists():
        say(f"Found {checkpoint}: resuming if it is from this fit.", sys.stderr)
    sys.stdout.flush()
    rule_only = [name for name in columns if name in hidden and name in in_rules]
    estimator = ESTIMATORS[task]
    model = estimator(statements, rule_only=rule_only or None, checkpoint=checkpoint, **arguments)
    model.fit(
        X[[name for name in columns if name in features or name in rule_only]],
        y,
        None if group is None else X[group],
    )
    model.save(output)
    if group is not None:
        say(
            f"With these groups, a row counts for {model.likelihood_power_:.2g} of an "
            "independent one."
        )
    say(f"{model.diagnose()}\nSaved {output}")


def _summary(
    table: RawTable,
    X: pd.DataFrame,
    y: pd.Series,
    columns: dict[str, Column],
    hidden: dict[str, str],
    in_rules: set[str],
    task: str,
    guessed: bool,
) -> str:
    def described(name: str) -> tuple[str, str, str]:
        if name in hidden:
            return name, "for rules only" if name in in_rules else "left out", hidden[name]
        column, gaps = columns[name], int(X[name].isna().sum())
        return name, column.kind, column.summary + (f"; {gaps:,} missing" if gaps else "")

    named, alternative = task, "classification"
    if task == "classification":
        classes = listing(y.drop_duplicates().sort_values().tolist())
        named, alternative = f"{task} ({classes})", "regression"
    is_open = guessed and y.dtype.kind in "iuf" and y.nunique() <= 20
    other = f" For {alternative}, give --task." if is_open else ""
    lines = [
        f"Using {counted(len(y), 'row')} of {table.name}.",
        f"Target: {y.name}. Task: {named}.{other}",
        aligned([described(name) for name in table.names if name != y.name]),
    ]
    if set(hidden.values()) - {"dropped", "the group"}:
        lines.append("To use a column that was left out, give --use.")
    return "\n".join(lines)
