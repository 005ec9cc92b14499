"""A posterior: a fixed set of function draws, whichever method made it."""

from __future__ import annotations

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np

from handrail.families.base import Draws
from handrail.methods.curvature.gaussian import Gaussian
from handrail.model import Model
from handrail.utils.arrays import Floats
from handrail.utils.forks import require_usable_process
from handrail.utils.jit import Array, compiled, in_blocks

_MAX_BLOCK, _MIN_BLOCK = 128, 16
_NUMBERS_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class Trace:
    """What a method saw of its own progress.

    Attributes:
        chains: How many Markov chains the draws come from, in order; 0 if they don't.
        divergences: Transitions after warm-up whose integration broke down.
        objective: Runs x stretches: the optimised log density, averaged over equal stretches.
        temperature: The median chain's kinetic temperature, which is 1 if its steps have no bias.
    """

    chains: int = 0
    transitions: int = 0
    divergences: int = 0
    objective: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    temperature: float | None = None


def _drawn_parameters(model: Model, weights: Array, inputs: Array) -> Array:
    return model.family.drawn_parameters(model.outputs(weights, inputs), model.split(weights)[1])


@compiled
def _each_draw(model: Model, weights: Array, inputs: Array) -> Array:
    return jax.lax.map(lambda draw: _drawn_parameters(model, draw, inputs), weights)


@compiled
def _each_tangent(model: Model, mode: Array, weights: Array, inputs: Array) -> Array:
    """The parameters at the mode, and then each draw's first-order change of them."""
    at_mode, change = jax.linearize(lambda w: _drawn_parameters(model, w, inputs), mode)
    return jnp.concatenate([at_mode[None], jax.lax.map(lambda draw: change(draw - mode), weights)])


_output_gradients = compiled(Model.output_gradients)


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

    @property
    def numbers_per_row(self) -> int:
        """About how many numbers evaluating one row takes."""
        return self.model.family.outputs * max(len(self.weights), self.linearised * self.model.size)

    @property
    def block(self) -> int:
        """The rows in one call of compiled code. It depends on the model alone."""
        fitting = max(_NUMBERS_AT_ONCE // self.numbers_per_row, _MIN_BLOCK)
        return min(1 << fitting.bit_length() - 1, _MAX_BLOCK)

    def draws_at(self, inputs: Floats) -> Draws:
        """Evaluate every draw at inputs x rows."""
        require_usable_process()
        model, block = self.model.without_rules, self.block
        if not self.linearised:
            weights = jax.device_put(self.weights)
            return Draws(in_blocks(lambda x: _each_draw(model, weights, x), inputs, block))
        assert self.gaussian is not None
        mode = self.gaussian.mean
        tangents = in_blocks(lambda x: _each_tangent(model, mode, self.weights, x), inputs, block)
        at_mode = tangents[0].astype(float)
        drawn = model.family.linearised(at_mode, tangents[1:])
        if not model.family.has_plain_outputs:
            return Draws(drawn)
        return Draws(drawn, (at_mode, in_blocks(lambda x: self._variance(model, x), inputs, block)))

    def _variance(self, model: Model, inputs: Floats) -> Floats:
        """g' H^-1 g for each output (the lecture prints H for its inverse)."""
        assert self.gaussian is not None
        gradients = np.asarray(_output_gradients(model, self.gaussian.mean, inputs))
        whitened = self.gaussian.whiten(
            model.family.identifiable(gradients).reshape(-1, model.size)
        )
        return np.asarray((whitened**2).sum(axis=1).reshape(len(gradients), -1))
