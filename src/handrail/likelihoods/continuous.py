"""A number with normal or Student-t noise, whose level is given, learnt, or learnt per row."""

from __future__ import annotations

from dataclasses import field

import jax
import jax.numpy as jnp
import numpy as np

from handrail.compiling import Array, pytree, static
from handrail.predictive.noise import Noise, NormalNoise, StudentNoise

NOISE_SHAPES: dict[str, Noise] = {"normal": NormalNoise(), "student": StudentNoise()}
# As a share of the target's spread. Without a floor, noiseless data has no finite posterior.
LEAST_NOISE = 3e-4
_TYPICAL_LOG_NOISE = -1.0
# The noise varies less freely than the mean, or it explains away rows that the mean could fit.
_NOISE_GAIN = 0.3


@pytree
class Continuous:
    """Its description of a row is (mean, standard deviation), in the network's units.

    Attributes:
        scale: The noise if that is "fixed"; otherwise the target's spread, which anchors it.
        floor: The least that a varying noise may be, as a share of `scale`.
    """

    scale: Array
    noise: str = static(default="varying")
    shape: str = static(default="normal")
    floor: Array = field(default_factory=lambda: np.asarray(LEAST_NOISE, np.float32))

    @property
    def outputs(self) -> int:
        """How many outputs the network needs."""
        return 2 if self.noise == "varying" else 1

    @property
    def own_prior_std(self) -> np.ndarray:
        """The prior of the likelihood's own parameters: the log of a constant noise level."""
        return np.full(int(self.noise == "constant"), 2.0)

    def describe(self, outputs: Array, own: Array) -> Array:
        """(2, rows): each row's mean and standard deviation."""
        if self.noise == "fixed":
            level: Array = np.ones((), np.float32)
        elif self.noise == "constant":
            level = LEAST_NOISE + jnp.exp(own[0] + _TYPICAL_LOG_NOISE)
        else:
            # Softplus, because far from the data exp would let one draw swamp the variance.
            level = self.floor + jax.nn.softplus(_NOISE_GAIN * outputs[1] + _TYPICAL_LOG_NOISE)
        return jnp.stack([outputs[0], jnp.broadcast_to(self.scale * level, outputs[0].shape)])

    def log_prob(self, description: Array, targets: Array) -> Array:
        """(rows,): the log density (thesis, eq. 1.12, in which sigma is a standard deviation)."""
        z = (targets - description[0]) / description[1]
        at_zero = float(NOISE_SHAPES[self.shape].log_density(np.zeros(())))
        fall = 0.5 * z * z if self.shape == "normal" else 2.5 * jnp.log1p(0.5 * z * z)
        return at_zero - fall - jnp.log(description[1])

    def fisher_root(self, description: Array) -> Array:
        """(outputs, 2, rows): R such that R'R is the Fisher information of a row's description."""
        # Student's t with v degrees: (v + 1) v / ((v + 3) (v - 2)) for the mean, 2v / (v + 3) for
        # the scale.
        information = (1.0, 2.0) if self.shape == "normal" else (10 / 7, 8 / 7)
        root = np.diag(np.sqrt(information)).astype(np.float32)[: self.outputs]
        return root[:, :, None] / description[1]
