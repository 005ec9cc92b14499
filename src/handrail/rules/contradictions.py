"""Warning of rules that the training rows plainly contradict."""

from __future__ import annotations

import numpy as np
from scipy import stats

from handrail.errors import RuleWarning, counted, listing, warn
from handrail.families.tasks import task_of
from handrail.rules.kinds.base import BoundRule
from handrail.rules.kinds.ranges import RangeRule
from handrail.rules.kinds.shapes import ShapeRule, Stretch
from handrail.rules.language.printer import bound_text
from handrail.rules.ruleset import RuleSet
from handrail.tables.targets import Targets
from handrail.utils.arrays import Bools, Floats

_MAX_ROWS, _MAX_COLUMNS = 5000, 200
_PLAIN_Z, _PLAIN_CORRELATION = 5.0, 0.15


def warn_of_conflicts(ruleset: RuleSet, rows: Floats, targets: Targets, dropping: bool) -> None:
    """Count the rows that break each rule, and point out a trend that runs the other way."""
    fate = (
        "They were left out."
        if dropping
        else "They were kept. Check the rule and those rows; to leave them out, set "
        "conflicts='drop'."
    )
    y, counts = targets.values, targets.weight > 0
    for rule in ruleset.rules:
        own, joint = rule.conflicts(rows, y) & counts, ruleset.conflicts(rule, rows, y) & counts
        if own.any():
            advice = _on_the_bound(rule, rows, targets, own)
            warn(f"The rule {rule.text!r} is broken by {_some(own)}. {advice}{fate}", RuleWarning)
        if (reach := _reach(ruleset, rule, bool((joint & ~own).any()))) is not None:
            broken = f" That is broken by {_some(joint)}. {fate}" if joint.any() else ""
            warn(f"{reach}{broken}", RuleWarning)
        if (
            rule in ruleset.guarded
            and (moved := ruleset.forbids(rule, rows, y) & counts & ~joint).any()
        ):
            warn(
                f"The rule {rule.text!r} forbids the target of {_some(moved)}, where a blank or a "
                "doubtful label leaves its condition open, which counts as met. To exempt blanks, "
                "add 'is not missing' to the condition, or say what 'missing ... counts as'.",
                RuleWarning,
            )
    step = -(-len(rows) // _MAX_ROWS)
    for rule, stretch in ruleset.trends:
        if _runs_against(rule, stretch, rows[::step], targets[::step]):
            opposites = ("is higher", "is lower") if stretch.labels else ("increases", "decreases")
            opposite = opposites[stretch.sign > 0]
            warn(
                f"The training rows plainly run against the rule {rule.text!r}. It will be kept, "
                f"so {ruleset.schema.names[stretch.column]!r} will have almost no effect"
                f"{'' if stretch.is_whole else ' there'}. Did you mean '{opposite}'?",
                RuleWarning,
            )


def _some(rows: Bools) -> str:
    count, first = counted(int(rows.sum()), "training row"), int(rows.argmax()) + 1
    return f"{count} of {len(rows):,} (first: row {first})"


def _reach(ruleset: RuleSet, rule: BoundRule, is_broken: bool) -> str | None:
    """How far trends carry a bound, if rows break that or it leaves part of the condition idle."""
    guards = ruleset.guards_of(rule)
    idle = [guard for guard in guards if guard.condition.columns < rule.condition.columns]
    if not idle and not is_broken:
        return None
    trends = (shape.text for shape, each in ruleset.trends if each.column in rule.condition.columns)
    where = "rows beyond its own condition"
    if idle:
        condition = bound_text(idle[0].condition, ruleset.schema)
        where = f"every row where {condition}" if condition else "every row"
    return f"Together with {listing(dict.fromkeys(trends))}, the rule {rule.text!r} bounds {where}."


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
    seen = task_of(schema).observed_expectations(schema.target, targets)
    observed = np.atleast_2d(rule.subject.values(seen).T).sum(axis=0)
    ranks = stretch.ranks(schema, rows)
    kept = (
        ~np.isnan(ranks)
        & (targets.weight > 0)
        & (rule.applies(rows) | (not rule.statement.is_gated))
    )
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
