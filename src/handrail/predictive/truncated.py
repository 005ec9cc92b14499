"""The average of a `Distribution` over the draws, with each draw cut to the allowed values."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from handrail.predictive.distributions import Distribution
from handrail.predictive.intervals import Intervals
from handrail.utils.arrays import Bools, Floats, Ints, log_sum_exp
from handrail.utils.roots import rising_roots
from handrail.utils.symbolic import ALL_ROWS, Rows, may_hold, where_rows

_ROUNDING = 2.0**-50  # of a mass that is the difference of two cdfs
_NEGLIGIBLE = 1e-12  # a mass this small is lost in the rounding of a cdf
_TAIL_STEP = 1e-3  # the share of a distance over which a rate is measured
_FAR = 1e100  # stands for infinity, where inf * 0 would give NaN


class Moments(NamedTuple):
    """Each is (rows,). By the law of total variance, the variance is `between` + `within`."""

    mean: Floats
    between: Floats  # the variance of the draws' means
    within: Floats  # the mean of the draws' variances

    @property
    def std(self) -> Floats:
        """The standard deviation."""
        return np.sqrt(self.between + self.within)


class _Piece(NamedTuple):
    """One allowed interval of each row, which has the mass above `start` and up to `stop`."""

    lower: Floats
    upper: Floats
    start: Floats
    stop: Floats
    before: Floats  # each draw's mass up to `start`
    mass: Floats


@dataclass(frozen=True, eq=False)
class Truncated:
    """Each draw is renormalised. A lone allowed value has no width, and takes the nearest mass.

    Attributes:
        each: Rows x draws. Its means lie between the lowest and the highest allowed value.
        allowed: It holds only values that `each` can take, unless the rules allow no such value.
    """

    each: Distribution
    allowed: Intervals

    def _up_to(
        self,
        function: Callable[[Distribution, Floats], Floats],
        values: Floats,
        whole: Floats | float,
        each: Distribution | None = None,
    ) -> Floats:
        """An integral up to each row's value, which is 0 below the support and `whole` above."""
        each = self.each if each is None else each
        is_above = values >= each.support.maximum
        is_inside = (values >= each.support.minimum) & (values > -np.inf) & ~is_above
        inside = np.where(is_inside, values, np.clip(0, each.support.minimum, each.support.maximum))
        return where_rows(
            is_inside,
            lambda rows: function(each.take(rows, ALL_ROWS), inside[rows, None]),
            np.where(is_above[:, None], whole, 0.0) if may_hold(is_above) else np.zeros((1, 1)),
        )

    @cached_property
    def _pieces(self) -> list[_Piece]:
        lower, upper = self.allowed.lower, self.allowed.upper
        start, stop = self.allowed.nearest_value_regions()
        start = np.where(lower == upper, start, self.each.support.just_below(start))
        pieces = []
        for ends in zip(lower.T, upper.T, start.T, stop.T, strict=True):
            before, through = (self._up_to(type(self.each).cdf, end, 1.0) for end in ends[2:])
            pieces.append(_Piece(*ends, before, np.maximum(through - before, 0)))
        return pieces

    @cached_property
    def _total(self) -> Floats:
        """Rows x draws: the allowed mass."""
        return sum((piece.mass for piece in self._pieces), np.zeros_like(self.each.mean))

    @cached_property
    def _weights(self) -> Floats:
        """Rows x draws: what renormalises each draw and averages them; 0 for one with no mass."""
        usable = self._total > _NEGLIGIBLE
        return usable / np.maximum(self._total * usable.sum(axis=1, keepdims=True), _NEGLIGIBLE)

    @property
    def is_massless(self) -> Bools:
        """The rows in which no draw has any mass on the allowed values."""
        return self._weights.sum(axis=1) == 0

    @cached_property
    def _shares(self) -> list[tuple[Floats, Floats]]:
        """For each piece, the weighted mass before it, and its probability."""
        return [
            ((piece.before * self._weights).sum(axis=1), (piece.mass * self._weights).sum(axis=1))
            for piece in self._pieces
        ]

    @cached_property
    def uncut_mean(self) -> Floats:
        """(rows,): the mean that the draws have before they are cut."""
        return self.each.mean.mean(axis=1)

    def _piece_moments(self, piece: _Piece) -> tuple[Floats, Floats]:
        """Rows x draws: E[Y - mean] and E[(Y - mean)^2], over the piece alone."""
        each, kind = self.each, type(self.each)
        first, second = (
            self._up_to(moment, piece.stop, whole) - self._up_to(moment, piece.start, whole)
            for moment, whole in ((kind.partial_mean, 0.0), (kind.partial_variance, each.variance))
        )
        if not may_hold(~self.allowed.is_everything):
            return first, second
        # These limits hold in exact arithmetic. They move a lone value's mass onto it, and stop
        # rounding from swamping a thin piece.
        low, high = (np.clip(end, -_FAR, _FAR)[:, None] - each.mean for end in piece[:2])
        least = np.maximum(np.maximum(low, -high), 0) ** 2
        return (
            np.clip(
                first,
                low * piece.mass - abs(low) * _ROUNDING,
                high * piece.mass + abs(high) * _ROUNDING,
            ),
            np.clip(second, least * piece.mass, np.maximum(low * low, high * high) * piece.mass),
        )

    @cached_property
    def shift_and_variances(self) -> Moments:
        """The `moments`, with the mean less `uncut_mean`, which keeps a small shift's digits."""
        total = np.maximum(self._total, _NEGLIGIBLE)
        firsts, seconds = zip(*map(self._piece_moments, self._pieces), strict=True)
        first, second, share = sum(firsts) / total, sum(seconds) / total, self._weights * total
        offsets = self.each.mean - self.uncut_mean[:, None] + first
        shift = (share * offsets).sum(axis=1)
        between = (share * (offsets - shift[:, None]) ** 2).sum(axis=1)
        return Moments(shift, between, (share * np.maximum(second - first**2, 0)).sum(axis=1))

    @property
    def moments(self) -> Moments:
        """The mean and the two parts of the variance."""
        shift, between, within = self.shift_and_variances
        return Moments(self.uncut_mean + shift, between, within)

    def cdf(self, values: Floats, rows: Rows = ALL_ROWS) -> Floats:
        """P(Y <= value) for each of these rows."""
        uncut = self._up_to(type(self.each).cdf, values, 1.0, self.each.take(rows, ALL_ROWS))
        weighted, total = (uncut * self._weights[rows]).sum(axis=1), np.zeros(1)
        for piece, (before, share) in zip(self._pieces, self._shares, strict=True):
            passed = np.clip(weighted - before[rows], 0, share[rows])
            passed = np.where(values >= piece.upper[rows], share[rows], passed)
            total = total + np.where(values >= piece.lower[rows], passed, 0)
        return total

    def _log_density(self, values: Floats) -> Floats:
        """The log of the renormalised draws' average density, whether or not a value is allowed."""
        support = self.each.support
        is_possible, stand_in = (
            support.contains(values),
            np.clip(1.0, support.minimum, support.maximum),
        )
        each = self.each.log_prob(np.where(is_possible, values, stand_in)[:, None])
        weights = np.where(self.is_massless[:, None], _NEGLIGIBLE, self._weights)
        return np.where(is_possible, log_sum_exp(each + np.log(weights), axis=1), -np.inf)

    def _log_tail(self, piece: _Piece) -> Floats:
        """A lone value's mass far out in a tail: the density at its edge, over its rate of fall."""
        edge = np.clip(self.uncut_mean, piece.start, piece.stop)
        step, at_edge = _TAIL_STEP * (piece.lower - edge), self._log_density(edge)
        return at_edge + np.log(abs(step) / (at_edge - self._log_density(edge + step)))

    def log_prob(self, values: Floats) -> Floats:
        """The log density; at a value that has a probability of its own, the log of that."""
        with np.errstate(all="ignore"):
            log_prob = np.where(self.allowed.contains(values), self._log_density(values), -np.inf)
            for piece, (_, share) in zip(self._pieces, self._shares, strict=True):
                is_lone = (values == piece.lower) & (values == piece.upper)
                log_prob = np.where(is_lone & (share > _NEGLIGIBLE), np.log(share), log_prob)
                if np.any(is_far := is_lone & (share <= _NEGLIGIBLE)):
                    tail = self._log_tail(piece)
                    log_prob = np.where(is_far & np.isfinite(tail), tail, log_prob)
        return log_prob

    def quantiles(self, levels: Floats) -> Floats:
        """The least allowed value whose cdf reaches each row's level, strictly within 0 to 1."""
        (lower, upper, *_), passed = self._pieces[0], self._shares[0][1]
        for piece, (_, share) in zip(self._pieces[1:], self._shares[1:], strict=True):
            is_later = (passed < levels) & (piece.lower <= piece.upper)
            lower = np.where(is_later, piece.lower, lower)
            upper, passed = np.where(is_later, piece.upper, upper), passed + share
        # Cantelli's inequality brackets any quantile from the mean and the standard deviation.
        mean, reach, odds = self.moments.mean, 1.01 * self.moments.std, levels / (1 - levels)
        low = np.clip(mean - reach / np.sqrt(odds), lower, upper)
        high = np.clip(mean + reach * np.sqrt(odds), lower, upper)

        def shortfall(values: Floats, rows: Rows) -> Floats:
            return self.cdf(values, rows) - levels[rows]

        if self.each.support.is_whole:
            whole = rising_roots(shortfall, np.floor(low), np.ceil(high), is_whole=True)
            return np.clip(whole, lower, upper)
        # A number from 0 may be very skewed, so it is searched on a scale that is nearly its log.
        unit = np.maximum(high - low, 1e-300) * (1e-6 if self.each.support.minimum == 0 else 1)
        top = np.log1p((high - low) / unit)
        found = rising_roots(
            lambda steps, rows: shortfall(low[rows] + unit[rows] * np.expm1(steps), rows),
            0 * top,
            top,
        )
        return np.where(found == top, high, np.minimum(low + unit * np.expm1(found), high))

    def sample(self, chosen: Ints, rng: np.random.Generator) -> Floats:
        """Rows x samples: one under each of the `chosen` draws of the function."""
        draws = self.each.take(ALL_ROWS, chosen)
        values = draws.sample(rng)
        for lower, upper, start, stop, *_ in self._pieces:
            is_nearest = (start[:, None] < values) & (values <= stop[:, None])
            values = np.where((lower == upper)[:, None] & is_nearest, lower[:, None], values)
        row, column = np.nonzero(~self.allowed.contains(values))
        if len(row):
            singly = Truncated(draws.take(row[:, None], column[:, None]), self.allowed[row])
            values[row, column] = singly.quantiles(rng.uniform(_NEGLIGIBLE, 1, len(row)))
        return values
