"""What the hard rules allow each row, and the rows for which they cannot be checked."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from handrail.fitted.export.class_sets import FixedClassSets
from handrail.fitted.export.conditions import Cells, holds, value
from handrail.fitted.export.intervals import FixedIntervals
from handrail.fitted.export.solver import solve
from handrail.fitted.export.tensor import NotExpressibleError, Tensor, Value
from handrail.predictive.tail_limits import Bound
from handrail.rules.kinds.probability_bounds import ClassBoundRule
from handrail.rules.kinds.restriction import GuardRule, RestrictionRule
from handrail.rules.language.syntax import TARGET
from handrail.rules.ruleset import RuleSet


class Guard:
    """The rules at a block of rows. If it is not `on`, only the network's structure keeps any."""

    def __init__(self, rules: RuleSet, rows: Tensor, on: bool) -> None:
        self._rules, self._guards = rules, rules.guards if on else []
        self._classes = len(rules.schema.classes)
        self._cells = {index: rows[:, index : index + 1] for index in rules.columns}

    def _allowed(self, rule: GuardRule[Any], cells: Cells, unknown: bool = False) -> Any:
        if isinstance(rule, ClassBoundRule):
            bounds, ranking = (_bound(rule, cells, unknown),), self._rules.schema.target.ranking
            return FixedClassSets(self._anything.mask, bounds, ranking)
        if not isinstance(rule, RestrictionRule):
            raise NotExpressibleError(f"the rule {rule.text!r}")
        if not self._classes:
            return solve(rule.implication, cells, unknown)
        codes = np.arange(self._classes, dtype=float)[None]
        return FixedClassSets(holds(rule.implication, {**cells, TARGET: codes}, unknown))

    @property
    def _anything(self) -> Any:
        if self._classes:
            return FixedClassSets(np.ones((1, self._classes), bool))
        return FixedIntervals.everything()

    @functools.cached_property
    def allowed(self) -> Any:
        """`FixedIntervals` or `FixedClassSets`, under all the rules."""
        each = (self._allowed(rule, self._cells) for rule in self._guards)
        return functools.reduce(operator.and_, each, self._anything)

    @property
    def is_stuck(self) -> Value:
        """(rows,): where the rules contradict each other."""
        return self.allowed.is_empty[:, 0]

    def unchecked(self) -> Iterator[Value]:
        """(rows,) for each reason that `Predictor.flags` has to say that a rule was not checked."""
        rules, cells = self._rules, self._cells
        for hard in [*(rules.guarded if self._guards else ()), *rules.gated.values()]:
            for rule in rules.doubting(hard):
                if isinstance(rule, GuardRule):
                    yield self._allowed(rule, cells, True).differs_from(self._allowed(rule, cells))
                else:
                    is_met = holds(rule.condition, cells, True)
                    yield (is_met & ~holds(rule.condition, cells, False))[:, 0]
        for shape in self._rules.shapes:
            yield ~holds(shape.domain, self._cells, unknown=True)[:, 0]

    @functools.cached_property
    def gates(self) -> dict[int, Value]:
        """(rows,) for each of `RuleSet.gates`."""
        gated = self._rules.gated.items()
        return {position: holds(r.condition, self._cells, True)[:, 0] for position, r in gated}


def _bound(rule: ClassBoundRule, cells: Cells, unknown: bool) -> Bound:
    """See `ClassBoundRule.permitted`."""
    applies, ends = holds(rule.condition, cells, not unknown), []
    for loosest, expression in enumerate(rule.wanted):
        wanted, undefined = value(expression, cells), float(loosest if unknown else 1 - loosest)
        end = np.where(np.isnan(wanted), undefined, np.clip(wanted, 0, 1))
        ends.append(np.where(applies, end, float(loosest)))
    return Bound(np.asarray(rule.subject.chosen), *ends)
