"""Cross-validation from one table, beside simpler models."""

from __future__ import annotations

import dataclasses
import json
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from handrail.audit import Audit
from handrail.audit.auditor import audit as audit_rules
from handrail.audit.groups import audit_parity
from handrail.errors import HandrailWarning, InputError, RuleError, require_count
from handrail.evaluation.assessment import Assessment
from handrail.evaluation.challengers import CHALLENGERS, Rows, challengers
from handrail.evaluation.cross_validation import FoldFit, Table
from handrail.evaluation.findings import Finding, Verdict
from handrail.evaluation.folds import Fold, forward_folds, read_moments, shuffled_folds
from handrail.evaluation.forecasts import Forecasts
from handrail.evaluation.groupings import groupings_of
from handrail.evaluation.uncertainty import score_table
from handrail.fitted.model import FittedModel
from handrail.predictive.scores import RowScores
from handrail.rules.kinds.parity import ParityRule
from handrail.rules.language.source import read_rules
from handrail.rules.language.syntax import names_of
from handrail.tables.frames import as_frame, frame_digest
from handrail.tables.groups import group_codes
from handrail.tables.schema import find_name, match_names
from handrail.training.arguments import names_in
from handrail.training.cleaning import copy_codes
from handrail.training.identifiers import identifier_codes
from handrail.utils.files import PathLike


@dataclass(frozen=True, eq=False)
class Validation:
    """What `validate` found.

    Attributes:
        scores: Indexed by `evaluate`'s keys: the `model`'s, from `low` to `high` with 95%
            confidence, and those of `linear` and `boosting` where they have one.
        model: The estimator, fitted to all the rows.
        design: How the rows were divided, in words.
        rule_effects: If asked for, how much each rule lowers the loss, with a 95% interval.
    """

    scores: pd.DataFrame
    model: Any
    design: str
    rule_effects: pd.DataFrame | None
    _assessment: Assessment
    _data_digest: str

    @property
    def verdict(self) -> Verdict:
        """On the held-out predictions of all the folds together."""
        return self._assessment.verdict

    def report(self, path: PathLike, *, data_digest: str | None = None) -> None:
        """Write one HTML file for a reviewer. `data_digest` replaces that of the table's values."""
        from handrail.evaluation.report.page import write_report  # Matplotlib is slow to import

        digest = data_digest or self._data_digest
        write_report(path, lambda: self._assessment, self.model.get_params(), digest, self)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        frames = {"scores": self.scores, "rule_effects": self.rule_effects}
        plain = {
            name: None
            if frame is None
            else json.loads(frame.to_json(orient="index", double_precision=15))
            for name, frame in frames.items()
        }
        return {"design": self.design, "verdict": self.verdict.to_dict(), **plain}

    def __str__(self) -> str:
        frames = (frame for frame in (self.scores, self.rule_effects) if frame is not None)
        tables = (frame.to_string(float_format="{:.4g}".format, na_rep="") for frame in frames)
        return "\n\n".join([self.design, *tables, str(self.verdict)])

    __repr__ = __str__


def validate(
    model: Any,
    X: Any,
    y: Any,
    folds: int = 5,
    groups: Any = None,
    *,
    time: Any = None,
    by: Any = None,
    sample_weight: Any = None,
    each_rule: bool = False,
) -> Validation:
    """Cross-validate an estimator, which is left as it is. It takes `folds` + 1 fits.

    Args:
        folds: How many. Each gets its share of every class, or of high and low targets.
        groups: As in `fit`. Whole groups are held out, and the intervals allow for them.
            Copies of a row always fall into one fold.
        time: A column's name, or (rows,) numbers or dates. Each fold is then predicted from the
            rows before it, and the earliest rows are not scored. Its column is no input, unless
            a rule or `use` names it.
        by: A column's name, or (rows,) labels, whose groups are also checked apart.
        each_rule: Whether to cross-validate again without each rule, to see what it gains.
    """
    if not hasattr(type(model), "fitted_model_"):
        raise InputError("validate needs a BNNRegressor, a BNNClassifier or a BNNSurvival.")
    require_count("folds", folds, minimum=2 if time is None else 1)
    frame = as_frame(X)[0]
    moments = None if time is None else read_moments(frame, time)
    group_codes(frame, by, len(frame))  # so that a wrong name is refused before any fit
    model = _without_time(model, frame, time)
    final = clone(model).fit(X, y, groups=groups, sample_weight=sample_weight)
    whole: FittedModel = final.fitted_model_
    table, rows = _table(whole, X, y, groups, sample_weight)
    divided, design = _folds(table, folds, moments, whole.training.grouped_by)
    table.require_every_class(whole, divided)
    template = _template(model, whole)
    fits = table.fits(template, divided)
    forecasts, tested = table.pooled(fits), np.concatenate([test for _, test in divided])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", HandrailWarning)
        others = _challengers(table, fits)
        audit = _audit(whole, table, fits)
    further = (*_comparisons(forecasts, others), *_convergence(fits))
    assessment = Assessment(
        whole, rows, audit, forecasts, groupings_of(whole, X, by, tested), False, further
    )
    effects = _rule_effects(template, whole, table, divided, forecasts) if each_rule else None
    digest = frame_digest(table.X, table.y)
    return Validation(score_table(forecasts, others), final, design, effects, assessment, digest)


def _without_time(model: Any, frame: pd.DataFrame, time: Any) -> Any:
    """Every later row would lie outside the range of times that was fitted."""
    name = time if isinstance(time, str) else getattr(time, "name", None)
    name = find_name(name, list(frame.columns)) if isinstance(name, str) else None
    if name is None:
        return model
    if match_names([*names_in(model.use), *names_of(read_rules(model.rules, waits=True))], [name]):
        return model
    return clone(model).set_params(rule_only=[*names_in(model.rule_only), name])


def _table(whole: FittedModel, X: Any, y: Any, groups: Any, weight: Any) -> tuple[Table, Any]:
    frame, rows = whole.frame(X), whole.rows(X)
    targets = whole.targets(y, rows, weight)
    if (horizon := getattr(whole.family, "horizon", None)) is not None:  # the same for every fold
        same = np.full(len(rows), horizon)
        targets = targets.with_extras(horizon=same, ranking_horizon=same)
    if "exposure" in targets.extras and not targets.extras["exposure"].all():
        targets = dataclasses.replace(
            targets, sample_weight=targets.weight * (targets.extras["exposure"] > 0)
        )
    codes = None
    if groups is not None:
        codes = group_codes(frame, groups, len(frame))[1]
    elif whole.training.grouped_by is not None:
        codes = identifier_codes(frame[whole.training.grouped_by])
    copies = copy_codes(rows, targets) if codes is None else None
    return Table(frame, whole.task.cells(y, len(frame)), targets, codes, copies), rows


def _folds(table: Table, count: int, moments: Any, name: str | None) -> tuple[list[Fold], str]:
    targets, kept = table.targets, np.flatnonzero(table.targets.weight)
    if moments is not None:
        folds, kind = forward_folds(count, moments[kept]), "forward in time"
    else:
        strata = targets.values + targets.extras.get("event", 0) * (np.ptp(targets.values) + 1)
        clusters = None if table.clusters is None else table.clusters[kept]
        folds = shuffled_folds(count, strata[kept], clusters)
        kind = "stratified" + ", with copies of a row kept together" * (table.copies is not None)
        if table.groups is not None:
            kind = "by whole groups" + (f" of {name}" if name else "")
    scored = sum(len(test) for _, test in folds)
    design = f"{count}-fold cross-validation, {kind}: {scored:,} rows were held out in turn."
    return [(kept[train], kept[test]) for train, test in folds], design


def _template(model: Any, whole: FittedModel) -> Any:
    """The estimator with the choices of the fit to all rows, so that the folds can be pooled."""
    settings: dict[str, Any] = {"checkpoint": None, "random_state": whole.predictor.seed}
    if "likelihood" in whole.arguments:
        settings["likelihood"] = whole.family.name
    if len(whole.schema.classes) == 2:
        settings["positive_class"] = whole.schema.classes[whole.positive]
    names, shown = whole.schema.names, {*whole.encoder.read_columns, *whole.rules.ignored}
    # Naming a column in `use` would also make a fold take its codes for missing as values.
    plain = [names[i] for i in sorted(shown) if not whole.schema.columns[i].missing_codes]
    settings["use"] = [*names_in(whole.arguments["use"]), *plain]
    settings["random_effects"] = [names[effect.column] for effect in whole.encoder.effects]
    settings["rule_only"] = [name for index, name in enumerate(names) if index not in shown]
    return clone(model).set_params(**settings)


def _challengers(table: Table, fits: list[FoldFit]) -> dict[str, RowScores]:
    parts = []
    for model, (fitted, tested), forecasts in fits:
        fold = table.without_copies(fitted), tested
        train, test = (Rows.of(model, *table.rows(model, chosen)) for chosen in fold)
        parts.append(challengers(model, train, test, forecasts.scores))
    return {name: parts[0][name].joined([part[name] for part in parts[1:]]) for name in CHALLENGERS}


def _audit(whole: FittedModel, table: Table, fits: list[FoldFit]) -> Audit:
    """The final model's; but parity, which it has learnt on these rows, is judged by the folds."""
    found = list(audit_rules(whole, table.X, table.y).rules)
    tested = np.concatenate([fit.fold[1] for fit in fits])
    for position, rule in enumerate(whole.rules.rules):
        if isinstance(rule, ParityRule):
            rows = whole.rows(table.X.iloc[tested], frozenset(rule.columns))
            each = (f.model.blocks(table.rows(f.model, f.fold[1])[0]) for f in fits)
            blocks = (predictive for fold in each for _, predictive in fold)
            clusters = None if table.clusters is None else table.clusters[tested]
            weight = table.targets.weight[tested]
            found[position] = audit_parity(rule, rows, blocks, weight, clusters)
    return Audit(tuple(found))


def _comparisons(forecasts: Forecasts, others: dict[str, RowScores]) -> Iterator[Finding]:
    name, ours = forecasts.scores.point_losses
    for check, scores in others.items():
        theirs, rival = scores.point_losses[1], CHALLENGERS[check]
        low, high = forecasts.interval(theirs - ours)
        figures = (
            f"(whose {name} is {forecasts.mean(theirs):.4g}, against {forecasts.mean(ours):.4g})"
        )
        if low > 0 and forecasts.mean(theirs) >= forecasts.mean(forecasts.baseline.point_losses[1]):
            text = f"{rival.capitalize()} {figures} learnt nothing here, so it sets no standard."
            yield Finding(check, "pass", text, is_note=True)
        elif low > 0:
            yield Finding(check, "pass", f"It does better than {rival} {figures}.")
        elif high < -0.01 * abs(forecasts.mean(ours)):
            yield Finding(check, "caution", f"It does worse than {rival} {figures}.")
        else:
            text = f"{rival.capitalize()} {figures} is as good, as far as these rows show."
            yield Finding(check, "pass", text, is_note=True)


def _convergence(fits: list[FoldFit]) -> Iterator[Finding]:
    if count := sum(not fit.model.diagnosis.ok for fit in fits):
        text = f"The fit did not converge in {count} of the {len(fits)} folds."
        yield Finding("convergence", "caution", f"{text} Give the method more steps.")


def _rule_effects(
    template: Any, whole: FittedModel, table: Table, folds: list[Fold], forecasts: Forecasts
) -> pd.DataFrame:
    """A rule that the others cannot do without gets no figures."""
    statements, (name, ours) = list(whole.arguments["rules"] or ()), forecasts.scores.losses
    figures = {}
    for statement in statements:
        without = clone(template).set_params(rules=[s for s in statements if s is not statement])
        try:
            gains = table.pooled(table.fits(without, folds)).scores.losses[1] - ours
        except RuleError:
            figures[statement.text] = (np.nan,) * 3
        else:
            figures[statement.text] = forecasts.mean(gains), *forecasts.interval(gains)
    frame = pd.DataFrame(figures.values(), list(figures), ["gain", "low", "high"])
    return frame.rename_axis(columns=f"Fall in {name}")
