"""The average of any `Distribution` over the draws, restricted to each row's allowed values."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from handrail.predictive.distributions import Distribution
from handrail.predictive.intervals import Intervals
from handrail.utils.arrays import Bools, Floats, Ints
from handrail.utils.roots import rising_roots

_ALL = slice(None)
_MAX_PILE = 0.99  # so that no allowed value becomes impossible
_NEGLIGIBLE = 1e-12  # a mass this small is lost in the rounding of a cdf
_HALVINGS = 64


def _below(values: Floats) -> Floats:
    return np.nextafter(values, -np.inf)


@dataclass(frozen=True, eq=False)
class GuardedAverage:
    """Each draw is cut to the allowed values, and renormalised. A lone allowed value takes the mass
    nearest to it.

    Cutting moves the mean, which trends and exposure speak of. So a pile of probability goes on the
    outermost allowed value, of just the size that moves the mean back.

    Attributes:
        each: Its means lie between the lowest and the highest allowed value.
        allowed: It holds only values that `each` can take, unless the rules allow no such value.
    """

    each: Distribution
    allowed: Intervals

    def _at(self, function: Callable[..., Floats], at: Floats, top: Floats | float) -> Floats:
        """Rows x draws of a function that is 0 below the support, and `top` at infinity."""
        result = np.where(at[:, None] == np.inf, top, np.zeros(self.each.mean.shape))
        if len(rows := np.flatnonzero(np.isfinite(at) & (at >= self.each.minimum))):
            result[rows] = function(self.each.take(rows, _ALL), at[rows, None])
        return result

    def _plain_cdf(self, at: Floats) -> Floats:
        return self._at(type(self.each).cdf, at, 1.0)

    def _partial_moments(self, at: Floats) -> tuple[Floats, Floats]:
        return (
            self._at(lambda each, y: each.partial_moments(y)[0], at, 0.0),
            self._at(lambda each, y: each.partial_moments(y)[1], at, self.each.variance),
        )

    @cached_property
    def _is_point(self) -> Bools:
        return np.asarray(self.allowed.lower == self.allowed.upper)

    @cached_property
    def _edges(self) -> tuple[Floats, Floats]:
        """Pieces x rows: each piece has the mass above its first edge, up to its second."""
        start, stop = self.allowed.catchments()
        # An absent piece starts at infinity, and the number just below that would overflow.
        return np.where(self._is_point | (start == np.inf), start, _below(start)).T, stop.T

    @cached_property
    def _masses(self) -> tuple[Floats, Floats, Floats]:
        """Pieces x rows x draws: the mass before each piece and in it; and their total."""
        before, through = (np.stack([*map(self._plain_cdf, edges)]) for edges in self._edges)
        within = np.maximum(through - before, 0)
        return before, within, within.sum(axis=0)

    @cached_property
    def _weights(self) -> Floats:
        """Rows x draws: what renormalises each draw and averages them; 0 for one with no mass."""
        total = self._masses[2]
        usable = total > _NEGLIGIBLE
        return usable / np.maximum(total * usable.sum(axis=1, keepdims=True), _NEGLIGIBLE)

    @cached_property
    def _cut_moments(self) -> tuple[Floats, Floats, Floats]:
        """Before the pile: the mean's shift, and the variances between and within draws."""
        mean = self.each.mean
        first, second = np.zeros(mean.shape), np.zeros(mean.shape)
        for piece, mass in enumerate(self._masses[1]):
            low, high = (self._partial_moments(edges[piece]) for edges in self._edges)
            point = self._is_point[:, piece, None]
            away = np.where(point, self.allowed.lower[:, piece, None], 0) - mean
            first += np.where(point, away * mass, high[0] - low[0])
            second += np.where(point, away * away * mass, high[1] - low[1])
        total = np.maximum(self._masses[2], _NEGLIGIBLE)
        first, share = first / total, self._weights * total
        offsets = mean - self._wanted[:, None] + first
        shift = (share * offsets).sum(axis=1)
        between = (share * (offsets - shift[:, None]) ** 2).sum(axis=1)
        return shift, between, (share * np.maximum(second / total - first**2, 0)).sum(axis=1)

    @cached_property
    def _wanted(self) -> Floats:
        return np.asarray(self.each.mean.mean(axis=1))

    @cached_property
    def _pile(self) -> tuple[Floats, Floats]:
        """For each row, where the pile is and its probability."""
        lowest, highest = self.allowed.lower[:, 0], self.allowed.upper.max(axis=1)
        is_cut = (lowest > self.each.minimum) | (self.allowed.upper[:, 0] < np.inf)
        if not is_cut.any():
            return self._wanted, np.zeros(len(lowest))
        shift, is_empty = self._cut_moments[0], ~self._weights.any(axis=1)
        place = np.where(shift < 0, highest, lowest)
        with np.errstate(invalid="ignore", divide="ignore"):
            size = np.nan_to_num(shift / (self._wanted + shift - place))
        size = np.where(is_empty, 1.0, is_cut * np.clip(size, 0, _MAX_PILE))
        return np.where(is_empty | (size == 0), self.allowed.nearest(self._wanted), place), size

    @cached_property
    def moments(self) -> tuple[Floats, Floats, Floats]:
        """The mean, the variance of the draws' means, and their mean variance."""
        (shift, between, within), (place, size) = self._cut_moments, self._pile
        away, rest = place - self._wanted - shift, 1 - size
        within = rest * (within + size * (between + away**2))
        return self._wanted + shift + size * away, rest**2 * between, within

    def _passed(self, values: Floats, plain: Floats, *index: Ints | slice) -> Floats:
        """The allowed mass up to `values`, given the cdf there of the draws at `index`."""
        before, within, _ = (masses[..., *index] for masses in self._masses)
        ends = self.allowed.upper[index[0]].reshape(len(values), -1).T
        is_point = self._is_point[index[0]].reshape(len(values), -1).T
        passed = np.clip(plain - before, 0, within) * ~is_point[..., None]
        return np.where((values >= ends)[..., None], within, passed).sum(axis=0)

    def cdf(self, values: Floats, rows: Ints | slice = _ALL) -> Floats:
        """P(Y <= value) for each row."""
        if not len(values):
            return np.zeros(0)
        place, size = (part[rows] for part in self._pile)
        finite = np.where(np.isfinite(values), values, 0)[:, None]
        plain = self.each.take(rows, _ALL).cdf(finite) * (values > -np.inf)[:, None]
        cut = (self._passed(values, plain, rows, _ALL) * self._weights[rows]).sum(axis=1)
        total = np.clip((1 - size) * cut + size * (values >= place), 0, 1)
        return np.where(values >= self.allowed.upper[rows].max(axis=1), 1, total)

    def log_prob(self, values: Floats) -> Floats:
        """The log density; at a value that has a probability of its own, the log of that."""
        is_possible = self.allowed.contains(values)
        is_usual = is_possible & (values >= self.each.minimum)
        is_usual &= (values == np.round(values)) | (not self.each.is_whole)
        each = self.each.log_prob(np.where(is_usual, values, 1.0)[:, None])
        weights = np.where(self._weights.any(axis=1, keepdims=True), self._weights, _NEGLIGIBLE)
        with np.errstate(divide="ignore"):
            cut = np.where(is_usual, special.logsumexp(each + np.log(weights), axis=1), -np.inf)
            rows, piece = np.nonzero(self._is_point & (self.allowed.lower == values[:, None]))
            mass = (self._masses[1][piece, rows] * self._weights[rows]).sum(axis=1)
            cut[rows] = np.where(mass > 0, np.log(mass), cut[rows])
            place, size = self._pile
            cut += np.log1p(-np.minimum(size, _MAX_PILE))
            has_mass = self.each.is_whole | (values == self.each.minimum)
            has_mass[rows] = True
            on_pile = np.logaddexp(np.where(has_mass, cut, -np.inf), np.log(size))
        return np.where((values == place) & (size > 0), np.minimum(on_pile, 0), cut)

    def quantile(self, level: float) -> Floats:
        """The smallest allowed value whose cdf reaches `level`."""
        lowest, highest = self.allowed.lower[:, 0], self.allowed.upper.max(axis=1)
        if level in (0, 1):
            return highest if level else lowest.copy()
        return self.quantiles(np.full(len(lowest), level))

    def quantiles(self, levels: Floats) -> Floats:
        """The same, with a level strictly between 0 and 1 for each row."""
        mean, between, within = self.moments
        std = 1.01 * np.sqrt(between + within)
        # Cantelli's inequality brackets any quantile from the mean and the standard deviation.
        low = np.maximum(mean - std * np.sqrt((1 - levels) / levels), self.allowed.lower[:, 0])
        high = np.minimum(mean + std * np.sqrt(levels / (1 - levels)), self.allowed.upper.max(1))
        search = self._whole_quantiles if self.each.is_whole else self._real_quantiles
        return self.allowed.nearest(search(levels, low, np.maximum(low, high)))

    def _whole_quantiles(self, levels: Floats, low: Floats, high: Floats) -> Floats:
        """Steps double from `low` until they pass the quantile, and are then halved."""
        start, short, enough = np.floor(low), np.floor(low) - 1, np.ceil(high)
        for _ in range(2 * _HALVINGS):
            if not len(rows := np.flatnonzero(enough - short > 1)):
                break
            tried = np.minimum(2 * short + 2 - start, np.floor((short + enough) / 2))[rows]
            reaches = self.cdf(tried, rows) >= levels[rows]
            enough[rows[reaches]], short[rows[~reaches]] = tried[reaches], tried[~reaches]
        return enough

    def _real_quantiles(self, levels: Floats, low: Floats, high: Floats) -> Floats:
        found = np.full(len(levels), np.nan)
        for jump in (*self.allowed.lower.T, self._pile[0]):
            rows = np.flatnonzero(np.isnan(found) & np.isfinite(jump))
            rows = rows[self.cdf(jump[rows], rows) >= levels[rows]]
            rows = rows[self.cdf(_below(jump[rows]), rows) < levels[rows]]
            found[rows] = jump[rows]
        if len(rows := np.flatnonzero(np.isnan(found))):
            # A skewed number is searched on a scale that is nearly its log.
            unit = np.maximum(high - low, 1e-300) * (1e-6 if self.each.minimum == 0 else 1)

            def shortfall(u: Floats, row: Ints) -> Floats:
                return self.cdf(low[row] + unit[row] * np.expm1(u), row) - levels[row]

            u = rising_roots(shortfall, 0.0, np.log1p((high - low) / unit)[rows], rows)
            found[rows] = low[rows] + unit[rows] * np.expm1(u)
        return found

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """count x rows. The rows of one sample share a draw of the function."""
        rows, draws = self.each.mean.shape
        draw = rng.integers(draws, size=count)
        values = self.each.take(_ALL, draw).sample(rng)
        kept = self.allowed.contains(values)
        for piece, (start, stop) in enumerate(zip(*self._edges, strict=True)):
            caught = self._is_point[:, piece, None] & (start[:, None] < values)
            caught &= values <= stop[:, None]
            values, kept = (
                np.where(caught, self.allowed.lower[:, piece, None], values),
                kept | caught,
            )
        row, column = np.nonzero(~kept)
        values[row, column] = self._redrawn(row, draw[column], rng) if len(row) else 0
        place, size = self._pile
        piled = rng.random((rows, count)) < size[:, None]
        return self.allowed.nearest(np.where(piled, place[:, None], values)).T

    def _redrawn(self, row: Ints, draw: Ints, rng: np.random.Generator) -> Floats:
        """An allowed value from each of these draws, by halving."""
        index = row[:, None], draw[:, None]
        each, wanted = self.each.take(*index), rng.random(len(row)) * self._masses[2][row, draw]
        reach = 1e4 * np.sqrt(each.variance[:, 0])
        low = np.maximum(self.allowed.lower[row, 0] - 1, each.mean[:, 0] - reach)
        high = np.minimum(self.allowed.upper[row].max(axis=1), each.mean[:, 0] + reach)
        for _ in range(_HALVINGS * 2 // 3):
            middle = (low + high) / 2
            reaches = self._passed(middle, each.cdf(middle[:, None]), *index)[:, 0] >= wanted
            low, high = np.where(reaches, low, middle), np.where(reaches, middle, high)
        return np.round(high) if each.is_whole else high
