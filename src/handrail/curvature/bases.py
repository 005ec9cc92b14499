"""Orthonormal bases in which a curvature matrix is diagonal. Vectors are rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from handrail.arrays import Floats


@dataclass(frozen=True, eq=False)
class StandardBasis:
    """For a diagonal matrix."""

    def into(self, vectors: Floats) -> Floats:
        """Coordinates in the basis."""
        return vectors

    def out_of(self, coordinates: Floats) -> Floats:
        """The inverse of `into`."""
        return coordinates


@dataclass(frozen=True, eq=False)
class DenseBasis:
    """For a full matrix. The columns of `vectors` are its eigenvectors."""

    vectors: Floats

    def into(self, vectors: Floats) -> Floats:
        """Coordinates in the basis."""
        return vectors @ self.vectors

    def out_of(self, coordinates: Floats) -> Floats:
        """The inverse of `into`."""
        return coordinates @ self.vectors.T


@dataclass(frozen=True, eq=False)
class KroneckerBasis:
    """For a matrix with one Kronecker product a layer, never formed.

    A layer's stretch of a vector is its weights, row by row, and then its biases. The biases
    are treated as one more column of the weights.
    """

    outputs: tuple[Floats, ...]
    inputs: tuple[Floats, ...]

    def into(self, vectors: Floats) -> Floats:
        """Coordinates in the basis."""
        return self._rotate(vectors, list(zip(self.outputs, self.inputs, strict=True)))

    def out_of(self, coordinates: Floats) -> Floats:
        """The inverse of `into`."""
        return self._rotate(
            coordinates, [(g.T, a.T) for g, a in zip(self.outputs, self.inputs, strict=True)]
        )

    @staticmethod
    def _rotate(vectors: Floats, factors: list[tuple[Floats, Floats]]) -> Floats:
        rotated, start, count = [], 0, len(vectors)
        for left, right in factors:
            middle, stop = start + len(left) * (len(right) - 1), start + len(left) * len(right)
            weights = vectors[:, start:middle].reshape(count, len(left), len(right) - 1)
            block = (
                left.T @ np.concatenate([weights, vectors[:, middle:stop, None]], axis=2) @ right
            )
            rotated += [block[:, :, :-1].reshape(count, middle - start), block[:, :, -1]]
            start = stop
        return np.hstack(rotated)


Basis = StandardBasis | DenseBasis | KroneckerBasis
