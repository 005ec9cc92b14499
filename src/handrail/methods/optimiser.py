"""Gradient ascent, shared by the methods that optimise and by those that start from a mode."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from handrail.errors import require_choice
from handrail.methods.base import Method, Problem, require_finite
from handrail.methods.runtime import Run
from handrail.model import Data, Model
from handrail.utils.arrays import Floats
from handrail.utils.jit import Array, compiled

# (settings, parameters, key, model, data) to the objective and the direction that raises it.
Direction = Callable[[Any, Array, Array, Model, Data], tuple[Array, Array]]

_HISTORY_BINS = 20
REFINEMENTS = (0.3, 0.5, 0.7)  # how far through the steps the rules' points are moved
_FINAL_RATE = 0.02


def _scaling(optimizer: str) -> Any:
    import optax  # slow to import, and a prediction does not need it

    if optimizer == "adam":
        return optax.scale_by_adam(b2=0.99)
    return optax.scale_by_rss(initial_accumulator_value=0.0)


def _first_moments(optimizer: str, parameters: Floats) -> Any:
    moments = jax.eval_shape(_scaling(optimizer).init, parameters)
    return jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), moments)


def _change(
    optimizer: str, gradient: Array, moments: Any, rate: Array, progress: Array
) -> tuple[Array, Any]:
    """One step's change of the parameters, and the new moments. `progress` runs from 0 to 1."""
    import optax

    update, moments = _scaling(optimizer).update(gradient, moments)
    if optimizer == "adam":
        rate *= optax.cosine_decay_schedule(1.0, 1, _FINAL_RATE)(progress)
    return rate * update, moments


@dataclass(frozen=True, kw_only=True)
class Optimiser(Method):
    """Settings shared by the methods that optimise.

    Args:
        steps: Gradient steps.
        learning_rate: Adam's starts here and falls along a cosine; AdaGrad's is constant.
        optimizer: ``"adam"``, or the thesis's ``"adagrad"``.
        batch_size: Rows in each step; None, or more than there are, uses them all.
    """

    steps: int = 3000
    learning_rate: float = 0.01
    optimizer: str = "adam"
    batch_size: int | None = 1024

    def __post_init__(self) -> None:
        self._require_counts("steps")
        self._require_counts("batch_size", optional=True)
        self._require_positive("learning_rate")
        require_choice("optimizer", self.optimizer, ("adam", "adagrad"))

    @property
    def _schedule(self) -> Schedule:
        return Schedule(self.steps, self.learning_rate, self.optimizer, self.batch_size)


class Schedule(NamedTuple):
    """See `Optimiser`."""

    steps: int
    learning_rate: float = 0.01
    optimizer: str = "adam"
    batch_size: int | None = 1024


class Ascent(NamedTuple):
    """The outcome: the model with its final points, and for each run its parameters and history."""

    model: Model
    parameters: Floats
    objective: Floats


class _State(NamedTuple):
    parameters: Array
    optimizer: Any
    history: Array  # 2 x stretches: the sum of the objective, and the number of its terms
    sample_weight: Array


def toward_mode(
    settings: None, weights: Array, key: Array, model: Model, data: Data
) -> tuple[Array, Array]:
    """The log posterior and its gradient."""
    value, gradient = jax.value_and_grad(model.log_density)(weights, data)
    return value, gradient


def _step(
    fixed: tuple[Direction, Hashable, str, int | None],
    state: _State,
    index: Array,
    key: Array,
    arguments: Any,
) -> _State:
    direction, settings, optimizer, batch_size = fixed
    model, data, steps, rate = arguments
    batch = dataclasses.replace(data, sample_weight=state.sample_weight).batch(
        jax.random.fold_in(key, 1), batch_size
    )
    value, gradient = direction(settings, state.parameters, key, model, batch)
    change, moments = _change(optimizer, gradient, state.optimizer, rate, index / steps)
    history = (
        jnp.asarray(state.history)
        .at[:, index * _HISTORY_BINS // steps]
        .add(jnp.stack([value, 1.0]))
    )
    return _State(state.parameters + change, moments, history, state.sample_weight)


def ascend(
    problem: Problem,
    run: Run,
    schedule: Schedule,
    starts: Sequence[Floats],
    direction: Direction = toward_mode,
    settings: Hashable = None,
    weights_of: Callable[[Floats], Floats] = np.asarray,
    sample_weights: Sequence[Floats] | None = None,
) -> Ascent:
    """Follow `direction` from each start, side by side, pausing to move the rules' points.

    `weights_of` turns all runs' parameters into draws x size. `sample_weights` gives each run its
    own, which is how rows are held out without a new shape to compile.
    """
    model, data, refine, _ = problem
    moments = _first_moments(schedule.optimizer, starts[0])
    history = np.zeros((2, _HISTORY_BINS), np.float32)
    weights = [data.sample_weight] * len(starts) if sample_weights is None else sample_weights
    data = data.padded(schedule.batch_size)
    states = [
        _State(start, moments, history, np.pad(weight, (0, data.rows - len(weight))))
        for start, weight in zip(starts, weights, strict=True)
    ]
    fixed = direction, settings, schedule.optimizer, schedule.batch_size
    pauses = [int(share * schedule.steps) for share in REFINEMENTS if refine and model.terms]
    for start, stop in zip([0, *pauses], [*pauses, schedule.steps], strict=True):
        arguments = model, data, np.int32(schedule.steps), np.float32(schedule.learning_rate)
        states = run.iterate("Optimising", _step, fixed, states, arguments, range(start, stop))
        parameters = np.stack([state.parameters for state in states])
        sums, terms = np.stack([state.history for state in states], axis=1)
        require_finite(np.append(parameters, sums))
        if refine and stop < schedule.steps:
            model = refine(model, weights_of(parameters))
    filled = terms[0] > 0
    return Ascent(model, parameters, (sums[:, filled] / terms[:, filled]).astype(float))


def find_modes(problem: Problem, run: Run, schedule: Schedule, count: int) -> Ascent:
    """Climb the log posterior from `count` random starts."""
    starts = [problem.model.initial(run.rng) for _ in range(count)]
    if not schedule.steps:
        return Ascent(problem.model, np.stack(starts), np.zeros((count, 0)))
    return ascend(problem, run, schedule, starts)


class BatchAscent:
    """Gradient ascent on data that is too large for `ascend` to hold, and so comes in batches.

    Args:
        log_density: Of the parameters, `held`, and a batch.
        scale: For each parameter, the unit of the learning rate.
    """

    def __init__(
        self, log_density: Callable[..., Array], held: Any, scale: Floats, schedule: Schedule
    ) -> None:
        def step(state: Any, progress: Array, scale: Array, held: Any, batch: Any) -> Any:
            parameters, moments = state
            gradient = scale * jax.grad(log_density)(parameters, held, batch)
            rate = schedule.learning_rate * scale
            change, moments = _change(schedule.optimizer, gradient, moments, rate, progress)
            return parameters + change, moments

        self._step, self._schedule = compiled(step), schedule
        with jax.enable_x64(False):
            self._fixed = jax.device_put((scale, held))

    def climb(self, start: Floats, batches: Iterable[Any]) -> Floats:
        """The parameters after the schedule's steps, each on the next batch."""
        steps = self._schedule.steps
        state = start, _first_moments(self._schedule.optimizer, start)
        for index, batch in zip(range(steps), batches, strict=False):
            # Waiting for the step before keeps batches from piling up in JAX's queue.
            state = jax.block_until_ready(state)
            state = self._step(state, np.float32(index / steps), *self._fixed, batch)
        require_finite(parameters := np.asarray(state[0]))
        return parameters
