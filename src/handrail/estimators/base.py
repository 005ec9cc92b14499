"""What the regressor and the classifier share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import exceptions
from sklearn.base import BaseEstimator

from handrail.arrays import Floats
from handrail.audit import Audit
from handrail.audit.checking import Auditor
from handrail.calibration.metrics import Baseline, Scores
from handrail.diagnostics import Diagnosis
from handrail.errors import ConvergenceWarning, HandrailError, InputError, RuleWarning, counted, require_between, require_count, warn
from handrail.estimators.arguments import plan_for, run_for
from handrail.estimators.evaluation import evaluate
from handrail.estimators.state import FittedState
from handrail.files import PathLike
from handrail.fitting import pipeline
from handrail.fitting.table import prepare, target_values
from handrail.fitting.vocp import VOCP
from handrail.rules.source import read_rules
from handrail.storage.container import write_file
from handrail.tables.frames import as_frame, as_series

# These take effect without fitting again, so a file records them as they are when it is saved.
_LIVE_ARGUMENTS = ("guard", "n_jobs", "verbose")


class NotFittedError(HandrailError, exceptions.NotFittedError):
    """The model has to be fitted first."""


class BNN(BaseEstimator):
    """See `BNNRegressor` and `BNNClassifier`."""

    _task: ClassVar[str]
    guard: bool

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in vars(self)

    @property
    def _fitted(self) -> FittedState:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit(X, y) first.")
        return self._state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Infer the posterior.

        Args:
            X: (rows, columns) pandas or polars frame, or array. Numbers, booleans, categories,
                dates and missing values go in as they are.
            y: (rows,) the target. Its name, if it has one, is what rules call it.
            groups: (rows,) labels for rows that are not independent, such as one patient's.
        """
        return self._infer(X, y, groups, prior_only=False)

    def fit_prior(self, X: Any, y: Any) -> Self:
        """Draw from the prior alone, rules included, for prior predictive checks (thesis, eq. 2.1).

        `X` and `y` give only the columns, their scales and the classes.
        """
        return self._infer(X, y, None, prior_only=True)

    def _infer(self, X: Any, y: Any, groups: Any, prior_only: bool) -> Self:
        arguments = self.get_params(deep=False)
        plan = plan_for(arguments)
        run = run_for(arguments, plan.seed)
        statements = read_rules(arguments["rules"])
        classifies = self._task == "classification"
        earlier = plan.rule_prior if isinstance(plan.rule_prior, VOCP) else None
        if earlier is not None and bool(earlier.schema.classes) != classifies:
            raise InputError(f"The learnt prior is not one for {self._task}.")
        table, _ = prepare(
            X,
            y,
            earlier._with_rules(statements) if earlier else statements,
            classifies=classifies,
            rule_only=() if arguments["rule_only"] is None else arguments["rule_only"],
            drops_conflicts=arguments["conflicts"] == "drop",
            earlier=earlier and (earlier.schema, earlier.classes),
        )
        fit = pipeline.fit(table, plan, run, prior_only=prior_only)
        state = FittedState(
            arguments=FittedState.storable_arguments(arguments, statements, plan),
            predictor=fit.predictor,
            diagnosis=fit.diagnosis,
            vocp=fit.vocp,
            baseline=Baseline.of(table.y, len(table.classes)),
            margin=plan.points.margin,
            rows=len(table.y),
        )
        self._adopt(state)
        for message in fit.diagnosis.warnings:
            warn(message, ConvergenceWarning)
        return self

    def _adopt(self, state: FittedState) -> None:
        for stale in ("feature_names_in_", "rule_prior_", "log_evidence_"):
            vars(self).pop(stale, None)
        self._state = state
        schema = state.predictor.schema
        self.n_features_in_ = len(schema.columns)
        if schema.named:
            self.feature_names_in_ = np.array(schema.names, dtype=object)
        if schema.classes:
            self.classes_ = state.predictor.classes
        if state.vocp is not None:
            self.rule_prior_ = state.vocp
        if state.predictor.posterior.log_evidence is not None:
            units = state.rows * np.log(state.predictor.encoder.target.scale)
            self.log_evidence_ = float(state.predictor.posterior.log_evidence - units)

    def _rows(self, X: Any, also: frozenset[int] = frozenset()) -> Floats:
        """`X` in the training layout, after warning of anything that needs care."""
        predictor = self._fitted.predictor
        frame = predictor.schema.align(*as_frame(X), type(self).__name__)
        rows = predictor.schema.rows(frame, predictor.needed_columns(self.guard) | also)
        for note, flagged, advice, category in predictor.flags(rows, self.guard):
            if category is not None:
                where = f"{counted(int(flagged.sum()), 'row')} (first: row {int(flagged.argmax()) + 1})"
                warn(f"In {where}, {note}. {advice}", category)
        return rows

    def _targets(self, y: Any, rows: int) -> Floats:
        return target_values(self._fitted.predictor.schema.target, as_series(y, rows))

    def _predictive(self, X: Any) -> Any:
        return self._fitted.predictor.predictive(self._rows(X), self.guard)

    def _streamed(self, X: Any, summary: Callable[[Any], np.ndarray]) -> np.ndarray:
        blocks = self._fitted.predictor.blocks(self._rows(X), self.guard)
        return np.concatenate([summary(predictive) for _, predictive in blocks])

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
        rows = self._rows(X)
        return evaluate(self._fitted, self.guard, X, rows, self._targets(y, len(rows)), by, level)

    def audit(self, X: Any = None, y: Any = None, *, points: int = 10_000, margin: float | None = None) -> Audit:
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
        rows = np.zeros((0, self.n_features_in_)) if X is None else self._rows(X, predictor.rules.columns)
        targets = None if y is None else self._targets(y, len(rows))
        rng = np.random.default_rng([predictor.seed, 1])  # other points than those of the fit
        auditor = Auditor(predictor, self.guard, state.margin if margin is None else margin, points, rng)
        audit = Audit(tuple(auditor.audit(rule, rows, targets) for rule in predictor.rules.rules))
        for rule in audit.rules:
            if rule.holds is None:
                warn(f"The rule {rule.text!r} was {rule.verdict}.", RuleWarning)
        return audit

    def diagnose(self) -> Diagnosis:
        """Whether inference converged: `.ok`, `.warnings` and the figures behind them."""
        return self._fitted.diagnosis

    def save(self, path: PathLike) -> None:
        """Write one file, atomically. It holds no code and no training rows; `load` reads it."""
        live = {name: getattr(self, name) for name in _LIVE_ARGUMENTS}
        write_file(path, self._task, {"state": self._fitted, "live": live})
