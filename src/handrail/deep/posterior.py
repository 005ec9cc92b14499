"""A trained network, with uncertainty."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from scipy import special

from handrail.arrays import Floats
from handrail.calibration import calibrated
from handrail.calibration.calibrated import Calibration
from handrail.calibration.conformal import Conformal
from handrail.calibration.metrics import Scores
from handrail.deep.batches import Stream
from handrail.deep.blocks import Spread
from handrail.deep.gaussian import WEIGHTS, GaussianOutputs, Weights
from handrail.deep.outputs import checked_targets, class_count, logits, require_finite
from handrail.deep.state import DeepState
from handrail.errors import InputError, require_between
from handrail.estimators.evaluation import evaluate
from handrail.files import PathLike
from handrail.frameworks.base import Adapter
from handrail.predictive import ClassPredictive, RegressionPredictive
from handrail.predictive.intervals import Intervals
from handrail.predictive.noise import NormalNoise
from handrail.predictor import probit
from handrail.rules.base import Predictive
from handrail.storage.container import write_file

_MOST_HELD_NUMBERS = 2**24  # for the temperature: one number needs only so many rows

# Rows x outputs x draws; and, if known in closed form, the outputs' mean and variance.
_Outputs = tuple[Floats, Floats | None, Floats | None]


def _probit_variance(spread: Spread) -> Floats:
    """Rows x 1. One variance for all of a row's logits keeps the network's own ranking of them.

    It also came closer to the average over draws than one for each logit did.
    """
    if (count := spread.outputs.shape[1]) == 1:
        return spread.variance
    # A shift that all logits share is no doubt. This is each against the mean of the others.
    each = spread.centred_variance * (count / (count - 1)) ** 2
    likely = special.softmax(probit(spread.outputs.T, each.mean(axis=1)).T, axis=1)
    return np.asarray((likely * each).sum(axis=1, keepdims=True))


class NetworkPosterior:
    """What `laplace`, `dropout`, `ensemble` and `temperature` return.

    In every method, `X` and `y` are arrays, or `X` is an iterable of batches. Classes are positions
    among the network's outputs.
    """

    def __init__(self, adapters: Sequence[Adapter], state: DeepState) -> None:
        self._adapters, self._state = adapters, state
        self._gaussians: dict[tuple[int, ...], GaussianOutputs] = {}
        self._has_varied = False

    def __repr__(self) -> str:
        return f"NetworkPosterior(method={self._state.method!r}, task={self._task!r})"

    @property
    def prior_precision(self) -> float | None:
        """Laplace's: 1 over the prior variance of each weight."""
        return self._state.laplace.prior_precision if self._state.laplace else None

    @property
    def log_evidence(self) -> float | None:
        """Laplace's estimate of log p(y | X), in nats."""
        return self._state.laplace.log_evidence if self._state.laplace else None

    @property
    def noise(self) -> float | None:
        """For regression: the targets' standard deviation about the output, before `calibrate`."""
        return None if self._state.classifies else self._state.noise

    @property
    def temperature(self) -> float:
        """What `calibrate` divides the logits by, or multiplies the noise by; at first, 1."""
        return self._state.calibration.temperature if self._state.calibration else 1.0

    @property
    def _task(self) -> str:
        return "classification" if self._state.classifies else "regression"

    def _stream(self, X: Any, y: Any = None, labelled: bool = False) -> Stream:
        shape = self._state.example_shape
        stream = Stream(X, y, labelled=labelled, example_axes=None if shape is None else len(shape))
        stream.floats = shape is not None and not self._state.takes_integers
        return stream

    def _gaussian(self, examples: np.ndarray, weights: Weights | None = None) -> GaussianOutputs:
        """The one for examples of this shape. Only the latest shape's is kept."""
        state, fit = self._state, self._state.laplace
        if fit is None:
            raise InputError(f"Only Laplace has a closed form. This is {state.method}.")
        if (shape := examples.shape[1:]) not in self._gaussians:
            weights = weights or WEIGHTS[fit.weights](
                self._adapters[0], examples, fit.curvature, state.classifies
            )
            self._gaussians = {
                shape: GaussianOutputs(weights, fit, state.noise, state.draws, state.seed)
            }
        return self._gaussians[shape]

    def _averaged(self, examples: np.ndarray) -> Floats:
        seeds: list[Any] = [None]
        if drops := self._state.method == "dropout":
            rng = np.random.default_rng(self._state.seed)
            seeds = rng.integers(2**31, size=self._state.draws).tolist()
        each = [adapter.outputs(examples, seed) for adapter in self._adapters for seed in seeds]
        if len({outputs.shape for outputs in each}) > 1:
            raise InputError("The networks differ in how many outputs they have.")
        self._has_varied = self._has_varied or bool(np.ptp(each, axis=0).any())
        if drops and not self._has_varied:
            raise InputError(
                "No dropout layer of the network changes its outputs. In JAX, the network must "
                "take a `key`. For a network that was trained without dropout, use laplace."
            )
        return np.stack(each, axis=2)

    def _batch_outputs(self, examples: np.ndarray) -> _Outputs:
        state = self._state
        if state.laplace is None:
            return self._averaged(examples), None, None
        if state.laplace.prediction == "monte_carlo":
            return self._gaussian(examples).sampled(examples), None, None
        spread = self._gaussian(examples).linearised(examples)
        return spread.draws, spread.outputs, _probit_variance(spread)

    def _outputs(self, stream: Stream) -> Iterator[tuple[_Outputs, Floats]]:
        most_rows = self._gaussian(stream.first).most_rows if self._state.laplace else 2**31
        for examples, targets in stream.batches(most_rows):
            outputs = self._batch_outputs(examples)
            require_finite(outputs[0])
            classes = class_count(outputs[0][:, :, 0], self._state.classifies)
            yield outputs, checked_targets(targets, classes)

    def _predictive(self, draws: Floats, mean: Floats | None, variance: Floats | None) -> Any:
        nowhere, closed = np.zeros(len(draws), bool), None
        if mean is not None and variance is not None:
            closed = mean.astype(float), variance.astype(float)
        if self._state.classifies:
            draws = logits(draws)
            pooled = probit(logits(closed[0]).T, closed[1].T).T if closed else None
            allowed = np.ones(draws.shape[:2], bool)
            return ClassPredictive(draws, np.arange(draws.shape[1]), allowed, nowhere, pooled)
        gaussian = (closed[0][:, 0], closed[1][:, 0]) if closed else None
        means = draws[:, 0].astype(float)
        noise = np.full(means.shape, self._state.noise)
        return RegressionPredictive(
            means,
            noise,
            NormalNoise(),
            Intervals.everything(~nowhere),
            nowhere,
            self._state.seed,
            gaussian,
        )

    def _calibrated(self, predictive: Any, conformal: bool = True) -> Any:
        if (calibration := self._state.calibration) is None:
            return predictive
        return calibration.apply(predictive, np.zeros(len(predictive), int) if conformal else None)

    def _streamed(self, X: Any, summary: Callable[[Any], np.ndarray]) -> np.ndarray:
        each = (self._predictive(*outputs) for outputs, _ in self._outputs(self._stream(X)))
        return np.concatenate([summary(self._calibrated(predictive)) for predictive in each])

    def _scored(self, X: Any, y: Any, conformal: bool) -> Iterator[tuple[Predictive, Floats]]:
        for outputs, targets in self._outputs(self._stream(X, y, labelled=True)):
            yield self._calibrated(self._predictive(*outputs), conformal), targets

    def predict_dist(self, X: Any) -> Any:
        """A `ClassPredictive` or `RegressionPredictive`. It holds every draw for every row."""
        parts = zip(*(outputs for outputs, _ in self._outputs(self._stream(X))), strict=True)
        whole: list[Any] = [None if part[0] is None else np.concatenate(part) for part in parts]
        return self._calibrated(self._predictive(*whole))

    def predict(self, X: Any) -> np.ndarray:
        """(rows,): the most probable class, or the mean. Memory does not grow with the draws."""
        return self._streamed(X, lambda predictive: predictive._prediction)

    def predict_proba(self, X: Any) -> Floats:
        """(rows, classes): the probability of each class."""
        if not self._state.classifies:
            raise InputError("This posterior predicts a number. Use predict or predict_dist.")
        return self._streamed(X, lambda predictive: predictive.proba)

    def output_variance(self, X: Any) -> Floats:
        """(rows, outputs): the diagonal of J H^-1 J', the variance of the linearised outputs."""
        stream = self._stream(X)
        gaussian = self._gaussian(stream.first)
        each = (batch.examples for batch in stream.batches(gaussian.most_rows))
        return np.concatenate([gaussian.linearised(x).variance for x in each]).astype(float)

    def evaluate(self, X: Any, y: Any = None, *, level: float = 0.9) -> Scores:
        """The scores of the estimators' `evaluate`, on rows that the network was not trained on."""
        require_between("level", level, 0, 1)
        return evaluate(self._scored(X, y, True), self._state.baseline, None, level)

    def calibrate(self, X: Any, y: Any = None) -> Self:
        """Fit a temperature to held-out rows, and make intervals and prediction sets conformal."""
        return self._calibrate(self._stream(X, y, labelled=True))

    def _calibrate(self, stream: Stream) -> Self:
        held: list[tuple[Predictive, Floats]] = []
        scores, numbers = [], 0
        for outputs, targets in self._outputs(stream):
            predictive = self._predictive(*outputs)
            scores.append(calibrated.scores(predictive, targets))
            if numbers < _MOST_HELD_NUMBERS:
                held.append((predictive, targets))
                numbers += outputs[0].size
        every = np.concatenate(scores)
        conformal = Conformal.of("", [""], np.zeros(len(every), int), every)
        calibration = Calibration(len(every), calibrated.fitted_temperature(held), conformal)
        self._state = dataclasses.replace(self._state, calibration=calibration)
        return self

    def save(self, path: PathLike) -> None:
        """Write one file, to be kept beside the network's own. `handrail.deep.load` reads it."""
        write_file(path, "deep", {"state": self._state})
