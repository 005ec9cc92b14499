"""A number that is its mean plus noise, whose level is given, learnt, or learnt for each row."""

from __future__ import annotations

import dataclasses
from typing import ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from handrail.families.base import SCALING, Draws, FamilyOptions
from handrail.families.number import NumberFamily
from handrail.predictive.intervals import Intervals
from handrail.predictive.location_scale import LocationScalePredictive
from handrail.predictive.noise import Noise
from handrail.tables.encoding import Scaling
from handrail.tables.targets import Targets
from handrail.utils.arrays import Bools, Floats, namespace
from handrail.utils.codecs import ARRAY, NUMBER, Codec, choice
from handrail.utils.jit import Array, pytree, static

# As a share of the target's spread. Without a floor, noiseless data has no finite posterior.
MIN_NOISE = 3e-4
_MAX_RATINGS = 20


@pytree
class LocationScale(NumberFamily):
    """Its parameters are each row's mean and standard deviation.

    A subclass gives `noise_shape`, and that shape's `fisher_information` for the two.

    Attributes:
        scale: The noise if that is "fixed"; otherwise the target's spread, which anchors it.
        floor: The least that a learnt noise may be, as a share of `scale`.
        offset: The log of the typical learnt noise, as a share of `scale`.
        gain: Below 1, or the noise would explain away rows that the mean could fit.
    """

    noise_shape: ClassVar[Noise]
    fisher_information: ClassVar[tuple[float, float]]
    has_plain_outputs = True
    stored_fields: ClassVar[dict[str, Codec]] = {
        "scaling": SCALING,
        "scale": ARRAY,
        "noise": choice("fixed", "constant", "varying"),
        "floor": ARRAY,
        "offset": NUMBER,
        "gain": NUMBER,
    }

    scale: Array
    noise: str = static(default="varying")
    floor: Array = dataclasses.field(default_factory=lambda: np.asarray(MIN_NOISE, np.float32))
    offset: float = static(default=-1.0)
    gain: float = static(default=0.3)

    @classmethod
    def of(cls, targets: Targets, options: FamilyOptions) -> Self:
        moments = Scaling.of(options.target_name, targets.values, targets.sample_weight)
        scaling, noise = options.scaling or moments, options.noise
        if not isinstance(noise, str):
            return cls(np.asarray(noise / scaling.scale, np.float32), "fixed", scaling=scaling)
        rounding = rounding_noise(targets.values)
        scale, floor = moments.scale / scaling.scale, max(MIN_NOISE, rounding / moments.scale)
        return cls(
            np.asarray(scale, np.float32), noise, np.asarray(floor, np.float32), scaling=scaling
        )

    def with_noise(self, std: float) -> Self:
        """A copy of the family with its noise fixed, in the network's units."""
        return dataclasses.replace(self, scale=np.asarray(std, np.float32), noise="fixed")

    def with_likeliest_shape(self, outputs: Array, targets: Array, weight: Array) -> Self:
        residuals = np.asarray(targets[0], float) - np.asarray(outputs[0])
        return self.with_noise(self.likeliest_noise(residuals, weight))

    def likeliest_noise(self, residuals: Floats, weight: Array | None = None) -> float:
        """The standard deviation under which the residuals are most probable."""
        from scipy import optimize

        low = MIN_NOISE * float(self.scale)
        high = max(3 * float(np.sqrt(np.average(residuals**2, weights=weight))), 2 * low)

        def loss(log_std: float) -> float:
            each = self.noise_shape.log_density(residuals / np.exp(log_std))
            return log_std - float(np.average(each, weights=weight))

        return float(np.exp(optimize.minimize_scalar(loss, bounds=np.log([low, high])).x))

    @property
    def outputs(self) -> int:
        return 2 if self.noise == "varying" else 1

    @property
    def outputs_in_words(self) -> str:
        return "one number; or two, for a noise level that varies"

    @property
    def shared_prior_std(self) -> np.ndarray:
        """The prior of the log of a constant noise level."""
        return np.full(int(self.noise == "constant"), 2.0)

    def parameters(self, outputs: Array, shared: Array) -> Array:
        if self.noise == "fixed":
            level: Array = np.ones((), np.float32)
        elif self.noise == "constant":
            level = self.floor + jnp.exp(shared[0] + self.offset)
        else:
            # Softplus, because far from the data exp would let one draw swamp the variance.
            level = self.floor + jax.nn.softplus(self.gain * outputs[1] + self.offset)
        xp = namespace(outputs) if self.noise == "fixed" else jnp
        both: Array = xp.stack([outputs[0], xp.broadcast_to(self.scale * level, outputs[0].shape)])
        return both

    def log_prob(self, parameters: Array, targets: Array) -> Array:
        """The thesis's eq. 1.12, in which sigma is a standard deviation."""
        z = (targets[0] - parameters[0]) / parameters[1]
        return jnp.asarray(self.noise_shape.log_density(z) - jnp.log(parameters[1]))

    def fisher_root(self, parameters: Array, targets: Array) -> Array:
        root = np.diag(np.sqrt(self.fisher_information)).astype(np.float32)[: self.outputs]
        return root[:, :, None] / parameters[1]

    def interval_probability(self, parameters: Array, lower: Array, upper: Array) -> Array:
        mean, std = parameters[0], parameters[1]
        low, high = (jnp.clip(end - mean, -1e6 * std, 1e6 * std) / std for end in (lower, upper))
        return jnp.sum(self._differentiable_mass(high) - self._differentiable_mass(low), axis=0)

    def _differentiable_mass(self, z: Array) -> Array:
        return jnp.asarray(self.noise_shape.mass(z))

    def marginal_parameters(self, outputs: Array, shared: Array, variance: Array) -> Array:
        """The thesis's eq. 2.17."""
        mean, noise = self.parameters(outputs, shared)
        return jnp.stack([mean, jnp.sqrt(noise**2 + variance[0])])

    def linearised(self, at_mode: Floats, changes: Floats) -> Floats:
        """The noise stays at the mode's, since its tangent could go below zero."""
        return at_mode + changes * np.array([[1], [0]], changes.dtype)

    def predictive(
        self, draws: Draws, allowed: Intervals, unchecked: Bools, seed: int
    ) -> LocationScalePredictive:
        means = self.scaling.undo(draws.parameters[:, 0].T)
        noise_std = self.scaling.scale * draws.parameters[:, 1].T.astype(float)
        gaussian = self._closed_form(draws)
        return LocationScalePredictive(
            means,
            noise_std,
            self.noise_shape,
            allowed,
            unchecked,
            seed,
            gaussian,
            self.noise == "varying",
        )

    def _closed_form(self, draws: Draws) -> tuple[Floats, Floats] | None:
        """The function's mean and variance, for noise whose shape survives adding a Gaussian."""
        return None

    def prediction_and_noise(self, drawn: Floats) -> tuple[Floats, Floats]:
        return drawn[:, 0], np.mean(drawn[:, 1] ** 2, axis=0)

    def simulate(self, drawn: Floats, noise_factor: float, rng: np.random.Generator) -> Floats:
        noise = self.noise_shape.inverse_mass(rng.random(len(drawn[0])) - 0.5)
        return (drawn[0] + noise_factor * drawn[1] * noise)[None]

    def rank_quantities(self, drawn: Floats, targets: Floats) -> tuple[Floats, Floats]:
        z = (targets[0] - drawn[:, 0]) / drawn[:, 1]
        return drawn[:, 0], self.noise_shape.log_density(z) - np.log(drawn[:, 1])


def rounding_noise(y: Floats) -> float:
    """The noise that rounding alone gives a count or a rating; 0 for any other target.

    Without it a learnt noise shrinks to nothing around the training values, and a row that lands
    on the next one gets a probability of nearly 0.
    """
    values = np.unique(y)
    is_rating = len(values) <= min(_MAX_RATINGS, len(y) - 1)
    is_rounded = is_rating or np.array_equal(values, np.round(values))
    return float(np.diff(values).min() / np.sqrt(12)) if is_rounded and len(values) > 1 else 0.0
