"""What the suggested rules speak about, and how to read it from a model."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

import numpy as np

from handrail.families.subjects import Subject
from handrail.fitted.model import FittedModel
from handrail.rules.kinds.subjects import bind_trend_subject
from handrail.rules.language.binder import Binder
from handrail.rules.language.grammar import parse
from handrail.rules.language.printer import label_text, name_text
from handrail.rules.language.syntax import Trend
from handrail.utils.arrays import Floats

_MAX_LOG_ODDS = 30.0


class Topic(NamedTuple):
    """The predicted number, the risk, an ordered target, or the class of interest."""

    text: str
    subject: Subject
    model: FittedModel

    @classmethod
    def of(cls, model: FittedModel) -> Topic:
        """The guard and any calibration are left out, since they are not what the data say."""
        target = model.schema.target
        text = name_text(target.name)
        if target.categories and not (target.order and len(target.order) > 2):
            text = f"P({text} == {label_text(target.categories[model.positive])})"
        trend = parse(f"{text} increases with x").demand
        assert isinstance(trend, Trend)
        subject = bind_trend_subject(trend.subject, Binder(text, model.schema))
        return cls(text, subject, dataclasses.replace(model, guard=False, calibration=None))

    @property
    def is_number(self) -> bool:
        """Whether it is the mean of a number, and not a probability."""
        return bool(np.isinf(self.subject.max_gap))

    def at(self, rows: Floats) -> tuple[Floats, Floats]:
        """Draws x rows: its value, and its value on the scale that shapes speak of."""
        values, scores = [], []
        for _, predictive in self.model.blocks(rows):
            draws = predictive.expectation_draws
            value, score = self.subject.values(draws), self.subject.shape_values(draws)
            score = np.where(np.isnan(score), np.sign(value - 0.5) * _MAX_LOG_ODDS, score)
            # An order has several probabilities.
            values.append(np.atleast_3d(value).mean(axis=2))
            scores.append(np.atleast_3d(score).mean(axis=2))
        return np.hstack(values), np.hstack(scores)
