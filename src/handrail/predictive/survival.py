"""The predictive distribution of the time until an event."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from handrail.errors import DataWarning, InputError, require_between, warn
from handrail.predictive.base import ConfidenceChecks, Predictive, Thresholds
from handrail.predictive.bounded import Bounded
from handrail.predictive.censoring import SurvivalScores
from handrail.predictive.distributions import Distribution
from handrail.predictive.intervals import Intervals
from handrail.predictive.metrics import confidence_bins
from handrail.predictive.regression import RegressionPredictive
from handrail.predictive.scores import RowScores
from handrail.predictive.support import Support
from handrail.tables.targets import Targets
from handrail.utils.arrays import Bools, Floats


def time_at_risk(starts: Floats, times: Floats) -> Floats:
    """Stretches x the shape of `times`: how much of each stretch comes before each time."""
    starts = starts.reshape(-1, *[1] * times.ndim)
    return np.clip(times - starts, 0, np.diff(starts, axis=0, append=np.inf))


@dataclass(frozen=True, eq=False)
class PiecewiseExponential(Distribution):
    """`hazards` has the stretches along its first axis, and `starts` says where each begins."""

    support = Support(minimum=0.0)

    hazards: Floats
    starts: Floats

    @classmethod
    def of(cls, hazards: Floats, starts: Floats) -> PiecewiseExponential:
        """The distribution, with its mean worked out."""
        unplaced = cls(None, hazards, starts)
        return unplaced.with_mean(unplaced._limited_mean(unplaced._totals))

    def take(self, *index: Any) -> Self:
        return type(self)(self.mean[index], self.hazards[:, *index], self.starts)

    @property
    def _totals(self) -> Floats:
        """The cumulative hazard of each whole stretch."""
        return self.hazards * np.diff(self.starts, append=np.inf)[:, None, None]

    @property
    def _reaching(self) -> Floats:
        """The chance of reaching each stretch."""
        passed = self._totals[:-1].cumsum(axis=0)
        return np.exp(-np.concatenate([np.zeros_like(self.hazards[:1]), passed]))

    def _limited_mean(self, spent: Floats) -> Floats:
        """E[min(Y, y)], where `spent` is each stretch's cumulative hazard up to y."""
        return (self._reaching * -np.expm1(-spent) / self.hazards).sum(axis=0)

    def _limited_square(self, spent: Floats) -> Floats:
        """E[min(Y, y)^2], where `spent` is each stretch's cumulative hazard up to y."""
        within = self.starts[:, None, None] * -np.expm1(-spent)
        within = within + special.gammainc(2, spent) / self.hazards
        return 2 * (self._reaching * within / self.hazards).sum(axis=0)

    @property
    def variance(self) -> Floats:
        return np.maximum(self._limited_square(self._totals) - self.mean**2, 0)

    def partial_mean(self, y: Floats) -> Floats:
        limited = self._limited_mean(self.hazards * time_at_risk(self.starts, y))
        return limited - y + (y - self.mean) * self.cdf(y)

    def partial_variance(self, y: Floats) -> Floats:
        spent, mean = self.hazards * time_at_risk(self.starts, y), self.mean
        limited = self._limited_square(spent) - 2 * mean * self._limited_mean(spent) + mean**2
        return limited - (y - mean) ** 2 * (1 - self.cdf(y))

    def cumulative_hazard(self, y: Floats) -> Floats:
        """Minus the log of the chance of no event by y."""
        return (self.hazards * time_at_risk(self.starts, np.atleast_2d(y))).sum(axis=0)

    def cdf(self, y: Any) -> Any:
        return -np.expm1(-self.cumulative_hazard(y))

    def log_prob(self, y: Any) -> Any:
        stretch = np.searchsorted(self.starts[1:], y)[None]
        return np.log(np.take_along_axis(self.hazards, stretch, 0)[0]) - self.cumulative_hazard(y)

    def sample(self, rng: np.random.Generator) -> Floats:
        totals = self._totals
        passed = np.concatenate([np.zeros_like(totals[:1]), totals[:-1].cumsum(axis=0)])
        spent = np.clip(rng.exponential(size=self.mean.shape) - passed, 0, totals)
        return np.asarray((spent / self.hazards).sum(axis=0))

    def tempered(self, temperature: float) -> Any:
        return self.of(temperature * self.hazards, self.starts)


class SurvivalPredictive(RegressionPredictive):
    """p(time | x, data) for each row, in the units of the training times.

    `cdf(t)` is the risk by time t. Past the longest follow-up the last hazard is assumed to go on,
    so `mean`, `std` and late quantiles rest on that where many rows were censored.

    Attributes:
        horizon: The median training time, at which `predict` gives the risk.
    """

    def __init__(
        self, hazards: Floats, starts: Floats, horizon: float, follow_up: float, seed: int
    ) -> None:
        """`hazards` is stretches x rows x draws."""
        self._hazards, self._starts, self.follow_up = hazards, starts, follow_up
        self.horizon, self.unchecked = horizon, np.zeros(len(self), bool)
        self._deviance_power, self._rng = None, np.random.default_rng(seed)

    @property
    def _is_guarded(self) -> Bools:
        return np.zeros(len(self), bool)

    def __len__(self) -> int:
        return len(self._hazards[0])

    def __repr__(self) -> str:
        return f"SurvivalPredictive(rows={len(self)}, draws={self._hazards.shape[2]})"

    @property
    def _unplaced(self) -> PiecewiseExponential:
        return PiecewiseExponential(None, self._hazards, self._starts)

    @cached_property
    def _bounded(self) -> Bounded:
        each = PiecewiseExponential.of(self._hazards, self._starts)
        return Bounded(each, each.support.narrowed(Intervals.everything(~self.unchecked)))

    @property
    def draws(self) -> Floats:
        """(draws, rows): the expected time under each posterior draw."""
        return np.array(self._bounded.each.mean.T)

    @property
    def mean(self) -> Floats:
        """(rows,): the expected time."""
        return np.asarray(self._bounded.each.mean.mean(axis=1))

    def _risks(self, at: ArrayLike) -> Floats:
        times = self._per_row(at, "at")
        if np.any(times < 0):
            raise InputError("at is a time, so it cannot be negative.")
        if np.any(times > self.follow_up):
            warn(
                f"No training row was followed past {self.follow_up:g}. Later risks assume that "
                "the last hazard goes on. Check the unit of time.",
                DataWarning,
            )
        return self._unplaced.cdf(times[:, None])

    def risk(self, at: ArrayLike) -> Floats:
        """(rows,): the chance of the event by one time, or by one time for each row."""
        return self._risks(at).mean(axis=1)

    def risk_draws(self, at: ArrayLike) -> Floats:
        """(draws, rows): that chance under each posterior draw."""
        return self._risks(at).T

    def risk_interval(self, at: ArrayLike, level: float = 0.9) -> tuple[Floats, Floats]:
        """(lower, upper), each (rows,): the model's doubt about that chance."""
        require_between("level", level, 0, 1)
        lower, upper = np.quantile(self._risks(at), [(1 - level) / 2, (1 + level) / 2], axis=1)
        return lower, upper

    def survival(self, times: ArrayLike) -> Floats:
        """(rows, times): the chance of no event by each time."""
        return 1 - np.column_stack([self.risk(at) for at in np.ravel(times)])

    @property
    def expectation_draws(self) -> Floats:
        return self.risk_draws(self.horizon)

    @property
    def expectation(self) -> Floats:
        return self.risk(self.horizon)

    @property
    def outcome_variance(self) -> Floats:
        return self.doubt

    @property
    def prediction(self) -> Floats:
        return self.expectation

    @property
    def doubt(self) -> Floats:
        """The Brier score that the model expects of itself."""
        return self.expectation * (1 - self.expectation)

    def _outcomes(self, targets: Targets) -> Floats:
        """Whether the event came by the horizon, weighted to make up for the censored rows."""
        return targets.extras["event_weight"] * (targets.values <= self.horizon)

    def losses(self, targets: Targets) -> Floats:
        risk = self.expectation
        return self._outcomes(targets) * (1 - 2 * risk) + risk**2

    def log_likelihood(self, targets: Targets) -> Floats:
        y, each = targets.values[:, None], self._unplaced
        is_event = targets.extras["event"][:, None] > 0
        terms = np.where(is_event, each.log_prob(y), -each.cumulative_hazard(y))
        return np.asarray(special.logsumexp(terms, axis=1) - np.log(terms.shape[1]))

    def nonconformity(self, targets: Targets) -> Floats:
        """There is none: a censored time cannot say whether an interval held the event."""
        return np.zeros(len(self))

    def side_scores(self, targets: Targets) -> list[Floats]:
        return []

    def row_scores(self, targets: Targets, level: float) -> RowScores:
        horizon = float(targets.extras.get("horizon", [self.horizon])[0])
        ranking = self.risk(float(targets.extras.get("ranking_horizon", [self.horizon])[0]))
        figures = targets.extras["event"], ranking, self.risk(horizon), horizon
        return SurvivalScores(targets.values, self.log_likelihood(targets), *figures)

    def confidence_checks(self, targets: Targets) -> ConfidenceChecks:
        risk = self.expectation
        return ConfidenceChecks(confidence_bins(risk), risk, self._outcomes(targets))

    def summary(self, level: float) -> list[tuple[str, np.ndarray]]:
        return [("prediction", self.expectation), ("median_time", self.quantile(0.5))]

    def exported(self, level: float) -> dict[str, Any]:
        return {"prediction": self.expectation}

    def further_summary(self, level: float, points: list[float]) -> list[tuple[str, np.ndarray]]:
        columns = []
        for at in points or [self.horizon]:
            figures = self.risk(at), *self.risk_interval(at, level)
            names = (f"{name}_at_{at:.12g}" for name in ("risk", "lower", "upper"))
            columns += list(zip(names, figures, strict=True))
        return columns

    def tempered(self, temperature: float) -> SurvivalPredictive:
        """Every hazard is multiplied, which corrects the level of risk and keeps its order."""
        tempered = copy.copy(self)
        vars(tempered).pop("_bounded", None)
        vars(tempered).update(_hazards=temperature * self._hazards)
        return tempered

    def calibrated(self, temperature: float, thresholds: Thresholds, original: Predictive) -> Any:
        return self.tempered(temperature)
