"""What a posterior needs of the weights that it makes random."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import ClassVar, Self

import numpy as np

from handrail.deep.batches import Batch, Stream
from handrail.deep.heads import Head
from handrail.deep.linearised import LinearisedOutputs
from handrail.methods.curvature.blocks import Block, Sums
from handrail.utils.arrays import Floats, Ints
from handrail.utils.jit import Array


class Weights(ABC):
    """The random part of a network. Its methods take `inputs`, so the fixed part runs only once.

    Attributes:
        trained: (size,) the weights as they were trained.
        positions: For each block of the curvature, units x inputs: where its weights are.
        shift: (size,) how far the posterior's mean lies from `trained`, if rules have moved it.
        max_examples, max_rows: How many examples, and how many rows of inputs, fit in a batch.
        is_exact: Whether the outputs' variance has a closed form, or else comes from the draws.
    """

    is_linear: ClassVar[bool]  # whether the outputs are linear in these weights

    head: Head
    trained: Floats
    positions: Sequence[Ints]
    shift: Floats | None = None
    max_examples: int
    max_rows: int
    is_exact: bool = True

    @property
    def mean(self) -> Floats:
        """(size,): the posterior's mean."""
        return self.trained if self.shift is None else self.trained + self.shift

    def batches(self, stream: Stream) -> Iterator[Batch]:
        """The stream, with inputs in the place of its examples."""
        for examples, targets in stream.batches(self.max_examples):
            yield Batch(self.inputs(examples), targets)

    @abstractmethod
    def shifted(self, shift: Floats) -> Self:
        """A copy with that `shift`, which shares compiled code."""

    @abstractmethod
    def inputs(self, examples: np.ndarray) -> np.ndarray:
        """A row for each example: what the fixed part of the network makes of it."""

    @abstractmethod
    def forward(self, trained: Array, shift: Array | None, inputs: Array) -> Array:
        """Rows x outputs, in JAX. The weights are arguments, or they would be compiled in."""

    @abstractmethod
    def sums(self, batches: Iterable[Batch]) -> Iterator[tuple[Floats, Floats, list[Sums]]]:
        """Each batch's outputs and targets, and its part of the Gauss-Newton matrix's blocks."""

    @abstractmethod
    def weighted_sums(self, inputs: np.ndarray, sample_weight: Floats) -> list[Sums]:
        """One batch's part of those blocks, if each row counts as `sample_weight` rows."""

    @abstractmethod
    def lineariser(
        self, blocks: Sequence[Block], variances: Sequence[Floats], draws: Sequence[Floats]
    ) -> Callable[[np.ndarray], LinearisedOutputs]:
        """`variances` and `draws` are in each block's eigenbasis."""

    @abstractmethod
    def sampler(
        self, blocks: Sequence[Block], draws: Sequence[Floats]
    ) -> Callable[[np.ndarray], Floats]:
        """Rows x outputs x draws, in mirrored pairs, from the network itself."""
