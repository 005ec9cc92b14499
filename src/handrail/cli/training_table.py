"""From the options of `fit`, `rules` and `validate` to an estimator and its table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from handrail.cli.console import aligned, say
from handrail.cli.fit_options import Fitting
from handrail.cli.inputs import challenger_columns, with_target
from handrail.cli.table_options import Reading
from handrail.errors import DataWarning, InputError, counted, listing, warn
from handrail.estimators.base import BNN
from handrail.estimators.loader import ESTIMATORS
from handrail.methods.base import choose_method
from handrail.rules.language.source import read_rules
from handrail.rules.language.syntax import names_of
from handrail.tables.columns import Column
from handrail.tables.labels import missing_words
from handrail.tables.reading.formats import EXACT, Format, formats_of
from handrail.tables.reading.options import ReadOptions
from handrail.tables.reading.reader import RawTable
from handrail.tables.schema import match_names
from handrail.training.identifiers import (
    identifier_codes,
    is_key_name,
    repeating_identifier,
    unusable_columns,
)
from handrail.training.task_inference import stated_task, task_for

_ROLES, _CHALLENGER = ("the group", "the weight", "the exposure"), "a challenger"
_FOUND_GROUP, _TIME = "an ID that repeats, so rows are grouped by it", "the time"


@dataclass(frozen=True)
class Roles:
    """The columns that the user named."""

    target: str
    drop: list[str]
    use: list[str]
    group: str | None
    exposure: str | None = None
    weight: str | None = None
    event: str | None = None
    random: list[str] = field(default_factory=list)

    def found_in(self, table: RawTable) -> Roles:
        """These roles, with each name spelt as the table spells it."""

        def find(option: str, names: Any) -> Any:
            if isinstance(names, list):
                return [find(option, name) for name in names]
            return None if names is None else table.find(names, f"--{option}")

        found = Roles(**{option: find(option, names) for option, names in vars(self).items()})
        for name in found.targets:
            if name in (*found.unseen, *found.random) or found.event == found.target:
                raise InputError(
                    f"{name!r} is the target, so it cannot be dropped or have another role."
                )
        return found

    @property
    def targets(self) -> list[str]:
        """The target; or the time, and the event."""
        return [self.target] if self.event is None else [self.target, self.event]

    @property
    def unseen(self) -> dict[str, str]:
        """The columns that the network is not shown, each with the reason."""
        special = zip((self.group, self.weight, self.exposure), _ROLES, strict=True)
        return dict.fromkeys(self.drop, "dropped") | {name: role for name, role in special if name}


class Training(NamedTuple):
    """What `fit` is given, and any further columns that were asked for."""

    estimator: BNN
    X: pd.DataFrame
    y: Any
    groups: pd.Series | None
    sample_weight: pd.Series | None
    beside: dict[str, pd.Series]
    challengers: dict[str, pd.Series]


def read_training_table(
    data: str,
    reading: Reading,
    fitting: Fitting,
    challengers: Sequence[str] = (),
    **also: str | None,
) -> Training:
    """Read the table, choose its columns and its task, and say what was chosen.

    `also` has further options that name a column, which is read even if it is dropped.
    """
    roles, (_, rules, task, arguments) = Roles(**fitting.roles), fitting
    choose_method(arguments["method"])
    statements = read_rules(rules, waits=True)
    table = RawTable.open(data, ReadOptions(**reading), [roles.target])
    roles = roles.found_in(table)
    hidden = {name: role for name, role in roles.unseen.items() if name not in roles.random}
    rivals = challenger_columns(table, challengers, roles.targets)
    hidden |= dict.fromkeys(rivals, _CHALLENGER)
    names = names_of(statements)
    in_rules = {found for name in names for found in match_names([name], table.names).values()}
    named = {option: table.find(name, f"--{option}") for option, name in also.items() if name}
    wanted = {*in_rules, *named.values()}
    wanted |= {name for name in roles.drop if is_key_name(name)}  # it may still be the grouping
    read = [name for name in table.names if hidden.get(name) != "dropped" or name in wanted]
    X, y = with_target(table.frame(read), *roles.targets)
    _require_plain_classes(y)
    beside = {option: (X if name in X else pd.DataFrame(y))[name] for option, name in named.items()}
    columns = {
        name: Column.of(name, cells.astype("category") if name in roles.random else cells)
        for name, cells in X.items()
    }
    unnamed = [name for name in columns if name not in {*in_rules, *roles.use, *roles.random}]
    if "time" in named and named["time"] in unnamed:
        hidden.setdefault(named["time"], _TIME)
    hidden = unusable_columns(X[unnamed]) | hidden
    identifier = None if roles.group else repeating_identifier(X, unnamed)
    if identifier is not None:
        hidden[identifier] = _FOUND_GROUP
    arguments = arguments | ({} if roles.exposure is None else {"exposure": roles.exposure})
    stated = stated_task(task, arguments, statements, roles.targets)
    task = stated or task_for(y, statements)
    say(_summary(table, X, y, columns, hidden, in_rules, task, guessed=stated is None))
    features = {name: column for name, column in columns.items() if name not in hidden}
    if not features:
        raise InputError("No column is left to predict from. Keep one with --use.")
    if task == "regression" and y.nunique() == 1:
        warn(
            f"{y.name!r} is the same in every row, so there is nothing to learn but that.",
            DataWarning,
        )
    rule_only = [name for name in columns if name in hidden and name in in_rules]
    needed = [name for name in columns if name in (*features, *rule_only, roles.exposure)]
    groups, weights = (None if name is None else X[name] for name in (roles.group, roles.weight))
    if identifier is not None:
        groups = pd.Series(identifier_codes(X[identifier]), X.index, name=identifier)
    use = [name for name in roles.use if name in features]
    estimator = ESTIMATORS[task](
        statements,
        rule_only=rule_only or None,
        use=use or None,
        random_effects=roles.random or None,
        **arguments,
    )
    return Training(estimator, X[needed], y, groups, weights, beside, dict(X[rivals].items()))


def _require_plain_classes(y: Any) -> None:
    if y.ndim > 1 or y.dtype.kind != "O" or formats_of(y).get(y.name, Format("")).style == EXACT:
        return
    if words := missing_words(y.unique()):
        raise InputError(
            f"The target, {y.name!r}, holds {words[0]!r}. If that is a class, give --text "
            f"{y.name}; if it means a missing value, --missing {words[0]}."
        )


def _summary(
    table: RawTable,
    X: pd.DataFrame,
    y: Any,
    columns: dict[str, Column],
    hidden: dict[str, str],
    in_rules: set[str],
    task: str,
    guessed: bool,
) -> str:
    def described(name: str) -> tuple[str, str, str]:
        if name in hidden:
            if hidden[name] in (*_ROLES, _CHALLENGER):
                return name, "not an input", hidden[name]
            return name, "for rules only" if name in in_rules else "left out", hidden[name]
        column, gaps = columns[name], int(X[name].isna().sum())
        return name, column.kind, column.summary + (f"; {gaps:,} missing" if gaps else "")

    named, alternative, targets = task, "classification", pd.DataFrame(y).columns.tolist()
    if task == "classification":
        classes = listing(y.drop_duplicates().sort_values().tolist())
        named, alternative = f"{task} ({classes})", "regression"
    is_open = guessed and y.dtype.kind in "iuf" and y.nunique() <= 20
    other = f" For {alternative}, give --task." if is_open else ""
    lines = [
        f"Using {counted(len(y), 'row')} of {table.name}.",
        f"Target: {' and '.join(targets)}. Task: {named}.{other}",
        aligned([described(name) for name in table.names if name not in targets]),
    ]
    if set(hidden.values()) - {"dropped", _CHALLENGER, *_ROLES}:
        lines.append("To use a column that was left out, give --use.")
    return "\n".join(lines)
