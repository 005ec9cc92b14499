"""The time until an event, which some rows were not followed long enough to see."""

from __future__ import annotations

import dataclasses
import itertools
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np

from handrail.errors import InputError
from handrail.families.base import Draws, Family, FamilyOptions
from handrail.families.baseline import FamilyBaseline
from handrail.families.tasks import SURVIVAL
from handrail.families.timelines import average_hazards, timelines_of
from handrail.predictive.baselines import Baseline
from handrail.predictive.hazards import FirstEvent, Timeline, log_event_free
from handrail.predictive.intervals import Intervals
from handrail.predictive.survival import Horizons, SurvivalPredictive
from handrail.tables.events import require_followed
from handrail.tables.labels import Label
from handrail.tables.outcome import Outcome
from handrail.tables.targets import Targets
from handrail.utils.arrays import Bools, Floats, Ints, namespace, weighted_quantile
from handrail.utils.codecs import ARRAY, BOOLEAN, INTEGER, LABEL, NUMBER, Codec, sequence
from handrail.utils.jit import Array, host_only, pytree, static
from handrail.utils.symbolic import contiguous

_MAX_LOG_RATIO = 20.0  # of a hazard to the average


@pytree
class Survival(Family):
    """Each cause has a hazard on each cell of its `Timeline`: see `FirstEvent`.

    Its log is the average's, plus a part that all rows share, plus `loadings` @ outputs. No loading
    is negative, so a trend in the first cause's outputs is a trend in its risk at every time.

    Arrays hold all causes' cells, one cause after another. Its parameters are the risk by the
    horizon, and each cell's log hazard. Its targets are the time at risk in each cell, and the
    cell of the event, or -1.

    Attributes:
        log_rates: Each cell's average hazard in the training rows.
        loadings: Cells x outputs. A cause's first output is a level; two more act early and late.
        reach: The time in each cell up to the horizon of the fit; 0 for the competing causes.
        whole: The time in each cell of a cause that ends with the follow-up; 0 for the last cause.
        cells, cause_outputs: How many of each belong to each cause.
        starts: Where each cell begins, in the user's units.
        unit: The median training time, which is the network's unit and the default horizon.
        follow_up: The longest training time.
        has_proportional_trends: Whether a column with a hard trend moves the level alone.
    """

    name, task = "survival", SURVIVAL
    description = "for times that may be censored"
    stored_fields: ClassVar[dict[str, Codec]] = {
        **dict.fromkeys(["log_rates", "loadings", "reach", "whole", "is_jump", "starts"], ARRAY),
        **dict.fromkeys(["cells", "cause_outputs"], sequence(INTEGER)),
        **dict.fromkeys(["unit", "horizon", "fitted_horizon", "follow_up"], NUMBER),
        "causes": sequence(LABEL),
        **dict.fromkeys(["is_fixed", "has_proportional_trends"], BOOLEAN),
    }

    log_rates: Array
    loadings: Array
    reach: Array
    whole: Array
    is_jump: Array
    cells: tuple[int, ...] = static()
    cause_outputs: tuple[int, ...] = static()
    starts: Any = host_only(default=None)
    unit: float = host_only(default=1.0)
    horizon: float = host_only(default=1.0)
    fitted_horizon: float = host_only(default=1.0)
    follow_up: float = host_only(default=1.0)
    causes: tuple[Label, ...] = host_only(default=())
    is_fixed: bool = static(default=False)
    has_proportional_trends: bool = static(default=False)

    @classmethod
    def of(cls, targets: Targets, options: FamilyOptions) -> Self:
        from scipy import linalg

        times, weight, outcome = targets.values, targets.weight, options.outcome
        if not weight @ (targets.extras["event"] == 1) or not (times > 0).any():
            raise InputError("No row has an event, or none has a time above 0. There is no risk.")
        causes = outcome.causes if outcome else ()
        unit = float(weighted_quantile(times, weight * (times > 0), 0.5))
        horizon = (outcome and outcome.horizon) or unit
        timelines = timelines_of(targets, len(causes) or 1)
        is_jump = np.concatenate([each.is_jump for each in timelines])
        units = np.where(is_jump, 1, unit)
        reach = [each.at_risk(np.array(horizon)) * (each is timelines[0]) for each in timelines]
        whole = [*(each.whole for each in timelines[:-1]), 0 * timelines[-1].starts]
        loadings = [_loadings(len(each.starts), options) for each in timelines]
        return cls(
            np.log(np.concatenate(average_hazards(targets, timelines)) * units).astype("f4"),
            linalg.block_diag(*loadings).astype("f4"),
            (np.concatenate(reach) / units).astype("f4"),
            (np.concatenate(whole) / units).astype("f4"),
            is_jump,
            cells=tuple(len(each) for each in loadings),
            cause_outputs=tuple(each.shape[1] for each in loadings),
            starts=np.concatenate([each.starts for each in timelines]),
            unit=unit,
            horizon=horizon,
            fitted_horizon=horizon,
            follow_up=float(times.max()),
            causes=causes,
        )

    def _by_cause(self, values: Any) -> list[Any]:
        """Split along the first axis, which is that of the cells."""
        ends = itertools.pairwise(itertools.accumulate(self.cells, initial=0))
        return [values[start:stop] for start, stop in ends]

    @property
    def timelines(self) -> tuple[Timeline, ...]:
        """The cells of each cause."""
        *ending, last = self._by_cause(self.starts)
        return *(Timeline(starts, self.follow_up) for starts in ending), Timeline(last)

    @property
    def _units(self) -> Floats:
        """(cells, 1): how much of the user's time makes one of the network's units."""
        return np.where(self.is_jump, 1, self.unit)[:, None]

    def event_cells(self, targets: Targets) -> Ints:
        """(rows,): the cell of each row's event, or -1."""
        cells, event = np.full(len(targets), -1), targets.extras["event"]
        for cause, timeline in enumerate(self.timelines):
            own = sum(self.cells[:cause]) + timeline.cell_of(targets.values)
            cells = np.where(event == cause + 1, own, cells)
        return cells

    def encode(self, targets: Targets) -> Floats:
        """A row with an event has passed through all the causes before its own, and none after."""
        event, cells, at_risk = targets.extras["event"], self.event_cells(targets), []
        for cause, timeline in enumerate(self.timelines, 1):
            until = np.where(event > cause, self.follow_up, targets.values)
            at_risk.append(timeline.at_risk(until) * ((event == 0) | (event >= cause)))
        is_own_jump = self.is_jump[:, None] & (np.arange(len(self.starts))[:, None] == cells)
        return np.vstack([np.vstack(at_risk) * ~is_own_jump / self._units, cells])

    def log_unit_of(self, targets: Targets) -> Floats:
        cells = self.event_cells(targets)
        return np.log(self._units[cells, 0]) * (cells >= 0)

    def for_outcome(self, outcome: Outcome) -> Self:
        require_followed(horizon := outcome.horizon or self.unit, self.follow_up)
        return dataclasses.replace(self, horizon=horizon)

    def for_bounded_trends(self) -> Self:
        """Otherwise, scaling the hazards to a bound could undo a trend at other times."""
        return dataclasses.replace(self, has_proportional_trends=True)

    def baseline(self, targets: Targets) -> Baseline:
        return FamilyBaseline(self)

    @property
    def outputs(self) -> int:
        return self.loadings.shape[1]

    @property
    def outputs_in_words(self) -> str:
        return "the log of the hazard ratio" + ", for each cause" * (len(self.cells) > 1)

    @property
    def level_outputs(self) -> tuple[int, ...]:
        return tuple(itertools.accumulate(self.cause_outputs[:-1], initial=0))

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
        early_and_late = [int(not self.has_proportional_trends)] * (self.cause_outputs[0] - 1)
        return np.array([1, *early_and_late])

    def _log_hazards(self, outputs: Array, shared: Array, first_output: int = 0) -> Array:
        ratios = sum(
            self.loadings[:, n, None] * outputs[n] for n in range(first_output, self.outputs)
        )
        ratios = namespace(outputs).clip(ratios + 0 * outputs[0], -_MAX_LOG_RATIO, _MAX_LOG_RATIO)
        log_hazards: Array = (self.log_rates + (0 if self.is_fixed else shared))[:, None] + ratios
        return log_hazards

    def drawn_parameters(self, outputs: Array, shared: Array) -> Array:
        """The log hazards. With proportional trends, the first cause's level follows, apart.

        Single precision would round each cell's sum in its own way, and so bend a bounded trend.
        """
        if not self.has_proportional_trends:
            return self._log_hazards(outputs, shared)
        xp = namespace(outputs)
        ratio = xp.clip(self.loadings[0, 0] * outputs[:1], -_MAX_LOG_RATIO, _MAX_LOG_RATIO)
        drawn: Array = xp.concatenate([self._log_hazards(outputs, shared, first_output=1), ratio])
        return drawn

    def _drawn_log_hazards(self, drawn: Floats) -> Floats:
        """Cells x rows x draws, in float64."""
        lines, cells = contiguous(drawn.transpose(1, 2, 0)), len(self.starts)
        if not self.has_proportional_trends:
            return lines
        return lines[:cells] + lines[cells] * (np.arange(cells) < self.cells[0])[:, None, None]

    def parameters(self, outputs: Array, shared: Array) -> Array:
        log_hazards = self._log_hazards(outputs, shared)
        risk = -jnp.expm1(-jnp.sum(self.reach[:, None] * jnp.exp(log_hazards), axis=0))
        return jnp.concatenate([risk[None], log_hazards])

    def log_prob(self, parameters: Array, targets: Array) -> Array:
        """The log hazard at an event, less the cumulative hazard."""
        return self._log_prob(parameters[1:], targets)

    def _log_prob(self, log_hazards: Any, targets: Any) -> Any:
        """Cells run along the first axis, and rows along the last."""
        xp, shape = namespace(log_hazards), (-1, *[1] * (log_hazards.ndim - 1))
        hazards, at_risk = xp.exp(log_hazards), targets[:-1, *[None] * (log_hazards.ndim - 2)]
        is_event = targets[-1] == np.arange(len(hazards)).reshape(shape)
        own = (is_event * log_hazards).sum(axis=0)
        is_on_jump = (is_event & self.is_jump.reshape(shape)).any(axis=0)
        own = xp.where(is_on_jump, xp.log(-xp.expm1(-xp.exp(own))), own)
        seen = own - (at_risk * hazards).sum(axis=0)
        if len(self.cells) == 1:
            return seen
        spent, left = (
            [each.sum(axis=0) for each in self._by_cause(hazards * times)]
            for times in (at_risk, self.whole.reshape(shape) - at_risk)
        )
        return xp.where(targets[-1] < 0, log_event_free(spent, left[:-1]), seen)

    def fisher_root(self, parameters: Array, targets: Array) -> Array:
        """The observed information, since the expected one would need the law of censoring.

        It is exact for one cause without jumps. An event on a jump was at risk for half of it.
        """
        count = len(self.log_rates)
        is_own_jump = self.is_jump[:, None] & (targets[-1] == np.arange(count)[:, None])
        root = jnp.sqrt(targets[:-1] + is_own_jump / 2) * jnp.exp(parameters[1:] / 2)
        return np.eye(count, count + 1, 1, np.float32)[:, :, None] * root[:, None]

    def expectation(self, parameters: Array) -> Array:
        return parameters[0]

    def location(self, parameters: Array) -> Array:
        return parameters[1 : 1 + self.cells[0]]

    def _events(self, drawn: Floats) -> FirstEvent:
        hazards = np.exp(self._drawn_log_hazards(drawn)) / self._units[:, None]
        return FirstEvent(self.timelines, tuple(self._by_cause(hazards)), self.follow_up)

    def predictive(
        self, draws: Draws, allowed: Intervals, unchecked: Bools, seed: int
    ) -> SurvivalPredictive:
        events = self._events(draws.parameters)
        horizons = Horizons(self.horizon, self.fitted_horizon)
        return SurvivalPredictive(events, horizons, allowed, unchecked, seed, self.causes)

    def prediction_and_noise(self, drawn: Floats) -> tuple[Floats, Floats]:
        risk = self._events(drawn).incidence(np.full(1, self.horizon)).T
        return risk, np.mean(risk * (1 - risk), axis=0)

    def simulate(self, drawn: Floats, noise_factor: float, rng: np.random.Generator) -> Floats:
        """Follow-up ends when it did in training."""
        events = self._events(drawn[None]).with_first_scaled(noise_factor)
        times, causes = (each[:, 0] for each in events.events(np.zeros(1, int), rng))
        event = {"event": (causes + 1.0) * (times <= self.follow_up)}
        return self.encode(Targets(np.minimum(times, self.follow_up), None, event))

    def rank_quantities(self, drawn: Floats, targets: Floats) -> tuple[Floats, Floats]:
        log_hazards = self._drawn_log_hazards(drawn).transpose(0, 2, 1)
        return self.prediction_and_noise(drawn)[0], self._log_prob(log_hazards, targets)


def _loadings(cells: int, options: FamilyOptions) -> Floats:
    late = np.linspace(0, 1, cells)
    own = options.shape_gain * np.array([1 - late, late])[: 2 * (options.noise == "varying")]
    return np.column_stack([np.full(cells, options.link_gain), *own])
