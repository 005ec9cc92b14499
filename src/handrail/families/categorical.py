"""One of several classes."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from handrail.errors import ModelFileError, RuleError
from handrail.families.base import Draws, Family, FamilyOptions
from handrail.families.subjects import ClassProbability
from handrail.families.tasks import CLASSIFICATION
from handrail.predictive import ClassPredictive
from handrail.predictive.class_sets import ClassSets
from handrail.predictive.probit import probit
from handrail.tables.labels import as_label
from handrail.tables.targets import Targets
from handrail.utils.arrays import Bools, Floats, Ints
from handrail.utils.codecs import ARRAY, BOOLEAN, INTEGER, LABEL, Codec, record, sequence
from handrail.utils.jit import Array, host_only, pytree, static

_CERTAIN = 1e-4  # between smaller chances of another class, no difference matters
_TEXT_LABELS = record(dict, values=sequence(LABEL), objects=BOOLEAN)


def _encode_labels(labels: np.ndarray) -> Any:
    if labels.dtype.kind in "biuf":
        return labels
    values = [as_label(label) for label in labels]
    if labels.dtype.kind not in "OU" or values != labels.tolist():
        raise ModelFileError(
            f"Labels such as {labels[0]!r} cannot be saved. Convert y to text first."
        )
    return _TEXT_LABELS.encode({"values": values, "objects": labels.dtype.kind == "O"})


def _decode_labels(plain: Any) -> np.ndarray:
    if not isinstance(plain, dict):
        return np.asarray(ARRAY.decode(plain))
    stored = _TEXT_LABELS.decode(plain)
    return np.array(stored["values"], dtype=object if stored["objects"] else str)


LABELS = Codec(_encode_labels, _decode_labels)


@pytree
class Categorical(Family):
    """Its parameters are the log probability of each class."""

    name = "categorical"
    description = "for classes"
    task, has_plain_outputs = CLASSIFICATION, True
    stored_fields: ClassVar[dict[str, Codec]] = {
        "classes": INTEGER,
        "labels": LABELS.held_as("class_labels"),
    }

    classes: int = static()
    class_labels: np.ndarray | None = host_only(default=None)

    @classmethod
    def of(cls, targets: Targets, options: FamilyOptions) -> Self:
        return cls(len(options.labels), class_labels=options.labels)

    @property
    def labels(self) -> np.ndarray:
        return np.arange(self.classes) if self.class_labels is None else self.class_labels

    @property
    def outputs(self) -> int:
        """Two classes need one logit (thesis, eq. 2.20); more get one each."""
        return 1 if self.classes == 2 else self.classes

    @property
    def level_outputs(self) -> tuple[int, ...]:
        return tuple(range(self.outputs))

    @property
    def outputs_in_words(self) -> str:
        return f"a logit for each of the {self.classes} classes"

    def trend_directions(self, subject: ClassProbability) -> Ints:
        if (chosen := np.asarray(subject.chosen)).ndim > 1:
            raise RuleError(
                "A hard trend in the order of the classes cannot go with a variational prior, or "
                "with a hard trend in a middle class. Put 'prefer' before one of the rules."
            )
        if self.classes == 2:
            return np.array([1 if chosen[1] else -1])
        # Raising some logits together against the rest raises their classes' probability.
        return chosen * 1 if 2 * chosen.sum() <= self.classes else ~chosen * -1

    def parameters(self, outputs: Array, shared: Array) -> Array:
        if self.classes == 2:
            return jax.nn.log_sigmoid(jnp.concatenate([-outputs, outputs]))
        return jax.nn.log_softmax(outputs, axis=0)

    def log_prob(self, parameters: Array, targets: Array) -> Array:
        """The thesis's eq. 1.13."""
        is_target = targets[0] == jnp.arange(self.classes)[:, None]
        return jnp.where(is_target, parameters, 0).sum(axis=0)

    def fisher_root(self, parameters: Array, targets: Array) -> Array:
        root = jnp.exp(parameters / 2)
        if self.classes == 2:  # one direction is enough: that of the single logit
            return root[0] * root[1] * np.array([[[-1.0], [1.0]]], np.float32)
        return np.eye(self.classes, dtype=np.float32)[:, :, None] * root

    def expectation(self, parameters: Array) -> Array:
        return jnp.exp(parameters).T

    def location(self, parameters: Array) -> Array:
        return parameters

    def drawn_parameters(self, outputs: Array, shared: Array) -> Array:
        """Logits, which are normalised in float64, where rounding cannot undo a monotone rule."""
        return jnp.concatenate([jnp.zeros_like(outputs), outputs]) if self.classes == 2 else outputs

    def identifiable(self, gradients: Any) -> Any:
        return gradients - gradients.mean(axis=0) if self.classes > 2 else gradients

    def marginal_parameters(self, outputs: Array, shared: Array, variance: Array) -> Array:
        """The thesis's eq. 2.21. With more than two classes, each logit has its own variance."""
        return self.parameters(probit(self.identifiable(outputs), variance), shared)

    def predictive(
        self, draws: Draws, allowed: ClassSets, unchecked: Bools, seed: int
    ) -> ClassPredictive:
        pooled = None
        if draws.closed_form is not None:
            logits, variance = draws.closed_form
            pooled = probit(logits - logits.mean(axis=0), variance).T
        logits = draws.parameters.transpose(2, 1, 0)
        return ClassPredictive(logits, self.labels, allowed.mask, unchecked, pooled, allowed)

    def level_link(self, expectation: Floats) -> Floats:
        return np.log(np.maximum(expectation, 1e-9))

    def shifted(self, draws: Draws, shift: Floats) -> Draws:
        return draws.plus(shift)

    def prediction_and_noise(self, drawn: Floats) -> tuple[Floats, Floats]:
        proba = special.softmax(drawn, axis=1)
        leading = proba[:, proba.mean(axis=0).argmax(axis=0), np.arange(drawn.shape[2])]
        return leading, np.maximum(np.mean(leading * (1 - leading), axis=0), _CERTAIN)

    def simulate(self, drawn: Floats, noise_factor: float, rng: np.random.Generator) -> Floats:
        noisy = drawn / noise_factor + rng.gumbel(size=drawn.shape)
        return np.asarray(noisy.argmax(axis=0)[None], float)

    def rank_quantities(self, drawn: Floats, targets: Floats) -> tuple[Floats, Floats]:
        log_proba = special.log_softmax(drawn.astype(float), axis=1)
        return log_proba[:, -1], log_proba[:, targets[0].astype(int), np.arange(drawn.shape[2])]
