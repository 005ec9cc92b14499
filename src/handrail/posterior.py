"""A posterior: a fixed set of function draws, whichever method made it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from handrail.arrays import Floats
from handrail.compiling import Array, compiled, in_blocks
from handrail.curvature.gaussian import Gaussian
from handrail.likelihoods import Categorical
from handrail.model import Model

_BLOCK = 128


class Outputs(NamedTuple):
    """Channels are (mean, noise) in the network's units, or one logit for each class."""

    draws: Floats  # draws x channels x rows
    closed_form: tuple[Floats, Floats] | None = None  # mean and variance, each channels x rows


@dataclass(frozen=True, eq=False)
class Trace:
    """What a method saw of its own progress.

    Attributes:
        chains: How many Markov chains the draws come from, in order; 0 if they don't.
        divergences: Transitions after warm-up whose integration broke down.
        objective: Runs x stretches: the optimised log density, averaged over equal stretches.
    """

    chains: int = 0
    transitions: int = 0
    divergences: int = 0
    objective: Floats = field(default_factory=lambda: np.zeros((0, 0)))


def _channels(model: Model, weights: Array, inputs: Array) -> Array:
    # Classes stay logits until they reach float64, where rounding cannot undo a monotone rule.
    if isinstance(model.likelihood, Categorical):
        return model.likelihood.logits(model.outputs(weights, inputs))
    return model.describe(weights, inputs)


@compiled
def _each_draw(model: Model, weights: Array, inputs: Array) -> Array:
    return jax.lax.map(lambda draw: _channels(model, draw, inputs), weights)


@compiled
def _each_tangent(model: Model, mode: Array, weights: Array, inputs: Array) -> Array:
    """The channels at the mode, and then each draw's first-order change of them."""
    at_mode, change = jax.linearize(lambda w: _channels(model, w, inputs), mode)
    return jnp.concatenate([at_mode[None], jax.lax.map(lambda draw: change(draw - mode), weights)])


@compiled
def _jacobians(model: Model, mode: Array, inputs: Array) -> Array:
    """Rows x outputs x size."""
    one_row = jax.jacrev(lambda w, x: model.outputs(w, x[:, None])[:, 0])
    return jax.vmap(one_row, in_axes=(None, 1))(mode, inputs)


@dataclass(frozen=True, eq=False)
class Posterior:
    """`weights` is draws x size. A dropout mask shared by all rows is just zeros in a draw.

    Attributes:
        model: As the method left it: it may have fixed the noise or tuned the prior.
        gaussian: What the draws come from, if the method fits a Gaussian.
        linearised: Whether a draw stands for the network's tangent at the Gaussian's mean.
    """

    model: Model
    weights: Floats
    trace: Trace = field(default_factory=Trace)
    gaussian: Gaussian | None = None
    linearised: bool = False
    log_evidence: float | None = None

    def outputs(self, inputs: Floats) -> Outputs:
        """Evaluate every draw at inputs x rows."""
        model = Model(self.model.network, self.model.likelihood, self.model.prior)
        if not self.linearised:
            weights = jax.device_put(self.weights)
            return Outputs(in_blocks(lambda x: _each_draw(model, weights, x), inputs, _BLOCK))
        assert self.gaussian is not None
        mode = self.gaussian.mean
        tangents = in_blocks(lambda x: _each_tangent(model, mode, self.weights, x), inputs, _BLOCK)
        mean, changes = tangents[0].astype(float), tangents[1:]
        if not isinstance(model.likelihood, Categorical):
            changes[:, 1] = 0  # the noise stays at the mode's: its tangent could go below zero
        variance = in_blocks(lambda x: self._variance(model, x), inputs, _BLOCK)
        return Outputs(mean + changes, (mean, variance))

    def _variance(self, model: Model, inputs: Floats) -> Floats:
        """g' H^-1 g for each output (the lecture prints H for its inverse)."""
        assert self.gaussian is not None
        jacobians = np.asarray(_jacobians(model, self.gaussian.mean, inputs))
        if isinstance(model.likelihood, Categorical) and model.likelihood.classes > 2:
            jacobians = jacobians - jacobians.mean(
                axis=1, keepdims=True
            )  # a shared shift is no doubt
        whitened = self.gaussian.whiten(jacobians.reshape(-1, model.size))
        return np.asarray((whitened**2).sum(axis=1).reshape(len(jacobians), -1).T)
