"""Tying a statement to a table as a rule of some kind, or refusing it with a way forward."""

from __future__ import annotations

import itertools

from handrail.errors import RuleError
from handrail.families.tasks import task_of
from handrail.rules.forms import nearest_forms
from handrail.rules.kinds.about import AboutRule
from handrail.rules.kinds.additive import AdditiveRule
from handrail.rules.kinds.base import BoundRule
from handrail.rules.kinds.classes import ClassRule
from handrail.rules.kinds.curvature import CurvatureRule, PeakRule
from handrail.rules.kinds.custom import CustomRule
from handrail.rules.kinds.declarations import ImputationRule, OrderRule
from handrail.rules.kinds.invariance import InvarianceRule
from handrail.rules.kinds.monotone import ContrastRule, MonotoneRule, PlacedPeakRule
from handrail.rules.kinds.parity import ParityRule
from handrail.rules.kinds.probability import ClassProbabilityRule, RangeProbabilityRule
from handrail.rules.kinds.probability_bounds import ClassBoundRule, RangeBoundRule
from handrail.rules.kinds.proportion import ProportionRule
from handrail.rules.kinds.ranges import RangeRule
from handrail.rules.kinds.slope import SlopeRule
from handrail.rules.language.binder import Binder
from handrail.rules.language.repairs import repairs
from handrail.rules.language.shorthand import spelt_out
from handrail.rules.language.source import read_line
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
    ContrastRule,
    AdditiveRule,
    ImputationRule,
)
_FORMS_SHOWN = 5


def bind(statement: Statement, schema: Schema) -> BoundRule:
    """Tie one parsed rule to a table."""
    try:
        return bind_plainly(statement, schema)
    except RuleError as error:
        if error.suggestion or isinstance(statement.demand, Custom):
            raise
        raise _with_suggestion(error, statement.text, schema) from None


def bind_plainly(statement: Statement, schema: Schema) -> BoundRule:
    """`bind`, whose errors suggest no other rule."""
    if isinstance(statement.demand, Unreadable):
        raise RuleError(statement.demand.message)
    binder = Binder(statement.text, schema)
    in_full = spelt_out(statement, binder)
    for kind in KINDS:
        if kind.accepts(in_full, task_of(schema)):
            rule = kind(in_full, binder)
            rule.statement = statement  # which, unlike `in_full`, does not depend on the table
            return rule
    raise binder.error(
        "a risk is a probability already. Write it without P(...), as in 'risk <= 0.3'."
    )


def _with_suggestion(error: RuleError, text: str, schema: Schema) -> RuleError:
    for repaired, notes in repairs(text, schema):
        if suggestion := _in_standard_form(repaired, schema):
            # A misspelling has been pointed out already.
            notes = [
                note for note in notes if "Did you mean" not in str(error) or "misspel" not in note
            ]
            return RuleError("\n".join([str(error), *notes]), suggestion=suggestion)
    forms = (
        form for form in nearest_forms(text, schema) if _in_standard_form(form, schema) == form
    )
    shown = "".join(f"\n  {form}" for form in itertools.islice(forms, _FORMS_SHOWN))
    return RuleError(f"{error}\nThe nearest forms of rule, with example values, are:{shown}")


def _in_standard_form(text: str, schema: Schema) -> str | None:
    """A line as the table would accept it, if it would."""
    try:
        return "\n".join(
            bind_plainly(statement, schema).standard_form for statement in read_line(text)
        )
    except RuleError as error:
        return error.suggestion
