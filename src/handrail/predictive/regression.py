"""The predictive distribution of a number."""

from __future__ import annotations

import copy
import dataclasses

import numpy as np
from numpy.typing import ArrayLike

from handrail.errors import InputError, require_between, require_count
from handrail.predictive.base import ConfidenceChecks, Predictive
from handrail.predictive.intervals import Intervals
from handrail.predictive.metrics import sample_crps
from handrail.predictive.mixture import Mixture
from handrail.predictive.noise import Noise
from handrail.predictive.scores import RegressionScores, RowScores
from handrail.tables.targets import Targets
from handrail.utils.arrays import Bools, Floats

CRPS_SAMPLES = 400
_CHECKED_LEVELS = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95)


class RegressionPredictive(Predictive):
    """p(y | x, data) for each row: the average over posterior draws (thesis, eq. 1.17).

    Everything is NumPy float64 in the target's units. Under a hard rule each draw is moved to
    the nearest allowed value, and its noise is cut to the allowed values and renormalised.

    Attributes:
        unchecked: (rows,) True where a blank or an unknown label left a hard rule open.
    """

    _noise_varies = False

    def __init__(
        self,
        draws: Floats,
        noise_std: Floats,
        noise: Noise,
        allowed: Intervals,
        unchecked: Bools,
        seed: int,
        gaussian: tuple[Floats, Floats] | None = None,
        noise_varies: bool = False,
    ) -> None:
        """`draws` and `noise_std` are rows x draws, before the guard.

        `gaussian` is the function's mean and variance where those are known in closed form.
        They stand in for the draws in the rows that no rule restricts.
        """
        self._draws = allowed.nearest(np.ascontiguousarray(draws))
        self._is_guarded = self.is_held = (self._draws != draws).any(axis=1)
        centre, scale = self._draws, np.ascontiguousarray(noise_std)
        self._closed_variance = np.zeros(len(draws))
        if gaussian is not None:
            exact = allowed.is_everything
            self._closed_variance = np.where(exact, gaussian[1], 0)
            centre = np.where(exact[:, None], gaussian[0][:, None], centre)
            scale = np.sqrt(scale**2 + self._closed_variance[:, None])
        self._mixture = Mixture(centre, scale, noise, allowed)
        self._rng = np.random.default_rng(seed)
        self.unchecked, self._noise_varies = unchecked, noise_varies

    def __len__(self) -> int:
        return len(self._draws)

    def __repr__(self) -> str:
        return f"RegressionPredictive(rows={len(self)}, draws={self._draws.shape[1]})"

    @property
    def draws(self) -> Floats:
        """(draws, rows): the function under each posterior draw, without noise."""
        return self._draws.T.copy()

    @property
    def mean(self) -> Floats:
        """(rows,): the function's posterior mean, at the nearest allowed value. It is `predict`."""
        if self._centre is not None:
            return np.asarray(self._centre.mean)
        return self._mixture.allowed.nearest(self._mixture.centre.mean(axis=1))

    @property
    def std(self) -> Floats:
        """(rows,): the standard deviation of y; its square is the sum of the next two squares."""
        _, between, within = self._mixture.moments
        return np.sqrt(between + within)

    @property
    def epistemic_std(self) -> Floats:
        """(rows,): how much the draws disagree about y's mean. More data would shrink it."""
        return np.sqrt(self._mixture.moments[1] + self._closed_variance)

    @property
    def aleatoric_std(self) -> Floats:
        """(rows,): the noise that would remain if the function were known."""
        return np.sqrt(np.maximum(self._mixture.moments[2] - self._closed_variance, 0))

    def quantile(self, q: ArrayLike) -> Floats:
        """Quantiles of y, noise included: (rows,) for one level, (levels, rows) for several."""
        levels = np.asarray(q)
        if levels.dtype.kind not in "iuf" or not np.all((levels >= 0) & (levels <= 1)):
            raise InputError(f"q must lie between 0 and 1, not {q!r}.")
        found = [self._mixture.quantile(float(level)) for level in levels.flat]
        return np.reshape(found, (*levels.shape, len(self)))

    def interval(self, level: float = 0.9) -> tuple[Floats, Floats]:
        """(lower, upper), each (rows,): an interval that holds y with this probability.

        It is the central one; or, once the model is calibrated, a conformal one around `mean`.
        Where the guard has moved the draws, it is widened to hold `mean` too.
        """
        require_between("level", level, 0, 1)
        if self._thresholds is not None:
            return self._conformal_interval(*self._thresholds.each_side(level))
        return self._holding_guarded_mean(*self.quantile([(1 - level) / 2, (1 + level) / 2]))

    def _conformal_interval(self, below: Floats, above: Floats) -> tuple[Floats, Floats]:
        centre, unit = self.uncalibrated.mean[:, None], self.uncalibrated.doubt[:, None]
        rounding, mean = 4 * np.spacing(np.abs(centre)), self.mean[:, None]  # for a tied target
        lower = np.minimum(centre - (below * unit + rounding), mean)
        upper = np.maximum(centre + (above * unit + rounding), mean)
        kept = self._mixture.allowed & Intervals(lower, upper)
        return kept.lower[:, 0], kept.upper.max(axis=1)

    def _holding_guarded_mean(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        mean = self.mean
        return (
            np.where(self._is_guarded, np.minimum(lower, mean), lower),
            np.where(self._is_guarded, np.maximum(upper, mean), upper),
        )

    def cdf(self, y: ArrayLike) -> Floats:
        """(rows,): P(Y <= y), for one value or for one value a row."""
        return self._mixture.cdf(self._per_row(y))

    def log_prob(self, y: ArrayLike) -> Floats:
        """(rows,): the log density of y, per unit of the target.

        It is -inf where a hard rule forbids y, and a log probability at a lone allowed value.
        """
        mixture = self._mixture.smoothed() if self._noise_varies else self._mixture
        return mixture.log_prob(self._per_row(y))

    def sample(self, n: int = 1, random_state: int | np.random.Generator | None = None) -> Floats:
        """(n, rows): values of y, noise included. By default the model's seed starts the stream."""
        require_count("n", n)
        rng = self._rng if random_state is None else np.random.default_rng(random_state)
        return self._mixture.sample(n, rng)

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
        """The standard deviation, kept above 0 so that errors can be measured in it."""
        return np.maximum(self.std, 1e-300)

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
        """The error, in standard deviations."""
        with np.errstate(over="ignore"):
            errors = (targets.values - self.mean) / self.doubt
        is_forbidden = self.log_likelihood(targets) == -np.inf
        return [np.where(is_forbidden, np.inf, sign * errors) for sign in (-1, 1)]

    def row_scores(self, targets: Targets, level: float) -> RowScores:
        y, (lower, upper) = targets.values, self.interval(level)
        crps = sample_crps(self.sample(CRPS_SAMPLES, random_state=0), y)
        return RegressionScores(y, self.log_prob(y), self.mean, crps, lower, upper, level)

    def confidence_checks(self, targets: Targets) -> ConfidenceChecks:
        lower, upper = np.stack([self.interval(level) for level in _CHECKED_LEVELS], axis=1)
        bins = np.repeat(np.arange(len(_CHECKED_LEVELS)), len(self))
        inside = (lower <= targets.values) & (targets.values <= upper)
        return ConfidenceChecks(bins, np.take(_CHECKED_LEVELS, bins), inside.ravel())

    def summary(self, level: float) -> list[tuple[str, np.ndarray]]:
        lower, upper = self.interval(level)
        spreads = [("std", self.std), ("epistemic_std", self.epistemic_std)]
        return [("prediction", self.mean), *spreads, ("lower", lower), ("upper", upper)]

    def further_summary(self, level: float, points: list[float]) -> list[tuple[str, np.ndarray]]:
        return [(f"p_above_{value:.12g}", 1 - self.cdf(value)) for value in points]

    def tempered(self, temperature: float) -> RegressionPredictive:
        """The noise is multiplied, which leaves the draws and the mean as they are."""
        tempered, closed = copy.copy(self), self._closed_variance[:, None]
        scale = np.sqrt(temperature**2 * np.maximum(self._mixture.scale**2 - closed, 0) + closed)
        vars(tempered).update(_mixture=dataclasses.replace(self._mixture, scale=scale))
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
