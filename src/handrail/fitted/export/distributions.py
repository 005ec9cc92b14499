"""The parts of the families' distributions that cannot run on a graph's arrays as they are."""

from __future__ import annotations

from typing import Any

import numpy as np

from handrail.families.amount import Hurdle
from handrail.families.count import NegativeBinomial
from handrail.families.mixture import NormalMixture
from handrail.fitted.export.tensor import NotExpressibleError, Value, repeat_while
from handrail.predictive.distributions import Distribution
from handrail.utils.arrays import normal_cdf

_TINY = 1e-30
_CONVERGED, _MAX_TERMS = 1e-13, 20_000


class _NormalMixture(NormalMixture):
    @property
    def variance(self) -> Value:
        return self._average(self.offsets**2 + self.widths**2)


class _Hurdle(Hurdle):
    def _moment(self, order: int, y: Value = None) -> Value:
        centres = self._logs.mean + self.offsets
        each = np.exp(self.log_weights + order * centres + (order * self.widths) ** 2 / 2)
        if y is not None:
            z = (np.log(np.maximum(y, _TINY)) - centres) / self.widths
            each = each * normal_cdf(z - order * self.widths) * (y > 0)
        return self._positive * each.sum(axis=0)

    @property
    def variance(self) -> Value:
        return np.maximum(self._moment(2) - self.mean**2, 0)


class _NegativeBinomial(NegativeBinomial):
    """Its methods take y >= 0."""

    @property
    def variance(self) -> Value:
        return self.mean + self.dispersion * self.mean**2

    def _shortfall(self, count: Value) -> Value:
        """E[mean - Y; Y <= count]."""
        return np.exp(self.log_prob(count)) * self.mean * (1 + self.dispersion * count)

    def cdf(self, y: Value) -> Value:
        """The incomplete beta function, from whichever end its fraction converges quickly."""
        size, count, odds = 1 / self.dispersion, np.floor(y), self.dispersion * self.mean
        p, q = 1 / (1 + odds), odds / (1 + odds)
        is_above = (size + 1) * q < (count + 2) * p
        ends = (size, count + 1), (count + 1, size), (p, q), (q, p)
        fraction = _beta_fraction(*(np.where(is_above, swapped, plain) for plain, swapped in ends))
        tail = self._shortfall(count) * p / fraction
        return np.where(is_above, 1 - tail, tail)

    def partial_moments(self, y: Value) -> tuple[Value, Value]:
        count, odds = np.floor(y), self.dispersion * self.mean
        shortfall = self._shortfall(count)
        return -shortfall, self.variance * self.cdf(y) - (count + 1 + odds - self.mean) * shortfall


def _beta_fraction(a: Value, b: Value, x: Value, y: Value) -> Value:
    """x^a y^b / (B(a, b) I_x(a, b)), where y = 1 - x; NaN if it does not converge.

    It is DiDonato and Morris's (1992) continued fraction, summed by Lentz's method.
    """
    lead, total = a * y - b * x + 1, a + b

    def step(m: Value, value: Value, c: Value, d: Value, _: Value) -> tuple[Value, list[Value]]:
        before, share = a + (2 * m - 1), m * (b - m) * x
        top = (a + (m - 1)) * (total + (m - 1)) * share * x / (before * before)
        bottom = m + share / before + (a + m) * (lead + m * (1 + y)) / (before + 2)
        c, d = bottom + top / c, 1 / (bottom + top * d)
        is_moving = abs(c * d - 1) > _CONVERGED
        return is_moving, [m + 1, value * c * d, c, d, is_moving]

    first = a * lead / (a + 1)
    start = [np.ones(()), first, first, 0 * first, first > 0]
    _, value, _, _, is_moving = repeat_while(step, start, _MAX_TERMS)
    return np.where(is_moving, np.nan, value)


_KINDS = {kind.__bases__[0]: kind for kind in (_NormalMixture, _Hurdle, _NegativeBinomial)}


def for_graph(each: Distribution) -> Any:
    """The same distribution."""
    if type(each) not in _KINDS:
        raise NotExpressibleError(f"the distribution {type(each).__name__}")
    return _KINDS[type(each)](**vars(each))
