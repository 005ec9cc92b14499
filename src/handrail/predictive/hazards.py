"""The time until the first of some causes, from hazards that are constant on cells of time."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from handrail.predictive.truncated import Moments
from handrail.utils.arrays import Bools, Floats, Ints, log_sum_exp, namespace
from handrail.utils.roots import rising_roots
from handrail.utils.symbolic import ALL_ROWS, Rows

_ON_A_JUMP = 1e-9  # as a share of the follow-up


@dataclass(frozen=True, eq=False)
class Timeline:
    """Cells of time, each from its start to the next one's. The last goes on until `end`.

    A cell is a stretch with a hazard for each unit of time; or, if it has no width, a jump, whose
    whole hazard comes at that moment.
    """

    starts: Floats
    end: float = np.inf

    @property
    def widths(self) -> Floats:
        """(cells,)."""
        return np.diff(self.starts, append=self.end)

    @property
    def is_jump(self) -> Bools:
        """(cells,)."""
        return np.diff(self.starts, append=np.inf) == 0

    @property
    def whole(self) -> Floats:
        """(cells,): `at_risk` at the end."""
        return self.widths + self.is_jump

    def at_risk(self, times: Floats) -> Floats:
        """Cells x the shape of `times`: how much of each cell has passed. A jump counts as 1."""
        shape = (-1, *[1] * np.ndim(times))
        passed = times - self.starts.reshape(shape)
        stretches = np.clip(passed, 0, self.widths.reshape(shape))
        return np.where(self.is_jump.reshape(shape), passed >= 0, stretches)

    def cell_of(self, times: Floats) -> Ints:
        """The jump at each time; or else the stretch that holds it, as a stretch does its end."""
        following = np.searchsorted(self.starts, times)
        nearest = np.minimum(following, len(self.starts) - 1)
        is_on_jump = self.is_jump[nearest] & (self.starts[nearest] == times)
        return np.where(is_on_jump, nearest, np.maximum(following - 1, 0))


def log_event_free(spent: Sequence[Any], left: Sequence[Any]) -> Any:
    """The log of the chance of no event yet, for NumPy or JAX.

    `spent` is each cause's cumulative hazard so far, and `left` the rest, for all but the last.
    """
    if not left:
        return -spent[0]
    xp, passed, terms = namespace(spent[0]), 0.0, []
    for so_far, rest in zip(spent, left, strict=False):
        terms.append(xp.log(-xp.expm1(-xp.maximum(rest, 1e-30))) - so_far - passed)
        passed = passed + so_far + rest
    return log_sum_exp(xp.stack([*terms, -passed - spent[-1]]))


@dataclass(frozen=True, eq=False)
class FirstEvent:
    """The first cause's incidence is 1 - exp(-H), with H its cumulative subdistribution hazard
    (Fine and Gray, 1999). Each further cause takes that share of what the earlier ones never will.

    So the incidences add up to at most 1, and the first depends on its own hazards alone.

    Attributes:
        hazards: For each cause, cells x rows x draws.
        follow_up: The longest training time. Only the last cause goes on past it.
    """

    timelines: tuple[Timeline, ...]
    hazards: tuple[Floats, ...]
    follow_up: float

    def with_first_scaled(self, factor: Floats | float) -> FirstEvent:
        """A copy whose first cause's hazards are multiplied."""
        return dataclasses.replace(self, hazards=(factor * self.hazards[0], *self.hazards[1:]))

    def cumulative_hazard(self, times: Floats, cause: int = 0, rows: Rows = ALL_ROWS) -> Floats:
        """Rows x draws, for a time for each row."""
        at_risk = self.timelines[cause].at_risk(times[:, None])
        return (self.hazards[cause][:, rows] * at_risk).sum(axis=0)

    def _totals(self, cause: int) -> Floats:
        """Cells x rows x draws: the cumulative hazard of each whole cell."""
        return self.hazards[cause] * self.timelines[cause].whole[:, None, None]

    @cached_property
    def _log_shares(self) -> list[Floats]:
        """For each cause, the log of the chance that no earlier one ever comes."""
        totals = (-self._totals(cause).sum(axis=0) for cause in range(len(self.hazards) - 1))
        return [*itertools.accumulate(totals, initial=np.zeros(self.hazards[0].shape[1:]))]

    def incidence(self, times: Floats, cause: int = 0, rows: Rows = ALL_ROWS) -> Floats:
        """Rows x draws: the chance that the first event is of this cause, and comes by then."""
        alone = -np.expm1(-self.cumulative_hazard(times, cause, rows))
        return alone * np.exp(self._log_shares[cause][rows]) if cause else alone

    def log_free(self, times: Floats) -> Floats:
        """Rows x draws: the log of the chance of no event by then."""
        spent = [self.cumulative_hazard(times, cause) for cause in range(len(self.hazards))]
        left = [self._totals(cause).sum(axis=0) - each for cause, each in enumerate(spent[:-1])]
        return log_event_free(spent, left)

    def log_density(self, times: Floats, cause: int) -> Floats:
        """Rows x draws: that of an event of this cause; on a jump, its log probability."""
        timeline = self.timelines[cause]
        cell = timeline.cell_of(times)
        hazard = self.hazards[cause][cell, np.arange(len(times))]
        # The cumulative hazard holds the jump itself, which expm1 makes up for.
        on_jump = hazard + np.log(-np.expm1(-hazard))
        own = np.where(timeline.is_jump[cell, None], on_jump, np.log(hazard))
        return own - self.cumulative_hazard(times, cause) + self._log_shares[cause]

    def cdf(self, times: Floats, rows: Rows = ALL_ROWS) -> Floats:
        """(rows,): the chance of any event by then."""
        each = (self.incidence(times, cause, rows) for cause in range(len(self.hazards)))
        return np.minimum(sum(incidence.mean(axis=1) for incidence in each), 1)

    def log_prob(self, times: Floats) -> Floats:
        """(rows,): the log density of the first event; on a jump, its log probability."""
        is_jump = np.array([each.is_jump[each.cell_of(times)] for each in self.timelines])
        is_counted = (is_jump == is_jump.any(axis=0)) & (times >= 0)
        is_counted &= times <= np.array([each.end for each in self.timelines])[:, None]
        terms = np.stack([self.log_density(times, cause) for cause in range(len(self.hazards))])
        each_draw = log_sum_exp(np.where(is_counted[:, :, None], terms, -np.inf))
        return log_sum_exp(each_draw, axis=1) - np.log(each_draw.shape[1])

    def quantile(self, level: float) -> Floats:
        """(rows,): the first time by which that share has had an event; NaN past the follow-up."""
        ones = np.ones(self.hazards[0].shape[1])

        def shortfall(shares: Floats, rows: Rows) -> Floats:
            return self.cdf(shares * self.follow_up, rows) - level

        times = rising_roots(shortfall, 0 * ones, ones) * self.follow_up
        for timeline in self.timelines:
            for jump in timeline.starts[timeline.is_jump]:
                times[abs(times - jump) < _ON_A_JUMP * self.follow_up] = jump
        return np.where((shortfall(ones, ALL_ROWS) >= 0) & (level < 1), times, np.nan)

    @cached_property
    def mean_and_square(self) -> tuple[Floats, Floats]:
        """Rows x draws: E[Y] and E[Y^2], which are integrals of the chance of no event."""
        from scipy import special

        mean = square = np.zeros(1)
        for cause, (timeline, hazards) in enumerate(zip(self.timelines, self.hazards, strict=True)):
            totals, share = self._totals(cause), np.exp(self._log_shares[cause])
            reaching = np.exp(-_before(totals)) * ~timeline.is_jump[:, None, None] / hazards
            within = timeline.starts[:, None, None] * -np.expm1(-totals)
            within = within + special.gammainc(2, totals) / hazards
            mean = mean + share * (reaching * -np.expm1(-totals)).sum(axis=0)
            square = square + share * 2 * (reaching * within).sum(axis=0)
            if timeline.end < np.inf:  # the rows that it never comes to belong to later causes
                never = np.exp(self._log_shares[cause + 1])
                mean, square = mean - never * timeline.end, square - never * timeline.end**2
        return mean, square

    @property
    def moments(self) -> Moments:
        """The mean time, and the two parts of its variance."""
        mean, square = self.mean_and_square
        within = np.maximum(square - mean**2, 0).mean(axis=1)
        return Moments(mean.mean(axis=1), mean.var(axis=1), within)

    def sample(self, chosen: Ints, rng: np.random.Generator) -> Floats:
        """Samples x rows: one under each of the `chosen` draws of the function."""
        return self.events(chosen, rng)[0].T

    def events(self, draws: Ints, rng: np.random.Generator) -> tuple[Floats, Ints]:
        """Rows x `draws`: a time under each of these draws, and its cause."""
        rows = np.arange(self.hazards[0].shape[1])[:, None]
        times, causes = np.zeros((len(rows), len(draws))), np.zeros((len(rows), len(draws)), int)
        for cause, timeline in reversed([*enumerate(self.timelines)]):
            spent, totals = rng.exponential(size=times.shape), self._totals(cause)
            before = _before(totals)
            cell = sum((each[:, draws] <= spent).astype(int) for each in before) - 1
            within = (spent - before[cell, rows, draws]) / self.hazards[cause][cell, rows, draws]
            comes = spent < totals.sum(axis=0)[:, draws]
            times = np.where(comes, timeline.starts[cell] + within * ~timeline.is_jump[cell], times)
            causes = np.where(comes, cause, causes)
        return times, causes


def _before(totals: Floats) -> Floats:
    """The cumulative hazard at the start of each cell."""
    return np.concatenate([np.zeros_like(totals[:1]), totals[:-1].cumsum(axis=0)])
