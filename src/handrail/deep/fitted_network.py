"""A trained network under a posterior: from examples to predictive distributions."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from handrail.calibration.calibrated import Calibration, fitted_temperature
from handrail.calibration.conformal import Conformal
from handrail.deep.batches import Stream
from handrail.deep.gaussian import WEIGHTS, GaussianOutputs
from handrail.deep.heads import HEADS, OutputDraws, require_finite
from handrail.deep.state import DeepState
from handrail.deep.weights import Weights
from handrail.errors import InputError
from handrail.families.tasks import Task
from handrail.networks.frameworks.base import Adapter
from handrail.predictive.base import Predictive
from handrail.tables.targets import Targets
from handrail.utils.arrays import Floats

_MAX_HELD_NUMBERS = 2**24  # for the temperature: one number needs only so many rows


class FittedNetwork:
    """The counterpart of `FittedModel`. It keeps compiled code, so `state` is replaced in place."""

    def __init__(self, adapters: Sequence[Adapter], state: DeepState) -> None:
        self._adapters, self.state, self.head = adapters, state, HEADS[state.task]
        self._gaussians: dict[tuple[int, ...], GaussianOutputs] = {}
        self._has_varied = False

    @property
    def task(self) -> Task:
        """The kind of target."""
        return self.head.task

    def stream(self, X: Any, y: Any = None, labelled: bool = False) -> Stream:
        """The user's data as batches."""
        shape = self.state.example_shape
        stream = Stream(X, y, labelled=labelled, example_axes=None if shape is None else len(shape))
        stream.floats = shape is not None and not self.state.takes_integers
        return stream

    def gaussian(self, examples: np.ndarray, weights: Weights | None = None) -> GaussianOutputs:
        """The one for examples of this shape. Only the latest shape's is kept."""
        state, fit = self.state, self.state.laplace
        if fit is None:
            raise InputError(f"Only Laplace has a closed form. This is {state.method}.")
        if (shape := examples.shape[1:]) not in self._gaussians:
            weights = weights or WEIGHTS[fit.weights](
                self._adapters[0], examples, fit.curvature, self.head
            )
            self._gaussians = {
                shape: GaussianOutputs(weights, fit, state.noise, state.draws, state.seed)
            }
        return self._gaussians[shape]

    def _averaged(self, examples: np.ndarray) -> Floats:
        seeds: list[Any] = [None]
        if drops := self.state.method == "dropout":
            rng = np.random.default_rng(self.state.seed)
            seeds = rng.integers(2**31, size=self.state.draws).tolist()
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

    def _batch_outputs(self, examples: np.ndarray) -> OutputDraws:
        if self.state.laplace is None:
            return OutputDraws(self._averaged(examples))
        gaussian = self.gaussian(examples)
        return gaussian.outputs(gaussian.weights.inputs(examples))

    def outputs(self, stream: Stream) -> Iterator[tuple[OutputDraws, Targets]]:
        """Each batch's outputs under every draw, with its targets."""
        max_rows = self.gaussian(stream.first).weights.max_examples if self.state.laplace else 2**31
        for examples, values in stream.batches(max_rows):
            outputs = self._batch_outputs(examples)
            require_finite(outputs.draws)
            yield outputs, self.head.targets(values, outputs.draws[:, :, 0])

    def predictive(self, outputs: OutputDraws) -> Predictive:
        """The distribution for those outputs, calibrated."""
        predictive = self.head.predictive(outputs, self.state.noise, self.state.seed)
        return self.state.calibration.apply(predictive) if self.state.calibration else predictive

    def predictives(self, stream: Stream) -> Iterator[Predictive]:
        """Each batch's distribution."""
        return (self.predictive(outputs) for outputs, _ in self.outputs(stream))

    def expectation_shape(self, examples: np.ndarray) -> tuple[int, ...]:
        """(classes,), or () for a number."""
        return self.head.expectation_shape(self._adapters[0].outputs(examples))

    def scored(self, X: Any, y: Any) -> Iterator[tuple[Predictive, Targets]]:
        """Each batch's distribution, with its targets."""
        for outputs, targets in self.outputs(self.stream(X, y, labelled=True)):
            yield self.predictive(outputs), targets

    def calibrate(self, stream: Stream) -> None:
        """See `NetworkPosterior.calibrate`."""
        held: list[tuple[Predictive, Targets]] = []
        scores, numbers = [], 0
        for outputs, targets in self.outputs(stream):
            predictive = self.predictive(outputs).uncalibrated
            scores.append(predictive.nonconformity(targets))
            if numbers < _MAX_HELD_NUMBERS:
                held.append((predictive, targets))
                numbers += outputs.draws.size
        every = np.concatenate(scores)
        conformal = Conformal.of("", [""], np.zeros(len(every), int), every)
        calibration = Calibration(len(every), fitted_temperature(held), conformal)
        self.state = dataclasses.replace(self.state, calibration=calibration)
