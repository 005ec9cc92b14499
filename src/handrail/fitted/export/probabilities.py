"""From the draws to the probabilities of classes, or to the risk of an event."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable

import numpy as np

from handrail.families.base import Draws
from handrail.families.categorical import Categorical
from handrail.families.ordered import Ordered
from handrail.families.survival import Survival
from handrail.fitted.export.answer import Answer, Question
from handrail.fitted.export.tensor import Value
from handrail.predictive.ordered import log_proba_by_rank
from handrail.predictive.survival import time_at_risk
from handrail.utils.arrays import Bools

# From parameters x rows x draws, a temperature and a set of classes to each class's probability
# within that set: classes x rows x draws.
Probabilities = Callable[[Value, float, Bools], Value]

# The limit on risk is some calibration row's own risk. Rows like it must still be answered, though
# Python's single precision rounded it otherwise.
_TIE_MARGIN, _LAST_BITS = 1e-6, 1e-14


def _classes(family: Categorical, question: Question, probabilities: Probabilities) -> Answer:
    def each_draw(draws: Draws, temperature: float) -> Value:
        lines = draws.parameters.transpose((1, 2, 0))
        return question.allowed.bounded(functools.partial(probabilities, lines, temperature))

    def summary(draws: Draws, temperature: float) -> tuple[Value, Value]:
        proba = each_draw(question.central(draws), temperature).mean(axis=2).T
        return proba, proba.argmax(axis=1)

    draws, (original, first_choice) = each_draw(question.draws, 1.0), summary(question.draws, 1.0)
    if (calibration := question.calibration) is None:
        return Answer({"prediction": first_choice, "probabilities": original}, draws)
    proba, choice = summary(question.shifted(family), calibration.temperature)
    is_doubtful: Value = False
    if (limit := calibration.risk_limit) is not None:
        is_doubtful = 1 - original.max(axis=1) > limit * (1 + _TIE_MARGIN) + _LAST_BITS
        if any(calibration.shift):
            is_doubtful |= choice != first_choice
    return Answer({"prediction": choice, "probabilities": proba}, draws, is_doubtful)


def _softmax(logits: Value, kept: Value) -> Value:
    """Along the first axis. It is exactly 0 where not `kept`, even if nothing is."""
    logits = logits + np.where(kept, 0, -1e300)
    odds = np.exp(logits - logits.max(axis=0)) * kept  # the runtime's exp need never reach 0
    return odds / np.maximum(odds.sum(axis=0), 1)


def categorical(family: Categorical, question: Question) -> Answer:
    """See `ClassPredictive`."""

    def probabilities(logits: Value, temperature: float, among: Bools) -> Value:
        return _softmax(logits / temperature, (question.allowed.mask & among).T[:, :, None])

    return _classes(family, question, probabilities)


def ordered(family: Ordered, question: Question) -> Answer:
    """See `OrderedPredictive`."""
    order, ranks, mask = np.array(family.order), np.arange(len(family.order)), question.allowed.mask
    distance = np.where(mask[:, None][:, :, order], abs(ranks[:, None] - ranks), np.inf)
    # Rows x classes x ranks: where each rank's probability goes.
    goes_to = distance.argmin(axis=2)[:, None] == np.argsort(order)[:, None]

    def probabilities(terms: Value, temperature: float, among: Bools) -> Value:
        log_odds = np.stack([*itertools.accumulate(terms, np.logaddexp)]) / temperature
        if temperature != 1:
            steps = np.maximum(log_odds[1:] - log_odds[:-1], 1e-300)
            terms = np.concatenate([log_odds[:1], log_odds[1:] + np.log(-np.expm1(-steps))])
        kept = (goes_to & among[:, None]).any(axis=1).T[:, :, None]
        by_rank = _softmax(log_proba_by_rank(terms, log_odds), kept)
        return (goes_to @ by_rank.transpose((1, 0, 2))).transpose((1, 0, 2))

    return _classes(family, question, probabilities)


def survival(family: Survival, question: Question) -> Answer:
    """See `SurvivalPredictive.expectation`."""
    temperature = question.calibration.temperature if question.calibration else 1.0
    reach = time_at_risk(family.starts, np.array(family.horizon)) / family.horizon
    hazards = np.exp(question.draws.parameters.transpose((1, 2, 0)))
    risks = -np.expm1(-(hazards * (temperature * reach)[:, None, None]).sum(axis=0))
    return Answer({"prediction": risks.mean(axis=1)}, risks[None])
