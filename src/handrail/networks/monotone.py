"""A perceptron whose outputs are monotone in chosen inputs, for any weights at all.

Each hidden layer is divided. Free units see only free inputs. The units of a tower see the
free units through any weights, but see their own inputs and their own tower only through
squared ones, and have rising activations. Every step is monotone in floating point too.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import jax.numpy as jnp
import numpy as np

from handrail.errors import InputError
from handrail.networks.layers import Dense
from handrail.networks.mlp import MLP
from handrail.utils.arrays import Bools, Floats, Ints
from handrail.utils.jit import Array

_FREE = -1


@dataclass(frozen=True, eq=False)
class MonotoneDense(Dense):
    """A dense layer in which some weights have a fixed sign, and some units a rising activation.

    Attributes:
        is_free: Units x inputs: the weights that are used as they are.
        gains: Units x inputs: what multiplies the square of each other weight. It may be 0.
        free_units: How many of the first units have the ordinary activation.
    """

    is_free: Bools
    gains: Floats
    free_units: int

    def matrix(self, weights: Array) -> Array:
        return jnp.where(self.is_free, weights, self.gains * weights * weights)

    def scaled(self, weights: Array, log_factors: Array) -> Array:
        return weights * jnp.exp(jnp.where(self.is_free, log_factors, log_factors / 2))

    def activate(self, z: Array) -> Array:
        if self.activation is None:
            return z
        # Convex, concave and S-shaped units in turn: positive sums of one shape keep that shape.
        unit = np.arange(len(z))[:, None] - self.free_units
        shape = unit % 3
        rising = jnp.where(shape != 1, _ramp(z + 1) - 1, z)
        rising = jnp.where(shape != 0, 1 - _ramp(1 - rising), rising)
        # Working out both kinds for every unit is faster than slicing and joining.
        return jnp.where(unit < 0, super().activate(z), rising)


@dataclass(frozen=True)
class MonotoneMLP(MLP):
    """It has the arrays of an `MLP` of the same widths, and masks them.

    Attributes:
        towers: For each tower, each input's direction: 1 rising, -1 falling, 0 not its own.
        feeds: For each output, its tower; or None for one that sees the free units alone.
        unconstrained: Outputs that may see everything, such as the noise level.
        free_units: For each hidden layer, how many of its units are in no tower.
        input_gain: Multiplies the first layer's squared weights.
    """

    towers: tuple[tuple[int, ...], ...]
    feeds: tuple[int | None, ...]
    unconstrained: tuple[int, ...]
    free_units: tuple[int, ...]
    input_gain: float

    keeps_trends = True

    @classmethod
    def of(cls, plain: MLP, directions: Ints) -> MonotoneMLP:
        """`directions` is leading outputs x inputs: 1 where the output must rise, -1 fall."""
        towers = sorted({tuple(row) for row in directions.tolist() if any(row)})
        if min(plain.hidden, default=len(towers)) < len(towers):
            raise InputError(
                f"These monotone rules need hidden layers at least {len(towers)} wide."
            )
        feeds = [towers.index(tuple(row)) if any(row) else None for row in directions.tolist()]
        others = tuple(range(len(feeds), plain.outputs))
        has_free_inputs = not directions.any(axis=0).all()
        return cls(
            *(plain.inputs, plain.hidden, plain.outputs, plain.activation),
            tuple(towers),
            (*feeds, *[None] * len(others)),
            others,
            tuple(min(w // 2, w - len(towers)) if has_free_inputs else 0 for w in plain.hidden),
            math.sqrt(plain.inputs) / 2,  # starts a squared weight at about the size of a free one
        )

    @property
    def signed_inputs(self) -> Bools:
        return np.asarray(np.any(self.towers, axis=0))

    def without_hidden_layers(self) -> MonotoneMLP:
        return dataclasses.replace(self, hidden=(), free_units=())

    def _owners(self, depth: int) -> Ints:
        """The tower of each unit of this layer, or _FREE."""
        if depth == len(self.hidden):
            return np.array([_FREE if tower is None else tower for tower in self.feeds])
        free = self.free_units[depth]
        rest = self.hidden[depth] - free
        return np.concatenate([np.full(free, _FREE), np.arange(rest) * len(self.towers) // rest])

    @cached_property
    def _plain(self) -> MLP:
        return MLP(self.inputs, self.hidden, self.outputs, self.activation)

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return self._plain.shapes

    @cached_property
    def layers(self) -> Sequence[Dense]:
        return [self._masked(depth, layer) for depth, layer in enumerate(self._plain.layers)]

    def _masked(self, depth: int, layer: Dense) -> MonotoneDense:
        owners = self._owners(depth)
        if depth == 0:
            is_free = np.tile(~self.signed_inputs, (len(owners), 1))
            gains = np.array([*self.towers, [0] * self.inputs])[owners] * self.input_gain
        else:
            sources = self._owners(depth - 1)
            is_free = np.tile(sources == _FREE, (len(owners), 1))
            gains = (owners[:, None] == sources) & ~is_free
        if depth == len(self.hidden):
            is_free[list(self.unconstrained)] = True
        return MonotoneDense(
            *(layer.arrays, layer.start, layer.units, layer.inputs, layer.activation),
            is_free,
            gains.astype(np.float32),
            int(np.sum(owners == _FREE)),
        )


def _ramp(z: Array) -> Array:
    """max(z, 0), rounded between -1 and 1. Unlike XLA's tanh, it never dips by a last bit."""
    bend = jnp.clip(z + 1, 0, 2)
    return bend * bend / 4 + jnp.maximum(z - 1, 0)
