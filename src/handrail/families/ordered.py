"""One of several classes that have an order, such as the stages of a disease."""

from __future__ import annotations

import dataclasses
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from handrail.errors import RuleError
from handrail.families.base import Draws, FamilyOptions
from handrail.families.categorical import Categorical
from handrail.families.subjects import ClassProbability
from handrail.predictive.class_sets import ClassSets
from handrail.predictive.ordered import OrderedPredictive, log_proba_by_rank
from handrail.tables.targets import Targets
from handrail.utils.arrays import Bools, Floats, Ints
from handrail.utils.codecs import ARRAY, BOOLEAN, INTEGER, NUMBER, Codec, sequence
from handrail.utils.jit import Array, host_only, pytree, static


@pytree
class Ordered(Categorical):
    """The odds of lying below rank k are the sum, over j <= k, of exp(a_j - f - `gain` x d_j).

    With the outputs d_j at zero this is McCullagh's (1980) proportional odds. They let each step
    have effects of its own, and the probabilities stay valid. If every output rises with a column,
    so does every P(rank >= k).

    Attributes:
        order: The classes' codes, from the lowest to the highest.
        steps: The a_j that give the training shares. A part that all rows share is added.
        gain: 0 where the odds are held to be proportional.
    """

    name, has_plain_outputs = "ordered", False
    description = "for classes that have an order"
    stored_fields: ClassVar[dict[str, Codec]] = {
        **Categorical.stored_fields,
        "order": sequence(INTEGER),
        "steps": ARRAY,
        "gain": NUMBER,
        "is_fixed": BOOLEAN,
    }

    class_labels: np.ndarray | None = host_only(default=None)
    order: tuple[int, ...] = static(default=())
    steps: Array = np.float32(0)  # type: ignore[assignment]
    gain: float = static(default=0.0)
    is_fixed: bool = static(default=False)

    @classmethod
    def of(cls, targets: Targets, options: FamilyOptions) -> Self:
        classes, order = len(options.labels), options.order
        totals = np.bincount(targets.codes, targets.weight, classes)[list(order)] + 0.5
        gain = options.shape_gain if options.noise == "varying" else 0.0
        return cls(classes, options.labels, order, _steps(totals).astype(np.float32), gain)

    @property
    def outputs(self) -> int:
        return self.classes if self.gain else 1

    @property
    def level_outputs(self) -> tuple[int, ...]:
        return (0,)

    @property
    def outputs_in_words(self) -> str:
        return "one number, which rises with the class"

    @property
    def shared_prior_std(self) -> np.ndarray:
        return np.full(0 if self.is_fixed else self.classes - 1, 2.5)

    def fixing(self, shared: Floats) -> Self:
        return dataclasses.replace(
            self, steps=np.asarray(self.steps + shared, np.float32), is_fixed=True
        )

    def for_additivity(self) -> Self:
        """With proportional odds: the steps' own effects are summed as odds, not as log odds."""
        return dataclasses.replace(self, gain=0.0)

    def trend_directions(self, subject: ClassProbability) -> Ints:
        if not (direction := subject.direction(self.order)):
            raise RuleError("A hard trend in ordered classes is about those above or below one.")
        return np.full(self.outputs, direction)

    def curved_outputs(self, subject: ClassProbability) -> Ints:
        """The odds are then proportional in that column."""
        return self.trend_directions(subject) * (np.arange(self.outputs) == 0)

    def drawn_parameters(self, outputs: Array, shared: Array) -> Array:
        """The log of each step's term in the odds."""
        own = self.gain * outputs[1:] if self.gain else 0
        return (self.steps + (0 if self.is_fixed else shared))[:, None] - outputs[0] - own

    def parameters(self, outputs: Array, shared: Array) -> Array:
        terms = self.drawn_parameters(outputs, shared)
        log_odds = jax.lax.cumlogsumexp(jnp.asarray(terms), axis=0)
        return jnp.asarray(log_proba_by_rank(terms, log_odds))[np.argsort(self.order)]

    def identifiable(self, gradients: Array) -> Array:
        return gradients

    def predictive(
        self, draws: Draws, allowed: ClassSets, unchecked: Bools, seed: int
    ) -> OrderedPredictive:
        terms = draws.parameters.transpose(1, 2, 0)
        return OrderedPredictive(terms, self.order, self.labels, allowed, unchecked)

    def level_link(self, expectation: Floats) -> Floats:
        return _steps(np.maximum(expectation[list(self.order)], 1e-9))

    def _logits(self, drawn: Floats) -> Floats:
        """From draws x steps x rows to draws x classes x rows."""
        terms = np.moveaxis(drawn, -2, 0).astype(float)
        by_rank = log_proba_by_rank(terms, np.logaddexp.accumulate(terms))
        return np.moveaxis(by_rank[np.argsort(self.order)], 0, -2)

    def prediction_and_noise(self, drawn: Floats) -> tuple[Floats, Floats]:
        return super().prediction_and_noise(self._logits(drawn))

    def simulate(self, drawn: Floats, noise_factor: float, rng: np.random.Generator) -> Floats:
        return super().simulate(self._logits(drawn), noise_factor, rng)

    def rank_quantities(self, drawn: Floats, targets: Floats) -> tuple[Floats, Floats]:
        return super().rank_quantities(self._logits(drawn), targets)


def _steps(totals: Floats) -> Floats:
    """The a_j that give each rank its share of these totals."""
    below, above = totals.cumsum()[:-1], totals[:0:-1].cumsum()[::-1]
    return np.log(np.maximum(np.diff(below / above, prepend=0), 1e-12))
