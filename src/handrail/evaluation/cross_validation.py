"""Predicting each fold of a table from a fit to the others."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from handrail.errors import HandrailWarning, InputError, listing
from handrail.evaluation.folds import Fold
from handrail.evaluation.forecasts import Forecasts, forecasts_of
from handrail.fitted.model import FittedModel
from handrail.tables.targets import Targets
from handrail.utils.arrays import Floats, Ints


class FoldFit(NamedTuple):
    """A fit to the rows of `fold[0]`, and what it said of those of `fold[1]`."""

    model: FittedModel
    fold: Fold
    forecasts: Forecasts


@dataclass(frozen=True, eq=False)
class Table:
    """`X` and `y` are the user's, in pandas. `targets` are `y` as the fit to all rows read it.

    Rows that share one of `groups` are one person's, and those that share one of `copies` are one.
    """

    X: pd.DataFrame
    y: Any
    targets: Targets
    groups: Ints | None
    copies: Ints | None

    @property
    def clusters(self) -> Ints | None:
        """Rows that share one are not independent."""
        return self.copies if self.groups is None else self.groups

    def without_copies(self, chosen: Ints) -> Ints:
        """The first of each set of copies."""
        if self.copies is None:
            return chosen
        return chosen[np.sort(np.unique(self.copies[chosen], return_index=True)[1])]

    def rows(self, model: FittedModel, chosen: Ints) -> tuple[Floats, Targets]:
        """Some rows as a fold's model reads them."""
        rows, targets = model.rows(self.X.iloc[chosen]), self.targets[chosen]
        exposure = model.encoder.exposure
        return rows, targets.with_extras(exposure=exposure.relative(rows)) if exposure else targets

    def require_every_class(self, whole: FittedModel, folds: list[Fold]) -> None:
        """Refuse folds that could not learn a class."""
        classes = whole.schema.classes
        for train, _ in folds:
            if absent := set(range(len(classes))) - set(self.targets.values[train]):
                raise InputError(
                    f"One fold has no row of {listing(classes[code] for code in absent)} to learn "
                    "from. Merge rare classes, or use fewer folds."
                )

    def fits(self, estimator: Any, folds: list[Fold]) -> list[FoldFit]:
        """The fit to all rows has given every warning that the table deserves."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", HandrailWarning)
            return list(self._fits(estimator, folds))

    def _fits(self, estimator: Any, folds: list[Fold]) -> Iterator[FoldFit]:
        for number, (train, test) in enumerate(folds, 1):
            groups = None if self.groups is None else self.groups[train]
            weight = self.targets[train].sample_weight
            try:
                fit = clone(estimator).fit(
                    self.X.iloc[train], self.y.iloc[train], groups=groups, sample_weight=weight
                )
            except InputError as error:
                raise type(error)(f"In fold {number} of {len(folds)}: {error}") from error
            model = fit.fitted_model_
            forecasts = forecasts_of(model, *self.rows(model, test))
            yield FoldFit(model, (train, test), forecasts)

    def pooled(self, fits: list[FoldFit]) -> Forecasts:
        """Every fold's forecasts, in the order of the folds."""
        tested = np.concatenate([fit.fold[1] for fit in fits])
        clusters = None if self.clusters is None else self.clusters[tested]
        return dataclasses.replace(Forecasts.joined([f.forecasts for f in fits]), clusters=clusters)
