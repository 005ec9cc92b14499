"""A fitted model: all that prediction, evaluation, audits, plots and files need of a fit."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from handrail.calibration.background import Background
from handrail.calibration.calibrated import Calibration
from handrail.calibration.familiarity import MAX_VALUE, Familiarity
from handrail.calibration.level import Shiftable
from handrail.calibration.overlap import Overlap
from handrail.calibration.profile import Profile
from handrail.calibration.weights import with_effective_weights
from handrail.errors import DataWarning, HandrailWarning, InputError, counted, require_flag, warn
from handrail.families import Family
from handrail.families.baseline import FamilyBaseline
from handrail.families.tasks import Task
from handrail.fitted.interest import class_of_interest, threshold_for
from handrail.fitted.plan import Plan
from handrail.fitted.predictor import Predictor
from handrail.fitted.vocp import VOCP
from handrail.methods import Method
from handrail.methods.convergence.diagnosis import Diagnosis
from handrail.methods.posterior import Posterior
from handrail.predictive.base import Predictive
from handrail.predictive.baselines import Baseline
from handrail.predictive.regression import CRPS_SAMPLES
from handrail.rules.kinds.base import BoundRule
from handrail.rules.promises import Promise, promise_of
from handrail.rules.ruleset import RuleSet
from handrail.tables.columns import Column
from handrail.tables.encoding import Encoder
from handrail.tables.frames import as_frame, require_aligned
from handrail.tables.groups import group_codes
from handrail.tables.labels import Label
from handrail.tables.outcome import Outcome
from handrail.tables.reading.formats import Format, formats_of, require_same_unit
from handrail.tables.schema import Schema, find_name
from handrail.tables.source import Source
from handrail.tables.targets import Targets
from handrail.utils.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class TrainingSummary:
    """What is kept of the training table. It holds none of its rows.

    Attributes:
        margin: How many data ranges past the data the rules' points reached.
        formats: How the training file spelt each column.
        likelihood_power: How much each row counted for; None unless the fit had groups.
        log_unit: What the rows' log likelihood loses when it is put in the user's units.
        background: Made-up typical rows, which explanations compare with, if any can be made.
        profile: What new rows are compared with, to find drift. Older files have none.
        leaks: The inputs that seemed to give the target away.
        grouped_by: The column that told which rows are of one person, if there was one.
        draw_weight: (draws,) how much each counts in a sum over many rows; None if all alike.
        scores: The fit's own scores on its training rows, before any calibration.
        source: The file that a command fitted it to.
    """

    rows: int
    baseline: Baseline
    margin: float
    familiarity: Familiarity
    overlap: Overlap | None
    formats: Mapping[str, Format]
    likelihood_power: float | None
    log_unit: float
    is_weighted: bool
    leaks: tuple[str, ...]
    grouped_by: str | None
    background: Background | None = None
    profile: Profile | None = None
    draw_weight: Floats | None = None
    scores: Mapping[str, float] = dataclasses.field(default_factory=dict)
    source: Source | None = None


@dataclass(frozen=True, eq=False)
class FittedModel:
    """It never changes: calibrating gives a new one.

    `X` is the user's table. `rows` are its values as float64, in the order of `schema`.

    Attributes:
        arguments: The estimator's at the time of the fit, with rules as statements.
        method: As "auto" resolved it.
        guard, threads: The estimator's present settings.
        name: What messages call it.
        file_digest: The SHA-256 of the file that it was loaded from.
    """

    arguments: Mapping[str, Any]
    method: Method
    predictor: Predictor
    diagnosis: Diagnosis
    plan: Plan
    training: TrainingSummary
    learnt_prior: VOCP | None = None
    calibration: Calibration | None = None
    guard: bool = True
    threads: int = 1
    name: str = "the model"
    file_digest: str | None = None

    def with_settings(self, guard: bool, threads: int, name: str) -> FittedModel:
        """As an estimator's present arguments would have it predict."""
        require_flag("guard", guard)
        calibration = self.calibration
        if calibration and self.rules.guards and calibration.guard != bool(guard):
            warn(
                f"The model was calibrated with guard={calibration.guard}, so with guard={guard} "
                "its calibration does not hold, and is not used. Calibrate again.",
                HandrailWarning,
            )
            calibration = None
        return dataclasses.replace(
            self, calibration=calibration, guard=bool(guard), threads=threads, name=name
        )

    def with_horizon(self, horizon: float | None) -> FittedModel:
        """A copy that speaks of the risk by another time."""
        outcome = dataclasses.replace(self.schema.outcome, horizon=horizon)
        return self._with_outcome(outcome, horizon=horizon)

    def with_threshold(self, probability: Any) -> FittedModel:
        """A copy that predicts the class of interest from another probability up."""
        threshold = threshold_for(self.schema.target, self.positive, probability)
        outcome = dataclasses.replace(self.schema.outcome, threshold=threshold)
        if outcome != self.schema.outcome and self.calibration and self.calibration.max_error:
            raise InputError(
                f"max_error was shown for threshold={self.arguments.get('threshold')}, and would "
                "not hold for another. Set it back, or calibrate again."
            )
        return self._with_outcome(outcome, threshold=threshold and threshold.probability)

    def _with_outcome(self, outcome: Outcome, **arguments: Any) -> FittedModel:
        """A copy after a change that needs no new fit, made by these of the `arguments`."""
        if outcome == self.schema.outcome:
            return self
        replace, inner = dataclasses.replace, self.posterior.model
        posterior = replace(
            self.posterior, model=replace(inner, family=self.family.for_outcome(outcome))
        )
        rules, baseline = self.rules.with_outcome(outcome), self.training.baseline
        if isinstance(baseline, FamilyBaseline):
            baseline = FamilyBaseline(baseline.family.for_outcome(outcome))
        is_same_time = outcome.horizon == self.schema.outcome.horizon
        scores = {
            name: value
            for name, value in self.training.scores.items()
            if name == "log_likelihood" or (is_same_time and name not in ("accuracy", "f1"))
        }
        return replace(
            self,
            arguments={**self.arguments, **arguments},
            predictor=replace(self.predictor, rules=rules, posterior=posterior),
            training=replace(self.training, baseline=baseline, scores=scores),
            file_digest=None,
        )

    @property
    def schema(self) -> Schema:
        """The columns and the target."""
        return self.predictor.schema

    @property
    def rules(self) -> RuleSet:
        """The rules, bound to `schema`."""
        return self.predictor.rules

    @property
    def encoder(self) -> Encoder:
        """From rows to the network's inputs."""
        return self.predictor.encoder

    @property
    def posterior(self) -> Posterior:
        """The draws of the weights."""
        return self.predictor.posterior

    @property
    def family(self) -> Family:
        """The family of the target."""
        return self.predictor.family

    @property
    def task(self) -> Task:
        """The kind of target."""
        return self.family.task

    def promise(self, rule: BoundRule) -> Promise:
        """How far one of its rules holds by construction."""
        return promise_of(rule, self.rules, self.family, self.guard)

    @property
    def positive(self) -> int:
        """The code of the class of interest; 0 if there are no classes."""
        if (threshold := self.schema.outcome.threshold) is not None:
            return threshold.positive
        shares = getattr(self.training.baseline, "shares", ())
        return class_of_interest(self.arguments.get("positive_class"), self.rules, shares)

    @property
    def plotted(self) -> tuple[str, dict[int, str]]:
        """An axis's title, and which entries of an expectation to draw, with their labels."""
        return self.task.plotted(self.schema.target, self.positive)

    @property
    def log_evidence(self) -> float | None:
        """Laplace's estimate of log p(y | X), with y in the user's units."""
        if self.posterior.log_evidence is None:
            return None
        power = self.training.likelihood_power or 1
        return float(self.posterior.log_evidence - power * self.training.log_unit)

    @property
    def known_columns(self) -> dict[str, tuple[Column, Format | None]]:
        """Each column, the target too, with how the training file spelt it."""
        outcome, target = self.schema.outcome, self.schema.target
        # An event's column is read as it comes, since a yes may be written in many ways.
        recorded = target if outcome.is_observed else Column(outcome.columns[0], unit=target.unit)
        columns = *self.schema.columns, recorded
        return {c.name: (c, self.training.formats.get(c.name)) for c in columns}

    @property
    def needed_columns(self) -> set[int]:
        """The columns that a prediction reads."""
        return self.predictor.needed_columns(self.guard)

    @property
    def group_column(self) -> str | None:
        """The column that calibrated intervals and sets depend on."""
        return self.calibration.group_column if self.calibration else None

    def frame(self, X: Any) -> pd.DataFrame:
        """`X` with the training names."""
        with warnings.catch_warnings():  # `rows` says all there is to say
            warnings.simplefilter("ignore", DataWarning)
            return self.schema.align(*as_frame(X), self.name)

    def rows(self, X: Any, also: frozenset[int] = frozenset()) -> Floats:
        """The needed columns and `also`, after warning of anything that needs care."""
        frame = self.schema.align(*as_frame(X), self.name)
        rows = self.schema.rows(frame, self.needed_columns | also)
        self._require_percentages(rows, formats_of(X))
        self.require_sound_exposure(rows)
        for note, flagged, advice, category in self.predictor.flags(rows, self.guard):
            if category is not None:
                count, first = counted(int(flagged.sum()), "row"), int(flagged.argmax()) + 1
                warn(f"In {count} (first: row {first}), {note}. {advice}", category)
        return rows

    def require_sound_exposure(self, rows: Floats) -> None:
        """Refuse a negative exposure, or one that would overflow."""
        if (exposure := self.encoder.exposure) is not None:
            values, name = rows[:, exposure.column], self.schema.names[exposure.column]
            for fault, wrong in ("negative", values < 0), ("too large", values > MAX_VALUE):
                if wrong.any():
                    raise InputError(
                        f"The exposure, {name!r}, is {fault} in row {int(wrong.argmax()) + 1}. "
                        "Correct it."
                    )

    def _require_percentages(self, rows: Floats, given: Mapping[str, Format]) -> None:
        """A frame has no signs, so shares show only by being too small, or too many for chance."""
        for index, column in enumerate(self.schema.columns):
            stored, values = self.training.formats.get(column.name), rows[:, index]
            if stored is None or stored.unit != "%" or column.name in given:
                continue
            if np.count_nonzero(values > 0) >= 3 or not np.any(values >= column.low):
                require_same_unit(column, "%", "", values)

    def targets(
        self, y: Any, rows: Floats, sample_weight: Any = None, *, allow_missing: bool = False
    ) -> Targets:
        """`y` as numbers or class codes, with any exposure of the `rows` that it goes with."""
        targets = self.task.read(
            self.schema.outcome, y, len(rows), sample_weight, allow_missing=allow_missing
        )
        targets, exposure = with_effective_weights(rows, targets), self.encoder.exposure
        return targets.with_extras(exposure=exposure.relative(rows)) if exposure else targets

    def was_trained_on(self, rows: Floats, targets: Targets, errors: float = 3.0) -> bool | None:
        """See `Overlap.includes_training`."""
        inputs, overlap = rows[:, self.encoder.columns], self.training.overlap
        return overlap.includes_training(inputs, targets.values, errors) if overlap else None

    def groups(self, X: Any, by: Any) -> tuple[list[Label], Ints]:
        """The groups of a column of `X`, or of labels beside it, and each row's among them."""
        frame = self.frame(X)
        return group_codes(frame, by, len(frame), self.schema.columns)

    def calibration_groups(self, X: Any) -> Ints | None:
        """Each row's code for `group_column`; None if there is none, or `X` lacks it."""
        if self.calibration is None or (name := self.group_column) is None:
            return None
        if find_name(name, list((frame := self.frame(X)).columns)) is None:
            return None
        labels, codes = self.groups(frame, name)
        return np.nan_to_num(self.calibration.conformal.groups.codes(labels), nan=-1).astype(int)[
            codes
        ]

    def expected(self, predictive: Predictive) -> Floats:
        """(rows,): the mean, the risk, or the probability of the class of interest."""
        values = predictive.expectation
        return values[:, self.positive] if values.ndim > 1 else values

    def expected_draws(self, predictive: Predictive) -> Floats:
        """(draws, rows): `expected` under each posterior draw."""
        return np.atleast_3d(predictive.expectation_draws)[:, :, self.positive]

    def answerable(self, rows: Floats) -> Bools:
        """The rows that the hard rules leave some answer."""
        return np.asarray(~(self.rules.allowed(rows, self.rules.guards).is_empty & self.guard))

    def calibrated(self, shiftable: Shiftable, groups: Ints | None) -> Predictive:
        """The distribution as any calibration corrects it. `groups` are `calibration_groups`."""
        if (calibration := self.calibration) is None:
            return shiftable(())
        shifted = shiftable(calibration.shift) if any(calibration.shift) else None
        return calibration.apply(shiftable(()), groups, shifted)

    def predictive(self, rows: Floats, groups: Ints | None = None) -> Predictive:
        """The distribution for each row, guarded and calibrated."""
        return self.calibrated(self.predictor.shiftable(rows, self.guard), groups)

    def blocks(
        self, rows: Floats, groups: Ints | None = None, also_per_row: int = 0
    ) -> Iterator[tuple[slice, Predictive]]:
        """`predictive`, a block of rows at a time, so that memory does not grow with the table."""

        def calibrated(block: slice, shiftable: Shiftable) -> Predictive:
            return self.calibrated(shiftable, None if groups is None else groups[block])

        return self.predictor.blocks(rows, self.guard, calibrated, self.threads, also_per_row)

    def predict_dist(self, X: Any) -> Any:
        """`predictive` for the user's table."""
        return self.predictive(self.rows(X), self.calibration_groups(X))

    def summarised(self, X: Any, summary: Callable[[Any], np.ndarray]) -> np.ndarray:
        """A summary of each row's distribution, worked out a block at a time."""
        blocks = self.blocks(self.rows(X), self.calibration_groups(X))
        return np.concatenate([summary(predictive) for _, predictive in blocks])

    def scored(
        self, X: Any, y: Any, sample_weight: Any = None
    ) -> Iterator[tuple[Predictive, Targets]]:
        """Each block's distribution, with its targets."""
        require_aligned(X, y=y, sample_weight=sample_weight)
        rows = self.rows(X)
        targets, groups = self.targets(y, rows, sample_weight), self.calibration_groups(X)
        for block, predictive in self.blocks(rows, groups, also_per_row=CRPS_SAMPLES):
            yield predictive, targets[block]


class Estimator(Protocol):
    """What the layers below the estimators need of one."""

    @property
    def fitted_model_(self) -> FittedModel:
        """Raises `NotFittedError` before `fit`."""
