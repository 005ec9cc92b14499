"""Calibrating a fitted model, and deciding which rows to hand to a person."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from handrail.arrays import Bools, Floats
from handrail.calibration import calibrated
from handrail.calibration.calibrated import Calibration
from handrail.calibration.conformal import Conformal
from handrail.calibration.risk import largest_safe_risk
from handrail.errors import DataWarning, InputError, RuleError, require_between, warn
from handrail.estimators.state import FittedState
from handrail.predictive import ClassPredictive
from handrail.rules.base import Predictive
from handrail.tables.columns import spelling
from handrail.tables.grouping import group_codes

_MOST_TEMPERATURE_BLOCKS = 8  # one number needs only so many rows, and each block is held in memory


def unfamiliar(state: FittedState, guard: bool, rows: Floats) -> Iterator[tuple[str, Bools]]:
    """Each reason to refer rows that has nothing to do with the prediction itself."""
    predictor = state.predictor
    for flag in predictor.flags(rows, guard):
        if flag.category is not None:
            yield flag.note, flag.rows
    for reason, mask in state.familiarity.doubts(predictor.schema, predictor.encoder.columns, rows):
        yield f"unfamiliar: {reason}", mask


def in_words(reasons: Iterable[tuple[str, Bools]], rows: int) -> np.ndarray:
    """Each row's reasons, joined; "" where there is none."""
    words = np.full(rows, "", dtype=object)
    for reason, mask in reasons:
        words[mask] = np.where(words[mask] == "", reason, words[mask] + f"; {reason}")
    return words


def referrals(state: FittedState, guard: bool, rows: Floats, untempered: Predictive) -> np.ndarray:
    """Why each row should go to a person; "" if it need not."""
    reasons = list(unfamiliar(state, guard, rows))
    calibration = state.calibration
    if (
        calibration
        and calibration.risk_limit is not None
        and isinstance(untempered, ClassPredictive)
    ):
        reason = (
            "too uncertain: the risk of error is too high to keep errors within "
            f"{calibration.max_error:.3g}"
        )
        reasons.append((reason, calibrated.risk(untempered) > calibration.risk_limit))
    return in_words(reasons, len(rows))


def calibrate(
    state: FittedState,
    guard: bool,
    table: Any,
    rows: Floats,
    y: Floats,
    by: str | None,
    max_error: float | None,
    confidence: float,
) -> Calibration:
    """See `BNN.calibrate`."""
    schema = state.predictor.schema
    if not len(rows):
        raise InputError("There are no rows to calibrate on.")
    if by is not None and not isinstance(by, str):
        raise InputError(
            "by must be a column's name, since predictions will need it too; or 'class'."
        )
    if max_error is not None:
        if not schema.classes:
            raise InputError(
                "max_error is a share of wrong classes, so it needs a classifier. For a number, "
                "use intervals."
            )
        require_between("max_error", max_error, 0, 1)
        require_between("confidence", confidence, 0, 1)
    for column, rule in state.predictor.rules.ignored.items():
        if by is not None and spelling(by) == spelling(schema.names[column]):
            raise RuleError(
                f"Calibrating by {by!r} would make answers depend on it, against the rule "
                f"{rule.text!r}."
            )
    per_class = (
        bool(schema.classes)
        and by not in schema.names
        and spelling(by) in ("class", "y", spelling(schema.target.name))
    )
    if per_class:
        name, labels, codes = schema.target.name, list(schema.classes), y.astype(int)
    else:
        name, (labels, codes) = by or "", group_codes(table, by, len(rows))
    order = np.random.default_rng(0).permutation(len(rows))
    rows, y, codes = rows[order], y[order], codes[order]
    held: list[tuple[Predictive, Floats]] = []
    scores, risks, wrong = [], [], []
    for stretch, predictive in state.predictor.blocks(rows, guard):
        scores.append(calibrated.scores(predictive, y[stretch]))
        if len(held) < _MOST_TEMPERATURE_BLOCKS:
            held.append((predictive, y[stretch]))
    temperature = calibrated.fitted_temperature(held)
    conformal = Conformal.of(name, labels, codes, np.concatenate(scores))
    if max_error is None:
        return Calibration(len(rows), temperature, conformal, per_class)
    for stretch, predictive in state.predictor.blocks(rows, guard):
        assert isinstance(predictive, ClassPredictive)
        risks.append(calibrated.risk(predictive))
        wrong.append(predictive._tempered(temperature).proba.argmax(axis=1) != y[stretch])
    answerable = in_words(unfamiliar(state, guard, rows), len(rows)) == ""
    limit = largest_safe_risk(
        np.concatenate(risks)[answerable], np.concatenate(wrong)[answerable], max_error, confidence
    )
    if limit < 0:
        warn(
            f"These {len(rows):,} rows cannot show that any predictions keep errors within "
            f"{max_error:g}, so every row will be referred. Calibrate on more rows, or raise "
            "max_error.",
            DataWarning,
        )
    return Calibration(
        len(rows), temperature, conformal, per_class, float(max_error), float(confidence), limit
    )
