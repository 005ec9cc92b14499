"""Scores for times of which some are censored."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from handrail.predictive.risk_scores import NEWTON_STEPS, log_hazard_of
from handrail.predictive.scores import RowScores, Scores
from handrail.utils.arrays import Floats

_TIED_RISK = 1e-8  # as in scikit-survival


@dataclass(frozen=True, eq=False)
class KaplanMeier:
    """The product-limit estimates of the times of events, and of those of censoring.

    At one time, events come before censoring.
    """

    times: Floats
    free_of_event: Floats  # before the first time, and then after each
    uncensored: Floats

    @classmethod
    def of(cls, times: Floats, event: Floats, weight: Floats) -> KaplanMeier:
        """All three are (rows,)."""
        distinct, position = np.unique(times, return_inverse=True)
        events, censored = (np.bincount(position, weight * each) for each in (event, 1 - event))
        later = np.append((events + censored)[:0:-1].cumsum()[::-1], 0)

        def curve(leaving: np.ndarray, staying: np.ndarray) -> Floats:
            return np.cumprod([1, *(1 - leaving / np.maximum(leaving + staying, 1e-300))])

        return cls(distinct, curve(events, later + censored), curve(censored, later))

    def risk(self, at: Floats | float) -> Floats:
        """The share with an event by each time."""
        return np.asarray(1 - self.free_of_event[np.searchsorted(self.times, at, "right")])

    def event_weights(self, times: Floats, event: Floats) -> Floats:
        """How many rows each seen event stands for, the censored ones included."""
        return event / np.maximum(self.uncensored[np.searchsorted(self.times, times)], 1e-300)


def concordance(times: Floats, event: Floats, risk: Floats, weight: Floats) -> float | None:
    """Harrell's C: of the pairs whose order is known, the share that `risk` puts in that order."""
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
    times: Floats, event: Floats, x: Floats, weight: Floats
) -> tuple[float, Floats] | None:
    """The coefficient of `x` in a Cox model with Breslow's ties; None if the rows do not decide it.

    With it comes each row's influence, whose weighted mean has the coefficient's sampling error.
    """
    position, slope, x = np.unique(times, return_inverse=True)[1], 0.0, x - x.mean()
    events = np.bincount(position, weight * event)
    for _ in range(NEWTON_STEPS):
        hazard = np.exp(slope * x - np.max(slope * x))
        at_risk, first, second = (
            np.bincount(position, weight * hazard * x**power)[::-1].cumsum()[::-1]
            for power in range(3)
        )
        at_risk = np.maximum(at_risk, 1e-300)
        mean, jumps = first / at_risk, events / at_risk
        if (information := events @ (second / at_risk - mean**2)) < 1e-7:
            return None
        step = ((weight * event) @ x - events @ mean) / information
        if abs(step) < 1e-9:
            due = x * jumps.cumsum()[position] - (jumps * mean).cumsum()[position]
            scores = event * (x - mean[position]) - hazard * due
            return slope, scores * weight.sum() / information
        slope += float(np.clip(step, -1, 1))
    return None


@dataclass(frozen=True, eq=False)
class SurvivalScores(RowScores):
    """`y` holds times. `score` ranks the rows; `risk` is the chance of the event by `horizon`."""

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
        cases = KaplanMeier.of(self.y, self.event, weight).event_weights(self.y, self.event)
        return (cases * (self.y <= self.horizon))[:, None], self.risk[:, None]

    def slope(self, weight: Floats) -> tuple[float, Floats] | None:
        """`cox_slope` of the predicted log hazards, up to the horizon (McLernon et al., 2023)."""
        seen = self.event * (self.y <= self.horizon)
        return cox_slope(self.y, seen, log_hazard_of(self.risk), weight)

    def averages(self, weight: Floats) -> Scores:
        """Brier's score is Graf et al.'s (1999), with the censoring of these rows."""
        times, curves = self.y, KaplanMeier.of(self.y, self.event, weight)
        observed, expected = float(curves.risk(self.horizon)), np.average(self.risk, weights=weight)
        # A row that is censored at the horizon itself is known to be free of the event by then.
        followed = curves.uncensored[np.searchsorted(curves.times, self.horizon)]
        is_free = (times > self.horizon) | ((times == self.horizon) & (self.event == 0))
        cases = curves.event_weights(times, self.event) * (times <= self.horizon)
        errors = cases * (1 - self.risk) ** 2 + is_free * self.risk**2 / (followed or 1)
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
