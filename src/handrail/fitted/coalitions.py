"""Which sets of columns to try, against which background rows and under which draws."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from handrail.utils.arrays import Bools, Floats, Ints

_MAX_ENUMERATED = 7  # columns
_COALITIONS = 10_400  # for each explained row, if that gives each background row an order
_USES_OF_A_DRAW = 10


class Coalitions(NamedTuple):
    """`weights` @ the prediction for each of `members` is each column's Shapley value."""

    members: Bools  # coalitions x columns: True where the row's own value is used
    weights: sparse.csr_array  # columns x coalitions


def _random_order(columns: int, rng: np.random.Generator) -> Coalitions:
    """One order and its reverse, which together are exact for interactions of two columns."""
    forward = rng.permutation(columns)
    places = np.vstack([forward, columns - 1 - forward])
    members = (places[:, None] < np.arange(columns + 1)[:, None]).reshape(-1, columns)
    before = (places + np.array([[0], [columns + 1]])).ravel()
    # The reverse order begins and ends with the same coalitions as the first.
    kept = np.r_[: columns + 1, columns + 2 : 2 * columns + 1]
    position = np.r_[: columns + 1, 0, columns + 1 : 2 * columns, columns]
    cells = np.tile(np.arange(columns), 4), position[np.concatenate([before + 1, before])]
    return Coalitions(members[kept], sparse.csr_array((np.repeat([0.5, -0.5], 2 * columns), cells)))


def _every(columns: int) -> Coalitions:
    members = (np.arange(2**columns)[:, None] >> np.arange(columns)) % 2 == 1
    others = members.sum(axis=1, keepdims=True) - members
    shares = 1 / (columns * np.array([math.comb(columns - 1, size) for size in range(columns)]))
    return Coalitions(members, sparse.csr_array((np.where(members, 1, -1) * shares[others]).T))


class Design(NamedTuple):
    """The draws are split into batches, and each batch makes a few comparisons of its own.

    A comparison is of one background row, over one set of coalitions. So the whole uses every draw
    and hundreds of orders, at a small part of the cost of crossing them.
    """

    draws: Ints  # batches x draws
    background: Ints  # batches x comparisons: positions among the background rows
    shares: Floats  # batches x comparisons, adding up to 1
    members: Bools  # batches x comparisons x coalitions x columns
    weights: sparse.csr_array  # a block of `Coalitions.weights` for each comparison

    @classmethod
    def of(cls, columns: int, draws: int, background_weight: Floats) -> Design:
        """The same arguments give the same design."""
        rng, rows = np.random.default_rng(0), len(background_weight)
        is_exact = columns <= _MAX_ENUMERATED
        wanted = rows if is_exact else max(rows, _COALITIONS // (2 * columns))
        least = min(max(2, _USES_OF_A_DRAW * draws / wanted), draws)  # two can show the doubt
        size = next(size for size in range(math.ceil(least), draws + 1) if draws % size == 0)
        batches = draws // size
        count = batches * -(-wanted // batches)
        # Each background row gets one comparison, and the rest go by weight.
        spare = np.maximum(background_weight * count - 1, 1e-9).cumsum()
        uses = 1 + np.diff(np.round(spare / spare[-1] * (count - rows)), prepend=0).astype(int)
        background = rng.permutation(rows)
        background = np.repeat(background, uses[background]).reshape(-1, batches).T
        plans = (
            [_every(columns)] * count
            if is_exact
            else [_random_order(columns, rng) for _ in range(count)]
        )
        return cls(
            rng.permutation(draws).reshape(batches, size),
            background,
            (background_weight / uses)[background],
            np.reshape([plan.members for plan in plans], (*background.shape, -1, columns)),
            sparse.csr_array(sparse.block_diag([plan.weights for plan in plans])),
        )

    def part(self, batches: slice) -> Design:
        """Some consecutive batches."""
        comparisons, coalitions, columns = self.members.shape[1:]
        ends = np.array(batches.indices(len(self.draws))[:2]) * comparisons
        weights = self.weights[slice(*ends * columns), slice(*ends * coalitions)]
        return Design(
            self.draws[batches],
            self.background[batches],
            self.shares[batches],
            self.members[batches],
            weights,
        )
