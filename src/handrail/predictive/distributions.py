"""What a family says of a number, for each row under each posterior draw."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from handrail.predictive.support import Support
from handrail.utils.arrays import Floats


@dataclass(frozen=True, eq=False)
class Distribution(ABC):
    """Each field is an array whose last axes are rows x draws. Values broadcast against those.

    Training builds one from JAX's arrays, with rows alone, and calls `log_prob` and `smooth_cdf`;
    and `cdf` and `partial_mean` too, if targets pile up on a rule's bound.
    An export builds one from a graph's arrays: see `utils.symbolic`.
    """

    support: ClassVar[Support] = Support()

    mean: Any

    @property
    @abstractmethod
    def variance(self) -> Floats: ...

    @abstractmethod
    def log_prob(self, y: Any) -> Any:
        """The log density, or the log probability of a value that has one. `y` must be possible."""

    @abstractmethod
    def cdf(self, y: Any) -> Any:
        """P(Y <= y), for finite y from the least possible value up to the greatest."""

    def smooth_cdf(self, y: Any) -> Any:
        """The cdf at any y, in a form that JAX can differentiate."""
        return self.cdf(y)

    @abstractmethod
    def partial_mean(self, y: Floats) -> Floats:
        """E[Y - mean; Y <= y], from which the guard works out what a cut does."""

    @abstractmethod
    def partial_variance(self, y: Floats) -> Floats:
        """E[(Y - mean)^2; Y <= y]."""

    @abstractmethod
    def sample(self, rng: np.random.Generator) -> Floats:
        """One value for each row and draw."""

    @abstractmethod
    def tempered(self, temperature: float) -> Self:
        """The distribution as calibration corrects it: wider above 1, and narrower below."""

    def with_mean(self, mean: Floats) -> Self:
        """The distribution with another mean, and its other fields as they are."""
        return dataclasses.replace(self, mean=mean)

    def take(self, *index: Any) -> Self:
        """Some rows and draws, which are chosen as an array's would be."""
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return type(self)(**{name: array[..., *index] for name, array in fields.items()})
