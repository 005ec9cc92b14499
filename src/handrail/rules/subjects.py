"""What a rule speaks about: the predicted number, or the probability of some classes."""

from __future__ import annotations

import numpy as np

from handrail.arrays import Bools, Floats
from handrail.compiling import Array
from handrail.rules.base import Predictive, answers
from handrail.rules.binding import Binder
from handrail.rules.classes import class_mask, log_odds
from handrail.rules.syntax import TARGET, Chance, Name, Node


def require_target(subject: Node, binder: Binder) -> None:
    """Refuse a subject that is not the target or a probability of it."""
    if isinstance(subject, Name) and binder.position(subject) != TARGET:
        raise binder.error(f"it must be about the target, {binder.schema.target.name!r}.")
    if isinstance(subject, Chance) and binder.condition(subject.event).columns != {TARGET}:
        raise binder.error("P(...) must hold a condition on the target and on nothing else.")


def chosen_classes(subject: Node, binder: Binder) -> Bools | None:
    """(classes,): those whose probability is meant; None for a regression's prediction."""
    require_target(subject, binder)
    classes, target = binder.schema.classes, binder.schema.target.name
    if not classes:
        if isinstance(subject, Chance):
            raise binder.error(f"{target!r} is a number here, so write it without P(...).")
        return None
    if not isinstance(subject, Chance):
        if set(classes) != {0, 1}:
            raise binder.error(f"say which class is meant, as in P({target} == {classes[-1]!r}).")
        return np.array(classes) == 1
    blank = np.zeros((1, len(binder.schema.columns)))
    chosen = class_mask(binder.condition(subject.event), blank, len(classes))[0]
    if chosen.all() or not chosen.any():
        raise binder.error("that probability is always 0 or always 1.")
    return np.asarray(chosen)


def feature_position(name: Name, binder: Binder) -> int:
    """The position of a column that must not be the target."""
    position = binder.position(name)
    if position == TARGET:
        raise binder.error(f"{name.value!r} is the target. Name one of the other columns there.")
    return position


def subject_values(predictive: Predictive, chosen: Bools | None, each_draw: bool) -> Floats:
    """Draws x rows, or 1 x rows: the subject in the user's units."""
    values = answers(predictive, each_draw)
    return values if chosen is None else values[..., chosen].sum(axis=-1)


def subject_score(outputs: Array, chosen: Array | None) -> Array:
    """(points,): the subject on the network's own scale, which for classes is log odds."""
    return outputs[0] if chosen is None else log_odds(outputs, chosen[:, None])
