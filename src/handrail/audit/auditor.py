"""Checking one rule: on fresh points, on the user's rows, and by searching for a counterexample."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from handrail.audit.additivity import largest_interaction
from handrail.audit.findings import Audit, Input, RuleAudit
from handrail.audit.groups import audit_parity
from handrail.errors import InputError, RuleWarning, require_between, require_count, warn
from handrail.fitted.model import FittedModel
from handrail.rules.kinds.additive import AdditiveRule
from handrail.rules.kinds.base import BoundRule
from handrail.rules.kinds.declarations import ColumnRule
from handrail.rules.kinds.pairs import PairRule
from handrail.rules.kinds.parity import ParityRule
from handrail.rules.kinds.restriction import GuardRule, RestrictionRule
from handrail.rules.region import Region
from handrail.rules.search import climb
from handrail.tables.frames import require_aligned
from handrail.tables.weights import read_weights
from handrail.utils.arrays import Floats, Ints

_STARTS = 48
_CLIMBING_STEPS = 25


def audit(
    model: FittedModel,
    X: Any,
    y: Any,
    points: int = 10_000,
    margin: float | None = None,
    sample_weight: Any = None,
    clusters: Ints | None = None,
) -> Audit:
    """See `BNN.audit`. Rows that share one of `clusters` are not independent."""
    require_count("points", points)
    if margin:
        require_between("margin", margin)
    if X is None and y is not None:
        raise InputError("y needs X: pass both or neither.")
    require_aligned(X, y=y, sample_weight=sample_weight)
    no_rows = np.zeros((0, len(model.schema.columns)))
    rows = no_rows if X is None else model.rows(X, model.rules.columns)[:, : no_rows.shape[1]]
    # A row without a target can still be audited.
    values = None if y is None else model.targets(y, rows, allow_missing=True).values
    rng = np.random.default_rng([model.predictor.seed, 1])  # other points than those of the fit
    auditor = Auditor(
        model, model.training.margin if margin is None else margin, points, rng, clusters
    )
    weight = read_weights(sample_weight, len(rows))
    found = Audit(tuple(auditor.audit(rule, rows, values, weight) for rule in model.rules.rules))
    for rule in found.rules:
        if rule.holds is None:
            warn(f"The rule {rule.text!r} was {rule.verdict}.", RuleWarning)
    return found


@dataclass(frozen=True, eq=False)
class Auditor:
    """Audits the model as it predicts: with its guard, if that is on, and at its temperature."""

    model: FittedModel
    margin: float
    points: int
    rng: np.random.Generator
    clusters: Ints | None = None

    def audit(
        self, rule: BoundRule, rows: Floats, y: Floats | None, weight: Floats | None = None
    ) -> RuleAudit:
        """`rows` are the user's, and may be none."""
        if isinstance(rule, ParityRule):
            blocks = (predictive for _, predictive in self.model.blocks(rows))
            found = audit_parity(rule, rows, blocks, weight, self.clusters)
        elif isinstance(rule, AdditiveRule):
            found = self._audit_additive(rule)
        elif isinstance(rule, ColumnRule):
            found = RuleAudit(text=rule.text, kind=rule.kind, holds=True, guarantee=rule.guarantee)
        else:
            found = self._audit_pointwise(rule, rows)
        conflicts = (
            int(self.model.rules.conflicts(rule, rows, y).sum())
            if y is not None
            and isinstance(rule, RestrictionRule)
            and rule.schema.outcome.is_observed
            else None
        )
        return dataclasses.replace(
            found,
            standard_form=rule.standard_form,
            unchecked_rows=int(self.model.rules.unchecked(rule, rows).sum()),
            conflicting_rows=conflicts,
        )

    def _audit_additive(self, rule: AdditiveRule) -> RuleAudit:
        region = Region(rule.condition, rule.schema, self.margin)
        points = region.sample(2 * max(self.points // 20, len(rule.additive)), self.rng)
        excess = largest_interaction(self.model, rule, points)
        guarantee, scope = self.model.promise(rule) if excess <= 0 else (None, None)
        return RuleAudit(
            text=rule.text,
            kind=rule.kind,
            holds=excess <= 0,
            guarantee=guarantee,
            fresh_points=len(points),
            worst_excess=excess,
            scope=scope,
        )

    def _answerable(self, rule: BoundRule, rows: Floats) -> np.ndarray:
        """Made-up rows may be ones for which the hard rules allow nothing."""
        ruleset = self.model.rules
        versions = [rows, *(rule.partners(rows) if isinstance(rule, PairRule) else [])]
        stuck = [ruleset.allowed(version, ruleset.guards).is_empty for version in versions]
        return ~np.any(stuck, axis=0) & rule.applies(rows)

    def _each(self, rule: BoundRule, rows: Floats, measure: Callable[[Floats], Floats]) -> Floats:
        """`measure` a block at a time; -inf for the rows that the rule does not cover."""
        values = np.full(len(rows), -np.inf)
        usable = np.flatnonzero(self._answerable(rule, rows))
        step = self.model.predictor.block_rows()
        for start in range(0, len(usable), step):
            block = usable[start : start + step]
            values[block] = measure(rows[block])
        return values

    def _excess(self, rule: BoundRule, rows: Floats, guard: bool = True) -> Floats:
        model = self.model if guard else dataclasses.replace(self.model, guard=False)
        return self._each(rule, rows, lambda part: rule.excess(part, model.predictive)[0])

    def _audit_pointwise(self, rule: BoundRule, rows: Floats) -> RuleAudit:
        region = Region(rule.condition, rule.schema, self.margin)
        guarantee, scope = self.model.promise(rule)
        # Each point of a pair rule costs several predictions.
        fresh = region.sample(
            max(1, self.points // 5) if isinstance(rule, PairRule) else self.points, self.rng
        )
        moved = region.move_into(self.rng.permutation(rows)[: len(fresh) // 4], self.rng)
        edge = region.move_into(fresh[: len(fresh) // 4], self.rng, onto_edge=True)
        inputs = np.vstack([fresh, rows, moved, edge])
        excess = self._excess(rule, inputs)
        on_fresh, on_rows = excess[: len(fresh)], excess[len(fresh) : len(fresh) + len(rows)]
        if not np.isfinite(excess).any() and not self._answerable(rule, inputs).any():
            return RuleAudit(text=rule.text, kind=rule.kind, holds=None)
        worst, worst_excess = self._search(
            rule, region, inputs, excess, 1 if guarantee else _CLIMBING_STEPS
        )
        found = RuleAudit(
            text=rule.text,
            kind=rule.kind,
            holds=worst_excess <= 0,
            guarantee=guarantee if worst_excess <= 0 else None,
            scope=scope if worst_excess <= 0 else None,
            violation_rate=_share(np.append(on_fresh, on_rows)) or 0.0,
            fresh_violation_rate=_share(on_fresh),
            row_violation_rate=_share(on_rows),
            fresh_points=int(np.isfinite(on_fresh).sum()),
            rows=int(np.isfinite(on_rows).sum()),
            worst=self._describe(rule, worst),
            worst_excess=worst_excess if np.isfinite(worst_excess) else None,
        )
        if isinstance(rule, GuardRule) and guarantee:
            alone = [_share(self._excess(rule, part, guard=False)) for part in (fresh, rows)]
            found = dataclasses.replace(found, guard_rate=alone[0], row_guard_rate=alone[1])
        if not isinstance(rule, RestrictionRule):
            return found
        mass = self._each(
            rule,
            np.vstack([fresh, rows, worst]),
            lambda part: self.model.predictive(part).probability_outside(rule.allowed(part)),
        )
        on_fresh = mass[: len(fresh)][np.isfinite(mass[: len(fresh)])]
        average = float(on_fresh.mean()) if len(on_fresh) else None
        return dataclasses.replace(
            found, violating_mass=average, max_violating_mass=float(mass.max(initial=0))
        )

    def _search(
        self, rule: BoundRule, region: Region, inputs: Floats, excess: Floats, steps: int
    ) -> tuple[Floats, float]:
        """Climb from the worst inputs so far, and from random ones in case those share a peak."""
        covered = np.flatnonzero(np.isfinite(excess))
        starts = np.append(
            np.argsort(-excess)[: _STARTS // 2], self.rng.permutation(covered)[: _STARTS // 2]
        )
        columns = {*self.model.encoder.read_columns, *rule.columns}
        found, scores = climb(
            lambda rows: self._excess(rule, rows), region, inputs[starts], columns, steps, self.rng
        )
        return found[scores.argmax()], float(scores.max())

    def _describe(self, rule: BoundRule, row: Floats) -> Input | tuple[Input, ...]:
        schema = self.model.schema
        shown = self.model.needed_columns | rule.columns
        if not isinstance(rule, PairRule):
            return schema.describe(row, shown)
        with np.errstate(invalid="ignore"):
            option = rule.excess_by_option(row[None], self.model.predictive, False).argmax()
        compared = sorted(
            rule.compared(row, int(option)),
            key=lambda each: [schema.columns[c].to_ranks(each[c]).item() for c in rule.varied],
        )
        return tuple(schema.describe(each, shown) for each in compared)


def _share(excess: Floats) -> float | None:
    checked = excess[excess > -np.inf]
    return float(np.mean(checked > 0)) if len(checked) else None
