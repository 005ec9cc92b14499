"""From the draws to the probabilities of classes, or to the risk of an event."""

from __future__ import annotations

import itertools
from collections.abc import Callable

import numpy as np
from scipy import special

from handrail.families.categorical import Categorical
from handrail.families.ordered import Ordered
from handrail.families.survival import Survival
from handrail.fitted.export.answer import Answer, Question
from handrail.fitted.export.tensor import Value
from handrail.predictive.survival import time_at_risk

# From parameters x rows x draws and a temperature to probabilities, classes x rows x draws.
Probabilities = Callable[[Value, float], Value]


def _classes(family: Categorical, question: Question, probabilities: Probabilities) -> Answer:
    def summary(parameters: Value, temperature: float) -> tuple[Value, Value, Value]:
        draws = probabilities(parameters.transpose((1, 2, 0)), temperature)
        proba = draws.mean(axis=2).T
        return draws, proba, proba.argmax(axis=1)

    draws, original, first_choice = summary(question.draws.parameters, 1.0)
    if (calibration := question.calibration) is None:
        return Answer({"prediction": first_choice, "probabilities": original}, draws)
    _, proba, choice = summary(question.shifted(family).parameters, calibration.temperature)
    is_doubtful: Value = False
    if calibration.risk_limit is not None:
        is_doubtful = 1 - original.max(axis=1) > calibration.risk_limit
        if any(calibration.shift):
            is_doubtful |= choice != first_choice
    return Answer({"prediction": choice, "probabilities": proba}, draws, is_doubtful)


def categorical(family: Categorical, question: Question) -> Answer:
    """See `ClassPredictive`."""
    allowed = question.allowed.T[:, :, None]

    def probabilities(logits: Value, temperature: float) -> Value:
        kept = logits / temperature + np.where(allowed, 0, -np.inf)
        # The runtime's exp(-inf) need not be exactly 0.
        odds = np.exp(kept - kept.max(axis=0)) * allowed
        return odds / odds.sum(axis=0)

    return _classes(family, question, probabilities)


def ordered(family: Ordered, question: Question) -> Answer:
    """See `OrderedPredictive`."""
    order, ranks = np.array(family.order), np.arange(len(family.order))
    distance = np.where(question.allowed[:, None][:, :, order], abs(ranks[:, None] - ranks), np.inf)
    # Rows x classes x ranks: where each rank's probability goes.
    goes_to = distance.argmin(axis=2)[:, None] == np.argsort(order)[:, None]

    def probabilities(terms: Value, temperature: float) -> Value:
        below = special.expit(np.stack([*itertools.accumulate(terms, np.logaddexp)]) / temperature)
        edge = np.ones((1, 1, 1))
        by_rank = np.maximum(np.concatenate([below, edge]) - np.concatenate([0 * edge, below]), 0)
        moved = (goes_to @ by_rank.transpose((1, 0, 2))).transpose((1, 0, 2))
        return moved / moved.sum(axis=0)

    return _classes(family, question, probabilities)


def survival(family: Survival, question: Question) -> Answer:
    """See `SurvivalPredictive.expectation`."""
    temperature = question.calibration.temperature if question.calibration else 1.0
    reach = time_at_risk(family.starts, np.array(family.horizon)) / family.horizon
    hazards = np.exp(question.draws.parameters.transpose((1, 2, 0)))
    risks = -np.expm1(-(hazards * (temperature * reach)[:, None, None]).sum(axis=0))
    return Answer({"prediction": risks.mean(axis=1)}, risks[None])
