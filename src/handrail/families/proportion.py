"""A number between two ends, such as a percentage, which may often lie exactly on either."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from handrail.errors import InputError, counted
from handrail.families.base import FamilyOptions
from handrail.families.baseline import FamilyBaseline
from handrail.families.location_scale import rounding_noise
from handrail.families.shaped import Shaped
from handrail.predictive.baselines import Baseline
from handrail.predictive.distributions import Distribution
from handrail.predictive.support import Support
from handrail.tables.columns import Column
from handrail.tables.encoding import Scaling
from handrail.tables.outcome import Outcome
from handrail.tables.targets import Targets
from handrail.utils.arrays import Floats, log_ratio, namespace, pieces, stirling_remainder
from handrail.utils.codecs import ARRAY, NUMBER, Codec
from handrail.utils.jit import Array, host_only, pytree, static

_MAX_LOG_ODDS = 12.0  # beyond it, single precision cannot tell a share from 1
_EDGE = 1e-7  # how near to an end a share may come without lying on it
_MIN_PRECISION, _MAX_PRECISION = 0.1, 1e5


def _logistic(log_odds: Any) -> Any:
    xp = namespace(log_odds)
    return 1 / (1 + xp.exp(-xp.clip(log_odds, -_MAX_LOG_ODDS, _MAX_LOG_ODDS)))


@dataclass(frozen=True, eq=False)
class InflatedBeta(Distribution):
    """A beta distribution between two `ends`, and a point mass on each (Ospina and Ferrari, 2010).

    With m the `mean` as a share of the range, the upper end has probability m x `top`, and the
    lower (1 - m) x `bottom`. So any mean goes with any values of those from 0 to 1.
    """

    bottom: Any
    top: Any
    precision: Any
    ends: tuple[float, float] = (0.0, 1.0)

    @property
    def support(self) -> Support:  # type: ignore[override]
        return Support(*self.ends, has_mass_at_ends=True)

    def take(self, *index: Any) -> Self:
        arrays = self.mean, self.bottom, self.top, self.precision
        return type(self)(*(array[index] for array in arrays), self.ends)  # type: ignore[call-arg]

    @property
    def _range(self) -> float:
        return self.ends[1] - self.ends[0]

    def _share(self, y: Any) -> Any:
        return (y - self.ends[0]) / self._range

    @property
    def _parts(self) -> tuple[Any, Any, Any, Any]:
        """The probabilities of the lower end, the inside and the upper end; and the beta's mean."""
        share = namespace(self.mean).clip(self._share(self.mean), _EDGE, 1 - _EDGE)
        above, below = share * (1 - self.top), (1 - share) * (1 - self.bottom)
        centre = namespace(share).clip(above / (above + below), _EDGE, 1 - _EDGE)
        return (1 - share) * self.bottom, above + below, share * self.top, centre

    def _log_kernel(self, share: Any) -> Any:
        """The log of x (1 - x) times the beta's density, in a form that keeps its digits."""
        xp, centre, size = namespace(self.mean), self._parts[3], self.precision
        a, b, gap = centre * size, (1 - centre) * size, share - centre
        powers = a * log_ratio(share, centre, gap) + b * log_ratio(1 - share, 1 - centre, -gap)
        remainders = stirling_remainder(size) - stirling_remainder(a) - stirling_remainder(b)
        return powers + remainders + xp.log(a * (1 - centre) / (2 * math.pi)) / 2

    def _beta_cdf(self, y: Floats) -> Floats:
        centre = self._parts[3]
        return special.betainc(
            centre * self.precision, (1 - centre) * self.precision, self._share(y)
        )

    @property
    def variance(self) -> Floats:
        (lower, inside, upper, centre), share = self._parts, self._share(self.mean)
        of_beta = centre * (1 - centre) / (1 + self.precision) + (centre - share) ** 2
        return self._range**2 * (lower * share**2 + inside * of_beta + upper * (1 - share) ** 2)

    def log_prob(self, y: Any) -> Any:
        xp, (lower, inside, upper, _), share = namespace(self.mean), self._parts, self._share(y)
        x = xp.where((share > 0) & (share < 1), share, 0.5)
        density = xp.log(inside / (x * (1 - x) * self._range)) + self._log_kernel(x)
        return xp.where(share <= 0, xp.log(lower), xp.where(share >= 1, xp.log(upper), density))

    def cdf(self, y: Any) -> Any:
        lower, inside, upper, _ = self._parts
        return lower + inside * self._beta_cdf(y) + upper * (y >= self.ends[1])

    def smooth_cdf(self, y: Any) -> Any:
        """The beta's log odds are taken to be normal, with their true mean and variance."""
        (lower, inside, _, centre), share = self._parts, self._share(y)
        sizes, functions = self.precision * jnp.stack([centre, 1 - centre]), jax.scipy.special
        z = functions.logit(jnp.clip(share, 1e-30, 1 - _EDGE)) - jnp.subtract(
            *functions.digamma(sizes)
        )
        below = functions.ndtr(z / jnp.sqrt(functions.polygamma(1, sizes).sum(axis=0)))
        below = jnp.where(share <= 0, 0, jnp.where(share >= 1 - _EDGE, 1, below))
        return jnp.where(share < 0, 0, jnp.where(share >= 1, 1, lower + inside * below))

    def _beta_shortfall(self, y: Floats) -> Floats:
        """E[centre - X; X <= x] of the beta alone, as a share of the range."""
        share = self._share(y)
        kernel = np.exp(self._log_kernel(np.where(share > 0, share, 0.5)))
        return kernel * (share > 0) / self.precision

    def partial_mean(self, y: Floats) -> Floats:
        (lower, inside, _, centre), share = self._parts, self._share(self.mean)
        of_beta = (centre - share) * self._beta_cdf(y) - self._beta_shortfall(y)
        return self._range * (inside * of_beta - lower * share)

    def partial_variance(self, y: Floats) -> Floats:
        (lower, inside, _, centre), share = self._parts, self._share(self.mean)
        mass, shortfall, offset = self._beta_cdf(y), self._beta_shortfall(y), centre - share
        slope = self.precision * (self._share(y) - centre) + 1 - 2 * centre
        central = (centre * (1 - centre) * mass - slope * shortfall) / (1 + self.precision)
        of_beta = central - 2 * offset * shortfall + offset**2 * mass
        return self._range**2 * (inside * of_beta + lower * share**2)

    def sample(self, rng: np.random.Generator) -> Floats:
        (lower, _, upper, centre), which = self._parts, rng.random(self.mean.shape)
        shares = rng.beta(centre * self.precision, (1 - centre) * self.precision)
        inside = np.clip(self.ends[0] + self._range * shares, *self.ends)
        return np.where(
            which < lower, self.ends[0], np.where(which > 1 - upper, self.ends[1], inside)
        )

    def tempered(self, temperature: float) -> Self:
        precision = np.clip(self.precision / temperature**2, _MIN_PRECISION, _MAX_PRECISION)
        return dataclasses.replace(self, precision=precision)


def ends_of(outcome: Outcome) -> tuple[float, float]:
    """The ends that the rules state; or else 0, and 1 or 100."""
    low, high = outcome.ends
    usual = 1.0 if outcome.target.high <= 1 else 100.0
    return 0.0 if low is None else low, usual if high is None else high


@pytree
class Proportion(Shaped):
    """The log odds of the mean's share of the range are `level` + `gain` x output.

    Its shape is the log of the `InflatedBeta`'s precision; the log odds of its `bottom` and `top`;
    and how steeply each of those rises as the mean nears its end.

    Attributes:
        max_precision: Above it, the noise would be less than the rounding of the targets.
    """

    name = "proportion"
    description = "for a number between two ends"
    kind, shape_std, keeps_curvature = InflatedBeta, (2.0, 1.5, 1.5, 0.5, 0.5), False
    stored_fields: ClassVar[dict[str, Codec]] = {
        **Shaped.stored_fields,
        "level": ARRAY,
        "max_precision": ARRAY,
        "gain": NUMBER,
        "high": NUMBER,
    }

    level: Array
    max_precision: Array
    gain: float = static()
    high: float = host_only(default=1.0)

    @classmethod
    def of(cls, targets: Targets, options: FamilyOptions) -> Self:
        noise, y, weight = cls.learnt_noise(options), targets.values, targets.weight
        low, high = ends_of(options.outcome or Outcome.of(Column("y", high=float(y.max()))))
        if (is_outside := (y < low) | (y > high)).any() or low >= high:
            raise InputError(
                f"likelihood='proportion' is for numbers from {low:g} to {high:g}, but y is not in "
                f"{counted(int(is_outside.sum()), 'row')}, and runs from {y.min():g} to "
                f"{y.max():g}. Correct those, or give the ends as a rule, such as '0 <= y <= 200'."
            )
        scaling, total = Scaling(low, high - low), weight.sum() + 2
        mean = (weight @ scaling.apply(y) + 1) / total
        piles = np.array([weight @ (y == low), weight @ (y == high)])
        chances = np.minimum((piles + 0.5) / total / [1 - mean, mean], 0.99)
        typical = np.array([2, *special.logit(chances), 1, 1], np.float32)
        varying = [0, *(1 + np.flatnonzero(piles))] if noise == "varying" else []
        gains = np.eye(len(typical), dtype=np.float32)[:, varying] * options.shape_gain
        rounding = max(rounding_noise(y) / scaling.scale, 1e-9)
        most = np.clip(0.25 / rounding**2, 10 * _MIN_PRECISION, _MAX_PRECISION)
        unit, level, most = (np.asarray(each, "f4") for each in (1, special.logit(mean), most))
        return cls(
            typical, gains, unit, noise, level, most, options.link_gain, high, scaling=scaling
        )

    @property
    def support(self) -> Support:
        return Support(self.scaling.centre, self.high, has_mass_at_ends=True)

    def encode_values(self, values: Floats) -> Floats:
        """Single precision must not move a value onto an end."""
        shares = self.scaling.apply(values)
        return np.where((shares > 0) & (shares < 1), np.clip(shares, 1e-30, 1 - _EDGE), shares)

    def log_unit_of(self, targets: Targets) -> Floats:
        return np.log(self.scaling.scale) * ~self.support.has_mass(targets.values)

    def inverse_link(self, output: Any) -> Any:
        return _logistic(self.level + self.gain * output)

    def level_link(self, expectation: Floats) -> Floats:
        shares = np.clip(self.scaling.apply(np.atleast_1d(expectation)), _EDGE, 1 - _EDGE)
        return special.logit(shares) / self.gain

    def distribution(self, mean: Any, log_exposure: Any, shape: Any) -> InflatedBeta:
        xp, (log_precision, bottom, top, slopes) = namespace(shape), pieces(shape, 1, 1, 1)
        share = xp.clip(mean, _EDGE, 1 - _EDGE)
        above_average = xp.log(share / (1 - share)) - self.level
        spread = xp.exp(-xp.clip(log_precision, -30, 30)) + 1 / self.max_precision
        return InflatedBeta(
            mean,
            _logistic(bottom - slopes[0] * above_average),
            _logistic(top + slopes[1] * above_average),
            _MIN_PRECISION + 1 / spread,
        )

    def in_user_units(self, mean: Floats, log_exposure: Floats, shape: Floats) -> Distribution:
        shares = self.distribution(self.scaling.apply(mean), log_exposure, shape)
        return dataclasses.replace(shares, mean=mean, ends=(self.scaling.centre, self.high))

    def baseline(self, targets: Targets) -> Baseline:
        outputs = np.zeros((self.outputs, len(targets)))
        return FamilyBaseline(
            self.with_likeliest_shape(outputs, self.encode(targets), targets.weight)
        )
