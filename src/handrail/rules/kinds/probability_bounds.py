"""A floor or a ceiling on a probability: `if nodes >= 10 then P(event == 1) >= 0.5`."""

from __future__ import annotations

import numpy as np

from handrail.families.tasks import Task
from handrail.predictive.class_sets import ClassSets
from handrail.predictive.tail_limits import Bound
from handrail.rules.kinds.probability import (
    ClassProbabilityRule,
    ProbabilityRule,
    RangeProbabilityRule,
)
from handrail.rules.kinds.restriction import GuardRule
from handrail.rules.language.binder import Binder
from handrail.rules.language.logic import MIRRORED, holds
from handrail.rules.language.syntax import (
    AllOf,
    Call,
    Chance,
    Compare,
    Node,
    Number,
    Restriction,
    Statement,
)
from handrail.utils.arrays import Floats


class ProbabilityBound(ProbabilityRule):
    """`wanted` is its floor and its ceiling."""

    kind = "probability bound"

    @classmethod
    def accepts(cls, statement: Statement, task: Task) -> bool:
        demand = statement.demand
        has_chance = any(isinstance(node, Chance) for node, _ in demand.walk())
        return task is cls.for_task and isinstance(demand, Restriction) and has_chance

    def _read(self, demand: Node, binder: Binder) -> tuple[Chance, tuple[Node, ...], float]:
        assert isinstance(demand, Restriction)
        whole, subjects = demand.condition, set()
        ends: dict[str, list[Node]] = {">": [], "<": []}
        for test in whole.parts if isinstance(whole, AllOf) else (whole,):
            if isinstance(test, Compare) and isinstance(test.right, Chance):
                test = Compare(test.right, MIRRORED[test.operator], test.left)
            if not (isinstance(test, Compare) and isinstance(test.left, Chance)):
                raise binder.error("put P(...) alone on one side, and nothing else in the rule.")
            if test.operator[0] not in ends:
                raise binder.error("a probability can have a floor or a ceiling, or be 'about'.")
            subjects.add(test.left)
            ends[test.operator[0]].append(test.right)
        if len(subjects) > 1:
            raise binder.error("it bounds two probabilities. Write a rule for each.")
        floor, ceiling = (
            Call(function, tuple(each)) if len(each) > 1 else next(iter(each), Number(loosest))
            for function, each, loosest in (("max", ends[">"], 0.0), ("min", ends["<"], 1.0))
        )
        return subjects.pop(), (floor, ceiling), 0.0


class ClassBoundRule(ProbabilityBound, ClassProbabilityRule, GuardRule[ClassSets]):
    """The guard moves each draw's probability to the bound that it has passed."""

    def __init__(self, statement: Statement, binder: Binder) -> None:
        super().__init__(statement, binder)
        self.guarantee = None if statement.prefer else "guard"

    @property
    def has_fixed_bounds(self) -> bool:
        return not any(each.columns for each in self.wanted)

    def sides(self) -> list[GuardRule[ClassSets]]:
        (floor, ceiling), (never, always) = self.wanted, (Number(0.0), Number(1.0))
        each = [[floor, always]] * (floor != never) + [[never, ceiling]] * (ceiling != always)
        return [self._copy(wanted=wanted) for wanted in each] if self.has_fixed_bounds else []

    def permitted(self, rows: Floats, unknown: bool) -> ClassSets:
        applies, (floor, ceiling) = (
            holds(self.condition, rows, unknown=not unknown),
            self._wanted(rows),
        )
        floor = np.where(applies, np.nan_to_num(floor, nan=float(not unknown)), 0)
        ceiling = np.where(applies, np.nan_to_num(ceiling, nan=float(unknown)), 1)
        bound = Bound(np.asarray(self.subject.chosen), floor, ceiling)
        anything = np.ones((len(rows), len(self.schema.classes)), bool)
        return ClassSets(anything, (bound,), self.schema.target.ranking)


class RangeBoundRule(ProbabilityBound, RangeProbabilityRule):
    """For a number. No guard can keep it, so it has to be a preference."""

    def __init__(self, statement: Statement, binder: Binder) -> None:
        super().__init__(statement, binder)
        if not statement.prefer:
            raise binder.error(
                "a bound on the probability of a number cannot be hard. Put 'prefer' before it to "
                "have it learnt and audited.",
                suggestion=f"prefer {self.standard_form}",
            )
