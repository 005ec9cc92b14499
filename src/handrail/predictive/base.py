"""What the rest of the package needs of a predictive distribution, whatever its family."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd

from handrail.errors import InputError
from handrail.predictive.scores import RowScores
from handrail.tables.outcome import Threshold
from handrail.tables.targets import Targets
from handrail.utils.arrays import Bools, Floats, Ints
from handrail.utils.display import as_html

_MAX_SHOWN_ROWS = 2_000  # intervals for more would keep a notebook waiting


class Thresholds(Protocol):
    """What calibration knows of the rows of one predictive distribution."""

    def at(self, level: float) -> Floats:
        """The highest nonconformity inside a region of this level: rows x (1 or classes)."""

    def each_side(self, level: float) -> list[Floats]:
        """The highest `side_scores` of a number inside an interval of this level."""


class ConfidenceChecks(NamedTuple):
    """Claims about some rows: the bin of each, its stated probability, and whether it was right."""

    bins: Ints
    stated: Floats
    right: Bools | Floats


class Predictive(ABC):
    """p(y | x, data) for each row. Members that take `Targets` or events are for internal use.

    Attributes:
        unchecked: (rows,) True where a blank or an unknown label left a hard rule open.
        threshold: Where the `prediction` between two classes falls, if not at one half.
    """

    unchecked: Bools
    threshold: Threshold | None = None
    _centre: Any = None
    _uncalibrated: Any = None
    _thresholds: Thresholds | None = None

    @abstractmethod
    def __len__(self) -> int: ...

    @cached_property
    def is_held(self) -> Bools:
        """The rows whose answer is held at a bound, where it cannot keep its curvature."""
        return np.zeros(len(self), bool)

    def centred_on(self, centre: Any) -> Self:
        """Itself, predicting what the distribution of a single draw does."""
        self._centre, self.is_held = centre, centre.is_held
        return self

    @property
    @abstractmethod
    def draws(self) -> Floats:
        """The mean, or the probabilities, under each posterior draw, along a new first axis."""

    @property
    def expectation_draws(self) -> Floats:
        """The `expectation` under each posterior draw."""
        return self.draws

    @property
    @abstractmethod
    def expectation(self) -> Floats:
        """What rules speak of: (rows,) means or risks, or (rows, classes) probabilities."""

    @property
    def outcome_variance(self) -> Floats:
        """The variance of what happens, about the `expectation`."""
        return self.expectation * (1 - self.expectation)

    @property
    @abstractmethod
    def prediction(self) -> np.ndarray:
        """(rows,): what `predict` returns."""

    @property
    def encoded_prediction(self) -> np.ndarray:
        """(rows,): the `prediction`, with a class as its position among the classes."""
        return self.prediction

    @property
    @abstractmethod
    def doubt(self) -> Floats:
        """(rows,): a figure that rises with the expected loss of the prediction."""

    @abstractmethod
    def losses(self, targets: Targets) -> Floats:
        """(rows,): the squared error of the prediction, or whether it is the wrong class."""

    @abstractmethod
    def log_likelihood(self, targets: Targets) -> Floats:
        """(rows,): the log probability of what was observed; -inf if a hard rule forbids it."""

    @abstractmethod
    def probability(self, event: Any) -> Floats:
        """(rows,): the probability of a set of outputs, given once or for each row."""

    def probability_outside(self, event: Any) -> Floats:
        """(rows,): the probability of all other outputs."""
        return np.clip(1 - self.probability(event), 0, 1)

    @abstractmethod
    def nonconformity(self, targets: Targets) -> Floats:
        """(rows,): the conformal score of each target; inf if a hard rule forbids it."""

    def side_scores(self, targets: Targets) -> list[Floats]:
        """For a number, the scores of lying too low and too high. `nonconformity` is the larger."""
        return []

    @abstractmethod
    def row_scores(self, targets: Targets, level: float) -> RowScores:
        """The figures from which `evaluate` averages its scores."""

    def point_scores(self, targets: Targets) -> RowScores:
        """`row_scores` without those that need intervals or samples, which take far longer."""
        return self.row_scores(targets, 0.9)

    @abstractmethod
    def confidence_checks(self, targets: Targets) -> ConfidenceChecks:
        """What a reliability diagram is drawn from."""

    @abstractmethod
    def summary(self, level: float) -> list[tuple[str, np.ndarray]]:
        """The named columns that `handrail predict` writes."""

    @abstractmethod
    def further_summary(self, level: float, points: list[float]) -> list[tuple[str, np.ndarray]]:
        """The columns that it writes last. `points` are values of the target to ask about."""

    def to_frame(self, level: float = 0.9) -> pd.DataFrame:
        """A line for each row, with the figures that `handrail predict` writes."""
        return pd.DataFrame(dict([*self.summary(level), *self.further_summary(level, [])]))

    def _repr_html_(self) -> str:
        if len(self) > _MAX_SHOWN_ROWS:
            return as_html(f"{self!r}. For its figures, call to_frame().")
        try:
            return as_html(f"{self!r}, with 90% intervals:", self.to_frame())
        except InputError as error:  # intervals may need a column that these rows lack
            return as_html(repr(self), str(error))

    def exported(self, level: float) -> dict[str, Any]:
        """The outputs of an exported model, but for `refer`. Each has rows along its first axis."""
        return {"prediction": self.encoded_prediction}

    @abstractmethod
    def tempered(self, temperature: float) -> Self:
        """A copy that is less sure above 1, and more sure below it."""

    def calibrated(self, temperature: float, thresholds: Thresholds, original: Predictive) -> Self:
        """A tempered copy, whose intervals or sets are the conformal ones of `original`."""
        wrapper = copy.copy(self.tempered(temperature))
        vars(wrapper).update(_uncalibrated=original, _thresholds=thresholds)
        return wrapper

    @property
    def as_fitted(self) -> Self:
        """The distribution without settings that were changed after the fit, such as a horizon.

        It is what summaries of the training rows can be compared with.
        """
        return self

    @property
    def uncalibrated(self) -> Self:
        """The distribution as the posterior gave it."""
        inner: Self = self if self._uncalibrated is None else self._uncalibrated
        return inner
