"""The predictive distribution of a count, an amount, or a number whose noise has any shape."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np

from handrail.errors import require_between
from handrail.predictive.distributions import Distribution
from handrail.predictive.guarded import GuardedAverage
from handrail.predictive.intervals import Intervals
from handrail.predictive.regression import RegressionPredictive
from handrail.predictive.scores import RowScores
from handrail.tables.targets import Targets
from handrail.utils.arrays import Bools, Floats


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
        self._is_guarded = (self._draws != means).any(axis=1)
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
        return self._allowed.nearest(self._means.mean(axis=1))

    def interval(self, level: float = 0.9) -> tuple[Floats, Floats]:
        """(lower, upper), each (rows,): the central interval that holds y with this probability.

        Once the model is calibrated, the tails that it leaves out are chosen conformally.
        """
        if self._thresholds is None:
            return super().interval(level)
        require_between("level", level, 0, 1)
        inner = self.uncalibrated._mixture  # noqa: SLF001
        reach = np.broadcast_to(self._thresholds.at(level), (len(self), 1))[:, 0]
        is_bounded = reach < 1
        reach = np.clip(np.where(is_bounded, reach, 0.5), 0.5, 1)
        lower = np.where(is_bounded, inner.quantiles(1 - reach), inner.quantile(0))
        upper = np.where(is_bounded, inner.quantiles(reach), inner.quantile(1))
        return self._holding_guarded_mean(lower, upper)

    def nonconformity(self, targets: Targets) -> Floats:
        """The probability on the far side of the target, which suits a skewed distribution."""
        y = targets.values
        beyond = np.maximum(self.cdf(np.nextafter(y, -np.inf)), 1 - self.cdf(y))
        return np.where(self._allowed.contains(y), beyond, np.inf)

    def row_scores(self, targets: Targets, level: float) -> RowScores:
        scores: Any = super().row_scores(targets, level)
        with_power: RowScores = dataclasses.replace(scores, power=self._power)
        return with_power

    def tempered(self, temperature: float) -> Self:
        """The spread changes, and the means do not."""
        tempered, each = copy.copy(self), self._mixture.each.tempered(temperature)
        vars(tempered).update(_mixture=GuardedAverage(each, self._allowed))
        return tempered
