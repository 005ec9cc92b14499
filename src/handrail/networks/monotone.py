"""A perceptron whose outputs are monotone in chosen inputs, for any weights at all.

Each hidden layer is divided. Free units see only free inputs. The units of a tower see the
free units through any weights, but see their own inputs and their own tower only through
squared ones, and have rising activations. Every step is monotone in floating point too.
"""

from __future__ import annotations

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np

from handrail.compiling import Array
from handrail.networks.mlp import MLP

_FREE = -1


@dataclass(frozen=True)
class MonotoneMLP(MLP):
    """It has the arrays of an `MLP` of the same widths, and masks them.

    Attributes:
        towers: For each tower, each input's direction: 1 rising, -1 falling, 0 not its own.
        feeds: For each output, its tower; or None for one that sees the free units alone.
        unconstrained: Outputs that may see everything, such as the noise level.
    """

    towers: tuple[tuple[int, ...], ...]
    feeds: tuple[int | None, ...]
    unconstrained: tuple[int, ...] = ()

    @property
    def _free_inputs(self) -> np.ndarray:
        return np.count_nonzero(self.towers, axis=0) == 0

    def _owners(self, layer: int) -> np.ndarray:
        """The tower of each unit of this layer, or _FREE."""
        if layer == len(self.hidden):
            return np.array([_FREE if tower is None else tower for tower in self.feeds])
        width, towers = self.hidden[layer], len(self.towers)
        free = min(width // 2, width - towers) if self._free_inputs.any() else 0
        return np.concatenate(
            [np.full(free, _FREE), np.arange(width - free) * towers // (width - free)]
        )

    def _matrix(self, layer: int, stored: Array) -> Array:
        owners = self._owners(layer)
        if layer == 0:
            free = np.tile(self._free_inputs, (len(owners), 1))
            # This gain starts a squared weight at about the size of a free one.
            directions = (
                np.array([*self.towers, [0] * self.inputs])[owners] * np.sqrt(self.inputs) / 2
            )
        else:
            sources = self._owners(layer - 1)
            free = np.tile(sources == _FREE, (len(owners), 1))
            directions = 1.0 * ((owners[:, None] == sources) & ~free)
        if layer == len(self.hidden):
            free[list(self.unconstrained)] = True
        return jnp.where(free, stored, directions.astype(np.float32) * stored * stored)

    def _activate(self, layer: int, z: Array) -> Array:
        free = int(np.sum(self._owners(layer) == _FREE))
        # Convex, concave and S-shaped units in turn: positive sums of one shape keep that shape.
        unit = np.arange(len(z))[:, None] - free
        shape = unit % 3
        rising = jnp.where(shape != 1, _ramp(z + 1) - 1, z)
        rising = jnp.where(shape != 0, 1 - _ramp(1 - rising), rising)
        # Working out both kinds for every unit is faster than slicing and joining.
        return jnp.where(unit < 0, super()._activate(layer, z), rising)


def _ramp(z: Array) -> Array:
    """max(z, 0), rounded between -1 and 1. Unlike XLA's tanh, it never dips by a last bit."""
    bend = jnp.clip(z + 1, 0, 2)
    return bend * bend / 4 + jnp.maximum(z - 1, 0)
