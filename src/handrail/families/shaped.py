"""A number whose mean is the network's first output, and whose shape is learnt beside it."""

from __future__ import annotations

import dataclasses
from abc import abstractmethod
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from handrail.errors import InputError, RuleError
from handrail.families.base import SCALING, Draws, Family, FamilyOptions
from handrail.families.tasks import REGRESSION
from handrail.predictive.distributions import Distribution
from handrail.predictive.intervals import Intervals
from handrail.predictive.shaped import ShapedPredictive
from handrail.tables.targets import Targets
from handrail.utils.arrays import Bools, Floats, Ints, namespace, pieces
from handrail.utils.codecs import ARRAY, Codec, choice
from handrail.utils.jit import Array, pytree, static

_MAX_FITTED_ROWS = 4000
_FAR = 1e6  # standard deviations of the target


@pytree
class Shaped(Family):
    """Its shape is a few numbers on unbounded scales. Each is its `typical_shape`, plus a part that
    all rows share, plus perhaps one of the network's further outputs.

    Its parameters are the mean in the network's units, the log of the exposure, and the shape.
    The formulas run on NumPy's arrays and on JAX's.

    Attributes:
        noise: ``"varying"`` lets the shape differ between rows, and ``"fixed"`` learns none of it.
        unit: The target's scale, for compiled code.
    """

    kind: ClassVar[type[Distribution]]
    deviance_power: ClassVar[float | None] = None
    shape_std: ClassVar[tuple[float, ...]]  # the prior of the shared part
    task = REGRESSION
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

    @classmethod
    def _learns_noise(cls, options: FamilyOptions) -> str:
        if not isinstance(options.noise, str):
            raise InputError(
                f"With likelihood={cls.name!r} the spread is learnt, so noise cannot be a number. "
                "Leave noise out, or use likelihood='normal'."
            )
        return options.noise

    @abstractmethod
    def _mean(self, output: Any) -> Any:
        """In the network's units, at the typical exposure. It must rise with the output."""

    @abstractmethod
    def _distribution(self, mean: Any, log_exposure: Any, shape: Any) -> Distribution:
        """`mean` is the overall one. It and the result are in the network's units."""

    @abstractmethod
    def _in_user_units(self, mean: Floats, log_exposure: Floats, shape: Floats) -> Distribution:
        """The same for a mean in the user's units."""

    @property
    def outputs(self) -> int:
        return 1 + self.gains.shape[1]

    @property
    def numbers_per_draw(self) -> int:
        return 1 + len(self.shape_std) // 2

    @property
    def shared_prior_std(self) -> np.ndarray:
        return np.array(() if self.noise == "fixed" else self.shape_std, float)

    def trend_directions(self, subject: Any) -> Ints:
        return np.ones(1, int)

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
        mean = self._mean(output) * xp.exp(log_exposure)
        parameters: Array = xp.concatenate([mean[None], log_exposure[None], shape])
        return parameters

    def log_prob(self, parameters: Array, targets: Array) -> Array:
        log_prob: Array = self._distribution(*pieces(parameters, 1, 1)).log_prob(targets[0])
        return log_prob

    def fisher_root(self, parameters: Array, targets: Array) -> Array:
        """The score at the observed target, whose expected square is the information."""
        return jax.grad(lambda each: self.log_prob(each, targets).sum())(parameters)[None]

    def expectation(self, parameters: Array) -> Array:
        return parameters[0]

    def location(self, parameters: Array) -> Array:
        return parameters[:1]

    def interval_probability(self, parameters: Array, lower: Array, upper: Array) -> Array:
        each = self._distribution(parameters[0], parameters[1], parameters[2:])
        mass = jax.vmap(lambda low, high: each.smooth_cdf(high) - each.smooth_cdf(low))(
            lower, upper
        )
        return jnp.clip(mass.sum(axis=0), 0, 1)

    def encode_event(self, event: Intervals) -> tuple[Floats, Floats]:
        event = self.kind.possible(event)
        has_mass = self.kind.is_whole | (event.lower == self.kind.minimum)
        if not np.any(event.present & ((event.lower < event.upper) | has_mass)):
            raise RuleError(f"With likelihood={self.name!r} that has no probability.")
        if self.kind.is_whole:
            event = Intervals(event.lower - 1, event.upper)
        lower = np.where(event.lower == self.kind.minimum, -np.inf, event.lower)
        ends = (np.where(event.present, end, -np.inf).T for end in (lower, event.upper))
        lower, upper = (self._encoded(np.clip(end, *self._far)).astype(np.float32) for end in ends)
        return lower, upper

    @property
    def _far(self) -> Floats:
        return self.scaling.undo(np.array([-_FAR, _FAR]))

    def _encoded(self, values: Floats) -> Floats:
        return self.scaling.apply(values)

    def encode(self, targets: Targets) -> Floats:
        return self._encoded(targets.values)[None]

    def range_of_mean(self, allowed: Intervals) -> Intervals:
        """A mean may lie between allowed values; and the link keeps it above the minimum."""
        lower, upper = allowed.lower[:, :1], allowed.upper.max(axis=1, keepdims=True)
        return Intervals(np.where(lower <= self.kind.minimum + 1e-300, -np.inf, lower), upper)

    def means(self, drawn: Floats, exposure: Floats | None) -> Floats:
        """Rows x draws in the user's units. `exposure` is relative to the typical one."""
        means = self.scaling.undo(self._mean(np.ascontiguousarray(drawn[:, 0].T, float)))
        return means * (np.exp(drawn[:, 1].T) if exposure is None else exposure[:, None])

    def _around(self, means: Floats, drawn: Floats, exposure: Floats | None) -> Distribution:
        lines = np.ascontiguousarray(drawn[:, 1:].transpose(1, 2, 0), float)
        if exposure is not None:
            lines[0] = np.log(np.maximum(exposure, 1e-30))[:, None]
        return self._in_user_units(means, lines[0], lines[1:])

    def predictive(
        self, draws: Draws, allowed: Intervals, unchecked: Bools, seed: int
    ) -> ShapedPredictive:
        drawn, exposure = draws.parameters, draws.exposure
        return ShapedPredictive(
            self.means(drawn, exposure),
            lambda means: self._around(means, drawn, exposure),
            *(self.kind, allowed, unchecked, seed, self.deviance_power),
        )

    def level_link(self, expectation: Floats) -> Floats:
        return np.atleast_1d(self.scaling.apply(expectation))

    def shifted(self, draws: Draws, shift: Floats) -> Draws:
        return draws.plus(shift)

    def _each(self, drawn: Floats) -> Distribution:
        return self._around(self.means(drawn, None), drawn, None)

    def monitored(self, drawn: Floats) -> tuple[Floats, Floats]:
        each = self._each(drawn)
        return each.mean.T, each.variance.mean(axis=1)

    def simulate(self, drawn: Floats, noise_factor: float, rng: np.random.Generator) -> Floats:
        values = self._each(drawn[None]).tempered(noise_factor).sample(rng)
        return self.encode(Targets(values[:, 0]))

    def ranked(self, drawn: Floats, targets: Floats) -> tuple[Floats, Floats]:
        lines = drawn.transpose(1, 0, 2).astype(float)
        mean = self._mean(lines[0]) * np.exp(lines[1])
        return mean, self._distribution(mean, lines[1], lines[2:]).log_prob(targets[0])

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
