"""Noticing that scikit-learn has renumbered the classes, which a rule would then mistake.

`cross_val_predict`, `VotingClassifier` and others fit a clone to the codes 0, 1, 2 in the place of
`y`. Nothing in those codes shows it, so the user's classes are looked for in the calls that clone.
"""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
from sklearn.preprocessing import LabelBinarizer, LabelEncoder

from handrail.errors import RuleError, listing
from handrail.rules.language.source import read_rules
from handrail.rules.language.syntax import Chance, Name, Order, Restriction

CallersClasses = tuple[Any, ...]


def callers_classes() -> CallersClasses:
    """The classes that the outermost scikit-learn call in progress has encoded, if any."""
    found: CallersClasses = ()
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__", "").startswith("sklearn."):
            held = vars(owner) if hasattr(owner := frame.f_locals.get("self"), "__dict__") else {}
            encoders = [
                each
                for each in (*frame.f_locals.values(), *held.values())
                if isinstance(each, LabelEncoder | LabelBinarizer)
            ]
            is_bagging = frame.f_globals["__name__"].endswith("_bagging")
            for each in [*encoders, *[owner] * is_bagging]:
                found = tuple(np.asarray(getattr(each, "classes_", ())).tolist()) or found
    return found


def require_own_classes(rules: Any, y: Any, original: CallersClasses) -> None:
    """Refuse a rule that names a class, if `y` holds codes in the place of the `original` ones."""
    if not original or np.asarray(y).dtype.kind not in "iu":
        return
    classes = np.unique(y).tolist()
    is_one_against_rest = classes == [0, 1] and len(original) > 2
    if set(classes) <= set(original) and not is_one_against_rest:
        return
    for statement in read_rules(rules, waits=True):
        match statement.demand:
            case Restriction() | Order(Name("y")):
                pass
            case _ if not any(isinstance(node, Chance) for node, _ in statement.walk()):
                continue
        raise RuleError(
            f"In the rule {statement.text!r}: scikit-learn has recoded the classes "
            f"{listing(original)} as {listing(classes)}, so the rule would be applied to the wrong "
            "class. Number the classes from 0 in y and in the rules, or use handrail.validate."
        )
