"""What an outcome family is: everything that depends on the distribution of the target."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from handrail.families.tasks import Task
from handrail.predictive.base import Predictive
from handrail.predictive.baselines import Baseline
from handrail.predictive.intervals import Intervals
from handrail.tables.encoding import Scaling
from handrail.tables.outcome import Outcome
from handrail.tables.targets import Targets
from handrail.utils.arrays import Bools, Floats, Ints
from handrail.utils.codecs import NUMBER, Codec, record
from handrail.utils.jit import Array, host_only, pytree
from handrail.utils.symbolic import contiguous

FAMILIES: dict[str, type[Family]] = {}
SCALING = record(Scaling, centre=NUMBER, scale=NUMBER)


class FamilyOptions(NamedTuple):
    """What a family is told beside the training targets.

    Attributes:
        labels: The classes as the user gave them; empty for a number.
        scaling: The target's scaling, if that is already settled.
        noise: A standard deviation in the target's units, ``"constant"`` or ``"varying"``.
            Only the last lets the distribution's shape differ between rows.
        order: The classes' codes from the lowest to the highest, if they have an order.
        link_gain: How far one unit of the first output moves the log of a mean or a hazard.
        shape_gain: How far one unit of a further output moves the shape.
        outcome: For any ends, causes or horizon that the user stated.
    """

    target_name: str
    labels: np.ndarray
    scaling: Scaling | None
    noise: float | str
    order: tuple[int, ...] = ()
    link_gain: float = 1.0
    shape_gain: float = 0.3
    outcome: Outcome | None = None


class Draws(NamedTuple):
    """A posterior at some rows, in the network's units."""

    parameters: Floats  # draws x `Family.drawn_parameters` x rows
    closed_form: tuple[Floats, Floats] | None = None  # their mean, and the outputs' variance
    exposure: Floats | None = None  # each row's, in float64, where the parameters have none

    @property
    def average(self) -> Draws:
        """One draw, of the average parameters."""
        by_row = contiguous(self.parameters.transpose(1, 2, 0))
        return Draws(by_row.mean(axis=2)[None], None, self.exposure)

    def plus(self, offsets: Floats) -> Draws:
        """With the leading parameters raised, each by its offset."""
        added = np.pad(offsets, (0, self.parameters.shape[1] - len(offsets)))[:, None]
        closed = self.closed_form and (self.closed_form[0] + added, self.closed_form[1])
        return Draws(self.parameters + added, closed, self.exposure)


@pytree
class Family(ABC):
    """A subclass with a `name` is a value of `likelihood`. Decorate it with `pytree`.

    Arrays have rows along their last axis. The methods from `parameters` to `marginal_parameters`
    run in compiled code, in the network's units. There, the log of any exposure follows `outputs`.

    Attributes:
        scaling: From the target's units to the network's.
    """

    name: ClassVar[str]
    description: ClassVar[str] = "as its own module defines it"
    task: ClassVar[Task]
    stored_fields: ClassVar[dict[str, Codec]]  # its part of the file schema
    takes_exposure: ClassVar[bool] = False
    keeps_curvature: ClassVar[bool] = True  # whether it has a variant `for_curvature`
    # Whether the outputs are the mean or the logits themselves, as the thesis's variational prior
    # and bounds assume.
    has_plain_outputs: ClassVar[bool] = False

    scaling: Scaling = host_only(default=Scaling(), kw_only=True)

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            FAMILIES[cls.name] = cls

    @classmethod
    @abstractmethod
    def of(cls, targets: Targets, options: FamilyOptions) -> Self:
        """The family for these training targets."""

    def encode(self, targets: Targets) -> Floats:
        """Numbers x rows: the scaled target, and then any extras that `log_prob` reads."""
        return np.stack([self.scaling.apply(targets.values), *targets.extras.values()])

    def log_unit_of(self, targets: Targets) -> Floats:
        """(rows,): what `log_prob` loses when it is put in the user's units."""
        return np.full(len(targets), np.log(self.scaling.scale))

    def baseline(self, targets: Targets) -> Baseline:
        """The answer that ignores X."""
        return self.task.baseline(targets, self.labels.shape)

    def unguarded(self, drawn: Array, exposure: Floats | None = None) -> Any:
        """For a number or a time: the distribution of draws x parameters x rows, with no rule."""
        rows, draws = np.ones(drawn.shape[2], bool), Draws(np.asarray(drawn), None, exposure)
        return self.predictive(draws, Intervals.everything(rows), ~rows, 0)

    def fixing(self, shared: Floats) -> Self:
        """A copy of the family with these shared parameters built in."""
        raise NotImplementedError

    @property
    def numbers_per_draw(self) -> int:
        """About how many times a plain number's memory its predictive distribution takes."""
        return max(1, len(self.labels))

    @property
    def labels(self) -> np.ndarray:
        """The classes as the user gave them; empty for a number."""
        return np.zeros(0)

    @property
    @abstractmethod
    def outputs(self) -> int:
        """How many outputs the network needs."""

    @property
    def level_outputs(self) -> tuple[int, ...]:
        """The outputs that set the level of the prediction, to which a random effect is added."""
        return (0,)

    @property
    def outputs_in_words(self) -> str:
        """`outputs`, as an error message puts it to the author of a network."""
        return str(self.outputs)

    @property
    def shared_prior_std(self) -> np.ndarray:
        """The prior of the likelihood parameters that all rows share, such as a noise level."""
        return np.zeros(0)

    @abstractmethod
    def trend_directions(self, subject: Any) -> Ints:
        """For the leading outputs: 1 if it must rise for the subject to rise, -1 if it must fall.

        Any further outputs have no bearing on the subject.
        """

    def curved_outputs(self, subject: Any) -> Ints:
        """`trend_directions` for curvature, which only one output can carry."""
        return self.trend_directions(subject)

    def for_additivity(self) -> Self:
        """The variant in which outputs that are additive in a column make the link so too."""
        return self

    def for_bounded_trends(self) -> Self:
        """The variant in which the guard's bounds leave every hard trend as it is."""
        return self

    def with_pile(self, bound: float | None, side: int = 1) -> Self:
        """The variant to train if targets pile up on a ceiling (`side` 1) or a floor (-1)."""
        return self

    def for_outcome(self, outcome: Outcome) -> Self:
        """A copy that follows a change to the outcome after the fit, such as a new horizon."""
        return self

    def for_curvature(self) -> Self:
        """The variant whose link passes its first output's curvature on."""
        return self

    @property
    def concave_scope(self) -> str | None:
        """Where that link keeps a concave output concave, if not everywhere."""
        return None

    @abstractmethod
    def parameters(self, outputs: Array, shared: Array) -> Array:
        """Each row's distribution parameters. `families.subjects` says which must come first."""

    @abstractmethod
    def log_prob(self, parameters: Array, targets: Array) -> Array:
        """(rows,): the log likelihood of encoded targets."""

    @abstractmethod
    def fisher_root(self, parameters: Array, targets: Array) -> Array:
        """Directions x parameters x rows: R, where R'R is the parameters' Fisher information."""

    @abstractmethod
    def expectation(self, parameters: Array) -> Array:
        """The counterpart of `Predictive.expectation`, with rows along the first axis."""

    @abstractmethod
    def location(self, parameters: Array) -> Array:
        """The parameters that decide the expectation."""

    def drawn_parameters(self, outputs: Array, shared: Array) -> Array:
        """What leaves compiled code for `predictive`."""
        return self.parameters(outputs, shared)

    def identifiable(self, gradients: Any) -> Any:
        """Outputs x anything, without what changes the outputs but not the distribution."""
        return gradients

    def marginal_parameters(self, outputs: Array, shared: Array, variance: Array) -> Array:
        """Approximate parameters of the distribution averaged over plain, Gaussian outputs."""
        raise NotImplementedError

    def linearised(self, at_mode: Floats, changes: Floats) -> Floats:
        """Draws of `drawn_parameters`, from their first-order changes."""
        return at_mode + changes

    @abstractmethod
    def predictive(self, draws: Draws, allowed: Any, unchecked: Bools, seed: int) -> Predictive:
        """The distribution in the user's units, restricted to each row's `allowed` outputs."""

    def level_link(self, expectation: Floats) -> Floats:
        """An average expectation, on the scale on which `shifted` moves it. It may be empty."""
        return np.zeros(0)

    def shifted(self, draws: Draws, shift: Floats) -> Draws:
        """With every row's level moved alike, which keeps the trends and comes before the guard."""
        return draws

    @abstractmethod
    def prediction_and_noise(self, drawn: Floats) -> tuple[Floats, Floats]:
        """For convergence checks: draws x rows of a prediction, and each row's noise variance."""

    @abstractmethod
    def simulate(self, drawn: Floats, noise_factor: float, rng: np.random.Generator) -> Floats:
        """Encoded targets from one draw's parameters, with that many times their noise."""

    @abstractmethod
    def rank_quantities(self, drawn: Floats, targets: Floats) -> tuple[Floats, Floats]:
        """For simulation-based calibration: draws x rows of a prediction and a log likelihood."""
