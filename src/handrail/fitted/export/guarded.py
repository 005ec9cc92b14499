"""The variance and the quantiles of `predictive.guarded.GuardedAverage`, for a graph."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from handrail.fitted.export.intervals import FixedIntervals
from handrail.fitted.export.search import first_reaching
from handrail.fitted.export.tensor import Tensor, Value
from handrail.predictive.guarded import _MAX_PILE, _NEGLIGIBLE


def over_draws(values: Value) -> Value:
    """Rows x 1: their sum."""
    return values.sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class GuardedAverage:
    """What belongs to a row is rows x 1 here, and what belongs to a draw is rows x draws."""

    each: Any
    allowed: FixedIntervals

    def _at(self, function: Callable[[Value], Value], at: Value, top: Value) -> Value:
        is_inside = np.isfinite(at) & (at >= self.each.minimum)
        outside = np.where(at == np.inf, top, 0.0)
        if not isinstance(at, Tensor):
            return function(at) if is_inside.all() else outside
        return np.where(is_inside, function(np.where(is_inside, at, 0)), outside)

    @cached_property
    def _pieces(self) -> list[tuple[Value, Value, Value, Value]]:
        """Each one's ends, and the edges of its mass: above the first, and up to the second."""
        lower, upper, (start, stop) = (
            self.allowed.lower,
            self.allowed.upper,
            self.allowed.catchments(),
        )
        if self.each.is_whole:
            below = np.ceil(start) - 1
        else:  # only the minimum has a mass of its own
            below = np.where(start == self.each.minimum, -np.inf, start)
        table = lower, upper, np.where(lower == upper, start, below), stop
        return [tuple(each[:, n : n + 1] for each in table) for n in range(self.allowed.pieces)]

    @cached_property
    def _masses(self) -> list[tuple[Value, Value]]:
        """The mass before each piece, and in it."""
        ends = ([self._at(self.each.cdf, at, 1.0) for at in piece[2:]] for piece in self._pieces)
        return [(before, np.maximum(through - before, 0)) for before, through in ends]

    @cached_property
    def _total(self) -> Value:
        return sum((within for _, within in self._masses), np.zeros_like(self.each.mean))

    @cached_property
    def _weights(self) -> Value:
        usable = self._total > _NEGLIGIBLE
        return usable / np.maximum(self._total * over_draws(usable), _NEGLIGIBLE)

    @cached_property
    def _wanted(self) -> Value:
        return self.each.mean.mean(axis=1, keepdims=True)

    @cached_property
    def _cut_moments(self) -> tuple[Value, Value, Value]:
        each, total = self.each, np.maximum(self._total, _NEGLIGIBLE)
        first: Value = 0
        second: Value = 0
        for (lower, upper, *edges), (_, mass) in zip(self._pieces, self._masses, strict=True):
            linear = [self._at(lambda y: each.partial_moments(y)[0], at, 0.0) for at in edges]
            square = [
                self._at(lambda y: each.partial_moments(y)[1], at, each.variance) for at in edges
            ]
            away = np.where(lower == upper, lower, 0) - each.mean
            first += np.where(lower == upper, away * mass, linear[1] - linear[0])
            second += np.where(lower == upper, away * away * mass, square[1] - square[0])
        first, share = first / total, self._weights * total
        offsets = each.mean - self._wanted + first
        shift = over_draws(share * offsets)
        between = over_draws(share * (offsets - shift) ** 2)
        return shift, between, over_draws(share * np.maximum(second / total - first**2, 0))

    @cached_property
    def _pile(self) -> tuple[Value, Value]:
        (lowest, highest), shift = self.allowed.ends, self._cut_moments[0]
        is_cut = (lowest > self.each.minimum) | (self.allowed.upper[:, :1] < np.inf)
        is_empty = over_draws(self._weights) == 0
        place = np.where(shift < 0, highest, lowest)
        size = shift / (self._wanted + shift - place)
        size = np.where(is_cut & ~np.isnan(size), np.clip(size, 0, _MAX_PILE), 0)
        size = np.where(is_empty, 1.0, size)
        return np.where(is_empty | (size == 0), self.allowed.nearest(self._wanted), place), size

    @cached_property
    def moments(self) -> tuple[Value, Value]:
        """The mean and the standard deviation."""
        (shift, between, within), (place, size) = self._cut_moments, self._pile
        away, rest = place - self._wanted - shift, 1 - size
        within = rest * (within + size * (between + away**2))
        return self._wanted + shift + size * away, np.sqrt(rest**2 * between + within)

    def _cdf(self, values: Value) -> Value:
        plain, (place, size) = self._at(self.each.cdf, values, 1.0), self._pile
        passed = sum(
            np.where(values >= upper, within, np.clip(plain - before, 0, within) * (lower != upper))
            for (lower, upper, _, _), (before, within) in zip(
                self._pieces, self._masses, strict=True
            )
        )
        total = (1 - size) * over_draws(passed * self._weights) + size * (values >= place)
        return np.where(values >= self.allowed.ends[1], 1, total)

    def quantile(self, level: Value) -> Value:
        """Searched for within the bracket that Cantelli's inequality gives."""
        (mean, std), (lowest, highest) = self.moments, self.allowed.ends
        low = np.maximum(mean - 1.01 * std * np.sqrt((1 - level) / level), lowest)
        high = np.minimum(mean + 1.01 * std * np.sqrt(level / (1 - level)), highest)
        high, is_whole = np.maximum(low, high), self.each.is_whole
        if is_whole:
            low, high = np.floor(low), np.ceil(high)
        short, found = first_reaching(self._cdf, level, low, high, None if is_whole else std)
        for jump in () if is_whole else (self._pile[0], *(piece[0] for piece in self._pieces)):
            found = np.where((short <= jump) & (jump <= found), jump, found)
        return self.allowed.nearest(found)
