"""Tying a statement to a table as a rule of some kind, or refusing it with a way forward."""

from __future__ import annotations

from handrail.errors import RuleError
from handrail.families.tasks import task_of
from handrail.rules.kinds.about import AboutRule
from handrail.rules.kinds.base import BoundRule
from handrail.rules.kinds.classes import ClassRule
from handrail.rules.kinds.curvature import CurvatureRule, PeakRule
from handrail.rules.kinds.custom import CustomRule
from handrail.rules.kinds.invariance import InvarianceRule
from handrail.rules.kinds.monotone import MonotoneRule, PlacedPeakRule
from handrail.rules.kinds.order import OrderRule
from handrail.rules.kinds.parity import ParityRule
from handrail.rules.kinds.probability import ClassProbabilityRule, RangeProbabilityRule
from handrail.rules.kinds.probability_bounds import ClassBoundRule, RangeBoundRule
from handrail.rules.kinds.proportion import ProportionRule
from handrail.rules.kinds.ranges import RangeRule
from handrail.rules.kinds.slope import SlopeRule
from handrail.rules.language.binder import Binder
from handrail.rules.language.paraphrase import read_line
from handrail.rules.language.repairs import repairs
from handrail.rules.language.shorthand import spelt_out
from handrail.rules.language.syntax import Custom, Statement, Unreadable
from handrail.tables.schema import Schema

# The first that accepts a statement gets it.
KINDS: tuple[type[BoundRule], ...] = (
    ClassBoundRule,
    RangeBoundRule,
    RangeRule,
    ClassRule,
    MonotoneRule,
    SlopeRule,
    PlacedPeakRule,
    PeakRule,
    CurvatureRule,
    InvarianceRule,
    AboutRule,
    ClassProbabilityRule,
    RangeProbabilityRule,
    ParityRule,
    CustomRule,
    OrderRule,
    ProportionRule,
)


def bind(statement: Statement, schema: Schema) -> BoundRule:
    """Tie one parsed rule to a table."""
    try:
        return _bound(statement, schema)
    except RuleError as error:
        if error.suggestion or isinstance(statement.demand, Custom):
            raise
        raise _with_suggestion(error, statement.text, schema) from None


def _bound(statement: Statement, schema: Schema) -> BoundRule:
    if isinstance(statement.demand, Unreadable):
        raise RuleError(statement.demand.message)
    binder = Binder(statement.text, schema)
    in_full = spelt_out(statement, binder)
    assert isinstance(in_full, Statement)
    for kind in KINDS:
        if kind.accepts(in_full, task_of(schema.target)):
            rule = kind(in_full, binder)
            rule.statement = statement  # which, unlike `in_full`, does not depend on the table
            return rule
    raise binder.error(
        "a risk depends on its horizon, so a rule cannot bound it or give its value. It can have "
        "a trend ('risk increases with age'), ignore a column, or have parity."
    )


def _with_suggestion(error: RuleError, text: str, schema: Schema) -> RuleError:
    for repaired, misspelt in repairs(text, schema):
        try:
            rules = [_bound(statement, schema) for statement in read_line(repaired)]
            suggestion: str | None = "\n".join(rule.standard_form for rule in rules)
        except RuleError as further:
            suggestion = further.suggestion
        if suggestion:
            notes = [] if "Did you mean" in str(error) else misspelt
            return RuleError("\n".join([str(error), *notes]), suggestion=suggestion)
    return error
