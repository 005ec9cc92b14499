"""The predictive distribution of a count, an amount, or a number whose noise has any shape."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np

from handrail.predictive.distributions import Distribution
from handrail.predictive.guarded import GuardedAverage
from handrail.predictive.intervals import Intervals
from handrail.predictive.regression import RegressionPredictive
from handrail.predictive.scores import RowScores
from handrail.tables.targets import Targets
from handrail.utils.arrays import Bools, Floats

_MIN_TAIL = 1e-9


class ShapedPredictive(RegressionPredictive):
    """`mean`, `std`, `sample`, `cdf` and `log_prob` describe one distribution, under the guard too.

    The exception is a mean that falls in a gap between allowed values, or on a bound.
    """

    def __init__(
        self,
        means: Floats,
        shaped: Callable[[Floats], Distribution],
        kind: type[Distribution],
        allowed: Intervals,
        unchecked: Bools,
        seed: int,
        power: float | None = None,
    ) -> None:
        """`means` is rows x draws, before the guard; `shaped` gives the `kind` around such means.

        `power` is that of the Tweedie deviance by which the mean is scored, if any.
        """
        possible = kind.possible(allowed)
        if possible.is_empty.any():  # the rules come before the family
            possible = possible | (allowed & Intervals.everything(possible.is_empty))
        ends = possible.lower[:, :1], possible.upper.max(axis=1, keepdims=True)
        self._means = np.clip(np.ascontiguousarray(means), *ends)
        self._draws = possible.nearest(self._means)
        self._is_guarded = self.is_held = (self._draws != means).any(axis=1)
        self._shaped, self._allowed, self._power = shaped, possible, power
        self._closed_variance = np.zeros(len(means))
        self._rng = np.random.default_rng(seed)
        self.unchecked = unchecked

    @cached_property
    def _mixture(self) -> Any:  # type: ignore[override]
        return GuardedAverage(self._shaped(self._means), self._allowed)

    @property
    def mean(self) -> Floats:
        """(rows,): the mean of y, at the nearest allowed value. It is `predict`."""
        if self._centre is not None:
            return np.asarray(self._centre.mean)
        return self._allowed.nearest(self._means.mean(axis=1))

    def _conformal_interval(self, below: Floats, above: Floats) -> tuple[Floats, Floats]:
        inner, ends = self.uncalibrated._mixture, []  # noqa: SLF001
        for side, reach in enumerate((below, above)):
            reach = np.broadcast_to(reach, (len(self), 1))[:, 0]
            tail = np.clip(np.where(reach < 1, reach, 0.5), _MIN_TAIL, 1)
            bounded = inner.quantiles(tail if side else 1 - tail)
            ends.append(np.where(reach < 1, bounded, inner.quantile(side)))
        return self._holding_guarded_mean(np.minimum(*ends), np.maximum(*ends))

    def side_scores(self, targets: Targets) -> list[Floats]:
        """The probability on the far side of the target, which suits a skewed distribution."""
        y = targets.values
        beyond = 1 - self.cdf(y), self.cdf(np.nextafter(y, -np.inf))
        return [np.where(self._allowed.contains(y), each, np.inf) for each in beyond]

    def row_scores(self, targets: Targets, level: float) -> RowScores:
        scores: Any = super().row_scores(targets, level)
        with_power: RowScores = dataclasses.replace(scores, power=self._power)
        return with_power

    def tempered(self, temperature: float) -> Self:
        """The spread changes, and the means do not."""
        tempered, each = copy.copy(self), self._mixture.each.tempered(temperature)
        vars(tempered).update(_mixture=GuardedAverage(each, self._allowed))
        return tempered
