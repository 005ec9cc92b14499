"""One block of a block-diagonal curvature matrix, held as its eigendecomposition."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from handrail.arrays import Floats
from handrail.compiling import Array, pytree
from handrail.errors import InputError
from handrail.methods.laplace import MOST_FULL_WEIGHTS
from handrail.storage.records import storable

# A diagonal, as units x inputs; or Kronecker factors, units x units and inputs x inputs. A full
# matrix is the first of two factors, with [[1]] for the second.
Sums = tuple[Array, ...]


@storable("deep_block")
@pytree
class Block:
    """The curvature of a units x inputs matrix of weights, for unit noise.

    Attributes:
        values: Units x inputs: the eigenvalues.
        left, right: The Kronecker factors' eigenvectors, as columns; None for a diagonal.
    """

    values: Array
    left: Array | None = None
    right: Array | None = None

    @classmethod
    def of(cls, sums: Sums, rows: int) -> Block:
        """From sums over rows. The second factor is an average, or N would count twice."""
        if len(sums) == 1:
            return cls(np.asarray(sums[0], np.float32))
        (first, left), (second, right) = map(np.linalg.eigh, (sums[0], sums[1] / rows))
        values = np.outer(np.maximum(first, 0), np.maximum(second, 0))
        return cls(*(array.astype(np.float32) for array in (values, left, right)))

    @property
    def is_sound(self) -> bool:
        """Whether its parts fit each other."""
        factors = [getattr(factor, "shape", ()) for factor in (self.left, self.right)]
        fits = factors in ([(), ()], [(size, size) for size in self.values.shape])
        return self.values.ndim == 2 and fits and bool(self.values.min() >= 0)

    def out_of(self, coordinates: Floats) -> Floats:
        """From the eigenbasis to the weights; the last two axes are units x inputs."""
        if self.left is None or self.right is None:
            return coordinates
        if len(self.right) == 1:  # one product, rather than one for each draw
            return np.asarray(coordinates[..., 0] @ self.left.T * self.right[0])[..., None]
        return np.asarray(self.left @ coordinates @ self.right.T)


@dataclass(frozen=True, eq=False)
class Spread:
    """What a Gaussian over the weights makes of some rows' outputs, each rows x outputs.

    Attributes:
        variance: Of each output of the linearised network.
        centred_variance: The same, of each output less the mean of all.
        changes: Rows x outputs x draws: each draw's first-order change.
    """

    outputs: Floats
    variance: Floats
    centred_variance: Floats
    changes: Floats

    @property
    def draws(self) -> Floats:
        """Rows x outputs x draws, in mirrored pairs."""
        return self.outputs[:, :, None] + np.concatenate([self.changes, -self.changes], axis=2)


def require_room_for_full(weights: int) -> None:
    """Refuse a full matrix that would not fit in memory."""
    if weights > MOST_FULL_WEIGHTS:
        raise InputError(
            f"A full curvature matrix for {weights:,} weights needs about "
            f"{40e-9 * weights**2:,.0f} GB. Use curvature='kron'."
        )
