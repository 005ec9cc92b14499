"""The kinds of target. All families of one task read `y`, and are scored and plotted, alike."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.utils.multiclass import type_of_target

from handrail.errors import InputError, counted, listing
from handrail.predictive.baselines import Baseline, NormalBaseline, SharesBaseline
from handrail.predictive.class_sets import ClassSets
from handrail.predictive.intervals import Intervals
from handrail.tables.columns import Column
from handrail.tables.frames import as_series
from handrail.tables.labels import as_label
from handrail.tables.targets import Targets
from handrail.utils.arrays import Floats

MAX_CLASSES = 1_000
_MAX_FRACTIONAL_CLASSES = 10


class Task(ABC):
    """It holds nothing: `target` is the column as training saw it."""

    name: ClassVar[str]
    default_family: ClassVar[str]
    error_name: ClassVar[str]  # of `average_errors`
    confidence_name: ClassVar[str]  # of the share of confidence checks that are right

    @abstractmethod
    def describe(self, y: Any, rows: int) -> tuple[Column, np.ndarray]:
        """The training target's column, and its classes as the user gave them, if it has any."""

    def read(self, target: Column, y: Any, rows: int, *, allow_missing: bool = False) -> Targets:
        """`y` as numbers or class codes."""
        values = self._values(target, as_series(y, rows))
        if not allow_missing and (missing := np.isnan(values)).any():
            raise InputError(
                f"y is missing (NaN) in {counted(int(missing.sum()), 'row')} (first: row "
                f"{int(missing.argmax()) + 1}). Leave those rows out."
            )
        return Targets(values)

    @abstractmethod
    def _values(self, target: Column, cells: pd.Series) -> Floats: ...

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
    def plotted(self, target: Column) -> tuple[str, dict[int, str]]:
        """An axis's title, and which entries of an expectation to draw, with their labels."""

    def average_errors(self, mean_losses: Floats) -> Floats:
        """Averages of `Predictive.losses`, as a person reads them."""
        return mean_losses


def _name_of(cells: pd.Series) -> str:
    return "y" if cells.name is None or isinstance(cells.name, int) else str(cells.name)


class Regression(Task):
    """A number."""

    name, default_family = "regression", "normal"
    error_name, confidence_name = "RMSE", "share inside the interval"

    def describe(self, y: Any, rows: int) -> tuple[Column, np.ndarray]:
        name = _name_of(cells := as_series(y, rows))
        values = self.read(Column(name), cells, rows).values
        return Column(name, low=float(values.min()), high=float(values.max())), np.zeros(0)

    def _values(self, target: Column, cells: pd.Series) -> Floats:
        return target.values(cells)

    def baseline(self, targets: Targets, shape: tuple[int, ...]) -> Baseline:
        return NormalBaseline.of(targets)

    def any_output(self, target: Column, rows: int) -> Intervals:
        return Intervals.everything(np.ones(rows, bool))

    def expectation_shape(self, target: Column) -> tuple[int, ...]:
        return ()

    def expectation_range(self, target: Column) -> float:
        return target.high - target.low

    def plotted(self, target: Column) -> tuple[str, dict[int, str]]:
        return target.name, {0: target.name}

    def average_errors(self, mean_losses: Floats) -> Floats:
        return np.sqrt(mean_losses)


class Classification(Task):
    """One of several classes."""

    name, default_family = "classification", "categorical"
    error_name, confidence_name = "error rate", "accuracy"

    def describe(self, y: Any, rows: int) -> tuple[Column, np.ndarray]:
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
        return Column.of_labels(name, [as_label(label) for label in classes]), classes

    def _values(self, target: Column, cells: pd.Series) -> Floats:
        return target.known_codes(cells)

    def baseline(self, targets: Targets, shape: tuple[int, ...]) -> Baseline:
        return SharesBaseline.of(targets, *shape)

    def any_output(self, target: Column, rows: int) -> ClassSets:
        return ClassSets(np.ones((rows, len(target.categories)), bool))

    def expectation_shape(self, target: Column) -> tuple[int, ...]:
        return (len(target.categories),)

    def expectation_range(self, target: Column) -> float:
        return 1.0

    def plotted(self, target: Column) -> tuple[str, dict[int, str]]:
        labels = dict(enumerate(map(str, target.categories)))
        if len(labels) == 2:
            return f"P({target.name} = {labels[1]})", {1: labels[1]}
        return "probability", labels


REGRESSION, CLASSIFICATION = Regression(), Classification()


def task_of(target: Column) -> Task:
    """The task that a target's column stands for."""
    return CLASSIFICATION if target.categories else REGRESSION
