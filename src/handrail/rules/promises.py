"""What a model promises of each rule."""

from __future__ import annotations

from typing import NamedTuple

from handrail.families import Family
from handrail.rules.interplay import can_bend, can_undo
from handrail.rules.kinds.additive import AdditiveRule
from handrail.rules.kinds.base import BoundRule, Guarantee
from handrail.rules.kinds.shapes import ShapeRule
from handrail.rules.ruleset import RuleSet

_OFF_THE_BOUNDS = "wherever the guard does not hold the answer at a bound"


class Promise(NamedTuple):
    """A `guarantee` is for every input. A `scope` says how far the structure keeps it otherwise."""

    guarantee: Guarantee | None = None
    scope: str | None = None

    @property
    def is_hard(self) -> bool:
        """Whether it holds by construction, in its scope if it has one."""
        return any(self)

    def __str__(self) -> str:
        return f"hard {self.scope}" if self.scope else "hard" if self.guarantee else "audited"


def promise_of(rule: BoundRule, ruleset: RuleSet, family: Family, guard: bool) -> Promise:
    """`guard` says whether the guard is on."""
    guards = ruleset.guards if guard else []
    if any(can_undo(each, rule) for each in guards) or (rule.guarantee == "guard" and not guard):
        return Promise()
    limits: list[str | None] = []
    if isinstance(rule, AdditiveRule):
        limits = [_OFF_THE_BOUNDS if guards else None]
    elif isinstance(rule, ShapeRule) and rule.is_built_in:
        is_bent = rule.curvature and any(can_bend(each, rule) for each in guards)
        limits = [
            rule.scope,
            family.concave_scope if rule.curvature < 0 else None,
            _OFF_THE_BOUNDS if is_bent else None,
        ]
    scope = ", and ".join(filter(None, limits))
    return Promise(scope=scope) if scope else Promise(rule.guarantee)
