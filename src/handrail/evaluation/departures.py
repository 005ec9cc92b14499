"""How far forecasts are from what happened, and whether that is real and large."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from handrail.evaluation.findings import Level
from handrail.evaluation.forecasts import LEVELS, Forecasts
from handrail.predictive.risk_scores import log_odds_of, logistic_fit

_GROSS = 2.0  # times the tolerance: a pass must rule out a departure of this size
_LOG_ODDS, _NOISE, _SHARE = 0.2, 0.2, 0.1  # the tolerances of a level
_SLOPES = 0.8, 1.3
_TOO_NARROW, _TOO_WIDE = 0.35, 0.8  # in the log odds of coverage


@dataclass(frozen=True)
class Departure:
    """`found` against `ideal`. Gaps from `-below` to `above` are too small to matter."""

    found: float
    ideal: float
    error: float
    below: float
    above: float
    freedom: float = np.inf

    @property
    def gap(self) -> float:
        """What was found, less the ideal."""
        return self.found - self.ideal

    @property
    def size(self) -> float:
        """The gap as a multiple of the tolerance."""
        return abs(self.gap) / max(self.above if self.gap > 0 else self.below, 1e-300)

    def level(self, false_alarms: float) -> Level:
        """A true model fails with at most this probability."""
        if self.size > 1 and abs(self.gap) > self.error * stats.t.isf(
            false_alarms / 2, self.freedom
        ):
            return "fail"
        half = self.error * stats.t.isf(0.05, self.freedom)  # two one-sided tests of equivalence
        is_bounded = (
            -_GROSS * self.below <= self.gap - half <= self.gap + half <= _GROSS * self.above
        )
        return "pass" if self.size <= 1 and is_bounded else "caution"


def _freedom(forecasts: Forecasts) -> float:
    return max(forecasts.independent_rows - 1, 1)


def of_level(forecasts: Forecasts, column: int, slack: float = 1.0) -> Departure:
    """The average outcome, against the average prediction."""
    observed, expected, variance = (a[:, column] for a in (*forecasts.outcomes, forecasts.variance))
    mean, noise = forecasts.mean(expected), forecasts.mean(variance)
    if forecasts.is_risk:
        tolerance = max(_LOG_ODDS * noise, min(0.01, _SHARE * min(mean, 1 - mean)))
    else:
        # Noise that is claimed but not seen must not excuse a bias.
        noise = min(noise, forecasts.mean((observed - expected) ** 2))
        tolerance = min(
            _NOISE * noise**0.5, _SHARE * mean if observed.min() >= 0 < mean else np.inf
        )
    error = forecasts.standard_error(observed - expected, variance)
    if not forecasts.scores.is_observed:
        error = np.inf
    bounds = slack * tolerance, slack * tolerance
    return Departure(forecasts.mean(observed), mean, error, *bounds, _freedom(forecasts))


def of_slope(forecasts: Forecasts, column: int) -> Departure | None:
    """How outcomes rise with predictions: in log odds for risks. None if the rows cannot tell."""
    y, expected, variance = (each[:, column] for each in (*forecasts.outcomes, forecasts.variance))
    is_open = variance > 0  # rather than settled by a hard rule
    if not is_open.any() or not forecasts.scores.is_observed:
        return None
    if forecasts.is_risk:
        x, precision, information = log_odds_of(expected), 1.0 * is_open, variance
    else:
        x = expected
        information = precision = is_open / (variance + 0.1 * np.median(variance[is_open]))
    x = x - forecasts.mean(information * x) / forecasts.mean(information)
    if (spread := forecasts.mean(information * x * x)) < 1e-12:
        return None
    slope = 1 + forecasts.mean(precision * x * (y - expected)) / spread
    # The error is that at a slope of 1, as in a score test.
    terms = precision * x * (y - expected) / spread
    error = forecasts.standard_error(terms, (precision * x / spread) ** 2 * variance)
    if forecasts.is_risk:
        design = np.column_stack([np.ones(len(x)), x])
        if (line := logistic_fit(design, 0 * x, y, forecasts.weight * is_open)) is None:
            return None
        # The estimate is skewed, so the test keeps the score's own ratio to its error.
        error *= abs(line[1] - 1) / abs(slope - 1) if slope != 1 else 1
        slope = float(line[1])
    return Departure(slope, 1.0, error, 1 - _SLOPES[0], _SLOPES[1] - 1, _freedom(forecasts))


def of_coverage(forecasts: Forecasts, position: int) -> Departure:
    """The share inside the intervals of one of `LEVELS`."""
    inside, level = forecasts.figures["inside"][:, position], LEVELS[position]
    found = forecasts.mean(inside)
    stated = min(max(level, forecasts.mean(forecasts.figures["stated"][:, position])), 1 - 1e-9)
    ideal = min(max(found, level), stated)
    low, high = special.expit(special.logit([level, stated]) + np.array([-_TOO_NARROW, _TOO_WIDE]))
    error = forecasts.standard_error(inside, ideal * (1 - ideal))
    above = high - ideal if stated < 0.97 else 1.0  # there is then no room to be too wide
    return Departure(found, ideal, error, ideal - low, above, _freedom(forecasts))
