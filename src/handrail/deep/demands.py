"""What a constraint asks of the outputs. Sentences and their penalties are the estimators' own."""

from __future__ import annotations

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from handrail.audit.findings import RuleAudit
from handrail.errors import RuleError, listing
from handrail.predictive.base import Predictive
from handrail.predictive.class_sets import ClassSets
from handrail.predictive.intervals import Intervals
from handrail.rules.binding import bind_plainly
from handrail.rules.kinds.about import AboutRule
from handrail.rules.kinds.base import Term, TermContext
from handrail.rules.kinds.classes import ClassRule
from handrail.rules.kinds.probability import DEFAULT_TOLERANCE, DistributionTerm
from handrail.rules.kinds.ranges import RangeRule
from handrail.rules.language.source import Rule, read_rules
from handrail.rules.language.syntax import ALWAYS
from handrail.tables.columns import Column
from handrail.tables.outcome import Outcome
from handrail.tables.schema import Schema
from handrail.utils.arrays import Floats

_ROUNDING = 0.011  # how far probabilities may be from adding up to 1, as 3 x 0.33 is


class Demand(ABC):
    """It is the same at every point of its region.

    Attributes:
        allowed: The permitted outputs, as one row.
    """

    text: str
    kind: str
    allowed: Any

    @abstractmethod
    def term(self, points: int, context: TermContext) -> Term:
        """Its factor in the prior, averaged over that many points."""

    @abstractmethod
    def excess(self, predictive: Predictive) -> Floats:
        """(rows,): how far each prediction breaks it. Positive means broken."""

    def violating_mass(self, predictive: Predictive) -> Floats | None:
        """(rows,): the probability of a forbidden output, if it forbids any."""
        return None

    def audit(self, predictives: Iterable[Predictive]) -> RuleAudit:
        """The findings on those batches. A sample of a region guarantees nothing."""
        parts = [(self.excess(each), self.violating_mass(each)) for each in predictives]
        excess = np.concatenate([excess for excess, _ in parts])
        masses = [mass for _, mass in parts if mass is not None]
        mass, rate = np.concatenate(masses) if masses else None, float(np.mean(excess > 0))
        return RuleAudit(
            text=self.text,
            kind=self.kind,
            holds=rate == 0,
            violation_rate=rate,
            row_violation_rate=rate,
            rows=len(excess),
            violating_mass=None if mass is None else float(mass.mean()),
            max_violating_mass=None if mass is None else float(mass.max()),
            worst_excess=float(excess.max()),
        )


def _rows(count: int) -> Floats:
    """Stand-ins for a region's points, since the rule reads no cell of them."""
    return np.zeros((count, 1))


class Sentence(Demand):
    """A rule of the estimators, on a table that has no column but `y`."""

    def __init__(self, rule: str, weight: float, shape: tuple[int, ...]) -> None:
        if len(statements := read_rules(Rule(rule, weight))) != 1:
            raise RuleError(f"A Constraint has one rule, not {len(statements)}: {rule!r}.")
        if statements[0].condition != ALWAYS:
            raise RuleError(f"Leave the 'if' out of {rule!r}: a Constraint's inputs say where.")
        target = Column.of_labels("y", list(range(*shape))) if shape else Column("y")
        forms = (
            f"The network's classes are 0 to {shape[0] - 1}. It takes a rule such as 'y != 0' or "
            "'y in [0, 1]', or a list with a probability for each class."
            if shape
            else "The network takes a rule such as '0 <= y <= 5' or 'y is about 3 within 0.5'."
        )
        try:
            bound = bind_plainly(statements[0], Schema((), Outcome.of(target)))
        except RuleError as error:
            raise RuleError(f"{error}\n{forms}") from None
        if not isinstance(bound, ClassRule | RangeRule | AboutRule):
            raise RuleError(f"A trained network cannot take the rule {bound.text!r}. {forms}")
        self._rule, self.text, self.kind = bound, bound.text, bound.kind
        self.allowed = allowed = bound.allowed(_rows(1))
        if allowed.is_empty[0]:
            raise RuleError(f"The rule {self.text!r} contradicts itself: it allows no value of y.")
        if isinstance(allowed, Intervals) and not (allowed.lower < allowed.upper).any():
            raise RuleError(
                f"No network gives an exact number, as {self.text!r} asks. Give a range, or say "
                "how near, as in 'y is about 3 within 0.5'."
            )

    def term(self, points: int, context: TermContext) -> Term:
        return self._rule.term(_rows(points), context)

    def excess(self, predictive: Predictive) -> Floats:
        return np.asarray(self._rule.excess(_rows(len(predictive)), lambda _: predictive)[0])

    def violating_mass(self, predictive: Predictive) -> Floats | None:
        if isinstance(self._rule, AboutRule):
            return None
        return predictive.probability_outside(self._rule.allowed(_rows(len(predictive))))


class Probabilities(Demand):
    """It holds where no set of classes has a probability more than 0.1 from the stated one."""

    kind = "probability"

    def __init__(self, rule: Any, weight: float, shape: tuple[int, ...]) -> None:
        try:
            wanted = np.asarray(rule, float)
        except (TypeError, ValueError):
            wanted = np.zeros(())
        if not shape or wanted.ndim != 1:
            raise RuleError(
                f"A Constraint's rule must be a sentence about y, or for a classifier a list with "
                f"a probability for each class; not {rule!r}."
            )
        if wanted.shape != shape:
            raise RuleError(
                f"The network has {shape[0]} classes, but a rule gives {len(wanted)} probabilities."
            )
        shown = f"[{listing(float(f'{each:.3g}') for each in wanted)}]"
        if not (wanted.min() >= 0 and abs(wanted.sum() - 1) <= _ROUNDING):
            raise RuleError(f"The probabilities {shown} must be at least 0, and add up to 1.")
        self.wanted, self.text = wanted / wanted.sum(), f"the probabilities are {shown}"
        self.allowed, self._weight = ClassSets(wanted[None] > 0), weight

    def term(self, points: int, context: TermContext) -> Term:
        strength = np.float32((context.concentration - 1) * self._weight / points)
        wanted = self.wanted.astype(np.float32)[:, None]
        return DistributionTerm(np.zeros((0, points), np.float32), wanted, np.asarray(strength))

    def excess(self, predictive: Predictive) -> Floats:
        distance = np.abs(predictive.expectation - self.wanted).sum(axis=1) / 2
        return np.asarray(distance - DEFAULT_TOLERANCE)


def can_all_hold(demands: Sequence[Demand]) -> bool:
    """Whether some output meets them all."""
    allowed = functools.reduce(operator.and_, (demand.allowed for demand in demands))
    stated = [demand.wanted for demand in demands if isinstance(demand, Probabilities)]
    return not allowed.is_empty[0] and all(
        np.allclose(wanted, stated[0]) and allowed.mask[0, wanted > 0].all() for wanted in stated
    )


def require_compatible(demands: Sequence[Demand]) -> None:
    """Refuse demands that no output meets together, and name the fewest that clash."""
    if can_all_hold(demands):
        return
    for demand in list(demands):
        if not can_all_hold(others := [other for other in demands if other is not demand]):
            demands = others
    raise RuleError(
        f"The rules {listing(demand.text for demand in demands)} contradict each other on the "
        "inputs that their regions share. Change one of them, or its region."
    )
