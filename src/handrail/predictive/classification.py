"""The predictive distribution of a class."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from handrail.errors import InputError, listing, require_between
from handrail.predictive.base import ConfidenceChecks, Predictive
from handrail.predictive.class_sets import ClassSets
from handrail.predictive.metrics import confidence_bins
from handrail.predictive.scores import ClassScores, RowScores
from handrail.tables.outcome import decided
from handrail.tables.targets import Targets
from handrail.utils.arrays import Bools, Floats, Ints, log_softmax
from handrail.utils.symbolic import may_hold, summable


class ClassPredictive(Predictive):
    """p(class | x, data) for each row: the average of the draws' probabilities (thesis, eq. 1.17).

    Under a hard rule a forbidden class gets probability 0 in every draw, and the rest is
    renormalised. A probability that passes a hard bound is moved to it, in every draw.

    Attributes:
        classes: (classes,) the labels, in the order of the last axis of every array.
        unchecked: (rows,) True where a blank or an unknown label left a hard rule open.
    """

    def __init__(
        self,
        logits: Floats,
        classes: np.ndarray,
        allowed: Bools,
        unchecked: Bools,
        pooled: Floats | None = None,
        limits: ClassSets | None = None,
    ) -> None:
        """`logits` is rows x classes x draws, before the guard; `allowed` is rows x classes.

        `pooled`, rows x classes, holds logits of the average where that has a closed form.
        `limits` has any bounds on probabilities.
        """
        self._logits, self._allowed, self._pooled = logits, allowed, pooled
        self._limits = limits or ClassSets(allowed)

        def renormalised(logits: Floats) -> Floats:
            if may_hold(~allowed):
                logits = np.where(allowed[:, :, None], logits, -np.inf)
            return log_softmax(summable(logits), axis=1)

        self._log_draws = self._log_averaged = self._limits.bounded(free := renormalised(logits))
        if self._limits.bounds:
            self.is_held = (self._log_draws != free).any(axis=(1, 2))
        if pooled is not None:
            self._log_averaged = self._limits.bounded(renormalised(pooled[:, :, None]))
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
        return self._proba.copy()

    @cached_property
    def _proba(self) -> Floats:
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

    def proba_interval(self, level: float = 0.9) -> tuple[Floats, Floats]:
        """(lower, upper), each (rows, classes): the model's doubt about each probability.

        It is the central interval of the draws, widened where needed to hold `proba`.
        """
        require_between("level", level, 0, 1)
        return interval_holding(self._proba, np.exp(self._log_draws), level)

    def prediction_set(self, level: float = 0.9) -> Bools:
        """(rows, classes): a set of classes that holds the true one with this probability.

        It is the fewest classes that reach `level`; or, once the model is calibrated, a conformal
        set, which is empty where no class is plausible enough.
        """
        require_between("level", level, 0, 1)
        if self._thresholds is not None:
            return (1 - self.uncalibrated.proba <= self._thresholds.at(level)) & self._allowed
        proba = self.proba
        order = np.argsort(-proba, axis=1, kind="stable")
        ranked = np.take_along_axis(proba, order, axis=1)
        needed = ranked.cumsum(axis=1) - ranked < level
        return np.take_along_axis(needed, order.argsort(axis=1), axis=1) & self._allowed

    def log_prob(self, y: ArrayLike) -> Floats:
        """(rows,): the log probability of one label, or of one a row; -inf if it is forbidden."""
        labels = np.asarray(y, dtype=object).ravel()
        if len(labels) not in (1, len(self)):
            raise InputError(f"y must be a label, or {len(self)} labels: one a row.")
        known = {label: position for position, label in enumerate(self.classes.tolist())}
        if unknown := set(labels) - set(known):
            raise InputError(f"y holds {listing(unknown)}, but the classes are {listing(known)}.")
        return self.log_likelihood(Targets(np.array([known[label] for label in labels], float)))

    @property
    def expectation(self) -> Floats:
        return self.proba

    @property
    def prediction(self) -> np.ndarray:
        return self.classes[self.encoded_prediction]

    @property
    def encoded_prediction(self) -> Ints:
        return decided(self._proba, self.threshold)

    @property
    def doubt(self) -> Floats:
        """The model's own probability that its prediction is wrong."""
        if self.threshold is None:
            return 1 - self._proba.max(axis=1)
        return np.where(self.encoded_prediction == 0, self._proba[:, 1], self._proba[:, 0])

    def losses(self, targets: Targets) -> Floats:
        return np.asarray(self.encoded_prediction != targets.codes, float)

    def log_likelihood(self, targets: Targets) -> Floats:
        chosen = self._log_averaged[np.arange(len(self)), targets.codes]
        return special.logsumexp(chosen, axis=1) - np.log(chosen.shape[1])

    def probability(self, event: ClassSets) -> Floats:
        return np.asarray((self.proba * event.mask).sum(axis=1))

    def probability_outside(self, event: ClassSets) -> Floats:
        return self.probability(ClassSets(~event.mask))  # which is exactly 0 under the guard

    def nonconformity(self, targets: Targets) -> Floats:
        """1 - p(y)."""
        observed = np.arange(len(self)), targets.codes
        return np.where(self._allowed[observed], 1 - self.proba[observed], np.inf)

    def row_scores(self, targets: Targets, level: float) -> RowScores:
        return ClassScores(targets.values, self.log_likelihood(targets), self.proba)

    def confidence_checks(self, targets: Targets) -> ConfidenceChecks:
        confidence, is_right = self._proba.max(axis=1), self._proba.argmax(axis=1) == targets.codes
        return ConfidenceChecks(confidence_bins(confidence), confidence, is_right)

    def summary(self, level: float) -> list[tuple[str, np.ndarray]]:
        each = zip(self.classes.tolist(), self.proba.T, strict=True)
        return [("prediction", self.prediction), *((f"p_{label}", p) for label, p in each)]

    def exported(self, level: float) -> dict[str, Any]:
        return {"prediction": self.encoded_prediction, "probabilities": self._proba}

    def further_summary(self, level: float, points: list[float]) -> list[tuple[str, np.ndarray]]:
        ends = dict(zip(("lower", "upper"), self.proba_interval(level), strict=True))
        return [
            (f"{name}_{label}", end[:, code])
            for code, label in enumerate(self.classes.tolist())
            for name, end in ends.items()
        ]

    def centred_on(self, centre: Any) -> Self:
        self._log_averaged = centre._log_draws  # noqa: SLF001
        return super().centred_on(centre)

    def tempered(self, temperature: float) -> ClassPredictive:
        tempered, centre = self._tempered(temperature), self._centre
        tempered.threshold = self.threshold
        return tempered if centre is None else tempered.centred_on(centre.tempered(temperature))

    def _tempered(self, temperature: float) -> ClassPredictive:
        """Every draw's logits are divided."""
        pooled = None if self._pooled is None else self._pooled / temperature
        logits = self._logits.astype(float) / temperature
        return ClassPredictive(
            logits, self.classes, self._allowed, self.unchecked, pooled, self._limits
        )


def interval_holding(proba: Floats, draws: Floats, level: float) -> tuple[Floats, Floats]:
    """The central interval of `draws`, along their last axis, widened to hold `proba`."""
    lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=-1)
    return np.minimum(lower, proba), np.maximum(upper, proba)
