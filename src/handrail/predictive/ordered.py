"""The predictive distribution of a class that has an order."""

from __future__ import annotations

from typing import Any

import numpy as np

from handrail.predictive.class_sets import ClassSets
from handrail.predictive.classification import ClassPredictive
from handrail.utils.arrays import Bools, Floats, namespace, softplus


def log_proba_by_rank(terms: Any, log_odds: Any) -> Any:
    """Ranks x anything. `log_odds` are those of lying below each rank but the first, and `terms`
    are the logs of their increments.
    """
    xp, log_above = namespace(terms), -softplus(log_odds)
    zero = xp.zeros_like(terms[:1])
    return xp.concatenate([terms + log_above, zero]) + xp.concatenate([zero, log_above])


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
        self._terms, self._order = np.ascontiguousarray(terms, float), order
        allowed = limits.mask
        by_rank = log_proba_by_rank(self._terms, np.logaddexp.accumulate(self._terms))
        ranks, is_allowed = np.arange(len(order)), allowed[:, list(order)]
        below = np.maximum.accumulate(np.where(is_allowed, ranks, -2 * len(order)), axis=1)
        above = np.minimum.accumulate(np.where(is_allowed, ranks, 3 * len(order))[:, ::-1], axis=1)
        above = above[:, ::-1]
        closest = np.where(ranks - below <= above - ranks, below, above).clip(0, len(order) - 1)
        for rank, nearest in enumerate(closest.T):
            rows = np.flatnonzero(nearest != rank)
            by_rank[nearest[rows], rows] = np.logaddexp(
                by_rank[nearest[rows], rows], by_rank[rank, rows]
            )
        logits = by_rank[np.argsort(order)].transpose(1, 0, 2)
        super().__init__(logits, classes, allowed, unchecked, limits=limits)

    def _tempered(self, temperature: float) -> OrderedPredictive:
        """The log odds of every P(class >= k) are divided."""
        log_odds = np.logaddexp.accumulate(self._terms) / temperature
        steps = np.maximum(np.diff(log_odds, axis=0, prepend=-np.inf), 1e-300)
        terms = log_odds + np.log(-np.expm1(-steps))
        return OrderedPredictive(terms, self._order, self.classes, self._limits, self.unchecked)
