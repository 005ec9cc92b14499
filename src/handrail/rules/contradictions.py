"""Warning of rules that the training rows plainly contradict."""

from __future__ import annotations

import numpy as np
from scipy import stats

from handrail.errors import RuleWarning, counted, warn
from handrail.families.tasks import task_of
from handrail.rules.kinds.base import BoundRule
from handrail.rules.kinds.ranges import RangeRule
from handrail.rules.kinds.shapes import ShapeRule, Stretch
from handrail.rules.ruleset import RuleSet
from handrail.tables.targets import Targets
from handrail.utils.arrays import Bools, Floats

_MAX_ROWS, _MAX_COLUMNS = 5000, 200
_PLAIN_Z, _PLAIN_CORRELATION = 5.0, 0.15


def warn_of_conflicts(ruleset: RuleSet, rows: Floats, targets: Targets, dropping: bool) -> None:
    """Count the rows that break each rule, and point out a trend that runs the other way."""
    for rule in ruleset.rules:
        conflicts = rule.conflicts(rows, targets.values) & (targets.weight > 0)
        if conflicts.any():
            fate = (
                "They were left out."
                if dropping
                else "They were kept. Check the rule and those rows; to leave them out, set "
                "conflicts='drop'."
            )
            warn(
                f"The rule {rule.text!r} is broken by "
                f"{counted(int(conflicts.sum()), 'training row')} of {len(rows):,} (first: row "
                f"{int(conflicts.argmax()) + 1}). {_on_the_bound(rule, rows, targets, conflicts)}"
                f"{fate}",
                RuleWarning,
            )
    step = -(-len(rows) // _MAX_ROWS)
    for rule, stretch in ruleset.trends:
        if _runs_against(rule, stretch, rows[::step], targets[::step]):
            opposite = "decreases" if stretch.sign > 0 else "increases"
            warn(
                f"The training rows plainly run against the rule {rule.text!r}. It will be kept, "
                f"so {ruleset.schema.names[stretch.column]!r} will have almost no effect"
                f"{'' if stretch.is_whole else ' there'}. Did you mean '{opposite}'?",
                RuleWarning,
            )


def _on_the_bound(rule: BoundRule, rows: Floats, targets: Targets, conflicts: Bools) -> str:
    if not isinstance(rule, RangeRule):
        return ""
    y = targets.values[conflicts]
    is_just_outside = np.abs(rule.allowed(rows[conflicts]).nearest(y) - y) <= np.spacing(np.abs(y))
    advice = "Most lie exactly on its bound, which >= or <= would allow. "
    return advice if is_just_outside.mean() > 0.5 else ""


def _runs_against(rule: ShapeRule, stretch: Stretch, rows: Floats, targets: Targets) -> bool:
    """Whether ranks do, both alone and once the other columns are allowed for."""
    schema = rule.schema
    seen = task_of(schema.target).observed_expectations(schema.target, targets)
    observed = np.atleast_2d(rule.subject.values(seen).T).sum(axis=0)
    ranks = schema.columns[stretch.column].to_ranks(rows[:, stretch.column])
    kept = (ranks >= stretch.low) & (ranks <= stretch.high) & (targets.weight > 0)
    others = [np.ones(len(rows))]
    for index, column in enumerate(schema.columns):
        if index == stretch.column:
            continue
        if column.kind == "category":
            others += [rows[:, index] == code for code in range(min(len(column.categories), 20))]
        else:
            others.append(np.nan_to_num(stats.rankdata(rows[:, index], nan_policy="omit")))
    if (freedom := kept.sum() - len(others := others[:_MAX_COLUMNS])) < 30:
        return False
    pair = stats.rankdata([ranks[kept], observed[kept]], axis=1).T
    design = np.array(others, float).T[kept]
    left = pair - design @ np.linalg.lstsq(design, pair)[0]
    if left.std(axis=0).min() < 1e-6:
        return False
    weakest = min(-stretch.sign * np.corrcoef(each.T)[0, 1] for each in (pair, left))
    return bool(weakest > max(_PLAIN_CORRELATION, _PLAIN_Z / np.sqrt(freedom)))
