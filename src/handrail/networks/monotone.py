"""A perceptron whose outputs are monotone in chosen inputs, for any weights at all.

Each hidden layer is divided. Free units see only free inputs. The units of a tower see the
free units through any weights, but see their own inputs and their own tower only through
squared ones, and have rising activations. Every step is monotone in floating point too.

A curved tower also takes the inputs of columns in which its output must be concave (or convex).
Those inputs are concave, as are its activations, and a sum of such things with positive weights is
concave. It sees its output's ordinary tower, and only that output sees it.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from handrail.networks.layers import Dense
from handrail.networks.mlp import MLP
from handrail.utils.arrays import Bools, Floats, Ints
from handrail.utils.jit import Array

_FREE = -1


class CurvedTower(NamedTuple):
    """`curvature` is 1 for convex and -1 for concave. `directions` are as an ordinary tower's."""

    output: int
    curvature: int
    directions: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class MonotoneDense(Dense):
    """A dense layer in which some weights have a fixed sign, and some units a rising activation.

    Attributes:
        is_free: Units x inputs: the weights that are used as they are.
        gains: Units x inputs: what multiplies the square of each other weight. It may be 0.
        free_units: How many of the first units have the ordinary activation.
        curved_units: For each curved tower, its curvature and its number of units. They come last.
    """

    is_free: Bools
    gains: Floats
    free_units: int
    curved_units: tuple[tuple[int, int], ...] = ()

    def matrix(self, weights: Array) -> Array:
        return jnp.where(self.is_free, weights, self.gains * weights * weights)

    def scaled(self, weights: Array, log_factors: Array) -> Array:
        return weights * jnp.exp(jnp.where(self.is_free, log_factors, log_factors / 2))

    def activate(self, z: Array) -> Array:
        if self.activation is None:
            return z
        parts, stop = [], len(z)
        for curvature, size in reversed(self.curved_units):
            parts.append(curvature * _convex(curvature * z[stop - size : stop]))
            stop -= size
        free, rising = super().activate(z[: self.free_units]), _rising(z[self.free_units : stop])
        return jnp.concatenate([free, rising, *parts[::-1]])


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
    curved: tuple[CurvedTower, ...] = ()

    keeps_trends = True

    @classmethod
    def of(cls, plain: MLP, directions: Ints, curvatures: Ints, tower_units: int) -> MonotoneMLP:
        """`directions` is leading outputs x inputs: 1 where the output must rise, -1 fall.

        `curvatures` is 1 where it must be convex in the input's column, and -1 concave. A layer is
        widened if it lacks `tower_units` for each tower.
        """
        straight = np.where(curvatures, 0, directions).tolist()
        towers = sorted({tuple(row) for row in straight if any(row)})
        feeds = [towers.index(tuple(row)) if any(row) else None for row in straight]
        curved = tuple(
            CurvedTower(output, sign, tuple(np.where(bends == -sign, 0, row).tolist()))
            for output, (row, bends) in enumerate(zip(directions, curvatures, strict=True))
            for sign in (-1, 1)
            if sign in bends
        )
        others, needed = range(len(feeds), plain.outputs), tower_units * (len(towers) + len(curved))
        has_free_inputs = not directions.any(axis=0).all()
        hidden = tuple(
            max(w, needed + has_free_inputs * (w // 2) * (tower_units > 1)) for w in plain.hidden
        )
        return cls(
            *(plain.inputs, hidden, plain.outputs, plain.activation),
            tuple(towers),
            (*feeds, *[None] * len(others)),
            tuple(others),
            tuple(min(w // 2, w - needed) if has_free_inputs else 0 for w in hidden),
            math.sqrt(plain.inputs) / 2,  # starts a squared weight at about the size of a free one
            curved,
        )

    @property
    def signed_inputs(self) -> Bools:
        return np.asarray(self._directions.any(axis=0))

    @cached_property
    def _directions(self) -> Ints:
        """For each tower, ordinary and then curved; and last, zeros for the free units."""
        curved = (tower.directions for tower in self.curved)
        return np.array([*self.towers, *curved, [0] * self.inputs])

    def without_hidden_layers(self) -> MonotoneMLP:
        return dataclasses.replace(self, hidden=(), free_units=())

    def _owners(self, depth: int) -> Ints:
        """The tower of each unit of this layer, or _FREE."""
        if depth == len(self.hidden):
            return np.array([_FREE if tower is None else tower for tower in self.feeds])
        free = self.free_units[depth]
        rest = self.hidden[depth] - free
        towers = len(self.towers) + len(self.curved)
        return np.concatenate([np.full(free, _FREE), np.arange(rest) * towers // rest])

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
        owners, is_last = self._owners(depth), depth == len(self.hidden)
        curved = list(enumerate(self.curved, len(self.towers)))
        if depth == 0:
            is_free = np.tile(~self.signed_inputs, (len(owners), 1))
            gains = self._directions[owners]
            for index, tower in curved if is_last else ():
                gains[tower.output] = np.sign(gains[tower.output] + self._directions[index])
        else:
            sources = self._owners(depth - 1)
            is_free = np.tile(sources == _FREE, (len(owners), 1))
            gains = owners[:, None] == sources
            for index, tower in curved:
                if is_last:
                    gains[tower.output] |= sources == index
                else:
                    gains[owners == index] |= sources == self.feeds[tower.output]
            gains &= ~is_free
        if is_last:
            is_free[list(self.unconstrained)] = True
        return MonotoneDense(
            *(layer.arrays, layer.start, layer.units, layer.inputs, layer.activation),
            is_free,
            (gains * (1 if depth else self.input_gain)).astype(np.float32),
            int(np.sum(owners == _FREE)),
            tuple((tower.curvature, int(np.sum(owners == index))) for index, tower in curved),
        )


def _rising(z: Array) -> Array:
    """Convex, concave and S-shaped units in turn: positive sums of one shape keep that shape."""
    shape = np.arange(len(z))[:, None] % 3
    rising = jnp.where(shape != 1, _ramp(z + 1) - 1, z)
    return jnp.where(shape != 0, 1 - _ramp(1 - rising), rising)


def _convex(z: Array) -> Array:
    """Rising and convex. Half of the units are a soft maximum of their own and a neighbour's.

    A convex function of a sum makes its inputs reinforce each other; in a maximum, each dulls the
    other. A tower needs both to follow the data.
    """
    squares, pairs = _squared_excess(z), len(z) // 2
    neighbours = jnp.concatenate([squares[len(z) - pairs :], jnp.zeros_like(z[pairs:])])
    return jnp.sqrt(1 + squares + neighbours) - 1.5


@jax.custom_jvp
def _squared_excess(z: Array) -> Array:
    return jnp.square(jnp.maximum(z + 1, 0))


@jax.custom_jvp
def _ramp(z: Array) -> Array:
    """max(z, 0), rounded between -1 and 1. Unlike XLA's tanh, it never dips by a last bit."""
    bend = jnp.clip(z + 1, 0, 2)
    return bend * bend / 4 + jnp.maximum(z - 1, 0)


# Automatic gradients of a maximum or a clip test for ties, which makes a fit slower.
_ramp.defjvps(lambda tangent, _, z: tangent * jnp.clip(z + 1, 0, 2) / 2)
_squared_excess.defjvps(lambda tangent, _, z: tangent * 2 * jnp.maximum(z + 1, 0))
