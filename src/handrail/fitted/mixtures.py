"""The network's draws at rows that take some columns from one row, and the rest from another."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

from handrail.families.base import Draws
from handrail.fitted.coalitions import Design
from handrail.fitted.predictor import Predictor
from handrail.model import Model
from handrail.networks.adaptive import AdaptiveMLP
from handrail.utils.arrays import Floats
from handrail.utils.forks import require_usable_process
from handrail.utils.jit import Array, compiled


class Mixer:
    """Mixes rows with the `background` rows, in the `columns` that a `Design` speaks of.

    Mixed rows are in the order of batches x rows x comparisons x coalitions.
    """

    def __init__(self, predictor: Predictor, columns: list[int], background: Floats) -> None:
        self._predictor, self._columns, self._background = predictor, columns, background
        encoder, posterior = predictor.encoder, predictor.posterior
        self._is_by_columns = isinstance(posterior.model.network, AdaptiveMLP) and not (
            encoder.gates or posterior.linearised
        )
        self._background_inputs = self._inputs(background)
        sources = np.array([feature.column for feature in encoder.sources] or [-1])
        self._sources = np.float32(sources[:, None] == columns)

    def _inputs(self, rows: Floats) -> Floats:
        encoder = self._predictor.encoder
        return encoder.inputs(rows)[: encoder.width].T

    def mix(self, parts: list[Design], rows: Floats) -> Iterator[tuple[Floats, Draws]]:
        """For each part, the mixed rows, and their draws under those of their own batch."""
        own, posterior = self._inputs(rows), self._predictor.posterior
        for design in parts:
            mixed = self._rows(design, rows)
            if not self._is_by_columns:
                yield mixed, _batch_by_batch(self._predictor, design, mixed)
                continue
            require_usable_process()
            parameters = _by_columns(
                posterior.model.without_rules,
                posterior.weights[design.draws],
                self._sources,
                own,
                self._background_inputs[design.background],
                design.members,
            )
            by_draw = np.asarray(parameters).transpose(1, 2, 0, 3)
            yield mixed, Draws(by_draw.reshape(*by_draw.shape[:2], -1))

    def _rows(self, design: Design, rows: Floats) -> Floats:
        batches, *others = design.members.shape[:3]
        mixed = np.empty((rows.shape[1], batches, len(rows), *others))
        mixed[:] = rows.T[:, None, :, None, None]
        for place, column in enumerate(self._columns):
            other = self._background[design.background, column][:, None, :, None]
            np.copyto(mixed[column], other, where=~design.members[:, None, :, :, place])
        return mixed.reshape(len(mixed), -1).T


def _batch_by_batch(predictor: Predictor, design: Design, mixed: Floats) -> Draws:
    posterior, encoder, parts = predictor.posterior, predictor.encoder, []
    for draws, rows in zip(design.draws, np.split(mixed, len(design.draws)), strict=True):
        some = dataclasses.replace(posterior, weights=posterior.weights[draws])
        parts.append(some.draws_at(encoder.inputs(rows)[: encoder.width]))
    joined: Draws = jax.tree.map(lambda *arrays: np.concatenate(arrays, axis=-1), *parts)
    return joined


@compiled
def _by_columns(
    model: Model, weights: Array, sources: Array, own: Array, others: Array, members: Array
) -> Array:
    """Batches x draws x parameters x mixed rows. `sources` is inputs x columns, of 0 and 1.

    The first layer is most of the work, and it is linear. So each column's part of it is worked out
    once, and the coalitions only add those parts up.
    """
    network = model.network
    assert isinstance(network, AdaptiveMLP)

    def batch(given: tuple[Array, Array, Array]) -> Array:
        draws, other, coalitions = given
        both, is_own = jnp.concatenate([own, other]), coalitions.astype(jnp.float32)

        def times(matrix: Array) -> Array:
            units, columns = len(matrix), sources.shape[1]
            parts = (matrix[:, None] * both).reshape(-1, len(sources)) @ sources
            ours, theirs = jnp.split(parts.reshape(units, -1, columns), [len(own)], axis=1)
            ours = ours.reshape(-1, columns) @ is_own.reshape(-1, columns).T
            theirs = (theirs[:, :, None] * (1 - is_own)).sum(axis=3).reshape(units, 1, -1)
            return (ours.reshape(units, len(own), -1) + theirs).reshape(units, -1)

        def parameters(draw: Array) -> Array:
            arrays, shared = model.split(draw)
            return model.family.drawn_parameters(network.apply_through(arrays, times), shared)

        found: Array = jax.lax.map(parameters, draws)
        return found

    each: Array = jax.lax.map(batch, (weights, others, members))
    return each
