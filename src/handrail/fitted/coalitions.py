"""Which sets of columns to try, and how their predictions add up to Shapley values."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from handrail.utils.arrays import Bools


class Coalitions(NamedTuple):
    """`weights` @ the prediction for each of `members` is each column's Shapley value."""

    members: Bools  # coalitions x columns: True where the row's own value is used
    weights: sparse.csr_array  # columns x coalitions


def coalitions(columns: int, orders: int, rng: np.random.Generator) -> Coalitions:
    """Random orders of the columns, each also reversed; or every coalition, if as cheap."""
    if 2**columns <= 2 * orders * (columns + 1) + 8:
        return _every(columns)
    forward = rng.permuted(np.tile(np.arange(columns), (orders, 1)), axis=1)
    places = np.vstack([forward, columns - 1 - forward])
    members = (places[:, None] < np.arange(columns + 1)[:, None]).reshape(-1, columns)
    before = (places + (columns + 1) * np.arange(len(places))[:, None]).ravel()
    distinct, position = np.unique(members, axis=0, return_inverse=True)
    column, signs = np.tile(np.arange(columns), 2 * len(places)), np.repeat([1, -1], len(before))
    cells = column, position.ravel()[np.concatenate([before + 1, before])]
    return Coalitions(distinct, sparse.csr_array((signs / len(places), cells)))


def _every(columns: int) -> Coalitions:
    members = (np.arange(2**columns)[:, None] >> np.arange(columns)) % 2 == 1
    others = members.sum(axis=1, keepdims=True) - members
    shares = 1 / (columns * np.array([math.comb(columns - 1, size) for size in range(columns)]))
    return Coalitions(members, sparse.csr_array((np.where(members, 1, -1) * shares[others]).T))
