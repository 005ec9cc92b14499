"""The column that a count or an amount is proportional to, such as the years insured."""

from __future__ import annotations

import numpy as np

from handrail.errors import (
    DataWarning,
    InputError,
    RuleError,
    RuleWarning,
    counted,
    suggestion,
    warn,
)
from handrail.rules.interplay import keeps_proportions
from handrail.rules.ruleset import RuleSet
from handrail.tables.schema import find_name
from handrail.utils.arrays import Bools, Floats


def exposure_columns(name: str | None, rules: RuleSet) -> set[int]:
    """The one that the argument or a rule names, if there is one."""
    schema, columns = rules.schema, {rule.column for rule in rules.proportions}
    if name is not None:
        if (found := find_name(name, schema.names)) is None:
            raise InputError(
                f"exposure names {name!r}, which X lacks. {suggestion(name, schema.names)}"
            )
        columns.add(schema.names.index(found))
    if len(columns) > 1:
        raise RuleError("There can be only one exposure. Multiply the columns into one.")
    if not columns:
        return set()
    column = schema.columns[position := columns.pop()]
    if column.kind != "number":
        raise InputError(f"The exposure, {column.name!r}, must be a number, not a {column.kind}.")
    falling = [(stretch.column, rule) for rule, stretch in rules.trends if stretch.sign < 0]
    for place, rule in (*rules.ignored.items(), *falling):
        if place == position:
            raise RuleError(
                f"The rule {rule.text!r} cannot hold, since the mean is proportional to "
                f"{column.name!r}. Remove the rule or the exposure."
            )
    for guard in () if rules.proportions else rules.guards:  # a rule gets this warning anyway
        if not keeps_proportions(guard, position):
            warn(
                f"Where the guard for {guard.text!r} moves a prediction, that is no longer "
                f"proportional to {column.name!r}.",
                RuleWarning,
            )
    return {position}


def exposed_rows(name: str, exposure: Floats, y: Floats, counted_rows: Bools) -> Bools:
    """Those of the counted rows that have some exposure. The others must have nothing to show."""

    def some(rows: Bools) -> str:
        return f"{counted(int(rows.sum()), 'row')} (first: row {int(rows.argmax()) + 1})"

    if (unusable := counted_rows & ~(exposure >= 0)).any():
        raise InputError(
            f"The exposure, {name!r}, is negative or missing in {some(unusable)}. Correct those "
            "rows, or leave them out."
        )
    unexposed = counted_rows & (exposure == 0)
    if (impossible := unexposed & (y != 0)).any():
        raise InputError(
            f"The exposure, {name!r}, is 0 in {some(impossible)} whose target is not. Nothing can "
            "happen without exposure: correct those rows, or leave them out."
        )
    if unexposed.any():
        warn(
            f"The exposure, {name!r}, is 0 in {some(unexposed)}. Such rows say nothing, and were "
            "left out.",
            DataWarning,
        )
    return np.asarray(counted_rows & ~unexposed)
