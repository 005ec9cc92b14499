"""The time until an event, which some rows were not followed long enough to see."""

from __future__ import annotations

import dataclasses
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np

from handrail.errors import InputError
from handrail.families.base import Draws, Family, FamilyOptions
from handrail.families.baseline import FamilyBaseline
from handrail.families.tasks import SURVIVAL
from handrail.predictive.baselines import Baseline
from handrail.predictive.survival import PiecewiseExponential, SurvivalPredictive, time_at_risk
from handrail.tables.targets import Targets
from handrail.utils.arrays import Bools, Floats, Ints, namespace, weighted_quantile
from handrail.utils.codecs import ARRAY, BOOLEAN, NUMBER, Codec
from handrail.utils.jit import Array, host_only, pytree, static
from handrail.utils.symbolic import contiguous

_MAX_STRETCHES = 12
_EVENTS_A_STRETCH = 15
_MAX_LOG_RATIO = 20.0  # of a hazard to the average


@pytree
class Survival(Family):
    """The hazard is constant on each of a few stretches of time, which hold equally many events.

    Its log is the average's, plus a part that all rows share, plus `loadings` @ outputs. No loading
    is negative, so a trend in every output is a trend in the risk at every horizon.

    Its parameters are the risk by `horizon`, and each stretch's log hazard. Its targets are the
    time at risk in each stretch, and the stretch of the event, or -1.

    Attributes:
        log_rates: Each stretch's events for each unit of time at risk, in the training rows.
        loadings: Stretches x outputs. The first output is a level; two more act early and late.
        reach: The time in each stretch up to `horizon`.
        starts: Where each stretch begins, in the user's units. The last has no end.
        horizon: The time that `predict` and the rules speak of. It is the network's unit of time.
        follow_up: The longest training time.
    """

    name, task = "survival", SURVIVAL
    description = "for times that may be censored"
    stored_fields: ClassVar[dict[str, Codec]] = {
        "log_rates": ARRAY,
        "loadings": ARRAY,
        "reach": ARRAY,
        "starts": ARRAY,
        "horizon": NUMBER,
        "follow_up": NUMBER,
        "is_fixed": BOOLEAN,
    }

    log_rates: Array
    loadings: Array
    reach: Array
    starts: Any = host_only(default=None)
    horizon: float = host_only(default=1.0)
    follow_up: float = host_only(default=1.0)
    is_fixed: bool = static(default=False)

    @classmethod
    def of(cls, targets: Targets, options: FamilyOptions) -> Self:
        times, weight = targets.values, targets.weight
        events, is_positive = weight * targets.extras["event"], times > 0
        if not events.any() or not is_positive.any():
            raise InputError("No row has an event, or none has a time above 0. There is no risk.")
        count = int(np.clip(events.sum() // _EVENTS_A_STRETCH, 1, _MAX_STRETCHES))
        inner = weighted_quantile(times, events, np.arange(1, count) / count)
        starts = np.unique([0, *inner[inner < times[events > 0].max()]])
        horizon = float(weighted_quantile(times, weight * is_positive, 0.5))
        at_risk = time_at_risk(starts, times) @ weight / horizon
        seen = np.bincount(_stretch(starts, times), events, len(starts))
        late = np.linspace(0, 1, len(starts))
        own = options.shape_gain * np.array([1 - late, late])[: 2 * (options.noise == "varying")]
        return cls(
            np.log(np.maximum(seen, 0.5) / at_risk).astype(np.float32),
            np.column_stack([np.full(len(starts), options.link_gain), *own]).astype(np.float32),
            (time_at_risk(starts, np.array(horizon)) / horizon).astype(np.float32),
            starts,
            horizon,
            float(times.max()),
        )

    def encode(self, targets: Targets) -> Floats:
        stretch = np.where(targets.extras["event"], _stretch(self.starts, targets.values), -1)
        return np.vstack([time_at_risk(self.starts, targets.values) / self.horizon, stretch])

    def log_unit_of(self, targets: Targets) -> Floats:
        return np.log(self.horizon) * targets.extras["event"]

    def baseline(self, targets: Targets) -> Baseline:
        return FamilyBaseline(self)

    @property
    def outputs(self) -> int:
        return self.loadings.shape[1]

    @property
    def outputs_in_words(self) -> str:
        return "one number, the log of the hazard ratio"

    @property
    def numbers_per_draw(self) -> int:
        return len(self.log_rates)

    @property
    def shared_prior_std(self) -> np.ndarray:
        return np.full(0 if self.is_fixed else len(self.log_rates), 2.5)

    def fixing(self, shared: Floats) -> Self:
        log_rates = np.asarray(self.log_rates + shared, np.float32)
        return dataclasses.replace(self, log_rates=log_rates, is_fixed=True)

    def trend_directions(self, subject: Any) -> Ints:
        return np.ones(self.outputs, int)

    def drawn_parameters(self, outputs: Array, shared: Array) -> Array:
        """The log hazards."""
        ratios = sum(self.loadings[:, n, None] * outputs[n] for n in range(self.outputs))
        ratios = namespace(outputs).clip(ratios, -_MAX_LOG_RATIO, _MAX_LOG_RATIO)
        log_hazards: Array = (self.log_rates + (0 if self.is_fixed else shared))[:, None] + ratios
        return log_hazards

    def parameters(self, outputs: Array, shared: Array) -> Array:
        log_hazards = self.drawn_parameters(outputs, shared)
        risk = -jnp.expm1(-jnp.sum(self.reach[:, None] * jnp.exp(log_hazards), axis=0))
        return jnp.concatenate([risk[None], log_hazards])

    def log_prob(self, parameters: Array, targets: Array) -> Array:
        """The log hazard at an event, less the cumulative hazard."""
        return self._log_prob(parameters[1:], targets)

    def _log_prob(self, log_hazards: Array, targets: Array) -> Array:
        is_event = targets[-1] == np.arange(len(targets) - 1)[:, None]
        each = is_event * log_hazards - targets[:-1] * namespace(log_hazards).exp(log_hazards)
        log_prob: Array = each.sum(axis=-2)
        return log_prob

    def fisher_root(self, parameters: Array, targets: Array) -> Array:
        """The observed information, since the expected one would need the law of censoring."""
        count = len(self.log_rates)
        root = jnp.sqrt(targets[:-1]) * jnp.exp(parameters[1:] / 2)
        return np.eye(count, count + 1, 1, np.float32)[:, :, None] * root[:, None]

    def expectation(self, parameters: Array) -> Array:
        return parameters[0]

    def location(self, parameters: Array) -> Array:
        return parameters[1:]

    def _hazards(self, drawn: Floats) -> Floats:
        """Stretches x rows x draws, per unit of the user's time."""
        return np.exp(contiguous(drawn.transpose(1, 2, 0))) / self.horizon

    def _each(self, drawn: Floats) -> PiecewiseExponential:
        return PiecewiseExponential.of(self._hazards(drawn), self.starts)

    def predictive(
        self, draws: Draws, allowed: Any, unchecked: Bools, seed: int
    ) -> SurvivalPredictive:
        hazards = self._hazards(draws.parameters)
        return SurvivalPredictive(hazards, self.starts, self.horizon, self.follow_up, seed)

    def prediction_and_noise(self, drawn: Floats) -> tuple[Floats, Floats]:
        risk = self._each(drawn).cdf(np.array(self.horizon)).T
        return risk, np.mean(risk * (1 - risk), axis=0)

    def simulate(self, drawn: Floats, noise_factor: float, rng: np.random.Generator) -> Floats:
        """Follow-up ends when it did in training."""
        times = self._each(drawn[None]).tempered(noise_factor).sample(rng)[:, 0]
        events = {"event": np.asarray(times <= self.follow_up, float)}
        return self.encode(Targets(np.minimum(times, self.follow_up), None, events))

    def rank_quantities(self, drawn: Floats, targets: Floats) -> tuple[Floats, Floats]:
        return self.prediction_and_noise(drawn)[0], np.asarray(
            self._log_prob(drawn.astype(float), targets)
        )


def _stretch(starts: Floats, times: Floats) -> Ints:
    """A stretch holds its end, and the first also holds 0."""
    return np.searchsorted(starts[1:], times)
