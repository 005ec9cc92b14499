"""Summarising the training rows, and the model's answers for them, to compare new rows with."""

from __future__ import annotations

import dataclasses

import numpy as np

from handrail.calibration.background import background_of
from handrail.calibration.histogram import Histogram
from handrail.calibration.links import links_of
from handrail.calibration.profile import Profile
from handrail.calibration.weights import effective_weights
from handrail.fitted.model import FittedModel
from handrail.fitted.referral import unfamiliar
from handrail.fitted.shapley import expectations
from handrail.tables.targets import Targets
from handrail.utils.arrays import Bools, Floats, Ints

_PREDICTED_ROWS, _SCORED_ROWS = 2048, 20_000


def with_profile(
    model: FittedModel, rows: Floats, weight: Floats, groups: Ints | None
) -> FittedModel:
    """A copy of the model with a profile of its training rows."""
    schema, effective = model.schema, effective_weights(weight)
    histograms = {
        index: Histogram.of(rows[:, index], effective, len(column.categories), groups)
        for index, column in enumerate(schema.columns)
        if column.kind != "unused"
    }
    some = np.random.default_rng(0).permutation(len(rows))[:_PREDICTED_ROWS]
    predictions, is_referred = answers(model, rows[some])
    profile = Profile(
        columns=tuple(histograms.get(index) for index in range(len(schema.columns))),
        links=links_of(schema, histograms, rows),
        predictions=Histogram.of(
            predictions,
            effective_weights(weight[some]),
            groups=None if groups is None else groups[some],
        ),
        referred=float(np.average(is_referred, weights=weight[some])),
    )
    return dataclasses.replace(model, training=dataclasses.replace(model.training, profile=profile))


def with_scores(model: FittedModel, rows: Floats, targets: Targets) -> FittedModel:
    """A copy of the model with its scores on these rows, or on a sample of a long table."""
    usable = np.flatnonzero((targets.weight > 0) & model.answerable(rows))
    if not len(some := np.sort(np.random.default_rng(0).permutation(usable)[:_SCORED_ROWS])):
        return model
    rows, targets = rows[some], targets[some]
    if exposure := model.encoder.exposure:
        targets = targets.with_extras(exposure=exposure.relative(rows))
    first, *later = (each.point_scores(targets[block]) for block, each in model.blocks(rows))
    found = first.joined(later).about(model.positive, model.schema.outcome.threshold)
    averages = found.averages(targets.weight).items()
    # Rounded, since the last digits of a sum over rows can give away those rows' targets.
    scores = {k: float(f"{v:.3g}") for k, v in averages if isinstance(v, float) and np.isfinite(v)}
    return dataclasses.replace(model, training=dataclasses.replace(model.training, scores=scores))


def with_background(model: FittedModel, rows: Floats, weight: Floats) -> FittedModel:
    """A copy of the model with made-up rows that stand for these."""
    background = background_of(model.schema, rows, weight, lambda some: expectations(model, some))
    training = dataclasses.replace(model.training, background=background)
    return dataclasses.replace(model, training=training)


def answers(model: FittedModel, rows: Floats) -> tuple[Floats, Bools]:
    """Each row's mean, risk or probability of the class of interest, and whether it is referred.

    The guard and calibration can change after the fit, so they are left out of the comparison.
    """
    network = dataclasses.replace(model, guard=False, calibration=None)
    predictions, is_referred = np.zeros(len(rows)), np.zeros(len(rows), bool)
    for block, predictive in network.blocks(rows):
        predictions[block] = model.expected(predictive.as_fitted)
        for _, mask in unfamiliar(model, rows[block], predictive):
            is_referred[block] |= mask
    return predictions, is_referred
