"""A trained network's loss on its training data, summed a batch at a time."""

from __future__ import annotations

import numpy as np

from handrail.deep.heads import Head, require_finite
from handrail.predictive.baselines import Baseline
from handrail.tables.targets import Targets
from handrail.utils.arrays import Floats


class LossAccumulator:
    """`loss` is the sum of the head's over the `rows` so far. `shape` is (classes,), or ()."""

    def __init__(self, head: Head) -> None:
        self.head, self.rows, self.loss = head, 0, 0.0
        self.shape: tuple[int, ...] = ()
        self._targets: list[Targets] = []

    def add(self, outputs: Floats, values: Floats) -> None:
        """Count rows x outputs, with their targets."""
        require_finite(outputs)
        self.shape = self.head.expectation_shape(outputs)
        self._targets.append(self.head.targets(values, outputs))
        self.rows += len(values)
        self.loss += self.head.loss(outputs, self._targets[-1])

    @property
    def baseline(self) -> Baseline:
        """The answer that ignores the inputs."""
        return self.head.task.baseline(Targets.joined(self._targets), self.shape)

    @property
    def rms_error(self) -> float:
        """For a number: the root mean squared error, kept clear of 0."""
        spread = float(Targets.joined(self._targets).values.std()) or 1.0
        return max(float(np.sqrt(self.loss / self.rows)), 1e-6 * spread)
