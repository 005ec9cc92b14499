"""All that is known for and against a model, and the verdict on it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from handrail.audit import Audit
from handrail.audit.auditor import audit as audit_rules
from handrail.errors import InputError, counted
from handrail.evaluation.checks import findings_of
from handrail.evaluation.comparisons import compared
from handrail.evaluation.drift.comparison import drift_of_rows
from handrail.evaluation.drift.result import Drift
from handrail.evaluation.findings import Finding, Verdict
from handrail.evaluation.forecasts import Forecasts, forecasts_of
from handrail.evaluation.groupings import Groupings, groupings_of
from handrail.evaluation.rivals import read_rivals, scores_of
from handrail.fitted.model import FittedModel
from handrail.predictive.scores import RowScores
from handrail.tables.schema import find_name, match_names
from handrail.training.cleaning import copy_codes
from handrail.training.identifiers import identifier_codes, repeating_identifier
from handrail.utils.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Assessment:
    """`rows` are None without a table, and `forecasts` without its outcomes.

    Attributes:
        from_training: Whether the scored rows include training rows; None if that cannot be told.
        further: Findings that only the caller could make.
        rivals: The scores of the user's challengers, on the rows of `forecasts`.
        compare: Sets the rows against the training rows, if they are new ones.
    """

    model: FittedModel
    rows: Floats | None
    audit: Audit
    forecasts: Forecasts | None = None
    groupings: Groupings = field(default_factory=dict)
    from_training: bool | None = False
    further: tuple[Finding, ...] = ()
    rivals: Mapping[str, RowScores] = field(default_factory=dict)
    compare: Callable[[], Drift] | None = None

    @classmethod
    def of(
        cls,
        model: FittedModel,
        X: Any,
        y: Any,
        by: Any,
        sample_weight: Any,
        challengers: Any = None,
    ) -> Assessment:
        """From one model's predictions for a table."""
        rows = None if X is None else model.rows(X)
        if rows is not None and not len(rows):
            raise InputError("X holds no rows.")
        if challengers and (rows is None or y is None):
            raise InputError("A challenger can be scored only on rows whose target is given.")
        clusters = None if X is None else _clusters(model, model.frame(X))
        audit = audit_rules(model, X, y, sample_weight=sample_weight, clusters=clusters)
        if rows is None:
            return cls(model, rows, audit)

        def compare() -> Drift:
            return drift_of_rows(model, rows, model.frame(X), sample_weight, model.needed_columns)

        if y is None:
            return cls(model, rows, audit, compare=compare)
        targets = model.targets(y, rows, sample_weight)
        kept = np.flatnonzero(targets.weight)
        forecasts = forecasts_of(model, rows, targets, model.calibration_groups(X))
        clusters = copy_codes(rows, targets) if clusters is None else clusters
        forecasts = replace(forecasts, clusters=None if clusters is None else clusters[kept])
        rivals = {
            name: scores_of(name, rival, model, model.frame(X), kept, forecasts)
            for name, rival in read_rivals(challengers, X, len(rows)).items()
        }
        return cls(
            *(model, rows, audit, forecasts),
            groupings_of(model, X, by, kept),
            model.was_trained_on(rows, targets),
            rivals=rivals,
            compare=compare,
        )

    @cached_property
    def verdict(self) -> Verdict:
        """On the rules, the fit's convergence, and the forecasts."""
        unconverged = (Finding("convergence", "fail", w) for w in self.model.diagnosis.warnings)
        leaks = map(_about_leak, self.model.training.leaks)
        return Verdict.of(
            [*leaks, *self._about_rows(), *_about_rules(self.audit), *unconverged, *self.further]
        )

    def _about_rows(self) -> Iterator[Finding]:
        if self.forecasts is None:
            text = "No rows with known outcomes were given, so its accuracy was not checked."
            yield Finding("evidence", "caution", text)
            return
        if self.from_training is None:
            text = "It could not be told whether the scored rows are training rows."
            yield Finding("evidence", "caution", f"{text} If they are, the scores flatter it.")
        elif self.from_training:
            text = "The scores come from training rows, in whole or in part, so they flatter it."
            yield Finding("evidence", "caution", f"{text} Score it on new rows.")
        profile = self.model.training.profile
        yield from findings_of(self.forecasts, self.groupings, profile.referred if profile else 0.0)
        for name, scores in self.rivals.items():
            yield compared("challenger", f"“{name}”", scores, self.forecasts)


def _clusters(model: FittedModel, frame: pd.DataFrame) -> Ints | None:
    """By the column that training was grouped by; or else by any identifier that repeats."""
    names, grouped_by = list(frame.columns), model.training.grouped_by
    name = None if grouped_by is None else find_name(grouped_by, names)
    if name is None:
        inputs = match_names([model.schema.names[i] for i in model.needed_columns], names).values()
        name = repeating_identifier(frame, [each for each in names if each not in inputs])
    return None if name is None else identifier_codes(frame[name])


def _about_leak(name: str) -> Finding:
    return Finding(
        "leak",
        "caution",
        f"The column “{name}” seems to give the target away. Unless it is known when a prediction "
        "is made, these scores say nothing of real use.",
    )


def _about_rules(audit: Audit) -> Iterator[Finding]:
    for rule in audit.rules:
        if rule.may_be_chance:
            text = f"On these rows the gap is wider than “{rule.text}” allows. That may be chance"
            yield Finding("rules", "caution", f"{text}: check it on more rows.")
        elif rule.holds is False:
            yield Finding("rules", "fail", f"The rule “{rule.text}” is broken for some inputs.")
        elif rule.holds is None:
            yield Finding("rules", "caution", f"The rule “{rule.text}” was {rule.verdict}.")
        elif not rule.guaranteed:
            promise = f"is kept only {rule.scope}" if rule.scope else "is not guaranteed"
            text = f"No violation of “{rule.text}” was found, but it {promise}."
            yield Finding("rules", "caution", text)
        if rule.conflicting_rows:
            yield Finding(
                "rules",
                "caution",
                f"What really happened contradicts “{rule.text}” in "
                f"{counted(rule.conflicting_rows, 'row')}.",
            )
    if guaranteed := sum(rule.guaranteed for rule in audit.rules):
        yield Finding(
            "rules",
            "pass",
            f"{guaranteed} of {counted(len(audit.rules), 'rule')} cannot be broken by any input.",
        )
