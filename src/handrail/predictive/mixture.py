"""Each row's predictive distribution: an equal mixture, restricted to the allowed values."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from handrail.predictive.intervals import Intervals
from handrail.predictive.noise import Noise, log_mass_between
from handrail.utils.arrays import Bools, Floats, Ints
from handrail.utils.roots import rising_roots

_FAR = 1e30  # stands for infinity, in standard deviations, where inf * 0 would give NaN


@dataclass(frozen=True, eq=False)
class Mixture:
    """Components are rows x draws, and every `centre` is itself an allowed value.

    A component is cut to the allowed set and renormalised. An allowed interval keeps the mass
    that falls in it. A lone allowed value has no width, so it takes the mass nearest to it.
    Draws come last so that a row is summed in the same order whatever its batch.
    """

    centre: Floats
    scale: Floats
    noise: Noise
    allowed: Intervals

    def _z(self, values: Floats, rows: Ints | slice = slice(None)) -> Floats:
        with np.errstate(over="ignore"):
            return np.clip((values[:, None] - self.centre[rows]) / self.scale[rows], -_FAR, _FAR)

    @cached_property
    def _is_point(self) -> Bools:
        return np.asarray(self.allowed.lower == self.allowed.upper)

    @cached_property
    def _edges(self) -> tuple[Floats, Floats]:
        """Rows x pieces: the stretch of the line whose mass goes to each piece."""
        return self.allowed.catchments()

    @cached_property
    def _masses(self) -> tuple[Floats, Floats]:
        """Pieces x rows x draws: the noise's mass up to each piece, and within it."""
        before, through = (
            np.stack([self.noise.mass(self._z(edge)) for edge in edges.T]) for edges in self._edges
        )
        return before, through - before

    @cached_property
    def _total(self) -> Floats:
        return np.maximum(self._masses[1].sum(axis=0), np.finfo(float).tiny)

    @cached_property
    def _shares(self) -> Floats:
        """Pieces x rows: the probability of each piece."""
        return (self._masses[1] / self._total).mean(axis=-1)

    @cached_property
    def moments(self) -> tuple[Floats, Floats, Floats]:
        """The mean, the variance of the components' means, and their mean variance."""
        first, second = np.zeros_like(self.centre), np.zeros_like(self.centre)
        for piece, mass in enumerate(self._masses[1]):
            start, stop = (self._z(edges[:, piece]) for edges in self._edges)
            low, high = self.noise.moments(start), self.noise.moments(stop)
            point = self._is_point[:, piece, None]
            at = self._z(self.allowed.lower[:, piece])
            # The clips hold in exact arithmetic; they stop rounding from swamping a thin piece.
            linear = np.clip(high[0] - low[0], start * mass, stop * mass)
            square = np.clip(high[1] - low[1], 0, np.maximum(start**2, stop**2) * mass)
            first += np.where(point, at * mass, linear)
            second += np.where(point, at * at * mass, square)
        first, second = first / self._total, second / self._total
        offsets = self.centre - self.centre[:, :1] + self.scale * first
        within = (self.scale**2 * np.maximum(second - first**2, 0)).mean(axis=1)
        return self.centre[:, 0] + offsets.mean(axis=1), offsets.var(axis=1), within

    def cdf(self, values: Floats) -> Floats:
        """P(Y <= value) for each row."""
        before, within = self._masses
        passed = np.clip(self.noise.mass(self._z(values)) - before, 0, within)
        reached = (values[:, None] >= self.allowed.lower).T[:, :, None]
        passed = np.where(self._is_point.T[:, :, None], within * reached, passed)
        return np.clip((passed.sum(axis=0) / self._total).mean(axis=1), 0, 1)

    def log_prob(self, values: Floats) -> Floats:
        """The log density; at a lone allowed value, its log probability."""
        terms = self.noise.log_density(self._z(values)) - np.log(self.scale) - np.log(self._total)
        density = special.logsumexp(terms, axis=1) - np.log(terms.shape[1])
        rows, piece = np.nonzero(self._is_point & (self.allowed.lower == values[:, None]))
        start, stop = (self._z(edges[rows, piece], rows) for edges in self._edges)
        terms = log_mass_between(self.noise, start, stop) - np.log(self._total[rows])
        density[rows] = special.logsumexp(terms, axis=1) - np.log(terms.shape[1])
        return np.where(self.allowed.contains(values), density, -np.inf)

    def smoothed(self) -> Mixture:
        """With no component narrower than so few draws can resolve (Silverman, 1986, eq. 3.28).

        A learnt noise can shrink to nearly nothing at some rows. The draws are then a comb of
        spikes, and the density between two of them is far below the posterior's own.
        """
        bandwidth = 1.06 * self.centre.std(axis=1, keepdims=True) * self.centre.shape[1] ** -0.2
        return dataclasses.replace(self, scale=np.maximum(self.scale, bandwidth))

    def quantile(self, level: float) -> Floats:
        """The smallest allowed value whose cdf reaches `level`."""
        rows = np.arange(len(self.centre))
        last = self.allowed.present.sum(axis=1) - 1
        if level in (0, 1):
            return self.allowed.upper[rows, last] if level else self.allowed.lower[:, 0].copy()
        cumulative = self._shares.cumsum(axis=0)
        piece = np.minimum((cumulative < level).sum(axis=0), last)
        wanted = level - (cumulative - self._shares)[piece, rows]
        before = self._masses[0][piece, rows]
        mean, between, within = self.moments
        std = np.sqrt(between + within)

        def shortfall(steps: Floats, row: Ints) -> Floats:
            z = self._z(mean[row] + steps * std[row], row)
            return ((self.noise.mass(z) - before[row]) / self._total[row]).mean(axis=1) - wanted[
                row
            ]

        # Cantelli's inequality brackets any quantile from the mean and the standard deviation.
        low, high = -1.01 * np.sqrt((1 - level) / level), 1.01 * np.sqrt(level / (1 - level))
        steps = np.zeros(len(rows))
        spread_out = rows[~self._is_point[rows, piece]]
        if len(spread_out):
            with np.errstate(over="ignore", invalid="ignore"):
                steps[spread_out] = rising_roots(shortfall, low, high, spread_out)
        lower, upper = self.allowed.lower[rows, piece], self.allowed.upper[rows, piece]
        return np.clip(mean + steps * std, lower, upper)

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """count x rows. The rows of one sample share a draw of the function."""
        rows = np.arange(len(self.centre))
        draw = rng.integers(self.centre.shape[1], size=(count, 1))
        before, within = (masses[:, rows, draw] for masses in self._masses)
        cumulative = within.cumsum(axis=0)
        mass = rng.random((count, len(rows))) * cumulative[-1]
        piece = np.minimum((cumulative < mass).sum(axis=0), self.allowed.present.sum(axis=1) - 1)
        mass += np.take_along_axis(before - cumulative + within, piece[None], axis=0)[0]
        z = self.noise.inverse_mass(np.clip(mass, -0.5 + 1e-15, 0.5 - 1e-15))
        values = self.centre[rows, draw] + self.scale[rows, draw] * z
        return np.clip(values, self.allowed.lower[rows, piece], self.allowed.upper[rows, piece])
