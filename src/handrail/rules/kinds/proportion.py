"""`claims is proportional to years`."""

from __future__ import annotations

import numpy as np

from handrail.families.tasks import REGRESSION, Task
from handrail.predictive.base import Predictive
from handrail.rules.kinds.base import Term, TermContext, answers
from handrail.rules.kinds.pairs import PairRule
from handrail.rules.kinds.subjects import require_target
from handrail.rules.language.binder import Binder
from handrail.rules.language.syntax import Name, Proportion, Statement
from handrail.utils.arrays import Floats


class ProportionRule(PairRule):
    """The column is the exposure. It is audited by doubling that."""

    kind = "proportional"

    def __init__(self, statement: Statement, binder: Binder) -> None:
        assert isinstance(statement.demand, Proportion)
        super().__init__(statement, binder, statement.demand.column)
        require_target(statement.demand.subject, binder)
        if self.task is not REGRESSION or not isinstance(statement.demand.subject, Name):
            raise binder.error("only a count or an amount can be proportional to a column.")
        self._build_in()
        if not self.guarantee:
            raise binder.error("it is built into the model, so it takes no 'if' or 'prefer'.")

    @classmethod
    def accepts(cls, statement: Statement, task: Task) -> bool:
        return isinstance(statement.demand, Proportion)

    def _other_values(self, column: int, values: Floats) -> Floats:
        return 2 * values[None]

    def _watched(self, predictive: Predictive, each_draw: bool) -> Floats:
        return answers(predictive, each_draw)

    def _pair_excess(self, before: Floats, after: Floats, rows: Floats, partner: Floats) -> Floats:
        return np.abs(after - 2 * before)

    def term(self, rows: Floats, context: TermContext) -> Term:
        raise NotImplementedError
