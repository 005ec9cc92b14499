"""Calibrating a fitted model on held-out rows."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from handrail.calibration.calibrated import Calibration
from handrail.calibration.conformal import Conformal
from handrail.calibration.level import LevelFit, Shiftable
from handrail.calibration.risk import largest_safe_risk
from handrail.errors import DataWarning, InputError, RuleError, require_between, warn
from handrail.families.tasks import CLASSIFICATION, SURVIVAL
from handrail.fitted.exposure import exposed_rows
from handrail.fitted.model import FittedModel
from handrail.fitted.referral import in_words, unfamiliar
from handrail.tables.frames import require_aligned
from handrail.tables.labels import spelling
from handrail.tables.targets import Targets
from handrail.utils.arrays import Floats

_MAX_HELD_NUMBERS = 2**23  # the temperature needs only so many rows, and they are held in memory
_MIN_ROWS_FOR_SIDES = 100  # with fewer, one threshold for both ends of an interval is steadier
_ERRORS_TO_REFUSE = 4.0


def calibrate(
    model: FittedModel,
    X: Any,
    y: Any,
    by: str | None,
    max_error: float | None,
    confidence: float,
    sample_weight: Any = None,
) -> FittedModel:
    """See `BNN.calibrate`. `model` must be uncalibrated."""
    require_aligned(X, y=y, sample_weight=sample_weight)
    schema, rows = model.schema, model.rows(X)
    targets = model.targets(y, rows, sample_weight)
    if not len(rows):
        raise InputError("There are no rows to calibrate on.")
    _check_request(model, by, max_error, confidence)
    if (exposure := model.encoder.exposure) is not None:
        name, given = schema.names[exposure.column], targets.weight > 0
        kept = exposed_rows(name, rows[:, exposure.column], targets.values, given)
        if (kept != given).any():
            targets = dataclasses.replace(targets, sample_weight=targets.weight * kept)
    if model.was_trained_on(rows, targets, _ERRORS_TO_REFUSE):
        raise InputError(
            "These rows are training rows, in whole or in part. Calibrating on them would make "
            "the model too sure. Use rows that it was not fitted to."
        )
    per_class = (
        model.task is CLASSIFICATION
        and by not in schema.names
        and spelling(by) in ("class", "y", spelling(schema.target.name))
    )
    if per_class:
        name, labels, codes = schema.target.name, list(schema.classes), targets.codes
    else:
        name, (labels, codes) = by or "", model.groups(X, by)
    order = np.random.default_rng(0).permutation(np.flatnonzero(targets.weight))
    targets = model.task.for_calibration(schema.outcome, targets)
    rows, targets, codes = rows[order], targets[order], codes[order]
    held: list[tuple[Shiftable, Targets]] = []

    def scored(block: slice, shiftable: Shiftable) -> tuple[Shiftable, list[Floats]]:
        predictive, own = shiftable(()), targets[block]
        return shiftable, [predictive.nonconformity(own), *predictive.side_scores(own)]

    scores = []
    for block, (shiftable, each) in model.predictor.blocks(
        rows, model.guard, scored, model.threads
    ):
        scores.append(each)
        if block.start * model.predictor.numbers_per_row < _MAX_HELD_NUMBERS:
            held.append((shiftable, targets[block]))
    conformal, *sides = (
        Conformal.of(name, labels, codes, each, targets.sample_weight)
        for each in np.concatenate(scores, axis=1)
    )
    temperature, shift = LevelFit(model.family, schema.target, held).best()
    is_two_sided = np.bincount(codes, targets.weight).min() >= _MIN_ROWS_FOR_SIDES
    calibration = Calibration(
        *(len(rows), temperature, conformal, per_class, model.guard),
        shift=shift,
        sides=tuple(sides) if is_two_sided else (),
    )
    model = dataclasses.replace(model, calibration=calibration)
    if max_error is None:
        return model
    limit = _risk_limit(model, rows, targets, max_error, confidence)
    limited = dataclasses.replace(
        calibration, max_error=float(max_error), confidence=float(confidence), risk_limit=limit
    )
    return dataclasses.replace(model, calibration=limited)


def _check_request(
    model: FittedModel, by: str | None, max_error: float | None, confidence: float
) -> None:
    if by is not None and not isinstance(by, str):
        raise InputError(
            "by must be a column's name, since predictions will need it too; or 'class'."
        )
    if by is not None and model.task is SURVIVAL:
        raise InputError(
            "Censored times give no conformal intervals, so there is nothing to calibrate by "
            "group. Leave by out."
        )
    if max_error is not None:
        if model.task is not CLASSIFICATION:
            raise InputError(
                "max_error is a share of wrong classes, so it needs a classifier. For a number, "
                "use intervals."
            )
        require_between("max_error", max_error, 0, 1)
        require_between("confidence", confidence, 0, 1)
    for column, rule in model.rules.ignored.items():
        if by is not None and spelling(by) == spelling(model.schema.names[column]):
            raise RuleError(
                f"Calibrating by {by!r} would make answers depend on it, against the rule "
                f"{rule.text!r}."
            )


def _risk_limit(
    model: FittedModel, rows: Floats, targets: Targets, max_error: float, confidence: float
) -> float:
    parts = [
        (
            predictive.uncalibrated.doubt,
            predictive.uncalibrated.losses(targets[block]) > 0,
            in_words(unfamiliar(model, rows[block], predictive), len(predictive)) == "",
        )
        for block, predictive in model.blocks(rows)
    ]
    risks, wrong, answerable = (np.concatenate(column) for column in zip(*parts, strict=True))
    limit = largest_safe_risk(
        risks[answerable], wrong[answerable], max_error, confidence, targets.weight[answerable]
    )
    if limit < 0:
        warn(
            f"These {len(rows):,} rows cannot show that any predictions keep errors within "
            f"{max_error:g}, so every row will be referred. Calibrate on more rows, or raise "
            "max_error.",
            DataWarning,
        )
    return limit
