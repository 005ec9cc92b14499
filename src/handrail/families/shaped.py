"""A number whose mean is the network's first output, and whose shape is learnt beside it."""

from __future__ import annotations

import dataclasses
from abc import abstractmethod
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from handrail.errors import InputError
from handrail.families.base import SCALING, Draws, FamilyOptions
from handrail.families.number import NumberFamily
from handrail.predictive.bounded import bounded_log_prob
from handrail.predictive.distributions import Distribution
from handrail.predictive.intervals import Intervals
from handrail.predictive.regression import RegressionPredictive
from handrail.predictive.support import Support
from handrail.tables.targets import Targets
from handrail.utils.arrays import Bools, Floats, namespace, pieces
from handrail.utils.codecs import ARRAY, Codec, choice
from handrail.utils.jit import Array, pytree, static
from handrail.utils.symbolic import contiguous

_MAX_FITTED_ROWS = 4000


@pytree
class Shaped(NumberFamily):
    """Its shape is a few numbers on unbounded scales. Each is its `typical_shape`, plus a part that
    all rows share, plus perhaps one of the network's further outputs.

    Its parameters are the mean in the network's units, the log of the exposure, and the shape.
    The formulas run on NumPy's arrays and on JAX's.

    Attributes:
        noise: ``"varying"`` lets the shape differ between rows, and ``"fixed"`` learns none of it.
        unit: The target's scale, for compiled code.
        pile: In training only: an encoded bound that targets pile up on; and 1 if it is a ceiling,
            or -1 if a floor.
    """

    kind: ClassVar[type[Distribution]]
    deviance_power: ClassVar[float | None] = None
    shape_std: ClassVar[tuple[float, ...]]  # the prior of the shared part
    stored_fields: ClassVar[dict[str, Codec]] = {
        "scaling": SCALING,
        "noise": choice("fixed", "constant", "varying"),
        "typical_shape": ARRAY,
        "gains": ARRAY,
        "unit": ARRAY,
    }

    typical_shape: Array
    gains: Array  # shape x further outputs
    unit: Array
    noise: str = static()
    pile: Array | None = dataclasses.field(default=None, kw_only=True)

    @classmethod
    def learnt_noise(cls, options: FamilyOptions) -> str:
        """The value of `noise`, which the user cannot give as a number."""
        if not isinstance(options.noise, str):
            raise InputError(
                f"With likelihood={cls.name!r} the spread is learnt, so noise cannot be a number. "
                "Leave noise out, or use likelihood='normal'."
            )
        return options.noise

    @abstractmethod
    def inverse_link(self, output: Any) -> Any:
        """The mean in the network's units, at the typical exposure. It rises with the output."""

    @abstractmethod
    def distribution(self, mean: Any, log_exposure: Any, shape: Any) -> Distribution:
        """`mean` is the overall one. It and the result are in the network's units."""

    def in_user_units(self, mean: Floats, log_exposure: Floats, shape: Floats) -> Distribution:
        """`distribution` in the user's units. A family that has a `scaling` must convert."""
        return self.distribution(mean, log_exposure, shape)

    @property
    def support(self) -> Support:
        return self.kind.support

    @property
    def outputs(self) -> int:
        return 1 + self.gains.shape[1]

    @property
    def numbers_per_draw(self) -> int:
        return 1 + len(self.shape_std) // 2

    @property
    def shared_prior_std(self) -> np.ndarray:
        return np.array(() if self.noise == "fixed" else self.shape_std, float)

    def drawn_parameters(self, outputs: Array, shared: Array) -> Array:
        """The first output as it is, since only float64 keeps a trend through the link."""
        xp = namespace(outputs)
        shape = self.typical_shape + (0 if self.noise == "fixed" else shared)
        shape = shape[:, None] + xp.zeros_like(outputs[:1])
        for output in range(1, self.outputs):  # too few for a matrix product to pay
            shape = shape + self.gains[:, output - 1, None] * outputs[output]
        log_exposure = outputs[self.outputs :].sum(axis=0, keepdims=True)
        drawn: Array = xp.concatenate([outputs[:1], log_exposure, shape])
        return drawn

    def parameters(self, outputs: Array, shared: Array) -> Array:
        xp, drawn = namespace(outputs), self.drawn_parameters(outputs, shared)
        output, log_exposure, shape = pieces(drawn, 1, 1)
        mean = self.inverse_link(output) * xp.exp(log_exposure)
        parameters: Array = xp.concatenate([mean[None], log_exposure[None], shape])
        return parameters

    def log_prob(self, parameters: Array, targets: Array) -> Array:
        each, y = self.distribution(*pieces(parameters, 1, 1)), targets[0]
        return each.log_prob(y) if self.pile is None else bounded_log_prob(each, y, *self.pile)

    def with_pile(self, bound: float | None, side: int = 1) -> Self:
        """A flexible density would imitate the pile by a spike beside it, and get no point mass."""
        if bound is None or self.support.has_mass(np.array(bound)):
            return dataclasses.replace(self, pile=None)
        encoded = np.array([self.encode_values(np.array(bound)), side], np.float32)
        return dataclasses.replace(self, pile=encoded)

    def fisher_root(self, parameters: Array, targets: Array) -> Array:
        """The score at the observed target, whose expected square is the information."""
        return jax.grad(lambda each: self.log_prob(each, targets).sum())(parameters)[None]

    def interval_probability(self, parameters: Array, lower: Array, upper: Array) -> Array:
        each = self.distribution(parameters[0], parameters[1], parameters[2:])
        mass = jax.vmap(lambda low, high: each.smooth_cdf(high) - each.smooth_cdf(low))(
            lower, upper
        )
        return jnp.clip(mass.sum(axis=0), 0, 1)

    def encode(self, targets: Targets) -> Floats:
        return self.encode_values(targets.values)[None]

    def range_of_mean(self, allowed: Intervals) -> Intervals:
        """A mean may lie between allowed values; and the link keeps it within the support."""
        lower, upper = allowed.lowest[:, None], allowed.highest[:, None]
        lower = np.where(lower <= self.support.minimum + 1e-300, -np.inf, lower)
        return Intervals(lower, np.where(upper >= self.support.maximum, np.inf, upper))

    def means(self, drawn: Floats, exposure: Floats | None) -> Floats:
        """Rows x draws in the user's units. `exposure` is relative to the typical one."""
        means = self.scaling.undo(self.inverse_link(contiguous(drawn[:, 0].T)))
        return means * (np.exp(drawn[:, 1].T) if exposure is None else exposure[:, None])

    def _around(self, means: Floats, drawn: Floats, exposure: Floats | None) -> Distribution:
        log_exposure, shape = pieces(contiguous(drawn[:, 1:].transpose(1, 2, 0)), 1)
        if exposure is not None:
            log_exposure = log_exposure + np.log(np.maximum(exposure, 1e-30))[:, None]
        return self.in_user_units(means, log_exposure, shape)

    def predictive(
        self, draws: Draws, allowed: Intervals, unchecked: Bools, seed: int
    ) -> RegressionPredictive:
        drawn, exposure = draws.parameters, draws.exposure
        return RegressionPredictive(
            self.means(drawn, exposure),
            lambda means: self._around(means, drawn, exposure),
            *(self.support, allowed, unchecked, seed, self.deviance_power),
        )

    def _each(self, drawn: Floats) -> Distribution:
        return self._around(self.means(drawn, None), drawn, None)

    def prediction_and_noise(self, drawn: Floats) -> tuple[Floats, Floats]:
        each = self._each(drawn)
        return each.mean.T, each.variance.mean(axis=1)

    def simulate(self, drawn: Floats, noise_factor: float, rng: np.random.Generator) -> Floats:
        values = self._each(drawn[None]).tempered(noise_factor).sample(rng)
        return self.encode(Targets(values[:, 0]))

    def rank_quantities(self, drawn: Floats, targets: Floats) -> tuple[Floats, Floats]:
        lines = drawn.transpose(1, 0, 2).astype(float)
        mean = self.inverse_link(lines[0]) * np.exp(lines[1])
        return mean, self.distribution(mean, lines[1], lines[2:]).log_prob(targets[0])

    def with_likeliest_shape(self, outputs: Array, targets: Array, weight: Array) -> Self:
        from scipy import optimize

        # Evenly through the sorted targets, so that a long table is thinned without chance.
        rows = np.argsort(targets[0], kind="stable")[:: -(-len(weight) // _MAX_FITTED_ROWS)]
        outputs, targets, weight = (
            np.asarray(a, float)[..., rows] for a in (outputs, targets, weight)
        )
        free, std = dataclasses.replace(self, noise="constant"), np.array(self.shape_std)

        def loss(shared: Floats) -> float:
            fit = weight @ free.log_prob(free.parameters(outputs, shared), targets)
            return float(np.sum((shared / std) ** 2) / 2 - fit) / weight.sum()

        limits = {"ftol": 1e-4, "gtol": 1e-3}  # per row, where far less is left to gain
        shift = optimize.minimize(loss, np.zeros(len(std)), method="L-BFGS-B", options=limits).x
        return self.fixing(shift)

    def fixing(self, shared: Floats) -> Self:
        shape = np.asarray(self.typical_shape + shared, np.float32)
        return dataclasses.replace(self, typical_shape=shape, noise="fixed")
