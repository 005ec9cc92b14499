"""Binding the parts that several kinds of rule share: the subject, and a column."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from handrail.families.subjects import ClassProbability, Mean, Risk, Subject, UpperTails
from handrail.rules.kinds.classes import class_mask
from handrail.rules.language.binder import Binder
from handrail.rules.language.syntax import TARGET, AllOf, AnyOf, Chance, Compare, Name, Node, Number
from handrail.utils.arrays import Bools


def require_target(subject: Node, binder: Binder) -> None:
    """Refuse a subject that is not the target or a probability of it."""
    is_target = isinstance(subject, Name) and binder.position(subject) == TARGET
    if not is_target and not isinstance(subject, Chance):
        raise binder.error(f"it must be about the target, {binder.schema.target.name!r}.")
    if isinstance(subject, Chance) and binder.condition(subject.event).columns != {TARGET}:
        raise binder.error("P(...) must hold a condition on the target and on nothing else.")


def require_risks(values: Iterable[float], binder: Binder) -> None:
    """If the target is a risk, refuse a number that cannot be one."""
    is_risk = not binder.schema.outcome.is_observed
    if is_risk and any(np.isfinite(value) and not -1e-9 < value < 1 + 1e-9 for value in values):
        raise binder.error("a risk lies between 0 and 1. Write 30% as 0.3.")


def bind_subject(subject: Node, binder: Binder) -> Subject:
    """The predicted number, or the probability of some classes."""
    require_target(subject, binder)
    classes, target = binder.schema.classes, binder.schema.target.name
    if not classes:
        if isinstance(subject, Chance):
            raise binder.error(f"{target!r} is a number here, so write it without P(...).")
        return Mean() if binder.schema.outcome.is_observed else Risk()
    return ClassProbability(chosen_classes(subject, binder))


def bind_trend_subject(subject: Node, binder: Binder) -> Subject:
    """The subject of a trend. For classes that have an order, it is all of their upper tails."""
    require_target(subject, binder)
    if isinstance(subject, Name) and (order := binder.schema.target.ranking):
        return UpperTails.of(order)
    return bind_subject(subject, binder)


def chosen_classes(subject: Node, binder: Binder) -> Bools:
    """(classes,): those whose probability is meant."""
    classes, target = binder.schema.classes, binder.schema.target.name
    if not isinstance(subject, Chance):
        if set(classes) != {0, 1}:
            raise binder.error(f"say which class is meant, as in P({target} == {classes[-1]!r}).")
        return np.array(classes) == 1
    blank = np.zeros((1, len(binder.schema.columns)))
    chosen = class_mask(binder.condition(subject.event), blank, len(classes))[0]
    if chosen.all() or not chosen.any():
        raise binder.error("that probability is always 0 or always 1.")
    return np.asarray(chosen)


def feature_position(name: Node, binder: Binder) -> int:
    """The position of a column that must not be the target."""
    if not isinstance(name, Name):
        raise binder.error("that needs a column, not an expression.")
    position = binder.position(name)
    if position == TARGET:
        raise binder.error(f"{name.value!r} is the target. Name one of the other columns there.")
    return position


def single_value(name: Name, written: Node, binder: Binder) -> float | None:
    """One number, date or label's code of the named column; None if it is anything else."""
    test = binder.condition(Compare(name, "==", written))
    test = test.parts[0] if isinstance(test, AllOf | AnyOf) and test.parts else test
    return (
        test.right.value if isinstance(test, Compare) and isinstance(test.right, Number) else None
    )
