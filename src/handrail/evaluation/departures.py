"""How far forecasts are from what happened, and whether that is real and large."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from handrail.evaluation.findings import Level
from handrail.evaluation.forecasts import LEVELS, Forecasts
from handrail.predictive.censoring import SurvivalScores

_GROSS = 2.0  # times the tolerance: a pass must rule out a departure of this size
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
    rows = forecasts.of_one(column)
    tolerance, error = slack * forecasts.scale.tolerance(rows), np.inf
    if forecasts.scores.is_observed:
        error = forecasts.standard_error(rows.observed - rows.expected, rows.variance)
    averages = rows.mean(rows.observed), rows.mean(rows.expected)
    return Departure(*averages, error, tolerance, tolerance, _freedom(forecasts))


def of_slope(forecasts: Forecasts, column: int) -> Departure | None:
    """How outcomes rise with predictions. None if the rows cannot tell."""
    rows = forecasts.of_one(column)
    if not rows.variance.any() or not forecasts.scores.is_observed:
        return None
    tolerances = 1 - _SLOPES[0], _SLOPES[1] - 1, _freedom(forecasts)
    if isinstance(forecasts.scores, SurvivalScores):
        cox = forecasts.scores.slope(forecasts.weight)
        return cox and Departure(cox[0], 1.0, forecasts.standard_error(cox[1]), *tolerances)
    x, precision, information = forecasts.scale.regressor(rows)
    x = x - rows.mean(information * x) / rows.mean(information)
    if (spread := rows.mean(information * x * x)) < 1e-12:
        return None
    terms = precision * x * (rows.observed - rows.expected) / spread
    if (slope := forecasts.scale.slope(rows, x, 1 + (step := rows.mean(terms)))) is None:
        return None
    # The estimate is skewed, so the test keeps the ratio to its error that a score test has.
    error = forecasts.standard_error(terms, (precision * x / spread) ** 2 * rows.variance)
    error *= abs((slope - 1) / step) if abs(step) > 1e-6 else 1
    return Departure(slope, 1.0, error, *tolerances)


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
