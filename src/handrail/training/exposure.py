"""The column that a count or an amount is proportional to, such as the years insured."""

from __future__ import annotations

from handrail.errors import (
    InputError,
    RuleError,
    RuleWarning,
    suggestion,
    warn,
)
from handrail.rules.interplay import keeps_proportions
from handrail.rules.ruleset import RuleSet
from handrail.tables.schema import find_name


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
