"""Which sets of columns to try, against which background rows and under which draws."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from handrail.utils.arrays import Bools, Floats, Ints

_MAX_ENUMERATED = 7  # columns
_COALITIONS = 220  # for each background row, on average, if that gives each an order
_USES_OF_A_DRAW, _DRAWS_IN_A_BATCH = 6, 5  # at least
_SWEEPS = 3


class Coalitions(NamedTuple):
    """`weights` @ the prediction for each of `members` is each column's Shapley value."""

    members: Bools  # coalitions x columns: True where the row's own value is used
    weights: sparse.csr_array  # columns x coalitions


def _unlike_orders(count: int, columns: int, rng: np.random.Generator) -> Ints:
    """Count x columns: each column's place. Neighbouring orders' errors partly cancel.

    They are the ranks within orthogonal vectors (Mitchell, Cooper, Frank and Holmes, 2022).
    """
    size = min(count, columns - 1)
    vectors = rng.normal(size=(-(-count // size), columns, size))
    bases = np.linalg.qr(vectors - vectors.mean(axis=1, keepdims=True))[0]
    return np.hstack(list(bases)).T[:count].argsort(axis=1).argsort(axis=1)


def _both_ways(forward: Ints) -> Coalitions:
    """One order and its reverse, which together are exact for interactions of two columns."""
    columns = len(forward)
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


def _balanced(values: Floats, size: int, rng: np.random.Generator) -> tuple[Ints, float]:
    """Batches x `size` of the draws, such that each batch's average is near that of them all.

    `values` is draws x anything. The variance within such batches overstates the variance between
    all draws, so the factor that corrects it is given too.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import

    batches, centred = rng.permutation(len(values)).reshape(-1, size), values - values.mean(axis=0)
    if size == len(values) or not 0 < (total := centred.var(axis=0, ddof=1).sum()) < np.inf:
        return batches, 1.0
    for slot in [*range(size)] * _SWEEPS:
        moved = batches[:, slot]
        others = centred[batches].sum(axis=1) - centred[moved]
        batches[:, slot] = moved[linear_sum_assignment(others @ centred[moved].T)[1]]
    return batches, float(total / centred[batches].var(axis=1, ddof=1).mean(axis=0).sum())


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
    variance_factor: float  # from the variance within batches to that between all draws

    @classmethod
    def of(cls, columns: int, predictions: Floats, background_weight: Floats) -> Design:
        """`predictions` is draws x background rows. The same arguments give the same design."""
        rng, (draws, rows) = np.random.default_rng(0), predictions.shape
        is_exact = columns <= _MAX_ENUMERATED
        wanted = rows if is_exact else max(rows, rows * _COALITIONS // (2 * columns))
        least = min(max(_DRAWS_IN_A_BATCH, _USES_OF_A_DRAW * draws / wanted), draws)
        size = next(size for size in range(math.ceil(least), draws + 1) if draws % size == 0)
        batches = draws // size
        count = batches * -(-wanted // batches)
        # Each background row gets one comparison, and the rest go by weight.
        spare = np.maximum(background_weight * count - 1, 1e-9).cumsum()
        uses = 1 + np.diff(np.round(spare / spare[-1] * (count - rows)), prepend=0).astype(int)
        shuffled = rng.permutation(rows)
        background = np.repeat(shuffled, uses[shuffled]).reshape(-1, batches).T
        if is_exact:
            plans = [_every(columns)] * count
        else:
            orders = np.vstack([_unlike_orders(each, columns, rng) for each in uses[shuffled]])
            by_batch = orders.reshape(-1, batches, columns).swapaxes(0, 1).reshape(count, -1)
            plans = [_both_ways(order) for order in by_batch]
        # A draw's level cancels in every comparison.
        contrasts = predictions - (predictions @ background_weight)[:, None]
        batched, variance_factor = _balanced(contrasts * np.sqrt(background_weight), size, rng)
        return cls(
            batched,
            background,
            (background_weight / uses)[background],
            np.reshape([plan.members for plan in plans], (*background.shape, -1, columns)),
            sparse.csr_array(sparse.block_diag([plan.weights for plan in plans])),
            variance_factor,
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
            self.variance_factor,
        )
