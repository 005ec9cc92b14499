"""What the regressor and the classifier share."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn import exceptions
from sklearn.base import BaseEstimator

from handrail.arrays import Floats
from handrail.audit import Audit
from handrail.audit.checking import Auditor
from handrail.calibration.metrics import Scores
from handrail.convergence.diagnosis import Diagnosis
from handrail.errors import (
    ConvergenceWarning,
    DataWarning,
    HandrailError,
    InputError,
    RuleWarning,
    counted,
    require_between,
    require_count,
    warn,
)
from handrail.estimators import deciding
from handrail.estimators.arguments import threads_for
from handrail.estimators.evaluation import evaluate
from handrail.estimators.state import LIVE_ARGUMENTS, FittedState
from handrail.estimators.training import train
from handrail.files import PathLike
from handrail.fitting.table import target_values
from handrail.rules.base import Predictive
from handrail.storage.container import write_file
from handrail.tables.frames import as_frame, as_series
from handrail.tables.grouping import group_codes


class NotFittedError(HandrailError, exceptions.NotFittedError):
    """The model has to be fitted first."""


class BNN(BaseEstimator):
    """See `BNNRegressor` and `BNNClassifier`."""

    _task: ClassVar[str]
    guard: bool
    n_jobs: int | None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in vars(self)

    @property
    def _fitted(self) -> FittedState:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call fit(X, y) first."
            )
        return self._state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Infer the posterior.

        Args:
            X: (rows, columns) pandas or polars frame, or array. Numbers, booleans, categories,
                dates and missing values go in as they are.
            y: (rows,) the target. Its name, if it has one, is what rules call it.
            groups: (rows,) labels for rows that are not independent, such as one patient's, or the
                name of a column that holds them. Held-out groups then decide how much each row
                counts for.
        """
        return self._infer(X, y, groups, prior_only=False)

    def fit_prior(self, X: Any, y: Any) -> Self:
        """Draw from the prior alone, rules included, for prior predictive checks (thesis, eq. 2.1).

        `X` and `y` give only the columns, their scales and the classes.
        """
        return self._infer(X, y, None, prior_only=True)

    def _infer(self, X: Any, y: Any, groups: Any, prior_only: bool) -> Self:
        self._adopt(train(self.get_params(deep=False), self._task, X, y, groups, prior_only))
        for message in self._fitted.diagnosis.warnings:
            warn(message, ConvergenceWarning)
        return self

    def _adopt(self, state: FittedState) -> None:
        for stale in (
            "feature_names_in_",
            "rule_prior_",
            "log_evidence_",
            "temperature_",
            "likelihood_power_",
        ):
            self.__dict__.pop(stale, None)
        self._state = state
        schema = state.predictor.schema
        self.n_features_in_ = len(schema.columns)
        if schema.named:
            self.feature_names_in_ = np.array(schema.names, dtype=object)
        if schema.classes:
            self.classes_ = state.predictor.classes
        if state.calibration is not None:
            self.temperature_ = state.calibration.temperature
        if state.likelihood_power is not None:
            self.likelihood_power_ = state.likelihood_power
        if state.vocp is not None:
            self.rule_prior_ = state.vocp
        if state.predictor.posterior.log_evidence is not None:
            units = state.rows * np.log(state.predictor.encoder.target.scale)
            self.log_evidence_ = float(state.predictor.posterior.log_evidence - units)

    def _named(self, X: Any) -> pd.DataFrame:
        with warnings.catch_warnings():  # `_rows` has said all there is to say
            warnings.simplefilter("ignore", DataWarning)
            return self._fitted.predictor.schema.align(*as_frame(X), type(self).__name__)

    def _rows(self, X: Any, also: frozenset[int] = frozenset()) -> Floats:
        """`X` in the training layout, after warning of anything that needs care."""
        predictor = self._fitted.predictor
        frame = predictor.schema.align(*as_frame(X), type(self).__name__)
        rows = predictor.schema.rows(frame, predictor.needed_columns(self.guard) | also)
        for note, flagged, advice, category in predictor.flags(rows, self.guard):
            if category is not None:
                where = (
                    f"{counted(int(flagged.sum()), 'row')} (first: row {int(flagged.argmax()) + 1})"
                )
                warn(f"In {where}, {note}. {advice}", category)
        return rows

    def _targets(self, y: Any, rows: int) -> Floats:
        return target_values(self._fitted.predictor.schema.target, as_series(y, rows))

    def _calibrator(
        self, X: Any, rows: int, conformal: bool
    ) -> Callable[[slice, Predictive], Predictive]:
        """What turns a stretch's predictive distribution into the calibrated one."""
        calibration = self._fitted.calibration
        if calibration is None:
            return lambda _, predictive: predictive
        if not conformal:
            return lambda _, predictive: calibration.apply(predictive, None)
        groups = np.zeros(rows, int)
        if calibration.group_column:
            labels, codes = group_codes(self._named(X), calibration.group_column, rows)
            groups = calibration.conformal.groups.codes(labels).astype(int)[codes]
        return lambda stretch, predictive: calibration.apply(predictive, groups[stretch])

    def _blocks(self, X: Any, rows: Floats, conformal: bool) -> Iterator[tuple[slice, Predictive]]:
        calibrated = self._calibrator(X, len(rows), conformal)
        for stretch, predictive in self._fitted.predictor.blocks(
            rows, self.guard, threads_for(self.n_jobs)
        ):
            yield stretch, calibrated(stretch, predictive)

    def _scored(self, X: Any, y: Any, conformal: bool) -> Iterator[tuple[Predictive, Floats]]:
        """Each stretch's distribution, with its targets as numbers or class codes."""
        rows = self._rows(X)
        targets = self._targets(y, len(rows))
        for stretch, predictive in self._blocks(X, rows, conformal):
            yield predictive, targets[stretch]

    def _predictive(self, X: Any) -> Any:
        rows = self._rows(X)
        return self._calibrator(X, len(rows), True)(
            slice(None), self._fitted.predictor.predictive(rows, self.guard)
        )

    def _streamed(
        self, X: Any, summary: Callable[[Any], np.ndarray], conformal: bool = False
    ) -> np.ndarray:
        return np.concatenate(
            [summary(predictive) for _, predictive in self._blocks(X, self._rows(X), conformal)]
        )

    def calibrate(
        self,
        X: Any,
        y: Any,
        by: str | None = None,
        max_error: float | None = None,
        *,
        confidence: float = 0.95,
    ) -> Self:
        """Correct the model's confidence on rows that it was not fitted to.

        Probabilities, or the noise, get a temperature. Intervals and prediction sets become
        conformal. Calibrating again starts afresh.

        Args:
            by: A column whose every group should get the coverage, or ``"class"`` for each class.
            max_error: For classes: `decide` refers enough rows to keep the share of wrong
                predictions among the rest at or below this, with the given `confidence`.
        """
        rows = self._rows(X)
        targets = self._targets(y, len(rows))
        calibration = deciding.calibrate(
            self._fitted, self.guard, self._named(X), rows, targets, by, max_error, confidence
        )
        self._adopt(dataclasses.replace(self._fitted, calibration=calibration))
        return self

    def decide(self, X: Any) -> pd.DataFrame:
        """For each row: the `prediction`, whether to `refer` it to a person, and the `reason`.

        A row is referred if it is unlike the training rows, if a hard rule could not be checked
        for it, or if it is too uncertain for the `max_error` given to `calibrate`.
        """
        parts = [
            (predictive._prediction, reason)
            for predictive, reason in self._decisions(X, self._rows(X), False)
        ]
        prediction, reason = (np.concatenate(column) for column in zip(*parts, strict=True))
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(
            {"prediction": prediction, "refer": reason != "", "reason": reason}, index=index
        )

    def _decisions(
        self, X: Any, rows: Floats, conformal: bool
    ) -> Iterator[tuple[Predictive, np.ndarray]]:
        calibrated = self._calibrator(X, len(rows), conformal)
        for stretch, predictive in self._fitted.predictor.blocks(
            rows, self.guard, threads_for(self.n_jobs)
        ):
            yield (
                calibrated(stretch, predictive),
                deciding.referrals(self._fitted, self.guard, rows[stretch], predictive),
            )

    def evaluate(self, X: Any, y: Any, *, by: Any = None, level: float = 0.9) -> Scores:
        """Score the model on rows that it was not fitted to.

        Args:
            by: A column's name, or (rows,) labels, to get the scores of each group as well.
            level: The probability of the intervals whose coverage and width are scored.

        Returns:
            Scores in the target's units, with those of a model that ignores `X` under
            ``"baseline"``. The log-likelihood is per row, and leaves out the rows whose target a
            hard rule forbids; ``"rule_conflicts"`` counts them.
        """
        require_between("level", level, 0, 1)
        groups = None
        if by is not None:
            named = self._named(X)
            groups = group_codes(named, by, len(named))
        scored = self._scored(X, y, conformal=self._task == "regression")
        return evaluate(scored, self._fitted.baseline, groups, level)

    def audit(
        self, X: Any = None, y: Any = None, *, points: int = 10_000, margin: float | None = None
    ) -> Audit:
        """Check each rule on fresh points, on the rows of `X`, and by counterexample search.

        Args:
            y: With it, the audit also counts the rows whose observed target breaks a rule.
            points: Fresh points for each rule; a fifth as many for rules about pairs of rows.
            margin: How many data ranges past the data to look; by default, as far as in fitting.
        """
        state = self._fitted
        require_count("points", points)
        if margin:
            require_between("margin", margin)
        if X is None and y is not None:
            raise InputError("y needs X: pass both or neither.")
        predictor = state.predictor
        rows = (
            np.zeros((0, self.n_features_in_))
            if X is None
            else self._rows(X, predictor.rules.columns)
        )
        targets = None
        if y is not None:  # a row without a target can still be audited
            target, cells = predictor.schema.target, as_series(y, len(rows))
            targets = target.known_codes(cells) if target.categories else target.values(cells)
        rng = np.random.default_rng([predictor.seed, 1])  # other points than those of the fit
        auditor = Auditor(
            predictor,
            self.guard,
            state.calibration.temperature if state.calibration else 1.0,
            state.margin if margin is None else margin,
            points,
            rng,
        )
        audit = Audit(tuple(auditor.audit(rule, rows, targets) for rule in predictor.rules.rules))
        for rule in audit.rules:
            if rule.holds is None:
                warn(f"The rule {rule.text!r} was {rule.verdict}.", RuleWarning)
        return audit

    def diagnose(self) -> Diagnosis:
        """Whether inference converged: `.ok`, `.warnings` and the figures behind them."""
        return self._fitted.diagnosis

    def report(
        self, path: PathLike, X: Any = None, y: Any = None, *, by: str | None = None
    ) -> None:
        """Write one self-contained HTML file for a reviewer. Give held-out rows, if you have them.

        Args:
            by: A column whose groups get their own scores, beside those that the report picks.
        """
        from handrail.report.page import write_report  # Matplotlib is slow to import

        write_report(self, path, X, y, by)

    def save(self, path: PathLike) -> None:
        """Write one file, atomically. It holds no code and no training rows; `load` reads it."""
        live = {name: getattr(self, name) for name in LIVE_ARGUMENTS}
        write_file(path, self._task, {"state": self._fitted, "live": live})
