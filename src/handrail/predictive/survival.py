"""The predictive distribution of the time until an event."""

from __future__ import annotations

import copy
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from handrail.errors import DataWarning, InputError, require_between, warn
from handrail.predictive.base import ConfidenceChecks, Predictive, Thresholds
from handrail.predictive.censoring import SurvivalScores
from handrail.predictive.hazards import FirstEvent
from handrail.predictive.intervals import Intervals
from handrail.predictive.metrics import confidence_bins
from handrail.predictive.regression import RegressionPredictive
from handrail.predictive.scores import RowScores
from handrail.tables.events import cause_position
from handrail.tables.labels import Label
from handrail.tables.targets import Targets
from handrail.utils.arrays import Bools, Floats, log_sum_exp
from handrail.utils.symbolic import may_hold

_MIN_RISK = 1e-15  # and its distance from 1, where a bound sets the hazards


class Horizons(NamedTuple):
    """The time that the model speaks of, and the one that it spoke of when it was fitted."""

    now: float
    fitted: float


class SurvivalPredictive(RegressionPredictive):
    """p(time | x, data) for each row, in the units of the training times.

    The time is that of the first event, whatever its cause. A quantile that lies past the longest
    follow-up is NaN. `mean`, `std` and `sample` assume that the last hazard goes on from there.

    Attributes:
        horizon: The time by which `predict` gives the risk.
    """

    def __init__(
        self,
        events: FirstEvent,
        horizons: Horizons,
        allowed: Intervals,
        unchecked: Bools,
        seed: int,
        causes: tuple[Label, ...] = (),
    ) -> None:
        """`events` is before the guard, and `allowed` has each row's risks by the horizon."""
        self._events, self._allowed, self._causes = events, allowed, causes
        (self.horizon, self._fitted_horizon), self.follow_up = horizons, events.follow_up
        self.unchecked, self._rng = unchecked, np.random.default_rng(seed)

    def __len__(self) -> int:
        return len(self._events.hazards[0][0])

    def __repr__(self) -> str:
        return f"SurvivalPredictive(rows={len(self)}, draws={self._draw_count})"

    @property
    def _draw_count(self) -> int:
        return self._events.hazards[0].shape[2]

    @property
    def _is_guarded(self) -> Bools:
        return np.zeros(len(self), bool)  # no rule bounds the time

    @cached_property
    def _bounded(self) -> FirstEvent:  # type: ignore[override]
        """A draw whose risk passes a bound has its hazards scaled, so that it meets the bound."""
        if not may_hold((self._allowed.lowest > 0) | (self._allowed.upper[:, 0] < 1)):
            return self._events
        hazard = self._events.cumulative_hazard(np.full(1, self.horizon))
        nearest = self._allowed.nearest(risk := -np.expm1(-hazard))
        wanted = -np.log1p(-np.clip(nearest, _MIN_RISK, 1 - _MIN_RISK))
        return self._events.with_first_scaled(np.where(nearest == risk, 1, wanted / hazard))

    @property
    def as_fitted(self) -> Self:
        if self.horizon == self._fitted_horizon:
            return self
        earlier = copy.copy(self)
        earlier.horizon = self._fitted_horizon
        vars(earlier).pop("_bounded", None)
        return earlier

    @property
    def draws(self) -> Floats:
        """(draws, rows): the expected time under each posterior draw."""
        return np.array(self._bounded.mean_and_square[0].T)

    @property
    def mean(self) -> Floats:
        """(rows,): the expected time."""
        return self._bounded.moments.mean

    def _holding_guarded_mean(self, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        return lower, upper

    def _risks(self, at: ArrayLike, cause: Any) -> Floats:
        times = self._per_row(at, "at")
        if np.any(times < 0):
            raise InputError("at is a time, so it cannot be negative.")
        if np.any(times > self.follow_up):
            warn(
                f"No training row was followed past {self.follow_up:g}, so later risks are a "
                "guess. Check the unit of time.",
                DataWarning,
            )
        risks = self._bounded.incidence(times, cause_position(self._causes, cause))
        return self._within_bounds(risks, at, cause)

    def _within_bounds(self, risks: Floats, at: ArrayLike, cause: Any) -> Floats:
        """Rounding, or a gap between two allowed ranges, could leave a risk just outside."""
        is_ruled = self._per_row(at, "at") == self.horizon
        if cause_position(self._causes, cause) or not is_ruled.any():
            return risks
        nearest = self._allowed.nearest(risks)
        return nearest if is_ruled.all() else np.where(is_ruled, nearest.T, risks.T).T

    def risk(self, at: ArrayLike, cause: Any = None) -> Floats:
        """(rows,): the chance of the event by one time, or by one time for each row.

        With competing causes it is the cumulative incidence of `cause`; by default, the model's.
        """
        return self._within_bounds(self._risks(at, cause).mean(axis=1), at, cause)

    def risk_draws(self, at: ArrayLike, cause: Any = None) -> Floats:
        """(draws, rows): that chance under each posterior draw."""
        return self._risks(at, cause).T

    def risk_interval(
        self, at: ArrayLike, level: float = 0.9, cause: Any = None
    ) -> tuple[Floats, Floats]:
        """(lower, upper), each (rows,): the model's doubt about that chance."""
        require_between("level", level, 0, 1)
        ends = np.quantile(self._risks(at, cause), [(1 - level) / 2, (1 + level) / 2], axis=1)
        return self._within_bounds(ends[0], at, cause), self._within_bounds(ends[1], at, cause)

    def survival(self, times: ArrayLike) -> Floats:
        """(rows, times): the chance of no event, of any cause, by each time."""
        causes = self._causes or [None]
        risks = [sum(self.risk(at, cause) for cause in causes) for at in np.ravel(times)]
        return np.maximum(1 - np.column_stack(risks), 0)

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

    def probability(self, event: Intervals) -> Floats:
        """Rules speak of the risk, so this is the share of the draws whose risk is in the event."""
        return event.contains(self.expectation_draws.T).mean(axis=1)

    def _outcomes(self, targets: Targets) -> Floats:
        """Whether the event came by the horizon, weighted to make up for the censored rows."""
        return targets.extras["event_weight"] * (targets.values <= self.horizon)

    def losses(self, targets: Targets) -> Floats:
        risk = self.expectation
        return self._outcomes(targets) * (1 - 2 * risk) + risk**2

    def log_likelihood(self, targets: Targets) -> Floats:
        times, event, events = targets.values, targets.extras["event"][:, None], self._bounded
        terms = np.where(event == 0, events.log_free(times), -np.inf)
        for cause in range(len(events.hazards)):
            terms = np.where(event == cause + 1, events.log_density(times, cause), terms)
        return log_sum_exp(terms, axis=1) - np.log(terms.shape[1])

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

    point_scores = Predictive.point_scores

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
        """The cause's hazards are multiplied, which corrects the level of risk."""
        tempered = copy.copy(self)
        vars(tempered).pop("_bounded", None)
        vars(tempered).update(_events=self._events.with_first_scaled(temperature))
        return tempered

    def calibrated(self, temperature: float, thresholds: Thresholds, original: Predictive) -> Any:
        return self.tempered(temperature)
