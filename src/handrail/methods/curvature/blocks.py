"""A block-diagonal curvature matrix, held as the eigendecomposition of each block."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from handrail.errors import InputError
from handrail.utils.arrays import Floats, Ints, rows_times
from handrail.utils.jit import Array, pytree

# Decomposing a full matrix takes about 40 bytes an entry, so 4 GB at the limit.
MAX_FULL_WEIGHTS = 10_000

# A diagonal, as units x inputs; or Kronecker factors, units x units and inputs x inputs. A full
# matrix is the first of two factors, with [[1]] for the second.
Sums = tuple[Array, ...]


@pytree
class Rotation:
    """The eigenvectors of a block over a units x inputs matrix of weights.

    Attributes:
        left, right: Those of the two Kronecker factors, as columns; None for a diagonal block.
    """

    left: Array | None = None
    right: Array | None = None

    def fits(self, shape: tuple[int, ...]) -> bool:
        """Whether it is one for weights of this shape."""
        factors = [getattr(factor, "shape", ()) for factor in (self.left, self.right)]
        return len(shape) == 2 and factors in ([(), ()], [(size, size) for size in shape])

    def out_of(self, coordinates: Floats) -> Floats:
        """From the eigenbasis to the weights; the last two axes are units x inputs."""
        if self.left is None or self.right is None:
            return coordinates
        if len(self.right) == 1:  # one product, rather than one for each draw
            rotated = rows_times(coordinates[..., 0], np.asarray(self.left).T)
            return np.asarray(rotated * self.right[0])[..., None]
        return np.asarray(self.left @ coordinates @ self.right.T)

    @property
    def inverse(self) -> Rotation:
        """The rotation whose `out_of` goes from the weights to the eigenbasis."""
        return (
            self if self.left is None or self.right is None else Rotation(self.left.T, self.right.T)
        )


@pytree
class Block:
    """`values` are the eigenvalues, as units x inputs."""

    values: Array
    rotation: Rotation

    @classmethod
    def of(cls, sums: Sums, rows: float, dtype: type = np.float32) -> Block:
        """From sums over rows. The second factor is an average, or N would count twice."""
        if len(sums) == 1:
            return cls(np.maximum(np.asarray(sums[0], dtype), 0), Rotation())
        (first, left), (second, right) = map(np.linalg.eigh, (sums[0], sums[1] / max(rows, 1)))
        values = np.outer(np.maximum(first, 0), np.maximum(second, 0))
        # A full matrix's eigenvectors are most of a model file.
        precision = np.float32 if len(right) == 1 else dtype
        return cls(values.astype(dtype), Rotation(left.astype(precision), right.astype(precision)))


@dataclass(frozen=True, eq=False)
class Basis:
    """Rotations of parts of a vector, whose `positions` are units x inputs. Vectors are rows."""

    positions: tuple[Ints, ...] = ()
    rotations: tuple[Rotation, ...] = ()

    def into(self, vectors: Floats) -> Floats:
        """Coordinates in the basis."""
        return Basis(self.positions, tuple(each.inverse for each in self.rotations)).out_of(vectors)

    def out_of(self, coordinates: Floats) -> Floats:
        """The inverse of `into`."""
        vectors = np.array(coordinates)
        for positions, rotation in zip(self.positions, self.rotations, strict=True):
            vectors[:, positions] = rotation.out_of(coordinates.take(positions, axis=1))
        return vectors


def require_room_for_full(weights: int, advice: str = "") -> None:
    """Refuse a full matrix that would not fit in memory."""
    if weights > MAX_FULL_WEIGHTS:
        raise InputError(
            f"A full curvature matrix for {weights:,} weights needs about "
            f"{40e-9 * weights**2:,.0f} GB. Use curvature='kron'{advice}."
        )
