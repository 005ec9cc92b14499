"""A network with a partly pooled effect for each label of some columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np

from handrail.networks.base import Network
from handrail.networks.layers import Layer
from handrail.tables.encoding import SLOT_STEP
from handrail.utils.arrays import Bools, Floats
from handrail.utils.jit import Array

_LOG_SPREAD_MEAN, _LOG_SPREAD_STD = -1.0, 1.5  # the prior, in the units of the outputs


@dataclass(frozen=True)
class WithEffects(Network):
    """body(inputs) + the sum over columns of exp(s) x z[label], where each z is standard normal.

    A label is looked up by its slot, so a row costs the same however many labels there are. The
    last inputs are the slots: see `tables.encoding.Effect`. Its arrays are the body's, and then
    each column's z and s.

    Attributes:
        slots: How many each column has.
        moved: The outputs that get an effect, each its own.
    """

    body: Network
    slots: tuple[int, ...]
    moved: tuple[int, ...]

    def __post_init__(self) -> None:
        if min(self.slots, default=0) < 1 or not set(self.moved) <= set(range(self.outputs)):
            raise ValueError("its random effects do not fit its network")

    def __str__(self) -> str:
        return f"{self.body}, and random effects"

    @property
    def inputs(self) -> int:  # type: ignore[override]
        return self.body.inputs + len(self.slots)

    @property
    def outputs(self) -> int:  # type: ignore[override]
        return self.body.outputs

    @property
    def keeps_trends(self) -> bool:  # type: ignore[override]
        return self.body.keeps_trends

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [*self.body.shapes, *(array.shape for array in self._own(0, 0))]

    @property
    def layers(self) -> Sequence[Layer]:
        return self.body.layers

    def _own(self, of_effects: float, of_spread: float) -> list[np.ndarray]:
        """Each column's two arrays, filled with these values."""
        count = len(self.moved)
        pairs = (
            (np.full((count, n), of_effects), np.full((count, 1), of_spread)) for n in self.slots
        )
        return [array for pair in pairs for array in pair]

    @property
    def prior_mean(self) -> list[np.ndarray]:
        return [*self.body.prior_mean, *self._own(0, _LOG_SPREAD_MEAN)]

    def prior_std(self, gain: float) -> list[np.ndarray]:
        return [*self.body.prior_std(gain), *self._own(1, _LOG_SPREAD_STD)]

    def init(self, rng: np.random.Generator) -> list[np.ndarray]:
        return [*self.body.init(rng), *(rng.normal(0, std) for std in self._own(0.05, 0.05))]

    def _split(
        self, arrays: Sequence[Array], inputs: Array
    ) -> tuple[Sequence[Array], Array, Array]:
        """The body's arrays and inputs, and outputs x rows of effects."""
        count, width = len(self.body.shapes), self.body.inputs
        effects: Any = sum(
            jnp.exp(log_spread)
            * jnp.take(z, (inputs[width + n] / SLOT_STEP).astype(jnp.int32), axis=1, mode="clip")
            for n, (z, log_spread) in enumerate(
                zip(arrays[count::2], arrays[count + 1 :: 2], strict=True)
            )
        )
        if len(self.moved) < self.outputs:
            placing = np.eye(self.outputs, dtype=np.float32)[:, :, None]
            effects = sum(placing[output] * effects[n] for n, output in enumerate(self.moved))
        return arrays[:count], inputs[:width], effects

    def apply(self, arrays: Sequence[Array], inputs: Array) -> Array:
        arrays, inputs, effects = self._split(arrays, inputs)
        return self.body.apply(arrays, inputs) + effects

    def apply_for_gradient(self, arrays: Sequence[Array], inputs: Array) -> Array:
        arrays, inputs, effects = self._split(arrays, inputs)
        return self.body.apply_for_gradient(arrays, inputs) + effects

    def run(
        self, arrays: Sequence[Array], example: Array, perturbations: dict[int, Array]
    ) -> tuple[Array, dict[int, Array]]:
        arrays, inputs, effects = self._split(arrays, example[:, None])
        outputs, entering = self.body.run(arrays, inputs[:, 0], perturbations)
        return outputs + effects[:, 0], entering

    def with_new_labels(
        self, weights: Floats, are_seen: Sequence[Bools], rng: np.random.Generator
    ) -> Floats:
        """Draws x size, in which each slot that no row has is a new label like the seen ones.

        A chain moves such a slot only by chance, and slowly. Here it gets evenly spaced quantiles
        of the t distribution that one more label has, given that draw's effects.
        """
        from scipy import special

        weights, start, count = weights.copy(), self.body.size, len(weights)
        for is_seen in are_seen:
            size, labels = len(self.moved) * len(is_seen), int(is_seen.sum())
            z = weights[:, start : start + size].reshape(count, len(self.moved), len(is_seen))
            if labels > 3:  # with fewer, t has no variance, and the prior stands
                steps = special.stdtrit(labels - 1, (np.arange(count) + 0.5) / count)
                steps = rng.permuted(np.tile(steps[:, None], (1, len(self.moved))), axis=0)
                spread = z[:, :, is_seen].std(axis=2, ddof=1) * np.sqrt(1 + 1 / labels)
                z[:, :, ~is_seen] = (z[:, :, is_seen].mean(axis=2) + spread * steps)[:, :, None]
                weights[:, start : start + size] = z.reshape(count, size)
            start += size + len(self.moved)
        return weights
