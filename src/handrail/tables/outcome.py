"""What a model predicts, and how a table records it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from handrail.tables.columns import Column
from handrail.tables.labels import Label
from handrail.utils.arrays import Floats, Ints


@dataclass(frozen=True)
class Threshold:
    """Of two classes, the one whose code is `positive` is predicted from `probability` up."""

    positive: int
    probability: float

    def __post_init__(self) -> None:
        if self.positive not in (0, 1) or not 0 < self.probability < 1:
            raise ValueError("its threshold is malformed")


def decided(proba: Floats, threshold: Threshold | None) -> Ints:
    """The code of each row's predicted class. Without a threshold it is the most probable."""
    if threshold is None:
        return proba.argmax(axis=1)
    positive = threshold.positive
    return np.where(proba[:, positive] >= threshold.probability, positive, 1 - positive)


@dataclass(frozen=True)
class Outcome:
    """It is stored with the model, so nothing is inferred from a column when the model is used.

    Attributes:
        task: The `name` of a `Task`.
        target: What rules speak of: the number, the class, or the risk of the event.
        columns: The columns of `y`. For a risk they are the time's and the event's.
        censored: The event column's label for a censored row, if the user gave it.
        causes: Its labels for competing events, with the one that `target` is the risk of first.
        horizon: The time by which the risk is meant, if the user gave it.
        ends: The least and the greatest value that rules allow a number in every row, if any.
        threshold: Where the decision between two classes falls, if the user gave it.
    """

    task: str
    target: Column
    columns: tuple[str, ...]
    censored: Label | None = None
    causes: tuple[Label, ...] = ()
    horizon: float | None = None
    ends: tuple[float | None, ...] = (None, None)
    threshold: Threshold | None = None

    @classmethod
    def of(cls, target: Column) -> Outcome:
        """The outcome that one column of numbers or classes records."""
        return cls("classification" if target.categories else "regression", target, (target.name,))

    @property
    def is_observed(self) -> bool:
        """Whether `y` holds the target itself, which it does not for a risk."""
        return self.columns == (self.target.name,)

    @property
    def event(self) -> Label:
        """What a risk is of: the chosen cause, or else the event's column."""
        return self.causes[0] if self.causes else self.columns[1]
