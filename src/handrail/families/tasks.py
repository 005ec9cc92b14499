"""The kinds of target. All families of one task read `y`, and are scored and plotted, alike."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from handrail.errors import InputError, counted, listing
from handrail.predictive.baselines import Baseline, NormalBaseline, SharesBaseline
from handrail.predictive.censoring import AalenJohansen
from handrail.predictive.class_sets import ClassSets
from handrail.predictive.intervals import Intervals
from handrail.tables.columns import Column
from handrail.tables.dtypes import as_written
from handrail.tables.events import (
    read_events,
    read_times,
    require_followed,
    time_and_event,
    with_causes,
    with_censored,
)
from handrail.tables.frames import as_series
from handrail.tables.labels import as_label
from handrail.tables.outcome import Outcome
from handrail.tables.schema import Schema
from handrail.tables.targets import Targets
from handrail.tables.weights import read_weights
from handrail.utils.arrays import Floats

MAX_CLASSES = 1_000
_MAX_FRACTIONAL_CLASSES = 10


class Task(ABC):
    """It holds nothing: `target` is the column as training saw it."""

    name: ClassVar[str]
    error_name: ClassVar[str]  # of `average_errors`
    confidence_name: ClassVar[str]  # of the share of confidence checks that are right

    def cells(self, y: Any, rows: int) -> Any:
        """`y` as a pandas column, or as a frame if it takes more than one."""
        return as_series(y, rows)

    @abstractmethod
    def describe(
        self, y: Any, rows: int, arguments: Mapping[str, Any]
    ) -> tuple[Outcome, np.ndarray]:
        """The outcome, given the estimator's arguments; and any classes as the user gave them."""

    def read(
        self,
        outcome: Outcome,
        y: Any,
        rows: int,
        sample_weight: Any = None,
        *,
        allow_missing: bool = False,
    ) -> Targets:
        """`y` as numbers or class codes."""
        values = self._values(outcome, self.cells(y, rows))
        if not allow_missing and (missing := np.isnan(values)).any():
            raise InputError(
                f"y is missing (NaN) in {counted(int(missing.sum()), 'row')} (first: row "
                f"{int(missing.argmax()) + 1}). Leave those rows out."
            )
        return Targets(values, read_weights(sample_weight, rows))

    @abstractmethod
    def _values(self, outcome: Outcome, cells: Any) -> Floats: ...

    @abstractmethod
    def baseline(self, targets: Targets, shape: tuple[int, ...]) -> Baseline:
        """The answer that ignores X. `shape` is the `expectation_shape`."""

    @abstractmethod
    def any_output(self, target: Column, rows: int) -> Any:
        """For each row, the set of all outputs, which hard rules then narrow."""

    @abstractmethod
    def expectation_shape(self, target: Column) -> tuple[int, ...]:
        """The shape of one row's `Predictive.expectation`."""

    @abstractmethod
    def expectation_range(self, target: Column) -> float:
        """About how far an expectation can vary."""

    @abstractmethod
    def plotted(self, target: Column, positive: int) -> tuple[str, dict[int, str]]:
        """An axis's title, and which entries of an expectation to draw, with their labels."""

    def for_calibration(self, outcome: Outcome, targets: Targets) -> Targets:
        """The targets that a correction of the level is fitted to."""
        return targets

    def outcome_name(self, target: Column, label: str) -> str:
        """What one of the `plotted` entries is an expectation of, in words."""
        return label

    def observed_expectations(self, target: Column, targets: Targets) -> Floats:
        """For each row, what happened, in a form whose average rises with the expectation."""
        return targets.values

    def average_errors(self, mean_losses: Floats) -> Floats:
        """Averages of `Predictive.losses`, as a person reads them."""
        return mean_losses


def _name_of(cells: pd.Series) -> str:
    return "y" if cells.name is None or isinstance(cells.name, int) else str(cells.name)


class Regression(Task):
    """A number."""

    name = "regression"
    error_name, confidence_name = "RMSE", "share inside the interval"

    def describe(
        self, y: Any, rows: int, arguments: Mapping[str, Any]
    ) -> tuple[Outcome, np.ndarray]:
        name = _name_of(cells := as_series(y, rows))
        values = self.read(Outcome.of(Column(name)), cells, rows).values
        target = Column(name, low=float(values.min()), high=float(values.max()))
        return Outcome.of(target), np.zeros(0)

    def _values(self, outcome: Outcome, cells: pd.Series) -> Floats:
        with np.errstate(all="ignore"):  # so that a target on a rule's bound does not break it
            return np.asarray(as_written(outcome.target.values(cells)))

    def baseline(self, targets: Targets, shape: tuple[int, ...]) -> Baseline:
        return NormalBaseline.of(targets)

    def any_output(self, target: Column, rows: int) -> Intervals:
        return Intervals.everything(np.ones(rows, bool))

    def expectation_shape(self, target: Column) -> tuple[int, ...]:
        return ()

    def expectation_range(self, target: Column) -> float:
        return target.high - target.low

    def plotted(self, target: Column, positive: int) -> tuple[str, dict[int, str]]:
        return target.name, {0: target.name}

    def average_errors(self, mean_losses: Floats) -> Floats:
        return np.sqrt(mean_losses)


class Classification(Task):
    """One of several classes."""

    name = "classification"
    error_name, confidence_name = "error rate", "accuracy"

    def describe(
        self, y: Any, rows: int, arguments: Mapping[str, Any]
    ) -> tuple[Outcome, np.ndarray]:
        from sklearn.utils.multiclass import type_of_target

        name = _name_of(cells := as_series(y, rows))
        present = cells.dropna().to_numpy(object if cells.dtype.kind in "mM" else None)
        if present.dtype.kind == "f":
            Column(name).values(cells)  # refuses infinities
        try:
            classes = np.unique(present)
        except TypeError:
            raise InputError(
                f"Unknown label type: {name!r} mixes text and numbers. Convert it to one."
            ) from None
        if (
            classes.dtype.kind in "fc"
            and len(classes) > _MAX_FRACTIONAL_CLASSES
            and type_of_target(classes) == "continuous"
        ):
            raise InputError(
                f"Unknown label type: {name!r} is continuous. Use BNNRegressor, or band it into "
                "classes."
            )
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise InputError(
                f"{name!r} has {len(classes):,} class{'es' * (len(classes) != 1)} "
                f"({listing(map(as_label, classes), 3)}). A classifier needs 2 to {MAX_CLASSES:,}."
            )
        return Outcome.of(Column.of_labels(name, [as_label(label) for label in classes])), classes

    def _values(self, outcome: Outcome, cells: pd.Series) -> Floats:
        return outcome.target.known_codes(cells)

    def baseline(self, targets: Targets, shape: tuple[int, ...]) -> Baseline:
        return SharesBaseline.of(targets, *shape)

    def any_output(self, target: Column, rows: int) -> ClassSets:
        return ClassSets(np.ones((rows, len(target.categories)), bool))

    def expectation_shape(self, target: Column) -> tuple[int, ...]:
        return (len(target.categories),)

    def expectation_range(self, target: Column) -> float:
        return 1.0

    def outcome_name(self, target: Column, label: str) -> str:
        return f"{target.name} = {label}"

    def observed_expectations(self, target: Column, targets: Targets) -> Floats:
        return np.eye(len(target.categories))[targets.codes]

    def plotted(self, target: Column, positive: int) -> tuple[str, dict[int, str]]:
        labels = dict(enumerate(map(str, target.categories)))
        if len(labels) == 2:
            return f"P({target.name} = {labels[positive]})", {positive: labels[positive]}
        return "probability", labels


class TimeToEvent(Regression):
    """A time, and whether the event was seen then. Rules and plots speak of the risk.

    Its targets' extras are `event`, which is 0 for a censored row, 1 for the event and higher for a
    competing one; and the `event_weight` that makes up for the censored rows.
    """

    name = "survival"
    error_name, confidence_name = "Brier score", "share with the event"

    def cells(self, y: Any, rows: int) -> pd.DataFrame:
        if y is None:
            raise InputError("This model requires y to be passed, but the target y is None.")
        time, event = (part.reset_index(drop=True) for part in time_and_event(y, rows))
        return pd.concat([time, event], axis="columns")

    def describe(
        self, y: Any, rows: int, arguments: Mapping[str, Any]
    ) -> tuple[Outcome, np.ndarray]:
        time = Column.of("risk", (cells := self.cells(y, rows)).iloc[:, 0])
        target = Column("risk", high=1.0, unit=time.unit)
        outcome = Outcome(self.name, target, tuple(map(str, cells.columns)))
        outcome = with_censored(outcome, arguments.get("censored"))
        outcome = with_causes(outcome, cells.iloc[:, 1], arguments.get("cause"))
        if (horizon := arguments.get("horizon")) is not None:
            require_followed(horizon, float(self.read(outcome, cells, rows).values.max()))
            outcome = dataclasses.replace(outcome, horizon=float(horizon))
        return outcome, np.zeros(0)

    def any_output(self, target: Column, rows: int) -> Intervals:
        return Intervals(np.zeros((rows, 1)), np.ones((rows, 1)))

    def for_calibration(self, outcome: Outcome, targets: Targets) -> Targets:
        """Follow-up is cut at a horizon that the user chose, so that the risk by then is right."""
        if outcome.horizon is None:
            return targets
        event = targets.extras["event"] * (targets.values <= outcome.horizon)
        cut = dataclasses.replace(targets, values=np.minimum(targets.values, outcome.horizon))
        return cut.with_extras(event=event)

    def read(
        self,
        outcome: Outcome,
        y: Any,
        rows: int,
        sample_weight: Any = None,
        *,
        allow_missing: bool = False,
    ) -> Targets:
        cells = self.cells(y, rows)
        if set(cells.columns) == set(outcome.columns):
            cells = cells[list(outcome.columns)]
        targets = super().read(outcome, cells, rows, sample_weight, allow_missing=allow_missing)
        times, event = (
            np.nan_to_num(targets.values),
            np.nan_to_num(read_events(cells.iloc[:, 1], outcome)),
        )
        if not rows:
            return targets.with_extras(event=event, event_weight=event)
        weights = AalenJohansen.of(times, event, targets.weight).event_weights(times, event == 1)
        return targets.with_extras(event=event, event_weight=weights)

    def _values(self, outcome: Outcome, cells: pd.DataFrame) -> Floats:
        event = read_events(cells.iloc[:, 1], outcome)
        times = read_times(Column(outcome.columns[0], unit=outcome.target.unit), cells.iloc[:, 0])
        return np.where(np.isnan(event), np.nan, times)

    def observed_expectations(self, target: Column, targets: Targets) -> Floats:
        """Events seen less those expected, as in the log-rank test."""
        times, event = targets.values, targets.extras["event"]
        until = np.where(event > 1, np.inf, times)  # a competing event leaves a row at risk
        spared = 1 - AalenJohansen.of(times, event, targets.weight).risk(until)
        return (event == 1) + np.log(np.maximum(spared, 1 / len(times)))

    def average_errors(self, mean_losses: Floats) -> Floats:
        return mean_losses


REGRESSION, CLASSIFICATION, SURVIVAL = Regression(), Classification(), TimeToEvent()


TASKS = {task.name: task for task in (REGRESSION, CLASSIFICATION, SURVIVAL)}


def task_of(schema: Schema) -> Task:
    """The task that the schema's outcome names."""
    return TASKS[schema.outcome.task]
