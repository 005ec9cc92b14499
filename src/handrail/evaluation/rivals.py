"""The user's own challengers: an estimator, or the predictions of a model that is in use."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from handrail.errors import InputError
from handrail.evaluation.challengers import CHALLENGERS, class_scores, number_scores
from handrail.evaluation.cross_validation import FoldFit, Table
from handrail.evaluation.folds import Fold
from handrail.evaluation.forecasts import Forecasts, forecasts_of
from handrail.families.tasks import CLASSIFICATION, REGRESSION, SURVIVAL, Task
from handrail.fitted.model import FittedModel
from handrail.predictive.scores import RowScores
from handrail.tables.columns import Column
from handrail.tables.frames import require_aligned
from handrail.utils.arrays import Floats, Ints

_OUR_COLUMNS = ("model", "low", "high", "baseline", *CHALLENGERS)


def read_rivals(challengers: Any, X: Any, rows: int) -> dict[str, Any]:
    """Each one under its title: an estimator, or predictions as rows x (1 or classes)."""
    if not isinstance(challengers, Mapping | None):
        raise InputError("challengers must map names to estimators, or to their predictions.")
    rivals = {}
    for name, rival in (challengers or {}).items():
        title = f"{name} (yours)" if str(name).casefold() in _OUR_COLUMNS else str(name)
        if not hasattr(rival, "fit"):
            require_aligned(X, **{f"challengers[{name!r}]": rival})
            rival = _numbers(str(name), rival, rows)
        rivals[title] = rival
    return rivals


def _numbers(name: str, given: Any, rows: int) -> Floats:
    if np.ndim(given) not in (1, 2) or len(given) != rows:
        raise InputError(
            f"The challenger {name!r} must be an estimator, or a prediction for each of the "
            f"{rows:,} rows."
        )
    columns = pd.DataFrame(given if isinstance(given, pd.DataFrame) else np.asarray(given))
    values = np.column_stack([Column(name).values(cells) for _, cells in columns.items()])
    if (is_blank := np.isnan(values).any(axis=1)).any():
        raise InputError(
            f"The challenger {name!r} has no prediction in row {is_blank.argmax() + 1}. Models "
            "are compared on the same rows, so fill it in, or leave that row out."
        )
    return values


@contextlib.contextmanager
def _blamed_on(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # another library's estimator may raise anything
        raise InputError(f"The challenger {name!r} could not be scored: {error}") from error


def scores_of(
    name: str, rival: Any, model: FittedModel, X: pd.DataFrame, chosen: Ints, ours: Forecasts
) -> RowScores:
    """The scores of a fitted estimator, or of predictions, on the `chosen` rows of `X`.

    `ours` are the model's forecasts for those rows, which give the targets and the settings.
    """
    predict, score = _KINDS[model.task]
    with _blamed_on(name):
        if isinstance(rival, np.ndarray):
            scores = score(model, ours.scores, rival[chosen])
            _require_right_way_round(scores, ours)
            return scores
        figures = predict(rival, model, _as_given(model, X.iloc[chosen]), ours.scores)
        if not all(np.isfinite(each).all() for each in figures):
            raise ValueError("some of its predictions are not finite.")
        return score(model, ours.scores, *figures)


def cross_validated(
    rivals: Mapping[str, Any], whole: FittedModel, table: Table, folds: list[Fold]
) -> dict[str, RowScores]:
    """Each one's scores on the folds' test rows. `whole` is the model's fit to all the rows.

    An estimator is fitted to each fold's other rows. Predictions are taken as they are.
    """
    if not rivals:
        return {}
    fits = [
        FoldFit(whole, fold, forecasts_of(whole, *table.rows(whole, fold[1]))) for fold in folds
    ]
    tested, found = np.concatenate([test for _, test in folds]), {}
    for name, rival in rivals.items():
        if isinstance(rival, np.ndarray):
            found[name] = scores_of(name, rival, whole, table.X, tested, table.pooled(fits))
            continue
        parts = []
        for _, (train, test), forecasts in fits:
            with _blamed_on(name):
                fitted = _fitted(rival, whole, table, train)
            parts.append(scores_of(name, fitted, whole, table.X, test, forecasts))
        found[name] = parts[0].joined(parts[1:])
    return found


def _require_right_way_round(scores: RowScores, ours: Forecasts) -> None:
    """Refuse the chance of the other outcome, which would make any model look far better."""
    if ours.task is REGRESSION or len(ours.names) > 1:
        return
    observed, expected = (each[:, 0] for each in scores.outcomes(ours.weight))
    products = (observed - ours.mean(observed)) * (expected - ours.mean(expected))
    if np.ptp(expected) and ours.interval(products)[1] < 0:
        raise ValueError(
            f"it must be the chance of {ours.names[0]}, but is lower where that came about. If it "
            "is the chance of the opposite, give 1 minus it."
        )


def _as_given(model: FittedModel, X: pd.DataFrame) -> Any:
    return X if model.schema.named else X.to_numpy()


def _fitted(estimator: Any, model: FittedModel, table: Table, train: Ints) -> Any:
    targets, y = table.targets[train], table.y.iloc[train]
    if model.task is SURVIVAL and not hasattr(estimator, "predict_risk"):
        fields = [targets.extras["event"] == 1, targets.values]
        y = np.rec.fromarrays(fields, dtype=[("event", bool), ("time", float)])
    step = f"{estimator.steps[-1][0]}__" if isinstance(estimator, Pipeline) else ""
    weights = {} if np.all(targets.weight == 1) else {f"{step}sample_weight": targets.weight}
    return clone(estimator).fit(_as_given(model, table.X.iloc[train]), y, **weights)


def _predict_number(estimator: Any, model: FittedModel, X: Any, ours: Any) -> Sequence[Floats]:
    with contextlib.suppress(TypeError):  # a pipeline's signature does not tell
        if isinstance(found := estimator.predict(X, return_std=True), tuple):
            return [np.ravel(each) for each in found]
    return [np.ravel(estimator.predict(X))]


def _predict_classes(estimator: Any, model: FittedModel, X: Any, ours: Any) -> Sequence[Floats]:
    proba = np.zeros_like(ours.proba)
    codes = model.schema.target.known_codes(pd.Series(estimator.classes_)).astype(int)
    proba[:, codes] = estimator.predict_proba(X)
    return [proba]


def _predict_risk(estimator: Any, model: FittedModel, X: Any, ours: Any) -> Sequence[Floats]:
    if hasattr(estimator, "predict_risk"):
        return [estimator.predict_risk(X, ours.horizon)]
    if len(model.schema.outcome.causes) > 1:
        raise ValueError("it knows of no competing cause. Give its cumulative incidences instead.")
    return [1 - np.array([curve(ours.horizon) for curve in estimator.predict_survival_function(X)])]


def _one_column(values: Floats) -> Floats:
    if values.size != len(values):
        raise ValueError("it needs one number for each row.")
    return values.ravel()


def _probabilities(values: Floats, subject: str) -> Floats:
    if values.min() < 0 or values.max() > 1:
        raise ValueError(
            f"it runs from {values.min():g} to {values.max():g}. Give the probability of "
            f"{subject}, from 0 to 1."
        )
    return values


def _of_number(model: FittedModel, ours: Any, mean: Floats, std: Floats | None = None) -> RowScores:
    """With `std`, the outcome is taken to be normal. The CRPS is Gneiting and Raftery's (2007)."""
    scores = number_scores(ours, mean := _one_column(mean))
    if std is None:
        return scores
    std = np.maximum(std, 1e-100)
    z, (lower, upper) = (ours.y - mean) / std, stats.norm.interval(ours.level, mean, std)
    crps = std * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5)
    # A density cannot be set beside the probability that a count, or a rule's bound, is given.
    is_density = model.family.name in ("normal", "student", "mixture") and not model.rules.guards
    log_prob = stats.norm.logpdf(ours.y, mean, std) if is_density else scores.log_prob
    return dataclasses.replace(scores, log_prob=log_prob, crps=crps, lower=lower, upper=upper)


def _of_classes(model: FittedModel, ours: Any, proba: Floats) -> RowScores:
    classes = model.schema.classes
    proba = _probabilities(proba, f"the class {classes[model.positive]!r}")
    if proba.shape[1] == 1 and len(classes) == 2:
        proba = np.where(np.arange(2) == model.positive, proba, 1 - proba)
    if proba.shape[1] != len(classes) or not np.allclose(proba.sum(axis=1), 1, atol=0.02):
        raise ValueError(
            f"there are {len(classes)} classes, so each row needs as many probabilities, which "
            "add up to 1. Give those, or an estimator, in Python."
        )
    return class_scores(ours, proba)


def _of_risk(model: FittedModel, ours: Any, risk: Floats) -> RowScores:
    risk = _probabilities(_one_column(risk), f"the event by time {ours.horizon:g}")
    scores: RowScores = dataclasses.replace(ours, log_prob=risk * np.nan, score=risk, risk=risk)
    return scores


_KINDS: dict[Task, tuple[Callable[..., Sequence[Floats]], Callable[..., RowScores]]] = {
    REGRESSION: (_predict_number, _of_number),
    CLASSIFICATION: (_predict_classes, _of_classes),
    SURVIVAL: (_predict_risk, _of_risk),
}
