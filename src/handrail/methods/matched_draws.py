"""Real networks that stand in for the draws of a linearised posterior.

A Laplace Gaussian is wide wherever the network's tangent ignores the training rows. The network
itself does not ignore them there, so its draws fit badly. The tangents fit well, but lose what the
network's structure guarantees. So for each draw we seek the nearest weights whose own outputs on
the training rows are the tangent's. For a linear network those are the draw itself.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from handrail.methods.base import require_finite
from handrail.methods.curvature.gaussian import Gaussian
from handrail.methods.runtime import Run
from handrail.model import Data, Model
from handrail.utils.arrays import Floats
from handrail.utils.jit import Array

_ADAM = optax.scale_by_adam(b2=0.99)
_STEPS, _BATCH, _DRAWS_AT_ONCE = 200, 64, 8
_RATE, _MAX_RATE_IN_PRIOR_STDS = 0.02, 0.1


class _State(NamedTuple):
    weights: Array
    moments: Any
    draws: Array


def _mismatch(weights: Array, draw: Array, mode: Array, model: Model, batch: Data) -> Array:
    """The distance in the Gaussian's own metric, less the log of the rules' factor."""
    at_mode, change = jax.jvp(lambda w: model.parameters(w, batch.inputs), [mode], [draw - mode])
    gap = model.parameters(weights, batch.inputs) - at_mode - change
    whitened = (model.family.fisher_root(at_mode, batch.targets) * gap).sum(axis=1)
    distance = jnp.sum(batch.sample_weight * whitened**2)
    distance += jnp.sum(((weights - draw) / model.prior.std) ** 2)
    return distance / 2 - (model.log_fit(weights, batch[:0]) if model.terms else 0)


def _step(settings: None, state: _State, index: Array, key: Array, arguments: Any) -> _State:
    model, data, mode, rates = arguments
    gradients = jax.vmap(jax.grad(_mismatch), (0, 0, None, None, None))(
        state.weights, state.draws, mode, model, data.batch(key, _BATCH)
    )
    update, moments = _ADAM.update(gradients, state.moments)
    decay = optax.cosine_decay_schedule(1.0, _STEPS)(index)
    return _State(state.weights - decay * rates * update, moments, state.draws)


def matched_draws(model: Model, data: Data, gaussian: Gaussian, draws: Floats, run: Run) -> Floats:
    """Draws x size. Each search starts at the mode, which already fits the rows."""
    mode, rates = np.asarray(gaussian.mean, np.float32), np.zeros(model.size, np.float32)
    rates[gaussian.random] = np.minimum(_RATE, _MAX_RATE_IN_PRIOR_STDS * gaussian.scale)
    groups = np.resize(draws, (-(-len(draws) // _DRAWS_AT_ONCE), _DRAWS_AT_ONCE, model.size))
    start = np.tile(mode, (_DRAWS_AT_ONCE, 1))
    moments = optax.ScaleByAdamState(np.zeros((), np.int32), 0 * start, 0 * start)
    states = [_State(start, moments, group) for group in groups]
    arguments = model, data.padded(_BATCH), mode, rates
    states = run.iterate("Matching draws", _step, None, states, arguments, range(_STEPS))
    weights = np.concatenate([state.weights for state in states])[: len(draws)]
    require_finite(weights)
    return weights
