"""A trained network, with uncertainty."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from handrail.audit.findings import Audit
from handrail.deep.constraints import MIN_POINTS, Constraint, as_list
from handrail.deep.fitted_network import FittedNetwork
from handrail.deep.heads import OutputDraws, require_finite
from handrail.deep.state import DEEP_STATE, DeepState
from handrail.errors import InputError
from handrail.evaluation.scores import score_blocks
from handrail.families.tasks import CLASSIFICATION
from handrail.networks.frameworks.base import Adapter
from handrail.predictive.scores import Scores
from handrail.storage.container import write_file
from handrail.utils.arrays import Floats
from handrail.utils.files import PathLike


class NetworkPosterior:
    """What `laplace`, `constrain`, `dropout`, `ensemble` and `temperature` return.

    In every method, `X` and `y` are arrays, or `X` is an iterable of batches. Classes are positions
    among the network's outputs.
    """

    def __init__(self, adapters: Sequence[Adapter], state: DeepState) -> None:
        self.fitted_model_ = FittedNetwork(adapters, state)  # internal, as in the estimators

    @property
    def _state(self) -> DeepState:
        return self.fitted_model_.state

    def __repr__(self) -> str:
        return f"NetworkPosterior(method={self._state.method!r}, task={self._state.task!r})"

    @property
    def prior_precision(self) -> float | None:
        """Laplace's: 1 over the prior variance of each weight."""
        return self._state.laplace.prior_precision if self._state.laplace else None

    @property
    def log_evidence(self) -> float | None:
        """Laplace's estimate of log p(y | X), in nats. It is None under constraints."""
        return self._state.laplace.log_evidence if self._state.laplace else None

    @property
    def noise(self) -> float | None:
        """For regression: the targets' standard deviation about the output, before `calibrate`."""
        return self._state.noise if self.fitted_model_.head.has_noise else None

    @property
    def temperature(self) -> float:
        """What `calibrate` divides the logits by, or multiplies the noise by; at first, 1."""
        return self._state.calibration.temperature if self._state.calibration else 1.0

    def _summarised(self, X: Any, summary: Callable[[Any], np.ndarray]) -> np.ndarray:
        fitted = self.fitted_model_
        return np.concatenate([summary(each) for each in fitted.predictives(fitted.stream(X))])

    def predict_dist(self, X: Any) -> Any:
        """A `ClassPredictive` or `RegressionPredictive`. It holds every draw for every row."""
        fitted = self.fitted_model_
        parts = zip(*(outputs for outputs, _ in fitted.outputs(fitted.stream(X))), strict=True)
        whole: list[Any] = [None if part[0] is None else np.concatenate(part) for part in parts]
        return fitted.predictive(OutputDraws(*whole))

    def predict(self, X: Any) -> np.ndarray:
        """(rows,): the most probable class, or the mean. Memory does not grow with the draws."""
        return self._summarised(X, lambda predictive: predictive.prediction)

    def predict_proba(self, X: Any) -> Floats:
        """(rows, classes): the probability of each class."""
        if self.fitted_model_.task is not CLASSIFICATION:
            raise InputError("This posterior predicts a number. Use predict or predict_dist.")
        return self._summarised(X, lambda predictive: predictive.proba)

    def output_variance(self, X: Any) -> Floats:
        """(rows, outputs): the diagonal of J H^-1 J', the variance of the linearised outputs."""
        stream = self.fitted_model_.stream(X)
        gaussian = self.fitted_model_.gaussian(stream.first)
        each = (inputs for inputs, _ in gaussian.weights.batches(stream))
        parts = [(found.outputs, found.variance) for found in map(gaussian.linearised, each)]
        outputs, variance = map(np.concatenate, zip(*parts, strict=True))
        require_finite(outputs)
        return np.asarray(variance, float)

    def evaluate(self, X: Any, y: Any = None, *, level: float = 0.9) -> Scores:
        """The scores of the estimators' `evaluate`, on rows that the network was not trained on."""
        fitted = self.fitted_model_
        return score_blocks(fitted.scored(X, y), fitted.task, self._state.baseline, level)

    def audit(self, constraints: Iterable[Constraint] | Constraint) -> Audit:
        """Each constraint's `violation_rate`: the share of its inputs whose prediction breaks it.

        Give inputs that `constrain` has not seen. A function is asked for at least 1,024.
        """
        fitted, listed = self.fitted_model_, as_list(constraints)
        streams = [each.stream(fitted, MIN_POINTS, (self._state.seed, 1)) for each in listed]
        shape = fitted.expectation_shape(streams[0].first)
        demands = [each.demand(shape) for each in listed]
        pairs = zip(demands, streams, strict=True)
        return Audit(tuple(demand.audit(fitted.predictives(each)) for demand, each in pairs))

    def calibrate(self, X: Any, y: Any = None) -> Self:
        """Fit a temperature to held-out rows, and make intervals and prediction sets conformal."""
        self.fitted_model_.calibrate(self.fitted_model_.stream(X, y, labelled=True))
        return self

    def save(self, path: PathLike) -> None:
        """Write one file, to be kept beside the network's own. `handrail.deep.load` reads it."""
        write_file(path, "deep", DEEP_STATE.encode(self._state))
