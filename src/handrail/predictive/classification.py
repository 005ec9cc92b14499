"""The predictive distribution of a class."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from handrail.arrays import Bools, Floats
from handrail.errors import InputError, listing, require_between


class ClassPredictive:
    """p(class | x, data) for each row: the average of the draws' probabilities (thesis, eq. 1.17).

    Under a hard rule a forbidden class gets probability 0 in every draw, and the rest is
    renormalised.

    Attributes:
        classes: (classes,) the labels, in the order of the last axis of every array.
        unchecked: (rows,) True where a missing value kept a hard rule from being applied.
    """

    def __init__(
        self,
        logits: Floats,
        classes: np.ndarray,
        allowed: Bools,
        unchecked: Bools,
        pooled: Floats | None = None,
    ) -> None:
        """`logits` is rows x classes x draws, before the guard; `allowed` is rows x classes.

        `pooled`, rows x classes, holds logits of the average where that has a closed form.
        """
        self._logits, self._allowed, self._pooled = logits, allowed, pooled
        self._in_set: Callable[[float], Bools] | None = None  # set by calibration

        def guarded(logits: Floats) -> Floats:
            kept = np.where(allowed[:, :, None], np.ascontiguousarray(logits, float), -np.inf)
            return special.log_softmax(kept, axis=1)

        self._log_draws = guarded(logits)
        self._log_averaged = self._log_draws if pooled is None else guarded(pooled[:, :, None])
        self.classes = classes
        self.unchecked = unchecked

    def __len__(self) -> int:
        return len(self._log_draws)

    def __repr__(self) -> str:
        rows, classes, draws = self._log_draws.shape
        return f"ClassPredictive(rows={rows}, classes={classes}, draws={draws})"

    @property
    def draws(self) -> Floats:
        """(draws, rows, classes): the probabilities under each posterior draw."""
        return np.exp(self._log_draws).transpose(2, 0, 1)

    @property
    def proba(self) -> Floats:
        """(rows, classes): the probability of each class. It is `predict_proba`."""
        return np.exp(self._log_averaged).mean(axis=2)

    @property
    def entropy(self) -> Floats:
        """(rows,): the total uncertainty, in nats."""
        return special.entr(self.proba).sum(axis=1)

    @property
    def mutual_information(self) -> Floats:
        """(rows,): the part of the entropy, in nats, that comes from the draws disagreeing."""
        draws = np.exp(self._log_draws)
        of_average = special.entr(draws.mean(axis=2)).sum(axis=1)
        return np.clip(of_average - special.entr(draws).sum(axis=1).mean(axis=1), 0, self.entropy)

    def prediction_set(self, level: float = 0.9) -> Bools:
        """(rows, classes): a set of classes that holds the true one with this probability.

        It is the fewest classes that reach `level`; or, once the model is calibrated, a conformal
        set, which is empty where no class is plausible enough.
        """
        require_between("level", level, 0, 1)
        if self._in_set is not None:
            return self._in_set(level) & self._allowed
        proba = self.proba
        order = np.argsort(-proba, axis=1, kind="stable")
        ranked = np.take_along_axis(proba, order, axis=1)
        needed = ranked.cumsum(axis=1) - ranked < level
        return np.take_along_axis(needed, order.argsort(axis=1), axis=1) & self._allowed

    def _tempered(self, temperature: float) -> ClassPredictive:
        """The same with every draw's logits divided."""
        pooled = None if self._pooled is None else self._pooled / temperature
        return ClassPredictive(
            self._logits.astype(float) / temperature,
            self.classes,
            self._allowed,
            self.unchecked,
            pooled,
        )

    @property
    def _prediction(self) -> np.ndarray:
        return self.classes[self.proba.argmax(axis=1)]

    def log_prob(self, y: ArrayLike) -> Floats:
        """(rows,): the log probability of one label, or of one a row; -inf if it is forbidden."""
        labels = np.asarray(y, dtype=object).ravel()
        if len(labels) not in (1, len(self)):
            raise InputError(f"y must be a label, or {len(self)} labels: one a row.")
        known = {label: position for position, label in enumerate(self.classes.tolist())}
        if unknown := set(labels) - set(known):
            raise InputError(f"y holds {listing(unknown)}, but the classes are {listing(known)}.")
        chosen = self._log_averaged[np.arange(len(self)), [known[label] for label in labels]]
        return special.logsumexp(chosen, axis=1) - np.log(chosen.shape[1])
