"""Scores for times of which some are censored."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from handrail.predictive.risk_scores import NEWTON_STEPS, log_hazard_of
from handrail.predictive.scores import RowScores, Scores
from handrail.utils.arrays import Bools, Floats

_TIED_RISK = 1e-8  # as in scikit-survival


@dataclass(frozen=True, eq=False)
class AalenJohansen:
    """The product-limit estimates of each cause's incidence, and of the times of censoring.

    With one cause they are Kaplan and Meier's. At one time, events come before censoring. Each
    curve has a value before the first of the `times`, and one after each.
    """

    times: Floats
    incidences: Floats  # a curve for each cause
    uncensored: Floats

    @classmethod
    def of(cls, times: Floats, event: Floats, weight: Floats) -> AalenJohansen:
        """All three are (rows,). `event` is 0 for a censored row, and else its cause, from 1."""
        distinct, position = np.unique(times, return_inverse=True)
        codes = range(max(int(event.max(initial=0)), 1) + 1)
        censored, *causes = (np.bincount(position, weight * (event == code)) for code in codes)
        events = sum(causes, 0 * censored)
        later = np.append((events + censored)[:0:-1].cumsum()[::-1], 0)

        def curve(leaving: np.ndarray, staying: np.ndarray) -> Floats:
            return np.cumprod([1, *(1 - leaving / np.maximum(leaving + staying, 1e-300))])

        steps = -np.diff(curve(events, later + censored)) * causes / np.maximum(events, 1e-300)
        return cls(distinct, np.pad(steps.cumsum(axis=1), [(0, 0), (1, 0)]), curve(censored, later))

    def risk(self, at: Floats | float) -> Floats:
        """The share with an event of the first cause by each time."""
        return np.asarray(self.incidences[0, np.searchsorted(self.times, at, "right")])

    def followed(self, times: Floats | float) -> Floats:
        """The chance of not being censored before each time."""
        return np.asarray(self.uncensored[np.searchsorted(self.times, times)])

    def event_weights(self, times: Floats, is_seen: Bools) -> Floats:
        """How many rows each seen event stands for, the censored ones included."""
        return is_seen / np.maximum(self.followed(times), 1e-300)


def concordance(times: Floats, event: Floats, risk: Floats, weight: Floats) -> float | None:
    """Harrell's C: of the pairs whose order is known, the share that `risk` puts in that order.

    A row with a competing event is known never to have the first cause's (Wolbers et al., 2009).
    """
    times, event = np.where(event > 1, np.inf, times), 1.0 * (event == 1)
    later = 2 * np.unique(times, return_inverse=True)[1] + (event == 0)
    levels, rank = np.unique(risk, return_inverse=True)
    under = np.searchsorted(levels, risk - _TIED_RISK)
    through = np.searchsorted(levels, risk + _TIED_RISK, "right")
    right = pairs = 0.0
    # Each pair is met once, at the highest bit in which its two values of `later` differ.
    for bit in range(int(later.max()).bit_length()):
        is_second, start = (later >> bit) % 2 == 1, (later >> bit + 1) * len(levels)
        first = ~is_second & (event > 0)
        order = np.argsort(keys := (start + rank)[is_second])
        totals = np.append(0, weight[is_second][order].cumsum())
        none, lower, no_higher, every = (
            weight[first] @ totals[np.searchsorted(keys[order], (start + limit)[first])]
            for limit in (0, under, through, len(levels))
        )
        right, pairs = right + (lower + no_higher) / 2 - none, pairs + every - none
    return float(right / pairs) if pairs > 0 else None


def cox_slope(
    times: Floats, event: Floats, x: Floats, weight: Floats, horizon: float = np.inf
) -> tuple[float, Floats] | None:
    """The coefficient of `x` in a Cox model with Breslow's ties; None if the rows do not decide it.

    With it comes each row's influence, whose weighted mean has the coefficient's sampling error.
    Follow-up is cut at the `horizon`. Rows with a competing event stay at risk, as in Fine and
    Gray (1999).
    """
    position, slope, x = np.unique(times, return_inverse=True)[1], 0.0, x - x.mean()
    curves = AalenJohansen.of(times, event, weight)
    staying, followed = curves.event_weights(times, event > 1), curves.uncensored[:-1]
    event = 1.0 * ((event == 1) & (times <= horizon))
    events = np.bincount(position, weight * event)

    def among_at_risk(values: Floats) -> Floats:
        left = np.bincount(position, values * staying)
        return np.bincount(position, values)[::-1].cumsum()[::-1] + followed * (
            left.cumsum() - left
        )

    def while_at_risk(values: Floats) -> Floats:
        later = (followed * values).sum() - (followed * values).cumsum()
        return values.cumsum()[position] + staying * later[position]

    for _ in range(NEWTON_STEPS):
        hazard = np.exp(slope * x - np.max(slope * x))
        at_risk, first, second = (among_at_risk(weight * hazard * x**power) for power in range(3))
        at_risk = np.maximum(at_risk, 1e-300)
        mean, jumps = first / at_risk, events / at_risk
        if (information := events @ (second / at_risk - mean**2)) < 1e-7:
            return None
        step = ((weight * event) @ x - events @ mean) / information
        if abs(step) < 1e-9:
            due = x * while_at_risk(jumps) - while_at_risk(jumps * mean)
            scores = event * (x - mean[position]) - hazard * due
            return slope, scores * weight.sum() / information
        slope += float(np.clip(step, -1, 1))
    return None


@dataclass(frozen=True, eq=False)
class SurvivalScores(RowScores):
    """`y` holds times. `score` ranks the rows; `risk` is the chance of the event by `horizon`.

    `event` is 0 for a censored row, 1 for the event, and higher for a competing one.
    """

    event: Floats
    score: Floats
    risk: Floats
    horizon: float

    @property
    def settings(self) -> Scores:
        return {"at": self.horizon}

    @property
    def is_observed(self) -> bool:
        return bool(self.horizon <= self.y.max() or self.event[self.y == self.y.max()].all())

    def outcomes(self, weight: Floats) -> tuple[Floats, Floats]:
        """Each event is weighted to stand for the censored rows too."""
        cases = AalenJohansen.of(self.y, self.event, weight).event_weights(self.y, self.event == 1)
        return (cases * (self.y <= self.horizon))[:, None], self.risk[:, None]

    def slope(self, weight: Floats) -> tuple[float, Floats] | None:
        """`cox_slope` of the predicted log hazards, up to the horizon (McLernon et al., 2023)."""
        return cox_slope(self.y, self.event, log_hazard_of(self.risk), weight, self.horizon)

    def _squared_errors(self, curves: AalenJohansen) -> Floats:
        """Each row's term of Brier's score (Graf et al., 1999), weighted for the censored rows."""
        times, followed = self.y, float(curves.followed(self.horizon))
        # A row that is censored at the horizon itself is known to be free of the event by then.
        is_free = (times > self.horizon) | ((times == self.horizon) & (self.event == 0))
        seen = curves.event_weights(times, (self.event > 0) & (times <= self.horizon))
        return seen * ((self.event == 1) - self.risk) ** 2 + is_free * self.risk**2 / (
            followed or 1
        )

    @property
    def losses(self) -> tuple[str, Floats]:
        """The likelihood would also reward predicting the competing causes."""
        return self.point_losses if (self.event > 1).any() else super().losses

    @property
    def point_losses(self) -> tuple[str, Floats]:
        curves = AalenJohansen.of(self.y, self.event, np.ones(len(self.y)))
        return "Brier score", self._squared_errors(curves)

    def averages(self, weight: Floats) -> Scores:
        times, curves = self.y, AalenJohansen.of(self.y, self.event, weight)
        observed, expected = float(curves.risk(self.horizon)), np.average(self.risk, weights=weight)
        followed, errors = float(curves.followed(self.horizon)), self._squared_errors(curves)
        slope = self.slope(weight)
        is_known = self.is_observed
        return {
            "log_likelihood": self._mean_log_prob(weight),
            "concordance": concordance(times, self.event, self.score, weight),
            "brier": float(np.average(errors, weights=weight)) if followed > 0 else None,
            "observed": observed if is_known else None,
            "expected": float(expected),
            "observed_over_expected": float(observed / expected) if is_known and expected else None,
            "calibration_slope": slope[0] if is_known and slope else None,
        }
