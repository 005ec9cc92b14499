"""The predictive distribution of a number."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from handrail.errors import InputError, require_between, require_count
from handrail.predictive.base import ConfidenceChecks, Predictive
from handrail.predictive.bounded import Bounded
from handrail.predictive.distributions import Distribution
from handrail.predictive.intervals import Intervals
from handrail.predictive.metrics import sample_crps
from handrail.predictive.scores import RegressionScores, RowScores
from handrail.predictive.support import Support
from handrail.tables.targets import Targets
from handrail.utils.arrays import Bools, Floats, Ints
from handrail.utils.symbolic import contiguous, may_hold

CRPS_SAMPLES = 400
_CHECKED_LEVELS = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95)
_MIN_TAIL = 1e-9


class RegressionPredictive(Predictive):
    """p(y | x, data) for each row: the average over posterior draws (thesis, eq. 1.17).

    Everything is NumPy float64 in the target's units. `mean`, `std`, `sample`, `cdf` and `log_prob`
    describe one distribution, under hard rules too. The exception is a mean that falls in a gap
    between allowed values, or on a bound.

    Attributes:
        unchecked: (rows,) True where a blank or an unknown label left a hard rule open.
    """

    _temperature = 1.0

    def __init__(
        self,
        means: Floats,
        around: Callable[[Floats], Distribution],
        support: Support,
        allowed: Intervals,
        unchecked: Bools,
        seed: int,
        deviance_power: float | None = None,
    ) -> None:
        """`means` is rows x draws, before the guard. `around` gives the draws with such means.

        `deviance_power` is that of the Tweedie deviance by which the mean is scored, if any.
        """
        self._allowed, self._around = support.within(allowed), around
        self._means = self._unguarded = contiguous(means)
        if may_hold(~self._allowed.is_everything):
            ends = self._allowed.lowest[:, None], self._allowed.highest[:, None]
            self._means = np.clip(self._means, *ends)
        self._draws = self._allowed.nearest(self._means) if allowed.pieces > 1 else self._means
        self._deviance_power, self._rng = deviance_power, np.random.default_rng(seed)
        self.unchecked = unchecked

    @cached_property
    def is_held(self) -> Bools:
        return self._is_guarded

    @property
    def _is_guarded(self) -> Bools:
        """The rows in which the guard has moved some draw."""
        return (self._draws != self._unguarded).any(axis=1)

    @property
    def _each(self) -> Distribution:
        """Each draw's distribution, which the mean alone does not need."""
        each = self._around(self._means)
        return each if self._temperature == 1 else each.tempered(self._temperature)

    @cached_property
    def _bounded(self) -> Bounded:
        return Bounded(self._each, self._allowed)

    def __len__(self) -> int:
        return len(self._draws)

    def __repr__(self) -> str:
        return f"RegressionPredictive(rows={len(self)}, draws={self._draw_count})"

    @property
    def draws(self) -> Floats:
        """(draws, rows): the function under each posterior draw, without noise."""
        return self._draws.T.copy()

    @property
    def mean(self) -> Floats:
        """(rows,): the mean of y, at the nearest allowed value. It is `predict`."""
        if self._centre is not None:
            return self._centre.mean
        return self._allowed.nearest(self._means.mean(axis=1))

    @property
    def std(self) -> Floats:
        """(rows,): the standard deviation of y; its square is the sum of the next two squares."""
        return self._bounded.moments.std

    @property
    def _variances(self) -> tuple[Floats, Floats]:
        """The epistemic variance and the aleatoric one."""
        return self._bounded.moments[1:]

    @property
    def epistemic_std(self) -> Floats:
        """(rows,): how much the draws disagree about y's mean. More data would shrink it."""
        return np.sqrt(self._variances[0])

    @property
    def aleatoric_std(self) -> Floats:
        """(rows,): the noise that would remain if the function were known."""
        return np.sqrt(self._variances[1])

    def quantile(self, q: ArrayLike) -> Floats:
        """Quantiles of y, noise included: (rows,) for one level, (levels, rows) for several."""
        levels = np.asarray(q)
        if levels.dtype.kind not in "iuf" or not np.all((levels >= 0) & (levels <= 1)):
            raise InputError(f"q must lie between 0 and 1, not {q!r}.")
        found = [self._bounded.quantile(float(level)) for level in levels.flat]
        return np.reshape(found, (*levels.shape, len(self)))

    def interval(self, level: float = 0.9) -> tuple[Floats, Floats]:
        """(lower, upper), each (rows,): an interval that holds y with this probability.

        It is the central one; or, once the model is calibrated, a conformal one around `mean`.
        Where the guard has moved the draws, it is widened to hold `mean` too.
        """
        require_between("level", level, 0, 1)
        if self._thresholds is not None:
            below, above = (side[:, 0] for side in self._thresholds.each_side(level))
            return self._conformal_interval(below, above)
        return self._holding_guarded_mean(*self.quantile([(1 - level) / 2, (1 + level) / 2]))

    def _conformal_interval(self, below: Floats, above: Floats) -> tuple[Floats, Floats]:
        """The quantiles at which the `side_scores` reach their thresholds."""
        original, ends = self.uncalibrated._bounded, []  # noqa: SLF001
        for side, reach in enumerate((below, above)):
            tail = np.clip(np.where(reach < 1, reach, 0.5), _MIN_TAIL, 1) + np.zeros(len(self))
            quantile = original.quantiles(tail if side else 1 - tail)
            ends.append(np.where(reach < 1, quantile, original.quantile(side)))
        return self._holding_guarded_mean(np.minimum(*ends), np.maximum(*ends))

    def _holding_guarded_mean(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        mean, is_guarded = self.mean, self._is_guarded
        return (
            np.where(is_guarded, np.minimum(lower, mean), lower),
            np.where(is_guarded, np.maximum(upper, mean), upper),
        )

    def cdf(self, y: ArrayLike) -> Floats:
        """(rows,): P(Y <= y), for one value or for one value a row."""
        return self._bounded.cdf(self._per_row(y))

    def log_prob(self, y: ArrayLike) -> Floats:
        """(rows,): the log density of y, per unit of the target.

        It is -inf where a hard rule forbids y, and a log probability at a value that has its own.
        """
        return self._bounded.log_prob(self._per_row(y))

    def sample(self, n: int = 1, random_state: int | np.random.Generator | None = None) -> Floats:
        """(n, rows): values of y, noise included. By default the model's seed starts the stream."""
        require_count("n", n)
        rng = self._rng if random_state is None else np.random.default_rng(random_state)
        return self._bounded.sample(rng.integers(self._draw_count, size=n), rng)

    def sample_under(self, chosen: Ints, rng: np.random.Generator) -> Floats:
        """(samples, rows): one value of y under each of the `chosen` draws. For internal use."""
        return self._bounded.sample(chosen, rng)

    @property
    def _draw_count(self) -> int:
        return self._draws.shape[1]

    @property
    def expectation(self) -> Floats:
        return self.mean

    @property
    def outcome_variance(self) -> Floats:
        return self.std**2

    @property
    def prediction(self) -> Floats:
        return self.mean

    @property
    def doubt(self) -> Floats:
        """The standard deviation."""
        return self.std

    def losses(self, targets: Targets) -> Floats:
        return (self.mean - targets.values) ** 2

    def log_likelihood(self, targets: Targets) -> Floats:
        return self.log_prob(targets.values)

    def probability(self, event: Intervals) -> Floats:
        total = np.zeros(len(self))
        for lower, upper in zip(event.lower.T, event.upper.T, strict=True):
            mass = self.cdf(upper) - self.cdf(np.nextafter(lower, -np.inf))
            total += np.maximum(mass, 0) * (lower <= upper)
        return total

    def nonconformity(self, targets: Targets) -> Floats:
        return np.asarray(np.maximum(*self.side_scores(targets)))

    def side_scores(self, targets: Targets) -> list[Floats]:
        """The probability on the far side of the target, which suits a skewed distribution."""
        y = targets.values
        beyond = 1 - self.cdf(y), self.cdf(np.nextafter(y, -np.inf))
        return [np.where(self._allowed.contains(y), each, np.inf) for each in beyond]

    def row_scores(self, targets: Targets, level: float) -> RowScores:
        y, (lower, upper) = targets.values, self.interval(level)
        crps = sample_crps(self.sample(CRPS_SAMPLES, random_state=0), y)
        figures = self.log_prob(y), self.mean, crps, lower, upper
        return RegressionScores(y, *figures, level, self._deviance_power)

    def point_scores(self, targets: Targets) -> RowScores:
        y, unknown = targets.values, np.full(len(self), np.nan)
        figures = self.log_prob(y), self.mean, unknown, unknown, unknown
        return RegressionScores(y, *figures, np.nan, self._deviance_power)

    def confidence_checks(self, targets: Targets) -> ConfidenceChecks:
        lower, upper = np.stack([self.interval(level) for level in _CHECKED_LEVELS], axis=1)
        bins = np.repeat(np.arange(len(_CHECKED_LEVELS)), len(self))
        inside = (lower <= targets.values) & (targets.values <= upper)
        return ConfidenceChecks(bins, np.take(_CHECKED_LEVELS, bins), inside.ravel())

    def summary(self, level: float) -> list[tuple[str, np.ndarray]]:
        lower, upper = self.interval(level)
        spreads = [("std", self.std), ("epistemic_std", self.epistemic_std)]
        return [("prediction", self.mean), *spreads, ("lower", lower), ("upper", upper)]

    def exported(self, level: float) -> dict[str, Any]:
        outputs = {"prediction": self.mean, "std": self.std}
        if self._thresholds is not None:
            outputs["lower"], outputs["upper"] = self.interval(level)
        return outputs

    def further_summary(self, level: float, points: list[float]) -> list[tuple[str, np.ndarray]]:
        return [(f"p_above_{value:.12g}", 1 - self.cdf(value)) for value in points]

    def tempered(self, temperature: float) -> Self:
        """The spread changes, and the means do not."""
        tempered = copy.copy(self)
        vars(tempered).pop("_bounded", None)
        vars(tempered).update(_temperature=self._temperature * temperature)
        return tempered

    def _per_row(self, y: ArrayLike, name: str = "y") -> Floats:
        try:
            values = np.broadcast_to(np.asarray(y, dtype=float).ravel(), len(self))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{name} must be a number, or {len(self)} numbers: one a row."
            ) from error
        if np.isnan(values).any():
            raise InputError(f"{name} holds NaN. Leave out the rows that have none.")
        return values
