"""Summarising the training rows, and the model's answers for them, to find drift later."""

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
from handrail.utils.arrays import Bools, Floats, Ints

_PREDICTED_ROWS = 2048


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
