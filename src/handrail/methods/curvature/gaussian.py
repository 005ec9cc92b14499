"""A Gaussian over the weights, held as a square root of its covariance."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np

from handrail.methods.curvature.blocks import Basis
from handrail.utils.arrays import Floats, rows_times


@dataclass(frozen=True, eq=False)
class Gaussian:
    """mean + L z for normal z, with L = diag(scale) Q diag(spread) (I - V' diag(shrink) V).

    Q is `basis` and V is `directions`. Only the stretch of the flat vector that begins at
    `start` is random; the rest stays at the mean.
    """

    mean: Floats
    start: int
    scale: Floats
    basis: Basis
    spread: Floats
    directions: Floats
    shrink: Floats

    @classmethod
    def of(cls, mean: Floats, start: int, scale: Floats, basis: Basis, spread: Floats) -> Gaussian:
        """One with no correction yet."""
        return cls(mean, start, scale, basis, spread, np.zeros((0, len(scale))), np.zeros(0))

    @classmethod
    def independent(cls, mean: Floats, std: Floats) -> Gaussian:
        """A mean-field Gaussian."""
        return cls.of(mean, 0, std, Basis(), np.ones_like(std))

    @property
    def random(self) -> slice:
        """The part of the flat vector that varies."""
        return slice(self.start, self.start + len(self.scale))

    @property
    def log_det_root(self) -> float:
        """Half the log determinant of the covariance."""
        return float(
            np.log(self.scale).sum() + np.log(self.spread).sum() + np.log1p(-self.shrink).sum()
        )

    def _corrected(self, z: Floats) -> Floats:
        if not len(self.shrink):
            return z
        return z - rows_times(rows_times(z, self.directions.T) * self.shrink, self.directions)

    def at(self, z: Floats) -> Floats:
        """mean + L z for each row of z."""
        weights = np.tile(self.mean.astype(float), (len(z), 1))
        weights[:, self.random] += self.scale * self.basis.out_of(self.spread * self._corrected(z))
        return weights

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        """count x size, in mirrored pairs, so that their average is the mean."""
        z = rng.normal(size=((count + 1) // 2, len(self.scale)))
        return self.at(np.vstack([z, -z])[:count]).astype(np.float32)

    def whiten(self, gradients: Floats) -> Floats:
        """g' L for each row g; its squared length is the variance of g'w."""
        return self._corrected(
            self.basis.into(gradients[:, self.random] * self.scale) * self.spread
        )

    def tightened(self, rows: Floats) -> Gaussian:
        """Add R'R to the precision of a Gaussian with no correction yet, by Woodbury's identity."""
        _, singular, directions = np.linalg.svd(
            self.whiten(rows.astype(float)), full_matrices=False
        )
        kept = singular > 1e-3
        shrink = 1 - 1 / np.sqrt(1 + singular[kept] ** 2)
        return dataclasses.replace(self, directions=directions[kept], shrink=shrink)
