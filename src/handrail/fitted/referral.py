"""Deciding which rows to hand to a person."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from handrail.fitted.model import FittedModel
from handrail.predictive.base import Predictive
from handrail.utils.arrays import Bools, Floats


def unfamiliar(model: FittedModel, rows: Floats) -> Iterator[tuple[str, Bools]]:
    """Each reason to refer rows that has nothing to do with the prediction itself."""
    for flag in model.predictor.flags(rows, model.guard):
        if flag.category is not None:
            yield flag.note, flag.rows
    for reason, mask in model.training.familiarity.doubts(
        model.schema, model.encoder.columns, model.schema.as_in_training(rows)
    ):
        yield f"unfamiliar: {reason}", mask


def in_words(reasons: Iterable[tuple[str, Bools]], rows: int) -> np.ndarray:
    """Each row's reasons, joined; "" where there is none."""
    words = np.full(rows, "", dtype=object)
    for reason, mask in reasons:
        words[mask] = np.where(words[mask] == "", reason, words[mask] + f"; {reason}")
    return words


def referrals(model: FittedModel, rows: Floats, predictive: Predictive) -> np.ndarray:
    """Why each row should go to a person; "" if it need not."""
    reasons, calibration = list(unfamiliar(model, rows)), model.calibration
    if calibration and calibration.risk_limit is not None:
        reason = (
            "too uncertain: the risk of error is too high to keep errors within "
            f"{calibration.max_error:.3g}"
        )
        reasons.append((reason, predictive.uncalibrated.doubt > calibration.risk_limit))
    return in_words(reasons, len(rows))


def decide(model: FittedModel, X: Any) -> pd.DataFrame:
    """See `BNN.decide`."""
    rows = model.rows(X)
    parts = [
        (predictive.prediction, referrals(model, rows[block], predictive))
        for block, predictive in model.blocks(rows)
    ]
    prediction, reason = (np.concatenate(column) for column in zip(*parts, strict=True))
    index = X.index if isinstance(X, pd.DataFrame) else None
    return pd.DataFrame(
        {"prediction": prediction, "refer": reason != "", "reason": reason}, index=index
    )
