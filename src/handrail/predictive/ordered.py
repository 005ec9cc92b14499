"""The predictive distribution of a class that has an order."""

from __future__ import annotations

from typing import Any

import numpy as np

from handrail.predictive.class_sets import ClassSets
from handrail.predictive.classification import ClassPredictive
from handrail.utils.arrays import Bools, Floats, namespace, softplus
from handrail.utils.symbolic import contiguous, may_hold, where_rows


def log_proba_by_rank(terms: Any, log_odds: Any) -> Any:
    """Ranks x anything. `log_odds` are those of lying below each rank but the first, and `terms`
    are the logs of their increments.
    """
    xp, log_above = namespace(terms), -softplus(log_odds)
    zero = xp.zeros_like(terms[:1])
    return xp.concatenate([terms + log_above, zero]) + xp.concatenate([zero, log_above])


def _moved_to_allowed(log_proba: Floats, is_allowed: Bools) -> Floats:
    """Ranks x rows x draws, with each allowed rank given those that are nearest to it."""
    count, gathered = len(is_allowed), list(log_proba)
    ranks = np.arange(count)[:, None]
    below = np.maximum.accumulate(np.where(is_allowed, ranks, -2 * count))
    above = np.minimum.accumulate(np.where(is_allowed, ranks, 3 * count)[::-1])[::-1]
    rises = above - ranks < ranks - below

    def pass_on(source: int, to: int, moves: Bools) -> None:
        given, held = gathered[source], gathered[to]
        gathered[to] = where_rows(moves, lambda rows: np.logaddexp(held[rows], given[rows]), held)

    for rank in range(count - 1):
        pass_on(rank, rank + 1, rises[rank])
    for rank in range(count - 1, 0, -1):
        pass_on(rank, rank - 1, ~is_allowed[rank] & ~rises[rank])
    return np.stack(gathered)


class OrderedPredictive(ClassPredictive):
    """A forbidden class gives its probability to the nearest allowed one, the lower in a tie.

    Renormalising, or tempering each class's logit, could undo a trend in P(class >= k).
    """

    def __init__(
        self,
        terms: Floats,
        order: tuple[int, ...],
        classes: np.ndarray,
        limits: ClassSets,
        unchecked: Bools,
    ) -> None:
        """`terms` is steps x rows x draws: see `log_proba_by_rank`."""
        self._terms, self._order = contiguous(terms), order
        by_rank = log_proba_by_rank(self._terms, np.logaddexp.accumulate(self._terms))
        if may_hold(~limits.mask):
            by_rank = _moved_to_allowed(by_rank, limits.mask[:, list(order)].T)
        logits = by_rank[np.argsort(order)].transpose(1, 0, 2)
        super().__init__(logits, classes, limits.mask, unchecked, limits=limits)

    def _tempered(self, temperature: float) -> OrderedPredictive:
        """The log odds of every P(class >= k) are divided."""
        log_odds = np.logaddexp.accumulate(self._terms) / temperature
        steps = np.maximum(log_odds[1:] - log_odds[:-1], 1e-300)
        terms = np.concatenate([log_odds[:1], log_odds[1:] + np.log(-np.expm1(-steps))])
        return OrderedPredictive(terms, self._order, self.classes, self._limits, self.unchecked)
