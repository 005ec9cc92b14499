"""A regularised linear model and gradient boosting, which a reviewer will ask to see beside ours.

They get the columns that the network sees, and none of the rules.
"""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn import ensemble, linear_model, preprocessing
from sklearn.base import clone

from handrail.families.tasks import CLASSIFICATION, REGRESSION, SURVIVAL, Task
from handrail.families.timelines import average_hazards
from handrail.fitted.model import FittedModel
from handrail.predictive.censoring import AalenJohansen
from handrail.predictive.hazards import FirstEvent
from handrail.predictive.intervals import Intervals
from handrail.predictive.scores import ClassScores, RegressionScores, RowScores
from handrail.predictive.survival import Horizons, SurvivalPredictive
from handrail.tables.targets import Targets
from handrail.utils.arrays import Floats

CHALLENGERS = {"linear": "a regularised linear model", "boosting": "gradient boosting"}
_PENALTIES = (0.1, 1.0, 10.0, 100.0, 1000.0)  # in rows
_INNER_FOLDS = 4
_MIN_CLASS_ROWS, _MIN_ROWS = 10, 200  # for boosting to hold some out


class Rows(NamedTuple):
    """`inputs` is rows x inputs."""

    inputs: Floats
    targets: Targets

    @classmethod
    def of(cls, model: FittedModel, rows: Floats, targets: Targets) -> Rows:
        """As the model's network sees them, but with each number kept straight.

        The codes of any random effects come last, for `_with_labels_encoded`.
        """
        encoder = model.encoder.straightened
        inputs = encoder.inputs(rows)[: encoder.width].astype(float)
        codes = [effect.slot(rows) for effect in model.encoder.effects]
        return cls(np.vstack([inputs, *codes]).T, targets)


def _with_labels_encoded(model: FittedModel, train: Rows, test: Rows) -> tuple[Rows, Rows]:
    """A label of a random effect becomes its shrunk mean outcome among other training rows."""
    if not (count := len(model.encoder.effects)):
        return train, test
    observed = model.task.observed_expectations(model.schema.target, train.targets)
    means: list[list[Floats]] = [[], []]
    for outcome in np.atleast_2d(observed.T):
        encoder = preprocessing.TargetEncoder(target_type="continuous", random_state=0)
        outcome = (outcome - outcome.mean()) / (outcome.std() or 1)
        means[0].append(encoder.fit_transform(train.inputs[:, -count:], outcome))
        means[1].append(encoder.transform(test.inputs[:, -count:]))
    train, test = (
        rows._replace(inputs=np.hstack([rows.inputs[:, :-count], *encoded]))
        for rows, encoded in zip((train, test), means, strict=True)
    )
    return train, test


def challenger_scores(
    model: FittedModel, train: Rows, test: Rows, ours: RowScores
) -> dict[str, RowScores]:
    """Each one's scores on the test rows, where `ours` are the model's."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a weak penalty may not converge, and then loses
        train, test = _with_labels_encoded(model, train, test)
        return {name: _FITS[model.task](name, model, train, test, ours) for name in CHALLENGERS}


def _boosting(rows: int, can_hold_out: bool = True) -> dict[str, Any]:
    """Leaves of the usual 20 rows would leave a short table no split."""
    common = {"learning_rate": 0.05, "min_samples_leaf": min(max(rows // 20, 2), 20)}
    if can_hold_out and rows >= _MIN_ROWS:
        return common | {"max_iter": 1000, "early_stopping": True, "random_state": 0}
    return common | {"early_stopping": False, "max_depth": 3, "random_state": 0}


def _log_likelihood(fit: Any, X: Floats, y: Floats, weight: Floats) -> float:
    proba = (fit.predict_proba(X) * (y[:, None] == fit.classes_)).sum(axis=1)
    return float(weight @ np.log(np.maximum(proba, 1e-6)))


def _explained(fit: Any, X: Floats, y: Floats, weight: Floats) -> float:
    return float(np.nan_to_num(fit.score(X, y, weight), nan=0, neginf=-1e9))


def _tuned(
    make: Callable[[float], Any],
    X: Floats,
    y: Floats,
    weight: Floats,
    scorer: Callable[[Any, Floats, Floats, Floats], float] = _explained,
) -> Any:
    """Fitted with the penalty that does best on held-out rows."""
    fold = np.lexsort([np.random.default_rng(0).random(len(y)), y]).argsort() % _INNER_FOLDS
    usable = [held for k in np.unique(fold) if np.ptp(y[~(held := fold == k)])]

    def score(penalty: float) -> float:
        fits = (make(penalty).fit(X[~held], y[~held], weight[~held]) for held in usable)
        pairs = zip(fits, usable, strict=True)
        return sum(scorer(fit, X[held], y[held], weight[held]) for fit, held in pairs)

    return make(max(_PENALTIES, key=score)).fit(X, y, weight)


def _of_classes(name: str, model: FittedModel, train: Rows, test: Rows, ours: Any) -> RowScores:
    X, y, weight = train.inputs, train.targets.values, train.targets.weight
    if name == "linear":
        fit = _tuned(
            lambda p: linear_model.LogisticRegression(C=1 / p, max_iter=300),
            X,
            y,
            weight,
            _log_likelihood,
        )
    else:
        can_hold_out = np.unique(y, return_counts=True)[1].min() >= _MIN_CLASS_ROWS
        settings = _boosting(len(y), can_hold_out)
        fit = ensemble.HistGradientBoostingClassifier(**settings).fit(X, y, weight)
    return class_scores(ours, fit.predict_proba(test.inputs))


def class_scores(ours: ClassScores, proba: Floats) -> ClassScores:
    """Those of other probabilities, rows x classes, for the rows that `ours` are of."""
    chosen = np.maximum(proba[np.arange(len(proba)), ours.y.astype(int)], 1e-15)
    log_prob = np.where(ours.log_prob == -np.inf, -np.inf, np.log(chosen))  # on the same rows
    return dataclasses.replace(ours, log_prob=log_prob, proba=proba)


def number_scores(ours: RegressionScores, mean: Floats) -> RegressionScores:
    """Those of other means, which come with no distribution, for the rows that `ours` are of."""
    unknown = np.full(len(mean), np.nan)
    return dataclasses.replace(
        ours, mean=mean, log_prob=unknown, crps=unknown, lower=unknown, upper=unknown
    )


def _rate_model(name: str, power: float, X: Floats, rate: Floats, weight: Floats) -> Any:
    if name == "boosting":
        return ensemble.HistGradientBoostingRegressor(loss="poisson", **_boosting(len(X))).fit(
            X, rate, weight
        )
    glm = linear_model.TweedieRegressor(power=power, link="log", max_iter=300)
    return _tuned(lambda p: clone(glm).set_params(alpha=p / weight.sum()), X, rate, weight)


def _of_number(name: str, model: FittedModel, train: Rows, test: Rows, ours: Any) -> RowScores:
    X, y, weight = train.inputs, train.targets.values, train.targets.weight
    if ours.power is not None and y.any():
        exposure, unit = train.targets.extras.get("exposure", 1.0), y.mean()
        fit = _rate_model(name, ours.power, X, y / exposure / unit, weight * exposure)
        mean = fit.predict(test.inputs) * unit * test.targets.extras.get("exposure", 1.0)
    elif name == "linear":
        mean = _tuned(linear_model.Ridge, X, y, weight).predict(test.inputs)
    else:
        fit = ensemble.HistGradientBoostingRegressor(**_boosting(len(X))).fit(X, y, weight)
        mean = fit.predict(test.inputs)
    return number_scores(ours, mean)


def _of_time(name: str, model: FittedModel, train: Rows, test: Rows, ours: Any) -> RowScores:
    """For each cause, a Poisson regression with a row for each cell that a row was at risk in."""
    family: Any = model.family
    times, event, weight = train.targets.values, train.targets.extras["event"], train.targets.weight
    curves, hazards = AalenJohansen.of(times, event, weight), []
    averages = average_hazards(train.targets, family.timelines)

    def design(inputs: Floats, cells: np.ndarray, count: int) -> Floats:
        marks = 5 * np.eye(count)[cells] if name == "linear" else cells  # 5 eases the penalty
        return np.column_stack([inputs, marks])

    for cause, timeline in enumerate(family.timelines, 1):
        count, average = len(timeline.starts), averages[cause - 1][:, None]  # which is the offset
        is_event = (event == cause) & (np.arange(count)[:, None] == timeline.cell_of(times))
        at_risk = timeline.at_risk(times) - is_event * timeline.is_jump[:, None] / 2
        # As in Fine and Gray (1999), a row of a later cause stays at risk until it is censored.
        rest = timeline.at_risk(np.full(1, family.follow_up)) - at_risk
        middles = timeline.starts + np.minimum(timeline.widths, family.follow_up) / 2
        staying = curves.followed(middles)[:, None] * curves.event_weights(times, event > cause)
        at_risk = (at_risk + rest * np.minimum(staying, 1)) * ((event == 0) | (event >= cause))
        cell, row = np.nonzero(at_risk)
        exposure = (at_risk * average)[cell, row]
        rates = is_event[cell, row] / exposure
        each = [design(test.inputs, np.full(len(test.inputs), k), count) for k in range(count)]
        found = np.ones((count, len(test.inputs)))
        if rates.any():
            X = design(train.inputs[row], cell, count)
            fit = _rate_model(name, 1, X, rates, exposure * weight[row])
            found = np.stack([*map(fit.predict, each)])
        hazards.append((found * average)[:, :, None])
    events, rows = (
        FirstEvent(family.timelines, tuple(hazards), np.inf),
        np.ones(len(test.inputs), bool),
    )
    horizons = Horizons(ours.horizon, ours.horizon)
    predictive = SurvivalPredictive(events, horizons, Intervals.everything(rows), ~rows, 0)
    return predictive.row_scores(test.targets, 0.9)


_FITS: dict[Task, Callable[[str, FittedModel, Rows, Rows, Any], RowScores]] = {
    CLASSIFICATION: _of_classes,
    REGRESSION: _of_number,
    SURVIVAL: _of_time,
}
