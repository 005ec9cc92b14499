"""What the estimators share: a scikit-learn shell around a `FittedModel`."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn import exceptions
from sklearn.base import BaseEstimator

from handrail.audit import Audit
from handrail.audit.auditor import audit
from handrail.decisions.counterfactuals import Question, counterfactuals
from handrail.decisions.effects import effects
from handrail.decisions.proposals import propose
from handrail.decisions.totals import Total, total
from handrail.errors import (
    ConvergenceWarning,
    HandrailError,
    HandrailWarning,
    InputError,
    require_flag,
    warn,
)
from handrail.estimators.recoding import CallersClasses, callers_classes, require_own_classes
from handrail.evaluation.assessment import Assessment
from handrail.evaluation.drift.comparison import drift
from handrail.evaluation.findings import Verdict
from handrail.evaluation.report.cover import Cover, Report
from handrail.evaluation.scores import Evaluation, evaluate
from handrail.evaluation.suggestions.result import Suggestions
from handrail.evaluation.suggestions.search import suggest_rules
from handrail.families.tasks import Task
from handrail.fitted.calibrator import calibrate
from handrail.fitted.explanation import Explanation, explain
from handrail.fitted.export import export_model
from handrail.fitted.file_schema import LIVE_ARGUMENTS, file_digest, save_model
from handrail.fitted.model import FittedModel
from handrail.fitted.referral import decide
from handrail.fitted.vocp import VOCP
from handrail.methods import Method
from handrail.methods.convergence.diagnosis import Diagnosis
from handrail.priors import Conditional
from handrail.tables.frames import frame_digest, require_aligned
from handrail.tables.source import Source
from handrail.training.preview import check_rules
from handrail.training.trainer import training
from handrail.utils.files import PathLike
from handrail.utils.threads import threads_for


class NotFittedError(HandrailError, exceptions.NotFittedError):
    """The model has to be fitted first."""


class BNN(BaseEstimator):
    """See `BNNRegressor`, `BNNClassifier` and `BNNSurvival`."""

    _task: ClassVar[Task]
    _callers_classes: CallersClasses = ()

    def __init__(
        self,
        rules: Any = None,
        *,
        method: str | Method = "auto",
        hidden: Sequence[int] | str = "auto",
        activation: str = "silu",
        prior_std: float | None = None,
        standardize: bool = True,
        rule_prior: str | Conditional | VOCP = "conditional",
        guard: bool = True,
        conflicts: str = "keep",
        rule_only: Sequence[str] | None = None,
        use: Sequence[str] | None = None,
        random_effects: Sequence[str] | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool | None = None,
        checkpoint: PathLike | None = None,
        checkpoint_seconds: float = 30.0,
        network: Any = None,
        time_budget: float | None = None,
        scheduler: Any = None,
    ) -> None:
        self.rules = rules
        self.method = method
        self.hidden = hidden
        self.activation = activation
        self.prior_std = prior_std
        self.standardize = standardize
        self.rule_prior = rule_prior
        self.guard = guard
        self.conflicts = conflicts
        self.rule_only = rule_only
        self.use = use
        self.random_effects = random_effects
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.checkpoint = checkpoint
        self.checkpoint_seconds = checkpoint_seconds
        self.network = network
        self.time_budget = time_budget
        self.scheduler = scheduler

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_clone__(self) -> Self:
        cloned: Self = super().__sklearn_clone__()
        if self.rules is not None and (classes := self._callers_classes or callers_classes()):
            cloned._callers_classes = classes
        return cloned

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. On a fitted model, `guard` takes effect at once."""
        if self.__sklearn_is_fitted__() and "guard" in params:
            require_flag("guard", params["guard"])
        return super().set_params(**params)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    @property
    def _fitted(self) -> FittedModel:
        return self._with_outcome(self._as_stored)

    def _with_outcome(self, model: FittedModel) -> FittedModel:
        """The model with the present horizon or threshold, which may be changed after a fit."""
        return model

    @property
    def _as_stored(self) -> FittedModel:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call fit(X, y) first."
            )
        return self._model

    @property
    def fitted_model_(self) -> FittedModel:
        """What the rest of the package works on. It is internal, and may change in any release."""
        return self._fitted.with_settings(self.guard, threads_for(self.n_jobs), type(self).__name__)

    def fit(self, X: Any, y: Any, *, sample_weight: Any = None, groups: Any = None) -> Self:
        """Infer the posterior.

        Args:
            X: (rows, columns) pandas or polars frame, or array. Numbers, booleans, categories,
                dates and missing values go in as they are.
            y: (rows,) the target. Its name, if it has one, is what rules call it.
            groups: (rows,) labels for rows that are not independent, such as one patient's, or the
                name of a column that holds them. Held-out groups then decide how much each row
                counts for. By default, they are those of an identifier that repeats.
            sample_weight: (rows,) how many rows each counts as. A weight of 2 counts a row twice.
                Weights that cannot be counts, such as a survey's, say only how much rows matter.
        """
        return self._infer(X, y, groups, sample_weight)

    def _fit_and_save(self, path: PathLike, source: Source, X: Any, y: Any, **given: Any) -> Self:
        """As `fit` and then `save`, but the checkpoint outlives a save that fails."""
        return self._infer(X, y, **given, path=path, source=source)

    def check_rules(self, X: Any, y: Any) -> pd.DataFrame:
        """Read the rules against a table, without fitting. It raises and warns as `fit` would.

        Returns:
            A line for each rule: the `rule` as written, its `standard_form`, whether it is `hard`,
            how many `rows` meet its condition, and how many `conflicts` with it the targets have.
        """
        return check_rules(self.get_params(deep=False), self._task, X, y)

    def fit_prior(self, X: Any, y: Any) -> Self:
        """Draw from the prior alone, rules included, for prior predictive checks (thesis, eq. 2.1).

        `X` and `y` give only the columns, their scales and the classes.
        """
        return self._infer(X, y, None, None, prior_only=True)

    def _infer(
        self,
        X: Any,
        y: Any,
        groups: Any,
        sample_weight: Any,
        prior_only: bool = False,
        path: PathLike | None = None,
        source: Source | None = None,
    ) -> Self:
        arguments = self.get_params(deep=False)
        require_own_classes(self.rules, y, self._callers_classes)
        with training(arguments, self._task, X, y, groups, sample_weight, prior_only) as model:
            summary = dataclasses.replace(model.training, source=source)
            self._adopt(dataclasses.replace(model, training=summary))
            if path is not None:
                self.save(path)
        for message in self._model.diagnosis.warnings:
            warn(message, ConvergenceWarning)
        return self

    def _adopt(self, model: FittedModel) -> None:
        self._model, schema = model, model.schema
        attributes = {
            "n_features_in_": len(schema.columns),
            "feature_names_in_": np.array(schema.names, dtype=object) if schema.named else None,
            "classes_": model.family.labels if schema.classes else None,
            "positive_class_": model.family.labels[model.positive] if schema.classes else None,
            "likelihood_": model.family.name,
            "plan_": model.plan,
            "temperature_": model.calibration and model.calibration.temperature,
            "likelihood_power_": model.training.likelihood_power,
            "rule_prior_": model.learnt_prior,
            "log_evidence_": model.log_evidence,
        }
        for name, value in attributes.items():
            if value is None:
                self.__dict__.pop(name, None)
            else:
                setattr(self, name, value)

    def calibrate(
        self,
        X: Any,
        y: Any,
        by: str | None = None,
        max_error: float | None = None,
        *,
        confidence: float = 0.95,
        sample_weight: Any = None,
    ) -> Self:
        """Correct the model's level and confidence on rows that it was not fitted to.

        Predictions get a shift, and probabilities or the noise a temperature. Intervals and
        prediction sets become conformal. Calibrating again starts afresh.

        Args:
            by: A column whose every group should get the coverage, or ``"class"`` for each class.
            max_error: For classes: `decide` refers enough rows to keep the share of wrong
                predictions among the rest at or below this, with the given `confidence`.
            sample_weight: (rows,) how many rows each counts as.
        """
        afresh = dataclasses.replace(self._as_stored, calibration=None, file_digest=None)
        afresh = self._with_outcome(afresh)
        model = afresh.with_settings(self.guard, threads_for(self.n_jobs), type(self).__name__)
        self._adopt(calibrate(model, X, y, by, max_error, confidence, sample_weight))
        return self

    def _name_calibration(self, source: Source) -> Self:
        """Record the file that `calibrate` was just given the rows of."""
        if calibration := self._model.calibration:
            named = dataclasses.replace(calibration, source=source)
            self._adopt(dataclasses.replace(self._model, calibration=named))
        return self

    def decide(self, X: Any, costs: Mapping[Any, float] | None = None) -> pd.DataFrame:
        """For each row: the `prediction`, whether to `refer` it to a person, and the `reason`.

        A row is referred when it is unlike the training rows, when a hard rule could not be
        checked, or when it is too uncertain for the `max_error` given to `calibrate`.

        Args:
            costs: For classes, the cost of missing each; by default 1. The prediction is then the
                class of least expected cost.
        """
        return decide(self.fitted_model_, X, costs)

    def explain(self, X: Any, *, background: Any = None) -> Explanation:
        """How far each column of each row pushes its prediction: its Shapley value.

        Args:
            background: Rows to compare with. By default, made-up ones like the training rows.
        """
        return explain(self.fitted_model_, X, background)

    def effects(self, X: Any, column: str, values: Any = None, level: float = 0.95) -> pd.DataFrame:
        """The average prediction if every row of `X` had each value of one column.

        It describes the model, and is a cause only if nothing unrecorded confounds it. For classes
        it speaks of the class of interest, and for survival of the risk by the horizon.

        Args:
            values: By default, the column's labels; or its values in `X`, or five percentiles.
            level: The probability of the intervals, which show the model's doubt without noise.

        Returns:
            A line for each value: `mean`, `low` and `high`, in the target's units; and its
            `difference` from the first value and its `ratio` to it, each with `_low` and `_high`.
        """
        return effects(self.fitted_model_, X, column, values, level)

    def total(self, X: Any, level: float = 0.9) -> Total:
        """The sum of the rows' outcomes, or the number of cases: `.mean`, `.low` and `.high`.

        The interval includes the noise, which is taken to be independent between rows.
        """
        return total(self.fitted_model_, X, level)

    def counterfactuals(
        self,
        X: Any,
        goal: str,
        vary: Any,
        where: str | None = None,
        cost: str | None = None,
        confidence: float | None = None,
    ) -> pd.DataFrame:
        """For each row, the least change that meets a goal. It describes the model, not causes.

        Args:
            goal: In the rule language, such as ``"P(bad) <= 0.2"`` or ``"strength >= 40"``.
            vary: The columns that may change; or a mapping from them to ``(low, high)`` or to
                labels. The default range is the training range.
            where: A condition that the changed row must meet.
            cost: An expression to minimise. By default it is the sum of the changes, each in its
                column's robust standard deviations, with 1 for a changed label.
            confidence: A number's goal must hold for the outcome with this probability.

        Returns:
            `X` with the changes, whether one was `found`, and the `prediction`, which for classes
            is the goal's probability. A row for which none was found is unchanged.
        """
        model = self.fitted_model_
        return counterfactuals(model, X, Question.of(model, goal, vary, where, cost, confidence))

    def propose(
        self,
        n: int,
        goal: str = "maximize",
        vary: Any = None,
        where: str | None = None,
        candidates: Any = None,
    ) -> pd.DataFrame:
        """`n` different rows to try next, with each one's `prediction` and 90% `low` and `high`.

        Args:
            goal: ``"maximize"`` or ``"minimize"`` the prediction, by the batch's expected
                improvement; or ``"explore"`` where the model knows least.
            vary: As for `counterfactuals`; by default, every input. Others get a typical value.
            where: A condition that each row must meet.
            candidates: Rows to choose from, which keep their index. Leave out those already tried.
        """
        return propose(self.fitted_model_, n, goal, vary, where, candidates)

    def drift(self, X: Any, *, sample_weight: Any = None) -> pd.DataFrame:
        """How new rows differ from the training rows. It needs no targets.

        Args:
            sample_weight: (rows,) how many rows each counts as.

        Returns:
            A line for each column, then ``"(prediction)"`` and ``"(referrals)"``. It has the
            population stability index `psi`, whether the column has `drifted`, the `change` in
            words, the shares `missing` and `missing_in_training`, and any `new_labels`. The checks
            share a 5% chance of any flag on an unchanged table, whatever its size.
        """
        found = drift(self.fitted_model_, X, sample_weight)
        for note in found.notes:
            warn(note, HandrailWarning)
        return found.table

    def verdict(self, X: Any, y: Any, *, by: Any = None, sample_weight: Any = None) -> Verdict:
        """Whether the model passes its checks on held-out rows: `.level` and `.findings`.

        Args:
            by: A column's name, or (rows,) labels, whose groups are also checked apart.
        """
        return Assessment.of(self.fitted_model_, X, y, by, sample_weight).verdict

    def evaluate(
        self, X: Any, y: Any, *, by: Any = None, level: float = 0.9, sample_weight: Any = None
    ) -> Evaluation:
        """Score the model on rows that it was not fitted to.

        Args:
            by: A column's name, or (rows,) labels, to get the scores of each group as well.
            level: The probability of the intervals whose coverage and width are scored.
            sample_weight: (rows,) how many rows each counts as.

        Returns:
            Scores in the target's units, with those of a model that ignores `X` under
            ``"baseline"``. The log-likelihood is per row, and leaves out the rows whose target a
            hard rule forbids; ``"rule_conflicts"`` counts them.
        """
        return evaluate(self.fitted_model_, X, y, by, level, sample_weight)

    def audit(
        self,
        X: Any = None,
        y: Any = None,
        *,
        points: int = 10_000,
        margin: float | None = None,
        sample_weight: Any = None,
    ) -> Audit:
        """Check each rule on fresh points, on the rows of `X`, and by counterexample search.

        Args:
            y: With it, the audit also counts the rows whose observed target breaks a rule.
            points: Fresh points for each rule; a fifth as many for rules about pairs of rows.
            margin: How many data ranges past the data to look; by default, as far as in fitting.
            sample_weight: (rows,) how much each row counts for in a parity rule's group means.
        """
        return audit(self.fitted_model_, X, y, points, margin, sample_weight)

    def suggest_rules(self, X: Any, y: Any) -> Suggestions:
        """Trends, shapes and bounds that these rows support and no rule states; and questions.

        Each is a sentence with its `kind` and `evidence`. Give the training rows, so that the
        held-out ones stay unseen. A pattern is not a cause, and nothing is applied unasked.
        """
        require_aligned(X, y=y)
        return suggest_rules(self.fitted_model_, X, y)

    def diagnose(self) -> Diagnosis:
        """Whether the fit converged and reproduces its targets: `.ok`, `.warnings` and figures."""
        return self._fitted.diagnosis

    def report(
        self,
        path: PathLike | None = None,
        X: Any = None,
        y: Any = None,
        *,
        by: str | None = None,
        sample_weight: Any = None,
        about: Mapping[str, str] | None = None,
        challengers: Mapping[str, Any] | None = None,
    ) -> Report | None:
        """Write one self-contained HTML file for a reviewer. Give held-out rows, if you have them.

        Args:
            path: Without one, the report is returned, and a notebook shows it.
            by: A column whose groups get their own scores, beside those that the report picks.
            about: Headings and their text, for the head of the report. ``"title"`` is its title.
            challengers: Other models, by name: fitted estimators, or predictions as in `validate`.
        """
        if not isinstance(path, str | os.PathLike | None):
            raise InputError("report takes a path first. To show it in a notebook, use X=X, y=y.")
        return self._report(path, Cover.of(about), X, y, by, sample_weight, challengers)

    def _report(
        self, path: PathLike | None, cover: Cover, X: Any, y: Any, *more: Any
    ) -> Report | None:
        """`more` are the last arguments of `Assessment.of`."""
        from handrail.evaluation.report.page import report  # Matplotlib is slow to import

        model = self.fitted_model_
        if X is not None:
            frame = model.frame(X)
            targets = [] if y is None else [model.task.cells(y, len(frame))]
            cover = cover.with_digest(lambda: frame_digest(frame, *targets))
        gather = functools.partial(Assessment.of, model, X, y, *more)
        return report(path, gather, self.get_params(deep=False), cover)

    def save(self, path: PathLike) -> None:
        """Write one file, atomically. It holds no code and no training rows; `load` reads it."""
        live = {name: getattr(self, name) for name in LIVE_ARGUMENTS}
        require_flag("guard", self.guard)
        save_model(path, self._fitted, live | {"guard": bool(self.guard)})

    def export(self, path: PathLike) -> None:
        """Write one ONNX file that goes from raw columns to the guarded, calibrated answer.

        It takes an input of shape (rows,) for each column: doubles, or strings for labels. It gives
        `prediction` and `refer`; `probabilities` (rows, classes) for classes; and for numbers
        `std`, with the 90% `lower` and `upper` once calibrated, all in the target's units. It is
        run and compared with this model before it is written. This needs the extra ``onnx``.
        """
        model, live = self.fitted_model_, {name: getattr(self, name) for name in LIVE_ARGUMENTS}
        export_model(model, path, file_digest(self._fitted, live))
