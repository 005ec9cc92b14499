"""What a family says of a number, for each row under each posterior draw."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from handrail.predictive.intervals import Intervals
from handrail.utils.arrays import Floats


@dataclass(frozen=True, eq=False)
class Distribution(ABC):
    """Each field is an array whose last axes are rows x draws. Values broadcast against those.

    Training builds one from JAX's arrays, with rows alone, and calls `log_prob` and `smooth_cdf`.
    """

    minimum: ClassVar[float] = -np.inf
    is_whole: ClassVar[bool] = False

    mean: Any

    @property
    @abstractmethod
    def variance(self) -> Floats: ...

    @abstractmethod
    def log_prob(self, y: Any) -> Any:
        """The log density, or the log probability of a value that has one. `y` must be possible."""

    @abstractmethod
    def cdf(self, y: Any) -> Any:
        """P(Y <= y), for finite y."""

    def smooth_cdf(self, y: Any) -> Any:
        """The same, in a form that JAX can differentiate."""
        return self.cdf(y)

    def partial_moments(self, y: Floats) -> tuple[Floats, Floats]:
        """E[Y - mean; Y <= y] and E[(Y - mean)^2; Y <= y]. Only the guard needs them."""
        raise NotImplementedError

    @abstractmethod
    def sample(self, rng: np.random.Generator) -> Floats:
        """One value for each row and draw."""

    @abstractmethod
    def tempered(self, temperature: float) -> Self:
        """What calibration makes of it."""

    def with_mean(self, mean: Floats) -> Self:
        """The same shape, moved."""
        return dataclasses.replace(self, mean=mean)

    def take(self, *index: Any) -> Self:
        """Some rows and draws, which are chosen as an array's would be."""
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return type(self)(**{name: array[..., *index] for name, array in fields.items()})

    @classmethod
    def possible(cls, values: Intervals) -> Intervals:
        """Each interval narrowed to begin and end at a value that can occur."""
        lower, upper = np.maximum(values.lower, cls.minimum), values.upper
        if cls.is_whole:
            lower, upper = np.ceil(lower), np.floor(upper)
        return Intervals.of(lower, upper)
