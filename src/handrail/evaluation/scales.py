"""How what was expected is judged and written: as a number, or as a risk."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy import stats

from handrail.predictive.metrics import share_interval
from handrail.predictive.risk_scores import log_odds_of, logistic_fit
from handrail.utils.arrays import Floats
from handrail.utils.display import figure

_LOG_ODDS, _NOISE, _SHARE = 0.2, 0.2, 0.1  # the tolerances of a level


class Outcomes(NamedTuple):
    """Each is (rows,). `variance` is that of what was `observed`, if the model is right."""

    observed: Floats
    expected: Floats
    variance: Floats
    weight: Floats

    def mean(self, values: Floats) -> float:
        """The weighted average."""
        return float(np.average(values, weights=self.weight))


class Scale(ABC):
    """It holds nothing."""

    @abstractmethod
    def tolerance(self, rows: Outcomes) -> float:
        """The largest gap between the averages that is too small to matter."""

    @abstractmethod
    def regressor(self, rows: Outcomes) -> tuple[Floats, Floats, Floats]:
        """For a slope: each row's position, the weight of its residual, and its information."""

    def slope(self, rows: Outcomes, position: Floats, first_step: float) -> float | None:
        """The estimate, given Newton's first step toward it from 1."""
        return first_step

    def cases(self, count: float, average: float) -> float:
        """How many of these rows bear on their average: for a risk, the rarer outcome's."""
        return count

    def counts(self, observed: Floats) -> dict[str, int]:
        """What a table says of the size of some rows."""
        return {"Rows": len(observed)}

    @abstractmethod
    def interval(self, mean: float, error: float, rows: int) -> tuple[float, float]:
        """The 95% interval of an average."""

    @abstractmethod
    def written(self, value: float) -> str:
        """An average, as text."""

    @abstractmethod
    def compared(self, name: str, expected: float, observed: float) -> str:
        """Two averages in words, to follow "it expected"."""


class NumberScale(Scale):
    """A mean, in the target's units."""

    def tolerance(self, rows: Outcomes) -> float:
        # Noise that is claimed but not seen must not excuse a bias.
        noise = min(rows.mean(rows.variance), rows.mean((rows.observed - rows.expected) ** 2))
        mean = rows.mean(rows.expected)
        is_total = rows.observed.min() >= 0 < mean
        return float(min(_NOISE * noise**0.5, _SHARE * mean if is_total else np.inf))

    def regressor(self, rows: Outcomes) -> tuple[Floats, Floats, Floats]:
        is_open = rows.variance > 0
        precision = is_open / (rows.variance + 0.1 * np.median(rows.variance[is_open]))
        return rows.expected, precision, precision

    def interval(self, mean: float, error: float, rows: int) -> tuple[float, float]:
        half = stats.t.ppf(0.975, max(rows - 1, 1)) * error
        return mean - half, mean + half

    def written(self, value: float) -> str:
        if not np.isfinite(value):
            return "n/a"
        return figure(value, separator=",")

    def compared(self, name: str, expected: float, observed: float) -> str:
        return f"an average {name} of {self.written(expected)}, and it was {self.written(observed)}"


class RiskScale(Scale):
    """A probability, whose slope is in log odds."""

    def tolerance(self, rows: Outcomes) -> float:
        mean = rows.mean(rows.expected)
        return max(_LOG_ODDS * rows.mean(rows.variance), min(0.01, _SHARE * min(mean, 1 - mean)))

    def regressor(self, rows: Outcomes) -> tuple[Floats, Floats, Floats]:
        return log_odds_of(rows.expected), 1.0 * (rows.variance > 0), rows.variance

    def slope(self, rows: Outcomes, position: Floats, first_step: float) -> float | None:
        design = np.column_stack([np.ones(len(position)), position])
        line = logistic_fit(design, 0 * position, rows.observed, rows.weight * (rows.variance > 0))
        return None if line is None else float(line[1])

    def cases(self, count: float, average: float) -> float:
        return count * max(min(average, 1 - average), 0)

    def counts(self, observed: Floats) -> dict[str, int]:
        return super().counts(observed) | {"Events": int(np.count_nonzero(observed))}

    def interval(self, mean: float, error: float, rows: int) -> tuple[float, float]:
        """Wilson's, for as many rows as the error implies."""
        is_inside = 0 < mean < 1 and 0 < error < np.inf
        return share_interval(min(mean, 1), mean * (1 - mean) / error**2 if is_inside else rows)

    def written(self, value: float) -> str:
        return f"{value:.1%}"

    def compared(self, name: str, expected: float, observed: float) -> str:
        return f"{name} in {expected:.1%} of cases, and it came in {observed:.1%}"


NUMBER, RISK = NumberScale(), RiskScale()
