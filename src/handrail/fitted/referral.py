"""Deciding which rows to hand to a person."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from handrail.errors import HandrailWarning, InputError, require_between, warn
from handrail.fitted.interest import class_code
from handrail.fitted.model import FittedModel
from handrail.predictive.base import Predictive
from handrail.utils.arrays import Bools, Floats


def _flagged(model: FittedModel, rows: Floats) -> Iterator[tuple[str, Bools]]:
    for flag in model.predictor.flags(rows, model.guard):
        if flag.category is not None:
            yield flag.note, flag.rows


def unfamiliar(
    model: FittedModel, rows: Floats, predictive: Predictive
) -> Iterator[tuple[str, Bools]]:
    """Each reason to refer rows that does not depend on calibration."""
    yield from _flagged(model, rows)
    for reason, mask in model.training.familiarity.doubts(
        model.schema, model.encoder, rows, predictive
    ):
        yield f"unfamiliar: {reason}", mask


def in_words(reasons: Iterable[tuple[str, Bools]], rows: int) -> np.ndarray:
    """Each row's reasons, joined; "" where there is none."""
    words = np.full(rows, "", dtype=object)
    for reason, mask in reasons:
        words[mask] = np.where(words[mask] == "", reason, words[mask] + f"; {reason}")
    return words


def reasons_to_refer(
    model: FittedModel, rows: Floats, predictive: Predictive, if_unfamiliar: bool = True
) -> Iterator[tuple[str, Bools]]:
    """Each reason in words, with the rows that it hands to a person.

    Unless `if_unfamiliar`, being far from the training rows is no reason.
    """
    yield from unfamiliar(model, rows, predictive) if if_unfamiliar else _flagged(model, rows)
    if (calibration := model.calibration) and calibration.risk_limit is not None:
        reason = (
            "too uncertain: the risk of error is too high to keep errors within "
            f"{calibration.max_error:.3g}"
        )
        original = predictive.uncalibrated
        is_doubtful = original.doubt > calibration.risk_limit
        if any(calibration.shift):  # the limit was shown for the original predictions
            is_doubtful |= predictive.encoded_prediction != original.encoded_prediction
        yield reason, is_doubtful


def referrals(model: FittedModel, rows: Floats, predictive: Predictive) -> np.ndarray:
    """Why each row should go to a person; "" if it need not."""
    return in_words(reasons_to_refer(model, rows, predictive), len(rows))


def cost_vector(model: FittedModel, costs: Any) -> Floats | None:
    """The cost of missing each class, from the user's mapping. One that it leaves out costs 1."""
    if costs is None:
        return None
    if not model.schema.classes or not isinstance(costs, Mapping):
        raise InputError("costs is for a classifier, and maps classes to the cost of missing them.")
    if model.schema.outcome.threshold is not None:
        raise InputError("The model decides by its threshold, so it takes no costs. Leave one out.")
    vector = np.ones(len(model.schema.classes))
    for label, cost in costs.items():
        require_between(f"The cost of {label!r}", cost)
        vector[class_code(model.schema.target, label, "costs")] = cost
    if np.ptp(vector) and model.calibration and model.calibration.max_error is not None:
        raise InputError(
            "max_error was shown for the most probable class, and would not hold for decisions by "
            "cost. Leave out the costs, or calibrate again without max_error."
        )
    for rule in model.rules.rules if np.ptp(vector) else ():
        if rule.about_population:
            warn(
                f"What the rule {rule.text!r} says of decisions is about the most probable class. "
                "It need not hold for decisions by cost, so check those on held-out rows.",
                HandrailWarning,
            )
    return vector


def decisions(predictive: Any, costs: Floats | None) -> np.ndarray:
    """The prediction; or, given costs, the class of least expected cost."""
    if costs is None:
        return np.asarray(predictive.prediction)
    return np.asarray(predictive.classes[(predictive.proba * costs).argmax(axis=1)])


def decide(model: FittedModel, X: Any, costs: Any = None) -> pd.DataFrame:
    """See `BNN.decide`."""
    rows, vector = model.rows(X), cost_vector(model, costs)
    parts = [
        (decisions(predictive, vector), referrals(model, rows[block], predictive))
        for block, predictive in model.blocks(rows)
    ]
    prediction, reason = (np.concatenate(column) for column in zip(*parts, strict=True))
    index = X.index if isinstance(X, pd.DataFrame) else None
    return pd.DataFrame(
        {"prediction": prediction, "refer": reason != "", "reason": reason}, index=index
    )
